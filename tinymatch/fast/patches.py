"""im2col, for the convolutions that Winograd does not suit.

An image has one to three channels, so its patches are short and the textbook product is already
cheap. The slow part is copying out a few numbers at a time. Storing the patches transposed, one
row for each tap of the filter, turns that into a few long copies.
"""

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers


def patches(x: Array, kernel: int, ones: bool = False) -> Array:
    """(height, width, n, c) -> (height, kernel²·c, width·n): a matrix for each row of pixels.

    With `ones`, each patch ends in a 1, so that a filter can end in a bias.
    """
    height, width, n, channels = x.shape
    if kernel == 1 and not ones:
        return buffers.copy(x).reshape(height, width * n, channels).swapaxes(1, 2)
    p, taps = kernel // 2, kernel * kernel * channels
    padded = buffers.empty((height + 2 * p, channels, width + 2 * p, n), x.dtype)
    padded.fill(0)
    padded[p : p + height, :, p : p + width] = x.transpose(0, 3, 1, 2)
    row, channel, column, number = padded.strides
    shape = (height, kernel, kernel, channels, width * n)
    shifted = np.ndarray(shape, x.dtype, padded, 0, (row, row, column, channel, number))
    out = buffers.empty((height, taps + ones, width * n), x.dtype)
    out[:, :taps].reshape(shape)[...] = shifted
    out[:, taps:] = 1
    return out


class Im2col:
    """The convolution of chunks (height, width, n, inputs) with a filter of any odd size."""

    def __init__(self, weight: Array) -> None:
        self.shape = weight.shape
        self.matrix = weight.reshape(-1, weight.shape[3])

    def __call__(self, x: Array, y: Array, dy: Array | None = None) -> Array:
        """Write the convolution of x into y. Given dL/dy as well, return dL/dweight."""
        columns = patches(x, kernel=self.shape[0])
        out = y if y.flags.c_contiguous else buffers.empty_like(y)
        np.matmul(columns.swapaxes(1, 2), self.matrix, out=out.reshape(len(y), -1, y.shape[3]))
        if out is not y:
            y[...] = out
        return None if dy is None else filter_gradient(columns, dy).reshape(self.shape)


def filter_gradient(columns: Array, dy: Array) -> Array:
    """Σ patch · dyᵀ, for what `patches` gave and dy (height, width, n, outputs)."""
    return (columns @ dy.reshape(len(dy), -1, dy.shape[-1])).sum(axis=0)
