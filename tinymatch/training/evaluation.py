"""Accuracy over seeded episodes, with its 95% interval."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_tools import Episode, TaskSource, gather
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.layers import Layer, attend, attention_loss, keep_nearest, one_hot
from tinymatch.models import FewShotModel, task_embedding
from tinymatch.models.few_shot import same_class
from tinymatch.training.engine import cores_for, module_of, on_engine

PIXELS_A_BATCH = 200_000  # what an encoder is given at once: 255 images of 28×28
VALUES_A_BATCH = 1_000_000  # embedding values or scores that a head is given at once
MOST_DRAWS = 50_000_000  # items in all the episodes of one evaluation


@dataclass(frozen=True)
class Score:
    accuracy: float  # the mean over episodes, as a fraction
    ci95: float  # half the width of its 95% interval
    loss: float
    way: int
    shot: int
    queries: int
    episodes: int

    def __str__(self) -> str:
        return f"{self.accuracy:.2%} ± {self.ci95:.2%} ({self.way}-way {self.shot}-shot)"


def measure_accuracy(
    model: FewShotModel,
    source: TaskSource,
    *,
    way: int = 5,
    shot: int = 1,
    queries: int = 5,
    episodes: int = 2000,
    seed: int = 0,
    attention: str = "softmax",
    nearest: int = 0,
    other_task: bool = False,
    engine: str = "auto",
) -> Score:
    """Score a model, in evaluation mode, on episodes that depend on `seed` alone.

    `queries` is for each class, and is lowered where classes are too small. `attention="raw"`
    votes with the similarities themselves, and `nearest=b` lets only the b best items vote.
    `other_task` conditions each episode on another's c̄, to see what conditioning is worth.
    """
    if min(way, shot, queries, episodes) < 1 or min(seed, nearest) < 0:
        raise TinymatchError(
            "way, shot, queries and episodes must be 1 or more; seed and nearest 0 or more."
        )
    queries = source.most_queries(way, shot, queries)
    source.check(way, shot, queries)
    if episodes * way * (shot + queries) > MOST_DRAWS:
        raise TinymatchError(
            f"These episodes hold over {MOST_DRAWS:,} items in all. Ask for fewer episodes."
        )
    drawn = source.draw(np.random.default_rng(seed), way, shot, queries, episodes)
    xp = module_of(model)

    accuracies, losses = [], []
    with cores_for(model, engine):
        for batch, scores in score_episodes(
            on_engine(model, engine), source.items, drawn, other_task
        ):
            truth = xp.asarray(drawn.query_labels[batch])
            voters = model.head.voters(one_hot(xp.asarray(drawn.support_labels[batch]), way))
            answers = votes(scores, voters, attention, nearest).argmax(axis=2)
            accuracies.append((answers == truth).mean(axis=1))
            losses.append(attention_loss(scores, same_class(truth, voters))[0] * len(truth))

    # Queries of one episode share a support set, so the independent samples are the episodes.
    accuracy = backend.to_host(xp.concatenate(accuracies))
    ci95 = 1.96 * accuracy.std(ddof=1) / math.sqrt(episodes) if episodes > 1 else 1.0
    loss = backend.to_host(sum(losses)) / episodes
    return Score(float(accuracy.mean()), float(ci95), float(loss), way, shot, queries, episodes)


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


def embed_items(encoder: Layer, items: Array) -> Array:
    """The embeddings (n, d) of a table of items, a batch at a time, on the encoder's backend."""
    xp = module_of(encoder)
    size = max(1, PIXELS_A_BATCH // math.prod(items.shape[1:3]))
    batches = (xp.asarray(items[start : start + size]) for start in range(0, len(items), size))
    return xp.concatenate([encoder.infer(gather(b, np.arange(len(b)), xp)) for b in batches])


def score_episodes(
    model: FewShotModel, items: Array, drawn: Episode, other_task: bool = False
) -> Iterator[tuple[slice, Array]]:
    """The head's scores for episodes of indices into `items`, a batch of episodes at a time."""
    xp = module_of(model)
    indices = np.concatenate([drawn.support, drawn.query], axis=1)  # (episodes, n)
    (episodes, n), size = indices.shape, drawn.support.shape[1]

    def encode(chosen: Array, **conditioning: Any) -> Array:
        batch = gather(xp.asarray(items[chosen.ravel()]), np.arange(chosen.size), xp)
        return model.encoder.infer(batch, **conditioning).reshape(*chosen.shape, -1)

    plain: Callable[[Array], Array] = encode
    if model.encoder.parameters():  # not worth a table for bare pixels
        # A plain embedding is the same in every episode, so make each one once.
        used = np.unique(drawn.support if model.task_network else indices)
        table = embed_items(model.encoder, items[used])
        plain = lambda chosen: table[xp.asarray(np.searchsorted(used, chosen))]  # noqa: E731

    if model.task_network:
        step = PIXELS_A_BATCH // (n * math.prod(items.shape[1:3]))
    else:
        step = VALUES_A_BATCH // (n * max(size, plain(indices[:1, :1]).size))
    for start in range(0, episodes, step := max(step, 1)):
        batch = slice(start, start + step)
        labels = one_hot(xp.asarray(drawn.support_labels[batch]), drawn.way)
        if model.task_network:
            told = np.arange(episodes)[batch] - other_task  # whose c̄: its own, or the one before
            told_labels = one_hot(xp.asarray(drawn.support_labels[told]), drawn.way)
            task, _ = task_embedding(plain(drawn.support[told]), told_labels)
            embedded = encode(indices[batch], films=model.task_network.infer(task))
        else:
            embedded = plain(indices[batch])
        yield batch, model.head.infer(embedded[:, size:], embedded[:, :size], labels)
