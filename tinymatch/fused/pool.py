"""Max-pooling in one launch each way."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.fused.launch import launch
from tinymatch.layers import Backward


def max_pool(x: Array, ceil: bool = False) -> tuple[Array, Backward]:
    """`layers.max_pool`."""
    xp, real = backend.of(x), x.dtype
    n, height, width, channels = shape = x.shape
    rows, columns = (height + ceil) // 2, (width + ceil) // 2
    sizes = height, width, rows, columns, channels
    y = xp.empty((n, rows, columns, channels), real)
    winner = xp.empty(y.shape, np.uint8)
    launch("max_pool", real, y.size, xp.ascontiguousarray(x), y, winner, *sizes)

    def backward(dy: Array) -> Array:
        dx = xp.empty(shape, real)
        launch(
            "max_pool_backward", real, dx.size, xp.ascontiguousarray(dy, real), winner, dx, *sizes
        )
        return dx

    return y, backward
