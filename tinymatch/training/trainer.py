"""One training step: draw an episode, run it forward and backward, and update."""

import operator
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from data_tools import Augmentation, Dataset, Episode, Split, gather, load_episode
from data_tools.augment import Distortions, quarter_turns
from data_tools.batches import filled, sent_together
from tinymatch import backend, fused
from tinymatch.backend import Array
from tinymatch.engines import cores_for, is_fast, is_fused, on_engine
from tinymatch.errors import TinymatchError, if_out_of_memory
from tinymatch.models import Matching, Model, Prototypes, all_pairs_loss, classification_loss
from tinymatch.recipes import Config
from tinymatch.recipes.datasets import augmentation_of
from tinymatch.shortcuts import is_unchanged
from tinymatch.training.fast_adam import FastAdam
from tinymatch.training.first_statistics import start_statistics
from tinymatch.training.kernel_optimisers import KernelAdam, KernelSGD, ReplayedMuon
from tinymatch.training.optimisers import SGD, Adam, Muon
from tinymatch.training.schedules import cotraining_chance, learning_rate

MOST_VALUES = 2**31  # in the items of one step: 8 GB, before any layer has made more of them
STEP_TOO_LARGE = (
    "A training step does not fit. Lower --tasks, --way, --shot or --queries, or with --set, "
    "model.width or co-training's episode.auxiliary_batch."
)


@dataclass(frozen=True)
class Batch:
    """What one update learns from, as a few small arrays on the host."""

    indices: Array
    labels: Episode | Array  # an episode of those indices, or each item's training class
    distortions: Callable[..., Array] | None
    rate: float
    turns: Distortions | None = None  # these come last: a flip would reverse a quarter turn


