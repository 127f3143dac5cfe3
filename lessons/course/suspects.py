"""Lesson 13's broken projects. This file gives the answers away, so read the lesson first."""

import inspect
from dataclasses import replace

import numpy as np
from PIL import Image

from data_tools import Episode, Split, load_episode
from tinymatch import Conv4, Layer, Parameter, Sequential, layers
from tinymatch.backend import Array
from tinymatch.layers import Backward

from .project import TRAINING_CLASSES, WAY, WIDTH, Project
from .waiting import progress


class A(Project):
    def embed(self, images: Array, training: bool) -> tuple[Array, Backward]:
        embedded, self.saved = self.encoder(images, training=training)
        return embedded, lambda dembedded: self.saved(dembedded)


def masked_pool(x: Array) -> tuple[Array, Backward]:
    height, width = x.shape[1] // 2 * 2, x.shape[2] // 2 * 2
    corners = [np.s_[:, u:height:2, v:width:2] for u in (0, 1) for v in (0, 1)]
    y = np.max([x[corner] for corner in corners], axis=0)

    def backward(dy: Array) -> Array:
        dx = np.zeros_like(x)
        for corner in corners:
            dx[corner] = dy * (x[corner] == y)
        return dx

    return y, backward


class B(Project):
    def make_encoder(self, rng: np.random.Generator) -> Layer:
        blocks = [Sequential(unit, layers.relu, masked_pool) for unit in Conv4(1, rng, WIDTH).units]
        return Sequential(*blocks, layers.flatten)


class C(Project):
    def criterion(self, scores: Array, correct: Array) -> tuple[Array, Backward]:
        attention, softmax_backward = layers.softmax(scores)
        loss, loss_backward = layers.attention_loss(attention, correct)
        return loss, lambda dloss: softmax_backward(loss_backward(dloss))


class D(Project):
    def deal(self, split: Split, rng: np.random.Generator, way: int = WAY) -> Episode:
        drawn = split.draw(rng, way, shot=1, queries=1)
        classes = split.labels[drawn.query[0]]
        query = [rng.choice(np.flatnonzero(split.labels == c)) for c in classes]
        return load_episode(split.items, replace(drawn, query=np.array([query])))


class E(Project):
    def deal(self, split: Split, rng: np.random.Generator, way: int = WAY) -> Episode:
        classes = rng.choice(len(split.names), way, replace=False)
        pairs = [rng.permutation(np.flatnonzero(split.labels == c))[:2] for c in classes]
        (support, query), labels = np.transpose(pairs)[:, None], np.arange(way)[None]
        return load_episode(split.items, Episode(support, labels, query, labels, way))

    def make_encoder(self, rng: np.random.Generator) -> Layer:
        self.bias = Parameter(np.zeros((WAY, WIDTH), np.float32))
        return super().make_encoder(rng)

    def embed(self, images: Array, training: bool) -> tuple[Array, Backward]:
        embedded, encoder_backward = self.encoder(images, training=training)

        def backward(dembedded: Array) -> None:
            self.bias.grad[: len(images)] += dembedded
            encoder_backward(dembedded)

        return embedded + self.bias.value[: len(images)], backward


class F(Project):
    def embed(self, images: Array, training: bool) -> tuple[Array, Backward]:
        return self.encoder(images, training=True)


class G(Project):
    def split(self, pool: Split, rng: np.random.Generator) -> tuple[Split, Split]:
        training = rng.permutation(len(pool.names))[:TRAINING_CLASSES]
        test = rng.permutation(len(pool.names))[TRAINING_CLASSES:]
        return pool.select(training), pool.select(test)


class H(Project):
    def prepare(self, drawings: Array) -> Array:
        return drawings.astype(np.float32) / 127.5 - 1


class Unsolved(Project):
    def vote(self, scores: Array, labels: Array) -> Array:
        votes = layers.softmax(scores.T)[0].T @ layers.one_hot(labels, len(labels))
        return votes / votes.sum(axis=1, keepdims=True)


def small_pool(split: Split, first: int, classes: int = 90, drawings: int = 8) -> Split:
    """Every sixth class from `first` on, so from many alphabets, shrunk to 16×16 for speed."""
    members = [np.flatnonzero(split.labels == first + 6 * c)[:drawings] for c in range(classes)]
    large = split.items[np.concatenate(members), ..., 0]
    small = [Image.fromarray(image).resize((16, 16), Image.Resampling.BILINEAR) for image in large]
    return Split(np.array(small)[..., None], np.arange(classes).repeat(drawings))


def train_all(pool: Split) -> dict[str, Project]:
    """The healthy project and every suspect, each trained by its own code."""
    healthy = Project(pool).train()
    projects = {"healthy": healthy}
    for kind in progress([A, B, C, D, E, F, G, H, Unsolved], "Training the suspects"):
        project = projects[kind.__name__] = kind(pool)
        if kind in (F, G, H, Unsolved):  # their training is the healthy one, step for step
            project.load_arrays(healthy.arrays())
            project.losses = healthy.losses
        else:
            project.train()
    for unit in projects["F"].encoder.units:
        unit.norm.momentum = 0  # or testing F would move running statistics, which it never reads
    return projects


def reveal(suspect: Project) -> None:
    """Print the methods in which a suspect differs from the healthy project."""
    print(inspect.getsource(type(suspect)), end="")
