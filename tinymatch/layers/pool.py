"""Pooling: shrink an image by summarising its windows."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward


def max_pool(x: Array, ceil: bool = False) -> tuple[Array, Backward]:
    """The largest value of each 2×2 window of x (n, height, width, c).

    An odd last row or column is dropped or, with `ceil`, pooled by itself.
    """
    xp = backend.of(x)
    n, height, width, channels = shape = x.shape
    rows, columns = (height + ceil) // 2, (width + ceil) // 2
    even_shape = (n, 2 * rows, 2 * columns, channels)
    used = np.s_[:, : min(height, 2 * rows), : min(width, 2 * columns)]

    even = xp.full(even_shape, -np.inf, x.dtype)
    even[used] = x[used]
    corners = [np.s_[:, u::2, v::2] for u in (0, 1) for v in (0, 1)]
    windows = xp.stack([even[corner] for corner in corners])  # (4, n, rows, columns, c)
    winner = windows.argmax(axis=0)  # in a tie, the first

    def backward(dy: Array) -> Array:
        # Only the winner reached the output. A mask `x == max` would pay each tied input in full.
        deven = xp.zeros(even_shape, dy.dtype)
        for k, corner in enumerate(corners):
            deven[corner] = dy * (winner == k)
        dx = xp.zeros(shape, dy.dtype)
        dx[used] = deven[used]
        return dx

    return windows.max(axis=0), backward


def global_average_pool(x: Array) -> tuple[Array, Backward]:
    """The mean of each channel: (n, height, width, c) -> (n, c)."""
    xp = backend.of(x)
    _, height, width, _ = x.shape

    def backward(dy: Array) -> Array:
        share = dy[:, None, None] / (height * width)  # every pixel counted equally
        return xp.tile(share, (1, height, width, 1))

    return x.mean(axis=(1, 2)), backward
