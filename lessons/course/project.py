"""Lesson 13's healthy project: a small Matching Network, from the data split to a user's answer.

Each stage is a method, so that a suspect can be this class with one method replaced.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from data_tools import Episode, Split, load_episode
from tinymatch import Conv4, Layer, layers
from tinymatch.backend import Array
from tinymatch.layers import Backward
from tinymatch.training import Adam

WAY, WIDTH, STEPS = 20, 16, 80
TRAINING_CLASSES = 60

Predictor: TypeAlias = Callable[[Array], Array]  # queries (n, ...) -> probabilities (n, way)


class Project(Layer):
    """Episodes have one task, one shot, and one query for each class."""

    def __init__(self, pool: Split, seed: int = 0) -> None:
        self.pool, self.seed = pool, seed
        self.training_set, self.test_set = self.split(pool, np.random.default_rng(0))
        self.encoder = self.make_encoder(np.random.default_rng(seed))
        self.scale = layers.Scale(10)
        self.losses: list[float] = []

    def split(self, pool: Split, rng: np.random.Generator) -> tuple[Split, Split]:
        order = rng.permutation(len(pool.names))
        return pool.select(order[:TRAINING_CLASSES]), pool.select(order[TRAINING_CLASSES:])

    def deal(self, split: Split, rng: np.random.Generator, way: int = WAY) -> Episode:
        return load_episode(split.items, split.draw(rng, way, shot=1, queries=1))

    def make_encoder(self, rng: np.random.Generator) -> Layer:
        return Conv4(1, rng, WIDTH)

    def embed(self, images: Array, training: bool) -> tuple[Array, Backward]:
        return self.encoder(images, training=training)

    def compare(self, query: Array, support: Array) -> tuple[Array, Backward]:
        cosine, cosine_backward = layers.cosine(query, support)
        scores, scale_backward = self.scale(cosine)
        return scores, lambda dscores: cosine_backward(scale_backward(dscores))

    def criterion(self, scores: Array, correct: Array) -> tuple[Array, Backward]:
        return layers.attention_loss(scores, correct)

    def vote(self, scores: Array, labels: Array) -> Array:
        return layers.softmax(scores)[0] @ layers.one_hot(labels, len(labels))

    def prepare(self, drawings: Array) -> Array:
        return drawings.astype(np.float32) / 255

    def loss(self, episode: Episode, training: bool = True) -> tuple[Array, Backward]:
        support, support_backward = self.embed(episode.support[0], training)
        query, query_backward = self.embed(episode.query[0], training)
        scores, compare_backward = self.compare(query, support)
        correct = episode.query_labels[0][:, None] == episode.support_labels[0]
        loss, criterion_backward = self.criterion(scores, correct)

        def backward(dloss: Array = 1.0) -> None:
            dquery, dsupport = compare_backward(criterion_backward(dloss))
            query_backward(dquery)
            support_backward(dsupport)

        return loss, backward

    def predictor(self, support: Array, labels: Array) -> Predictor:
        """For images as `deal` gives them."""
        memory, _ = self.embed(support, training=False)

        def predict(queries: Array) -> Array:
            embedded, _ = self.embed(queries, training=False)
            return self.vote(self.compare(embedded, memory)[0], labels)

        return predict

    def product(self, support: Array, labels: Array) -> Predictor:
        """For a user's drawings, which come as bytes."""
        predict = self.predictor(self.prepare(support), labels)
        return lambda queries: predict(self.prepare(queries))

    def train(self, episodes: list[Episode] | None = None) -> "Project":
        """One step on each episode. By default, they are dealt from the training set."""
        rng = np.random.default_rng(self.seed)
        episodes = episodes or [self.deal(self.training_set, rng) for _ in range(STEPS)]
        optimiser = Adam(self.parameters().values())
        for step, episode in enumerate(episodes):
            loss, backward = self.loss(episode)
            backward()
            optimiser.step(0.02 * (1 - step / len(episodes)))
            self.losses.append(float(loss))
        return self

    def accuracies(self, split: Split, episodes: int = 30) -> Array:
        """The project's own test code: the accuracy in each episode."""
        rng, accuracies = np.random.default_rng(0), []
        for _ in range(episodes):
            episode = self.deal(split, rng)
            predict = self.predictor(episode.support[0], episode.support_labels[0])
            answers = predict(episode.query[0]).argmax(axis=1)
            accuracies.append(np.mean(answers == episode.query_labels[0]))
        return np.array(accuracies)
