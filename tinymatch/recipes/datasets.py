"""From a config to its data."""

import hashlib
import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

import data_tools
from data_tools import Augmentation, Dataset, Split
from data_tools.drawings import CLEAN_REDRAWINGS
from data_tools.folder import load_classes
from data_tools.redrawn import load_redrawn_glyphs
from data_tools.split import joined
from tinymatch.errors import TinymatchError
from tinymatch.recipes.config import Config

# A folder may have any preprocessing, and cards and text have none.
SUITABLE_PREPROCESSING = {
    "glyphs": ("ink", *CLEAN_REDRAWINGS),
    "omniglot": ("ink", *CLEAN_REDRAWINGS),
    "fc100": ("colour",),
    "miniimagenet": ("colour",),
}
WAYS = ("way", "val_way", "test_way")

_log = logging.getLogger(__name__)


def load_dataset(config: Config, vocabulary: tuple[str, ...] = ()) -> Dataset[Any]:
    """The data set that the config names, generated, read from its path or downloaded.

    A text's words are numbered by a trained model's `vocabulary`, if that is given.
    """
    data = config.data
    if data.dataset == "arrays":
        raise TinymatchError(
            "This data is your own arrays, which only your program can load. In Python, give them "
            "to fit or measure_accuracy. To use other data, name it with --dataset."
        )
    path, redrawing = data.path or None, CLEAN_REDRAWINGS.get(data.preprocessing)
    suitable = SUITABLE_PREPROCESSING.get(data.dataset)
    if suitable and data.preprocessing not in suitable:
        raise TinymatchError(
            f"{data.dataset} needs data.preprocessing={' or '.join(suitable)}, not "
            f"{data.preprocessing}. A checkpoint keeps its own, so use one made for such images."
        )
    if data.dataset in ("glyphs", "cards"):
        if path:
            raise TinymatchError(
                f"{data.dataset} is generated and reads no --data. "
                f"Say what {path} holds with --dataset."
            )
        if data.dataset == "cards":
            return data_tools.load_cards()
        if redrawing:
            return load_redrawn_glyphs(data.size, data.preprocessing)
        return data_tools.load_glyphs(size=data.size)
    if data.dataset == "omniglot":
        return data_tools.load_omniglot(
            path,
            size=data.size,
            split=data.split,
            rotations=data.rotations,
            mirrors=data.mirrors,
            prepare=redrawing,
        )
    if data.dataset == "fc100":
        if data.size != 32:
            raise TinymatchError(f"FC100's images are 32 pixels a side, not {data.size}.")
        return data_tools.load_fc100(path)
    if path is None:
        raise TinymatchError(f"{data.dataset} is read from your own files. Give --data PATH.")
    if data.dataset == "miniimagenet":
        return data_tools.load_miniimagenet(path, size=data.size)
    if data.dataset == "folder":
        episode, run = config.episode, config.run
        return data_tools.load_folder(
            path,
            data.preprocessing,
            data.size,
            seed=data.split_seed,
            ways=(episode.way, run.val_way or run.test_way, run.test_way),
            smallest=max(episode.shot + episode.queries, run.test_shot + 1),
        )
    return data_tools.load_text(
        path, window=data.window, seed=data.split_seed, split=data.word_split, vocabulary=vocabulary
    )


def load_part(config: Config, part: str, vocabulary: tuple[str, ...] = ()) -> Dataset[Any]:
    """The data set with its "val", its "test" or "all" of its classes as the test classes."""
    data = config.data
    if part == "all" and data.dataset == "folder" and data.path:  # It may be too small to split.
        whole = load_classes(data.path, data.preprocessing, data.size)
        return Dataset(whole, whole, whole)
    dataset = load_dataset(config, vocabulary)
    if part == "all" and isinstance(dataset.test, Split):
        return replace(dataset, test=joined(dataset.train, dataset.val, dataset.test))
    return replace(dataset, test=dataset.val) if part == "val" else dataset


def load_with_ways(config: Config, free: Collection[str] = WAYS) -> tuple[Dataset[Any], Config]:
    """The data set, and the config with those ways that are `free` lowered to what it allows."""
    dataset, size, run = load_dataset(config), config.episode, config.run
    if not isinstance(dataset.train, Split):
        return dataset, config
    lowered: dict[str, int] = {}

    def lower(name: str, way: int, split: Split, items: int) -> None:
        if name in free and (fewer := lowered_way(way, split, items)) < way:
            lowered[name] = fewer

    lower("way", size.way, dataset.train, size.shot + size.queries)
    lower("test_way", run.test_way, dataset.test, run.test_shot + 1)
    val_way = run.val_way or lowered.get("test_way", run.test_way)
    lower("val_way", val_way, dataset.val, run.test_shot + 1)
    if not lowered:
        return dataset, config
    _log.warning(
        "There are %d classes to train on, %d for validation and %d for test, so the run has %s.",
        *(len(part.names) for part in (dataset.train, dataset.val, dataset.test)),
        ", ".join(f"{name}={way}" for name, way in lowered.items()),
    )
    config = config.replace(**lowered)
    if config.data.dataset == "folder":  # Its split depends on the ways, so it is read again.
        notices = logging.getLogger("data_tools")
        level = notices.level
        try:
            notices.setLevel(logging.ERROR)  # The first reading gave the same notices.
            dataset = load_dataset(config)
        finally:
            notices.setLevel(level)
    return dataset, config


def lowered_way(way: int, source: Any, items: int) -> int:
    """`way`, or fewer if fewer classes have this many items. Under two, no way would do."""
    classes = int((source.counts >= items).sum()) if isinstance(source, Split) else way
    return classes if 2 <= classes < way else way


def identity(source: Any) -> str:
    """A hash of a source's items and their classes. Checkpoints store it, so it must not change."""
    digest = hashlib.sha256()
    for name in "items", "labels", "groups":
        if (array := getattr(source, name, None)) is not None:
            array = np.ascontiguousarray(array, None if name == "items" else np.int64)
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(array.data)
    return digest.hexdigest()[:32]


def augmentation_of(config: Config) -> Augmentation | None:
    data = config.data
    if data.augment and (data.jitter or data.flip or data.shift or data.crop):
        return Augmentation(data.jitter, data.flip, data.shift, data.crop)
    return None
