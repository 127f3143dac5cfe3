"""A batch gathered from the table of items and augmented, in one launch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from data_tools.augment import Distortions
from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.fused.launch import MOST_VALUES, launch
from tinymatch.shortcuts import is_unchanged


def can_load(items: Array, indices: Array, distortions: Callable[..., Array] | None) -> bool:
    """The kernel reads uint8 images, and knows no augmentation but ours. It cannot crop."""
    return (
        (items.dtype, items.ndim, indices.ndim) == (np.uint8, 4, 1)
        and items.flags.c_contiguous
        and 0 < indices.size * items[0].size <= MOST_VALUES
        and (distortions is None or _is_whole(distortions, items))
    )


def _is_whole(distortions: Any, items: Array) -> bool:
    if not is_unchanged(distortions, "__call__"):
        return False
    lines = distortions.row_starts, distortions.columns
    return lines[0] is None or tuple(line.shape[1] for line in lines) == items.shape[1:3]


def load_images(items: Array, indices: Array, distortions: Any, real: Any = np.float32) -> Array:
    """`data_tools.gather`, and then the distortions, if any. Every array is on the device."""
    xp, drawn = backend.of(items), distortions or Distortions(None, None, None)
    images = xp.empty((len(indices), *items.shape[1:]), real)
    launch(
        "load_images", images.dtype, images.size, items, xp.ascontiguousarray(indices, np.int64),
        drawn.row_starts, drawn.columns, drawn.maps, images, *items.shape,
    )  # fmt: skip
    return images
