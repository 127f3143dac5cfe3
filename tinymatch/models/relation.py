"""Relation Networks (Sung et al. 2018): a small network takes the place of the distance.

The paper joins two feature maps, convolves them with batch norm, and trains on squared error.
Ours reads two embeddings, so that it suits any encoder; has no batch norm, through which queries
would inform each other; and trains on the same cross-entropy as every other head.
"""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Backward, Layer, Linear, Scale, Sequential, relu
from tinymatch.models.heads import Prototypes


class Comparison(Layer):
    """score = W2 relu(W1 [q ⊙ s, (q − s)²] + b1) + b2, for every pair: a learned similarity."""

    def __init__(self, d: int, hidden: int, rng: np.random.Generator) -> None:
        self.network = Sequential(Linear(2 * d, hidden, rng), relu, Linear(hidden, 1, rng))

    def forward(self, query: Array, support: Array) -> tuple[Array, Backward]:
        q, s, d = query[:, :, None], support[:, None], query.shape[2]
        gap = q - s  # (tasks, queries, items, d)
        pairs = backend.of(q).concatenate([q * s, gap * gap], axis=3)
        scores, network_backward = self.network(pairs.reshape(-1, 2 * d))

        def backward(dscores: Array) -> tuple[Array, Array]:
            dpairs = network_backward(dscores.reshape(-1, 1)).reshape(pairs.shape)
            dproduct, dgap = dpairs[..., :d], 2 * gap * dpairs[..., d:]
            # Each query was paired with every item, and each item with every query.
            return (dproduct * s + dgap).sum(axis=2), (dproduct * q - dgap).sum(axis=1)

        return scores.reshape(pairs.shape[:3]), backward


class Relation(Prototypes):
    """score_j = comparison(f(x), c_j), where c_j is the mean of class j."""

    def __init__(self, d: int, rng: np.random.Generator, hidden: int = 64) -> None:
        super().__init__(Comparison(d, hidden, rng), Scale(1, learned=False))  # W2 does α's work
