"""Heads turn embeddings into scores: Matching Networks' and Prototypical Networks'.

A head takes query (tasks, queries, d), support (tasks, items, d) and the support's one-hot
labels (tasks, items, way). It scores each query against its *voters*: every support item, or one
prototype a class. The softmax of those scores is the attention that each voter gets.
"""

from collections.abc import Callable
from typing import TypeAlias

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import AttLSTM, Backward, BiLSTM, Layer, Scale, class_means, cosine

Similarity: TypeAlias = Callable[[Array, Array], tuple[Array, Backward]]


class Matching(Layer):
    """score_i = α · c(f(x, S), g(x_i, S)) (Vinyals et al. 2016).

    `support_context` is g and `query_context` is f: the two halves of full context embeddings.
    Without a `scale`, α is learned from 20.
    """

    def __init__(
        self,
        similarity: Similarity = cosine,
        scale: Scale | None = None,
        support_context: BiLSTM | None = None,
        query_context: AttLSTM | None = None,
    ) -> None:
        self.similarity, self.scale = similarity, scale or Scale(20)
        self.support_context, self.query_context = support_context, query_context

    def forward(self, query: Array, support: Array, labels: Array) -> tuple[Array, Backward]:
        if self.support_context:
            support, g_backward = self.support_context(support)
        if self.query_context:
            query, f_backward = self.query_context(query, support)
        alike, similarity_backward = self.similarity(query, support)
        scores, scale_backward = self.scale(alike)

        def backward(dscores: Array) -> tuple[Array, Array]:
            dquery, dsupport = similarity_backward(scale_backward(dscores))
            if self.query_context:
                dquery, dsupport_read = f_backward(dquery)
                dsupport = dsupport + dsupport_read  # g was matched against, and read by f
            if self.support_context:
                dsupport = g_backward(dsupport)
            return dquery, dsupport

        return scores, backward

    def voters(self, labels: Array) -> Array:
        """The one-hot class of each column of the scores."""
        return labels


class Prototypes(Matching):
    """score_j = α · c(f(x), c_j), where c_j is the mean of class j (Snell et al. 2017).

    That is matching against a support set of one prototype a class.
    """

    def forward(self, query: Array, support: Array, labels: Array) -> tuple[Array, Backward]:
        prototypes, means_backward = class_means(support, labels)
        scores, matching_backward = super().forward(query, prototypes, self.voters(labels))

        def backward(dscores: Array) -> tuple[Array, Array]:
            dquery, dprototypes = matching_backward(dscores)
            return dquery, means_backward(dprototypes)

        return scores, backward

    def voters(self, labels: Array) -> Array:
        xp = backend.of(labels)
        tasks, _, way = labels.shape
        return xp.broadcast_to(xp.eye(way, dtype=bool), (tasks, way, way))
