"""What every few-shot method is: it adapts to a support set, and then scores queries.

    task = model.adapt(support, labels)
    scores = task.score(queries)

A method need only write `forward`. It may then write an `adapt` that does less work.
"""

from collections.abc import Callable
from typing import Any

from data_tools import Episode
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Backward, Layer, attention_loss, one_hot
from tinymatch.models.inputs import as_tasks
from tinymatch.models.task import Task, check_columns
from tinymatch.models.task_network import TaskNetwork
from tinymatch.shortcuts import for_inference

Embed = Callable[[Array], Array]  # items (tasks, n, ...) -> their embeddings


class Model(Layer):
    """`forward(episode)` gives scores (tasks, queries, way), and a backward pass."""

    encoder: Layer
    task_network: TaskNetwork | None = None
    classifier: Layer | None = None

    def loss(self, episode: Episode, training: bool = True) -> tuple[Array, Backward]:
        """The mean of −log P(y | x, S) over the queries."""
        scores, voters, scores_backward = self.poll(episode, training)
        check_columns(scores, voters)
        right = episode.query_labels[:, :, None] == voters[:, None, :]  # (tasks, queries, voters)
        loss, loss_backward = attention_loss(scores, right)

        def backward(dloss: Array = 1.0) -> None:
            scores_backward(loss_backward(dloss))

        return loss, backward

    def poll(self, episode: Episode, training: bool = False) -> tuple[Array, Array, Backward]:
        """`forward`, with the class of each of its columns: integers (tasks, voters)."""
        scores, backward = self(episode, training=training)
        return scores, self.voters(episode).argmax(axis=2), backward

    def voters(self, episode: Episode) -> Array:
        """The one-hot class of each column of `forward`'s scores."""
        return one_voter_a_class(one_hot(episode.support_labels, episode.way))

    def adapt(self, support: Any, labels: Any, way: int | None = None) -> Task:
        """Take in items (tasks, items, ...) with integer labels, or one task's (items, ...)."""
        support, labels, way = as_tasks(self, support, labels, way)

        def poll(query: Array) -> tuple[Array, Array]:
            untold = backend.of(labels).zeros(query.shape[:2], labels.dtype)
            return for_inference(self).poll(Episode(support, labels, query, untold, way))[:2]

        return Task(poll, support, way)

    def embedder(self, support: Array, labels: Array, way: int) -> Embed:
        """How items are embedded, given this support set. Here they stay as they are."""
        return lambda items: items

    def probabilities(self, episode: Episode) -> Array:
        """P(y | x, S) in evaluation mode: (tasks, queries, way)."""
        task = self.adapt(episode.support, episode.support_labels, episode.way)
        return task.probabilities(episode.query)


def one_voter_a_class(labels: Array) -> Array:
    xp = backend.of(labels)
    tasks, _, way = labels.shape
    return xp.broadcast_to(xp.eye(way, dtype=bool), (tasks, way, way))
