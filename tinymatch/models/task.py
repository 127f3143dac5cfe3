"""What a model makes of a support set: a classifier of its classes.

A model scores each query against *voters*, which are the support items or one summary a class.
The softmax of those scores is the attention, and a class's probability is its voters' share.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.layers import Backward, attend, cosine, keep_nearest, one_hot, softmax
from tinymatch.models.inputs import as_input

Similarity: TypeAlias = Callable[[Array, Array], tuple[Array, Backward]]


@dataclass(eq=False)
class Task:
    """Queries are (tasks, queries, ...), or (queries, ...) if there is one task."""

    embed: Callable[[Array], Array]  # queries -> (tasks, queries, d)
    compare: Callable[[Array], Array]  # those -> (tasks, queries, voters)
    voters: Array  # the class of each: (tasks, voters)
    way: int
    item_shape: tuple[int, ...]
    support: Array  # embedded: (tasks, items, d)
    labels: Array  # (tasks, items)
    similarity: Similarity = cosine  # of a query and an item, where the voters are not the items

    def score(self, queries: Any) -> Array:
        """A logit for each class, (tasks, queries, way): the logsumexp of its voters' scores."""
        return self._answer(queries, lambda scores: by_class(scores, self.voters, self.way))

    def probabilities(self, queries: Any) -> Array:
        """P(y | x, S): (tasks, queries, way)."""
        return softmax(self.score(queries))[0]

    def vote(self, queries: Any, attention: str = "softmax", nearest: int = 0) -> Array:
        """The papers' variants: with no softmax ("raw"), or with only the `nearest` voters."""
        voters = one_hot(self.voters, self.way)
        return self._answer(queries, lambda scores: votes(scores, voters, attention, nearest))

    def voter_scores(self, queries: Any) -> Array:
        """(tasks, queries, voters), as the model's `forward` gives."""
        return self._answer(queries, lambda scores: scores)

    def examine(self, queries: Any) -> tuple[Array, Array, Array]:
        """What a user's classifier shows, from one pass, each as (tasks, queries, ...).

        The logits, with a class of many examples given no more say than a class of one; the
        likeness of each query to each support item; and the queries' embeddings.
        """
        embedded = self.embed(self._batch(queries))
        scores, xp = self.compare(embedded), backend.of(embedded)
        if type(self).score is Task.score:
            logits = by_class(scores, self.voters, self.way)
        else:
            logits = self.score(self._batch(queries))
        log_count = by_class(xp.zeros_like(scores[:, :1]), self.voters, self.way)
        items_vote = self.voters.shape == self.labels.shape and (self.voters == self.labels).all()
        likeness = scores if items_vote else self.similarity(embedded, self.support)[0]
        return logits - log_count, likeness, embedded

    def _answer(self, queries: Any, count: Callable[[Array], Array]) -> Array:
        queries = as_input(queries, backend.of(self.voters))
        batch = self._batch(queries)
        scores = self.compare(self.embed(batch))
        check_columns(scores, self.voters)
        answers = count(scores)
        return answers if batch.ndim == queries.ndim else answers[0]

    def _batch(self, queries: Any) -> Array:
        given, tasks = as_input(queries, backend.of(self.voters)), len(self.voters)
        batch = given[None] if given.ndim == 1 + len(self.item_shape) else given
        if batch.ndim < 2 or (len(batch), *batch.shape[2:]) != (tasks, *self.item_shape):
            wanted = ", ".join(map(str, (*[tasks] * (tasks > 1), "queries", *self.item_shape)))
            raise TinymatchError(f"This task takes queries of shape ({wanted}), not {given.shape}.")
        return batch


def by_class(scores: Array, voters: Array, way: int) -> Array:
    """log Σ exp(score) over each class's voters, with no (voters, way) matrix in memory."""
    xp = backend.of(scores)
    tasks, queries, _ = scores.shape
    rows = xp.arange(tasks * queries).reshape(tasks, queries, 1)
    place, scores = (rows * way + voters[:, None]).ravel(), scores.ravel()
    top = xp.full(tasks * queries * way, np.finfo(scores.dtype).min, scores.dtype)
    xp.maximum.at(top, place, scores)
    total = xp.zeros_like(top)
    xp.add.at(total, place, xp.exp(scores - top[place]))  # at least 1, unless a class has no voter
    return (top + xp.log(xp.maximum(total, 1))).reshape(tasks, queries, way)


def votes(scores: Array, voters: Array, attention: str = "softmax", nearest: int = 0) -> Array:
    """Each class's share of the attention. Only the softmax's shares are probabilities."""
    if attention not in ("softmax", "raw"):
        raise TinymatchError(f"attention must be softmax or raw, not {attention!r}.")
    kept = keep_nearest(scores, nearest) if nearest else scores
    if attention == "softmax":
        return attend(kept, voters)[0]
    xp, voters = backend.of(scores), voters.astype(scores.dtype)
    heard = kept > -np.inf
    totals = xp.where(heard, scores, 0) @ voters
    # Raw similarities can be negative, so a silenced class must not win with its total of 0.
    return xp.where(heard.astype(scores.dtype) @ voters > 0, totals, -np.inf)


def check_columns(scores: Array, voters: Array) -> None:
    if scores.ndim != 3 or scores.shape[2] != voters.shape[1]:
        raise TinymatchError(
            f"The model gave scores of shape {scores.shape}, where (tasks, queries, "
            f"{voters.shape[1]}) was due. Give a column for each class, or write `voters` to say "
            "which class each column is."
        )
