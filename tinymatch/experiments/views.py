"""Test-time augmentation: embed several distorted views of an image, and average."""

from typing import Any

import numpy as np

from data_tools import random_affines, warp
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Layer, normalise
from tinymatch.models import FewShotModel


class AveragedViews(Layer):
    """For inference only. Every image gets the same views, so none depends on its batch."""

    def __init__(self, encoder: Layer, views: int, jitter: float) -> None:
        self.encoder = encoder
        self.affines = random_affines(np.random.default_rng(0), views - 1, jitter)

    def infer(self, images: Array) -> Array:
        xp = backend.of(images)
        warped = (warp(images, np.tile(a, (len(images), 1, 1)), xp) for a in self.affines)
        return sum(normalise(self.encoder.infer(view))[0] for view in (images, *warped))


class WithMirror(Layer):
    """For inference only, and for photographs: a character's mirror image is another character."""

    def __init__(self, encoder: Layer) -> None:
        self.encoder = encoder

    def infer(self, images: Array) -> Array:
        return sum(normalise(self.encoder.infer(view))[0] for view in (images, images[:, :, ::-1]))


def with_mirror(model: Any) -> FewShotModel:
    return FewShotModel(WithMirror(model.encoder), model.head)


def with_views(model: Any, views: int = 8, jitter: float = 0.1) -> FewShotModel:
    return FewShotModel(AveragedViews(model.encoder, views, jitter), model.head)
