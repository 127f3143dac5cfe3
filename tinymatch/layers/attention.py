"""Attention over labels: each support item votes for its class, as loudly as it matches.

`scores` is (..., queries, items), and `labels` is one-hot, (..., items, way).
"""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward
from tinymatch.layers.softmax import softmax


def one_hot(labels: Array, way: int) -> Array:
    """Integers (...) -> booleans (..., way)."""
    return labels[..., None] == backend.of(labels).arange(way)


def attend(scores: Array, labels: Array) -> tuple[Array, Backward]:
    """P(y | x, S) = Σ_i a_i y_i, where a = softmax(scores)."""
    votes = labels.astype(scores.dtype)
    attention, softmax_backward = softmax(scores)

    def backward(dprobabilities: Array) -> Array:
        return softmax_backward(dprobabilities @ votes.swapaxes(-1, -2))

    return attention @ votes, backward


def keep_nearest(scores: Array, b: int) -> Array:
    """Silence all but each query's b best items (and any that tie with them). For prediction."""
    xp = backend.of(scores)
    threshold = xp.sort(scores, axis=-1)[..., -min(b, scores.shape[-1]), None]
    return xp.where(scores >= threshold, scores, -np.inf)
