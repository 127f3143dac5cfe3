"""What is measured. Every size is written here, so a change to a preset moves no figure."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from data_tools import Dataset, Split
from tinymatch import Config
from tinymatch.recipes.presets import FCE, MODELS


@dataclass(frozen=True)
class Row:
    title: str
    channels: int
    settings: dict[str, Any]

    def config(self, **changes: Any) -> Config:
        # So long a run that its schedules stand still: TADAM co-trains at every step.
        return Config().replace(steps=10**6, warmup=0, rate=1e-3, **self.settings | changes)

    def dataset(self, config: Config) -> Dataset[Split]:
        episode = config.episode
        split = self.noise(config, max(episode.way, 60), 2 * (episode.shot + episode.queries))
        return Dataset(split, split, split)

    def noise(self, config: Config, classes: int, each: int) -> Split:
        """Random pixels of the right shape, so that nothing need be downloaded."""
        labels = np.arange(classes).repeat(each)
        shape = (len(labels), config.data.size, config.data.size, self.channels)
        return Split(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), labels)


OMNIGLOT_TEST = {"classes": 423 * 4, "each": 20}  # every character in four rotations

_OMNIGLOT = MODELS["matching"] | {"size": 28, "way": 60, "jitter": 0.15}
_COLOUR = MODELS["prototypical"] | {"size": 32, "way": 10, "shot": 5, "queries": 5, "flip": True}
_RESNET = {"encoder": "resnet12", "way": 5}
_TADAM = _COLOUR | MODELS["tadam"]

ROWS = {
    "omniglot": Row("Omniglot, 120 images", 1, _OMNIGLOT),
    "omniglot-360": Row("Omniglot, 360 images", 1, _OMNIGLOT | {"queries": 5}),
    "fce": Row("Omniglot with FCE, 120 images", 1, _OMNIGLOT | FCE),
    "colour-32": Row("32×32 colour, 100 images", 3, _COLOUR),
    "colour-84": Row("84×84 colour, 50 images", 3, _COLOUR | {"size": 84, "way": 5}),
    "resnet12": Row("ResNet-12, 32×32, 50 images", 3, _COLOUR | _RESNET),
    "tadam": Row("TADAM on Conv-4, 100 images", 3, _TADAM),
    "tadam-resnet12": Row(
        "TADAM on ResNet-12 of width 16, 50 images", 3, _TADAM | _RESNET | {"width": 16}
    ),
}
