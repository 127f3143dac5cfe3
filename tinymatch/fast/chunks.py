"""Lay images out so that every loop is long, and cut a batch to fit the cache.

The textbook layers keep (n, height, width, c). Here images are (height, width, n, c): each pixel
is one long row of n·c numbers. Shifting, pooling and tiling then move whole rows, and NumPy's
inner loops run over a thousand numbers and not over 64.

A textbook layer also sweeps the whole batch before the next begins, so every sweep goes out to
main memory. A chunk of a few images can go through many steps while it stays in the cache.
"""

from itertools import pairwise

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.fast import buffers

CHUNK_NUMBERS = 250_000
SLAB_BYTES = 900_000


def on_cpu(x: Array) -> Array:
    if backend.of(x) is not np:
        raise TinymatchError("The fast engine runs on NumPy only. On a GPU use --engine reference.")
    return x


def to_pixels_first(images: Array, like: Array) -> Array:
    """(n, height, width, c) -> (height, width, n, c), in the dtype of a product with `like`."""
    dtype = np.result_type(images.dtype, like.dtype)
    return buffers.copy(on_cpu(images).transpose(1, 2, 0, 3), dtype)


def to_images_first(x: Array) -> Array:
    """(height, width, n, c) -> (n, height, width, c)."""
    return buffers.copy(x.transpose(2, 0, 1, 3))


def chunks(images: int, most: int, tasks: int = 1) -> list[slice]:
    """Nearly equal runs of at most `most` images, none of which spans two tasks.

    They depend on shapes alone, never on the machine, so that sums round alike on any number of
    cores. An even number of them keeps two cores equally busy.
    """
    each = images // tasks
    count = -(-each // max(most, 1))
    count = tasks * min(count + count * tasks % 2, each)
    return [slice(a, b) for a, b in pairwise(images * k // count for k in range(count + 1))]


def slabs(rows: int, bytes_each: int) -> list[slice]:
    """Runs of rows within a chunk, for a temporary too large to stay in a core's own cache."""
    step = max(1, SLAB_BYTES // bytes_each)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
