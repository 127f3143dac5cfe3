"""Put many episodes to a model, a batch of them at a time."""

import math
from collections.abc import Iterator

import numpy as np

from data_tools import Episode
from tinymatch.backend import Array
from tinymatch.models import Model, Task
from tinymatch.models.cache import with_cache
from tinymatch.models.inputs import PIXELS_A_BATCH

VALUES_A_BATCH = 1_000_000  # embedding values or scores that a model is given at once


def adapted(
    model: Model, items: Array, drawn: Episode, other_task: bool = False
) -> Iterator[tuple[slice, Task, Array]]:
    """For each batch of episodes of indices into `items`: which they are, their task, and the
    queries to give it. With `other_task`, each is conditioned on the episode before."""
    cached = with_cache(model, items, drawn)
    model, width = cached or (model, 0)
    (episodes, size), n = drawn.support.shape, drawn.support.shape[1] + drawn.query.shape[1]
    step = VALUES_A_BATCH // (n * max(size, width))
    if not width:
        step = min(step, PIXELS_A_BATCH // (n * math.prod(items.shape[1:3])))

    def read(indices: Array) -> Array:
        return indices if cached else items[indices]

    for start in range(0, episodes, step := max(step, 1)):
        batch, context = slice(start, start + step), {}
        if other_task and model.task_network:
            before = np.arange(episodes)[batch] - 1
            context["context"] = read(drawn.support[before]), drawn.support_labels[before]
        support, labels = read(drawn.support[batch]), drawn.support_labels[batch]
        yield batch, model.adapt(support, labels, drawn.way, **context), read(drawn.query[batch])


def score_episodes(
    model: Model, items: Array, drawn: Episode, other_task: bool = False
) -> Iterator[tuple[slice, Array]]:
    """What `forward` would give for each batch: a score for each voter, not for each class."""
    for batch, task, queries in adapted(model, items, drawn, other_task):
        yield batch, task.voter_scores(queries)
