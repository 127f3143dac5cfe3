"""One training step: draw an episode, run it forward and backward, and update."""

from typing import Any

import numpy as np

from data_tools import Augmentation, Dataset, Split, load_episode, load_items
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.models import FewShotModel, Prototypes, all_pairs_loss, classification_loss
from tinymatch.training.config import Config
from tinymatch.training.datasets import augmentation_of
from tinymatch.training.engine import cores_for, on_engine
from tinymatch.training.optimisers import SGD, Adam, Muon
from tinymatch.training.schedules import cotraining_chance, learning_rate


class Trainer:
    """Moves a model and its training items to the config's backend, and trains it in place."""

    def __init__(self, model: FewShotModel, dataset: Dataset[Any], config: Config) -> None:
        _check(model, dataset, config)
        self.config, self.source = config, dataset.train
        self.xp = backend.load(config.run.backend)
        self.model = on_engine(model.to(self.xp), config.run.engine)
        self.items = self.xp.asarray(dataset.train.items)
        algorithm = {"adam": Adam, "sgd": SGD, "muon": Muon}[config.optimiser.algorithm]
        self.optimiser = algorithm(model.parameters().values(), config.optimiser.momentum)
        self.steps_done = self.images_seen = 0

    @property
    def augmentation(self) -> Augmentation | None:
        """A plain finish lets the weights and batch norm's statistics settle on real images."""
        config = self.config
        left = 1 - self.steps_done / max(config.run.steps, 1)
        finishing = config.data.plain_finish and left <= config.data.plain_finish
        return augmentation_of(config) if self.items.ndim == 4 and not finishing else None

    def step(self) -> Array:
        """Take one step, and return its loss. On a GPU the loss stays there until it is read."""
        run = self.config.run
        # A step's random numbers depend on the seed and its number alone, so a resumed run
        # needs no saved generator.
        rng = np.random.default_rng([run.seed, 1, self.steps_done])
        with cores_for(self.model, run.engine):
            if self.steps_done < self.config.episode.pretrain_steps:
                loss = self._learn_from_classes(rng)
            else:
                chance = cotraining_chance(self.steps_done, max(run.steps, 1))
                if self.config.model.cotraining and rng.random() < chance:
                    self._learn_from_classes(rng)
                loss = self._learn_from_episode(rng)
        self.steps_done += 1
        return loss

    def _learn_from_episode(self, rng: np.random.Generator) -> Array:
        size = self.config.episode
        drawn = self.source.draw(rng, size.way, size.shot, size.queries, size.tasks, size.groups)
        episode = load_episode(self.items, drawn, self.xp, self.augmentation, rng)
        loss, backward = (
            all_pairs_loss(self.model, episode) if size.all_pairs else self.model.loss(episode)
        )
        backward()
        self._update()
        self.images_seen += drawn.support.size + drawn.query.size
        return loss

    def _learn_from_classes(self, rng: np.random.Generator) -> Array:
        """An update on an ordinary batch, labelled with all the training classes."""
        assert self.model.classifier
        chosen = rng.integers(len(self.items), size=self.config.episode.auxiliary_batch)
        items = load_items(self.items, chosen, self.xp, self.augmentation, rng)
        labels = self.xp.asarray(self.source.labels[chosen])
        loss, backward = classification_loss(
            self.model.encoder, self.model.classifier, items, labels
        )
        backward()
        self._update()
        self.images_seen += len(chosen)
        return loss

    def _update(self) -> None:
        settings = self.config.optimiser
        rate = learning_rate(settings, self.steps_done, max(self.config.run.steps, 1))
        if settings.weight_decay:
            self.optimiser.decay(settings.weight_decay)
        if settings.clip:
            self.optimiser.clip(settings.clip, settings.clip_each)
        if settings.shrink:
            self.optimiser.shrink(rate * settings.shrink)
        self.optimiser.step(rate)


def _check(model: FewShotModel, dataset: Dataset[Any], config: Config) -> None:
    size, head = config.episode, model.head
    dataset.train.check(size.way, size.shot, size.queries, size.groups)
    if not model.parameters():
        raise TinymatchError("This model has no parameters, so there is nothing to train.")
    classifying = config.model.cotraining or size.pretrain_steps
    if classifying and not (model.classifier and isinstance(dataset.train, Split)):
        raise TinymatchError(
            "Co-training and pre-training need fixed classes, and a model with a classifier."
        )
    has_context = head.support_context or head.query_context or model.task_network
    if size.all_pairs and (has_context or isinstance(head, Prototypes)):
        raise TinymatchError(
            "With episode.all_pairs, prototypes, FCE or task conditioning would let a query see "
            "itself. Use --set episode.all_pairs=false."
        )
