"""What every few-shot method is: it adapts to a support set, and then scores queries.

    task = model.adapt(support, labels)
    scores = task.score(queries)

A method need only write `forward`. It may then write an `adapt` that does less work.
"""

from typing import Any

from data_tools import Episode
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Backward, Layer, Linear, Scale, attention_loss, one_hot
from tinymatch.models.inputs import as_tasks
from tinymatch.models.task import Task, check_columns
from tinymatch.models.task_network import TaskNetwork


class Model(Layer):
    """`forward(episode)` gives scores (tasks, queries, way), and a backward pass."""

    encoder: Layer
    task_network: TaskNetwork | None = None
    classifier: Linear | None = None

    def adapt(self, support: Any, labels: Any, way: int | None = None) -> Task:
        """Take in items (tasks, items, ...) with integer labels, or one task's (items, ...)."""
        support, labels, way = as_tasks(self, support, labels, way)
        xp, item_shape = backend.of(support), support.shape[2:]

        def episode(query: Array) -> Episode:
            untold = xp.zeros(query.shape[:2], labels.dtype)
            return Episode(support, labels, query.reshape(*untold.shape, *item_shape), untold, way)

        def flat(items: Array) -> Array:
            return items.reshape(*items.shape[:2], -1)

        def compare(query: Array) -> Array:
            return self.infer(episode(query))

        voters = self.voters(episode(support[:, :1])).argmax(axis=2)
        return Task(flat, compare, voters, way, item_shape, flat(support), labels)

    def voters(self, episode: Episode) -> Array:
        """The one-hot class of each column of `forward`'s scores."""
        return one_voter_a_class(one_hot(episode.support_labels, episode.way))

    def loss(self, episode: Episode, training: bool = True) -> tuple[Array, Backward]:
        """The mean of −log P(y | x, S) over the queries."""
        voters = self.voters(episode)
        scores, scores_backward = self(episode, training=training)
        check_columns(scores, voters)
        loss, loss_backward = attention_loss(scores, same_class(episode.query_labels, voters))

        def backward(dloss: Array = 1.0) -> None:
            scores_backward(loss_backward(dloss))

        return loss, backward

    def probabilities(self, episode: Episode) -> Array:
        """P(y | x, S) in evaluation mode: (tasks, queries, way)."""
        task = self.adapt(episode.support, episode.support_labels, episode.way)
        return task.probabilities(episode.query)


def one_voter_a_class(labels: Array) -> Array:
    xp = backend.of(labels)
    tasks, _, way = labels.shape
    return xp.broadcast_to(xp.eye(way, dtype=bool), (tasks, way, way))


def same_class(query_labels: Array, voters: Array) -> Array:
    """Which voters are of each query's class: booleans (tasks, queries, voters)."""
    return query_labels[:, :, None] == voters.argmax(axis=2)[:, None, :]


def scale_of(model: Model) -> float | None:
    """The α of a model's head, if it has one."""
    parts = getattr(getattr(model, "head", None), "__dict__", {}).values()
    return next((part.alpha for part in parts if isinstance(part, Scale)), None)