class Trainer:
    """Moves a model and its training items to the config's backend, and trains it in place."""

    def __init__(self, model: Model, dataset: Dataset[Any], config: Config) -> None:
        _check(model, dataset, config)
        self.config, self.source = config, dataset.train
        self.xp = backend.load(config.run.backend)
        self.model: Any = on_engine(model.to(self.xp), config.run.engine)
        with if_out_of_memory("The training items do not fit. Lower data.size, with --set."):
            self.items = self.xp.asarray(dataset.train.items)
        algorithms = {"adam": Adam, "sgd": SGD, "muon": Muon}
        if is_fast(config.run.engine, self.xp):
            algorithms["adam"] = FastAdam
        self._fused = is_fused(config.run.engine, self.xp)
        if self._fused:
            algorithms |= {"adam": KernelAdam, "sgd": KernelSGD, "muon": ReplayedMuon}
        algorithm = algorithms[config.optimiser.algorithm]
        self.optimiser = algorithm(model.parameters().values(), config.optimiser.momentum)
        self.auxiliary_optimiser = self.optimiser
        if config.optimiser.separate and config.model.cotraining:
            decayed = model.encoder.parameters().values()
            self.auxiliary_optimiser = self.optimiser.with_own_memory(decayed)
        self._run: Callable[..., Array] = operator.call
        if self._fused:
            self._run = fused.Replay(self.xp, self.model)
        self.steps_done = self.images_seen = 0
        if config.run.steps:
            start_statistics(model, self._first_pass)

    @if_out_of_memory(STEP_TOO_LARGE)
    def _first_pass(self) -> None:
        size, run = self.config.episode, self.config.run
        rng = np.random.default_rng([run.seed, 2])
        drawn = self.source.draw(rng, size.way, size.shot, size.queries, size.tasks, size.groups)
        with cores_for(self.model, run.engine):
            self.model.loss(load_episode(self.items, drawn, self.xp))

    @property
    def augmentation(self) -> Augmentation | None:
        """A plain finish lets the weights and batch norm's statistics settle on real images."""
        config = self.config
        left = 1 - self.steps_done / max(config.run.steps, 1)
        finishing = config.data.plain_finish and left <= config.data.plain_finish
        return augmentation_of(config) if self.items.ndim == 4 and not finishing else None

    @property
    def memory(self) -> dict[str, Array]:
        """The optimisers' arrays, which a checkpoint must keep."""
        memory, auxiliary = dict(self.optimiser.memory), self.auxiliary_optimiser
        if auxiliary is not self.optimiser:
            memory |= {f"auxiliary.{name}": array for name, array in auxiliary.memory.items()}
        return memory

    def step(self) -> Array:
        """Take one step, and return its loss. On a GPU the loss stays there until it is read."""
        return self.update(self.draw())

    def draw(self) -> list[Batch]:
        """The step's first half, on the host: every random choice, and the rate.

        They depend on the seed and the step's number alone, so resuming needs no saved generator.
        """
        config, step, steps = self.config, self.steps_done, max(self.config.run.steps, 1)
        rng, size = np.random.default_rng([config.run.seed, 1, step]), config.episode
        rate, augmentation = learning_rate(config.optimiser, step, steps), self.augmentation

        def batch(indices: Array, labels: Episode | Array) -> Batch:
            distortions: Callable[..., Array] | None = None
            if type(augmentation) is Augmentation:
                distortions = augmentation.draw(rng, (len(indices), *self.items.shape[1:]))
            elif augmentation:  # A subclass's own `apply` draws as it goes.
                distortions = partial(augmentation.apply, rng=rng)
            return Batch(indices, labels, distortions, rate)

        batches, pretraining = [], step < size.pretrain_steps
        if pretraining or (
            config.model.cotraining and rng.random() < cotraining_chance(step, steps)
        ):
            chosen = rng.integers(len(self.items), size=size.auxiliary_batch)
            plain = batch(chosen, self.source.labels[chosen])
            batches.append(self._turned(plain, rng) if size.auxiliary_turns else plain)
        if not pretraining:
            drawn = self.source.draw(
                rng, size.way, size.shot, size.queries, size.tasks, size.groups
            )
            batches.append(
                batch(np.concatenate([drawn.support.ravel(), drawn.query.ravel()]), drawn)
            )
        return batches

    def _turned(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """The batch with each image turned at random, in a class for each class and turn."""
        turns = rng.integers(4, size=len(batch.indices))
        labels = 4 * self.source.labels[batch.indices] + turns
        shape = (self.augmentation or Augmentation()).shape_after(self.items.shape)
        return replace(batch, labels=labels, turns=quarter_turns(turns, shape))

    @if_out_of_memory(STEP_TOO_LARGE)
    def update(self, batches: list[Batch]) -> Array:
        """The second half, array code alone: learn from each batch. Returns the last one's loss."""
        settings, run, xp = self.config.optimiser, self.config.run, self.xp
        with cores_for(self.model, run.engine), backend.tf32(xp) if run.tf32 else nullcontext():
            for batch in sent_together(batches, xp):
                loss = self._both_passes(batch)
                episodic = isinstance(batch.labels, Episode)
                optimiser = self.optimiser if episodic else self.auxiliary_optimiser
                if settings.weight_decay:
                    optimiser.decay(settings.weight_decay)
                if settings.clip:
                    optimiser.clip(settings.clip, settings.clip_each)
                if settings.shrink:
                    optimiser.shrink(batch.rate * settings.shrink)
                optimiser.step(batch.rate)
                self.images_seen += len(batch.indices)
        self.steps_done += 1
        return loss

    def _both_passes(self, batch: Batch) -> Array:
        """The batch's loss. Its gradient is left in the parameters."""
        model, xp = self.model, self.xp
        items = batch.turns(self._load(batch), xp) if batch.turns else self._load(batch)
        if not isinstance(batch.labels, Episode):
            return self._run(_learn_classes, model, items, batch.labels)
        episode = vars(filled(batch.labels, items, xp)).values()
        return self._run(_learn_episode, model, self.config.episode.all_pairs, *episode)

    def _load(self, batch: Batch) -> Array:
        if self._fused and fused.can_load(self.items, batch.indices, batch.distortions):
            return fused.load_images(self.items, batch.indices, batch.distortions)
        items = gather(self.items, batch.indices, self.xp)
        return batch.distortions(items, xp=self.xp) if batch.distortions else items


def _learn_classes(model: Any, items: Array, labels: Array) -> Array:
    loss, backward = classification_loss(model.encoder, model.classifier, items, labels)
    backward()
    return loss


def _learn_episode(model: Any, all_pairs: bool, *fields: Any) -> Array:
    episode = Episode(*fields)
    loss, backward = all_pairs_loss(model, episode) if all_pairs else model.loss(episode)
    backward()
    return loss


def _check(model: Model, dataset: Dataset[Any], config: Config) -> None:
    size = config.episode
    dataset.train.check(size.way, size.shot, size.queries, size.groups)
    items = max(size.tasks * size.way * (size.shot + size.queries), size.auxiliary_batch)
    if items > (most := MOST_VALUES // dataset.train.items[0].size):
        raise TinymatchError(
            f"A step of {items:,} items would not fit in memory: the limit for this data is "
            f"{most:,}. Lower --tasks, --way, --shot, --queries or episode.auxiliary_batch."
        )
    if not model.parameters():
        raise TinymatchError("This model has no parameters, so there is nothing to train.")
    classifying = config.model.cotraining or size.pretrain_steps
    if classifying and not (model.classifier and isinstance(dataset.train, Split)):
        raise TinymatchError(
            "Co-training and pre-training need fixed classes, and a model with a classifier."
        )
    if size.all_pairs and not _suits_all_pairs(model):
        raise TinymatchError(
            "episode.all_pairs suits a plain Matching Network only: any other model would let a "
            "query see itself, or have its own forward pass skipped. "
            "Use --set episode.all_pairs=false."
        )


def _suits_all_pairs(model: Any) -> bool:
    """Is the model a plain Matching Network, with no step or loss of its own to skip?"""
    if not is_unchanged(model, "forward", "condition", "poll", "loss") or model.task_network:
        return False
    head = model.head
    return isinstance(head, Matching) and not (
        isinstance(head, Prototypes) or head.support_context or head.query_context
    )
