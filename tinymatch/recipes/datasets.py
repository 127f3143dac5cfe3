"""From a config to its data."""

from typing import Any

import data_tools
from data_tools import Augmentation, Dataset
from data_tools.drawings import prepare_drawing
from data_tools.redrawn import load_redrawn_glyphs
from tinymatch.errors import TinymatchError
from tinymatch.recipes.config import Config

# A folder may have any preprocessing, and cards and text have none.
SUITABLE_PREPROCESSING = {
    "glyphs": ("ink", "drawing"),
    "omniglot": ("ink", "drawing"),
    "fc100": ("colour",),
    "miniimagenet": ("colour",),
}


def load_dataset(config: Config) -> Dataset[Any]:
    """The data set that the config names, generated, read from its path or downloaded."""
    data = config.data
    path, redrawn = data.path or None, data.preprocessing == "drawing"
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
        return (load_redrawn_glyphs if redrawn else data_tools.load_glyphs)(size=data.size)
    if data.dataset == "omniglot":
        return data_tools.load_omniglot(
            path,
            size=data.size,
            split=data.split,
            rotations=data.rotations,
            mirrors=data.mirrors,
            prepare=prepare_drawing if redrawn else None,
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
    return data_tools.load_text(path, window=data.window, seed=data.split_seed)


def augmentation_of(config: Config) -> Augmentation | None:
    data = config.data
    if data.augment and (data.jitter or data.flip or data.shift):
        return Augmentation(data.jitter, data.flip, data.shift)
    return None
