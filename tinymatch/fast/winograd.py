"""A 3×3 convolution with a quarter of the multiplications (Winograd; Lavin and Gray 2016).

Multiplying two polynomials convolves their coefficients. The cheap way to do it is to evaluate
both at a few points, multiply the values, and interpolate. Transposed, that gives m outputs of a
3-tap filter g from a tile d of a = m + 2 inputs, with a multiplications in place of 3m:

    y = Aᵀ [(G g) ⊙ (Bᵀ d)]         A and G evaluate at the a points, and B interpolates

An image needs this down its columns and along its rows: for m = 4, 36 products in place of 144.
With channels, each product is a matrix product, (tiles, inputs) @ (inputs, outputs). The
transforms act on each channel alone, so they cost little beside it.
"""

import functools
from typing import Any

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.chunks import slabs

POINTS = (0, 1, -1, 0.5, -2, -0.5)  # and ∞. More points save more, but float32 loses digits.


class Tiling:
    """How one axis of an image is cut into tiles of m pixels, and the three matrices for that m."""

    def __init__(self, size: int, dtype: Any) -> None:
        self.size = size
        self.m = min(range(1, len(POINTS)), key=lambda m: -(-size // m) * (m + 2))
        self.a, self.tiles = self.m + 2, -(-size // self.m)
        self.A = self._evaluation(self.m).astype(dtype)
        self.G = self._evaluation(3).astype(dtype)
        self.At = self.A.T.copy()
        self.Bt = np.linalg.inv(self._evaluation(self.a)).T.astype(dtype, order="C")

    def _evaluation(self, terms: int) -> Array:
        """The (a, terms) matrix from a polynomial's coefficients to its values at the points."""
        finite = np.vander(POINTS[: self.a - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])  # at ∞, only the highest term counts

    def overlap(self, tile: int, margin: int) -> tuple[slice, slice]:
        """The part of a tile and its margin that lies in the image: where in each of the two."""
        first = tile * self.m - margin
        start, stop = max(first, 0), min(first + self.m + 2 * margin, self.size)
        return slice(start - first, stop - first), slice(start, stop)


tiling = functools.lru_cache(maxsize=256)(Tiling)


class Winograd:
    """The convolution of chunks (height, width, n, inputs) with one (3, 3, inputs, outputs) filter.

    A chunk is transformed down its columns first. The rest happens a few of the a rows of points
    at a time, so that the largest arrays never leave the cache.
    """

    def __init__(self, weight: Array, height: int, width: int) -> None:
        self.down, self.across = tiling(height, weight.dtype), tiling(width, weight.dtype)
        self.weight = weight
        _, _, inputs, outputs = weight.shape
        half = _product(self.down.G, weight.reshape(3, -1)).reshape(self.down.a, 3, -1)
        self.U = _product(self.across.G, half).reshape(self.down.a, -1, inputs, outputs)  # G g Gᵀ

    def __call__(self, x: Array, y: Array, dy: Array | None = None) -> Array:
        """Write the convolution of x into y. Given dL/dy as well, return dL/dweight."""
        down, across = self.down, self.across
        _, _, n, inputs = x.shape
        outputs = y.shape[3]
        tiles = down.tiles * across.tiles * n

        d = self._transform_columns(x, down.Bt, margin=1)
        half = buffers.empty((down.a, across.tiles, across.m, down.tiles * n * outputs), x.dtype)
        if dy is not None:
            e = self._transform_columns(dy, down.A, margin=0)  # the transpose of Aᵀ
            dhalf = buffers.empty((down.a, 3, inputs * outputs), x.dtype)

        for rows in slabs(down.a, across.a * tiles * max(inputs, outputs) * x.itemsize):
            V = self._transform_rows(d[rows], across.Bt).reshape(-1, across.a, tiles, inputs)
            M = _product(V, self.U[rows]).reshape(len(V), across.a, across.tiles, -1)
            np.matmul(across.At, M.swapaxes(1, 2), out=half[rows])
            del M
            if dy is not None:
                dM = self._transform_rows(e[rows], across.A).reshape(-1, across.a, tiles, outputs)
                dU = _product(V.swapaxes(2, 3), dM)  # as in Linear
                np.matmul(across.G.T, dU.reshape(len(V), across.a, -1), out=dhalf[rows])
                del dM, dU
            del V

        half = half.reshape(down.a, -1, down.tiles, n * outputs)[:, : across.size]
        for tile in range(down.tiles):
            kept, pixels = down.overlap(tile, margin=0)
            np.matmul(down.At[kept], half[:, :, tile].swapaxes(0, 1), out=_columns(y[pixels]))
        if dy is None:
            return None
        return _product(down.G.T, dhalf.reshape(down.a, -1)).reshape(self.weight.shape)

    def _transform_columns(self, x: Array, matrix: Array, margin: int) -> Array:
        """-> (a, tiles across, a tile's columns, tiles down · n · c). Neighbours share margins."""
        down, across = self.down, self.across
        _, width, n, channels = x.shape
        padded_width = across.tiles * across.m + 2 * margin
        out = buffers.empty((down.a, padded_width, down.tiles, n * channels), x.dtype)
        out[:, :margin] = out[:, margin + width :] = 0
        inside = out[:, margin : margin + width].swapaxes(0, 1)
        for tile in range(down.tiles):
            kept, pixels = down.overlap(tile, margin)  # the padding is zeros: leave it out
            np.matmul(matrix[:, kept], _columns(x[pixels]), out=inside[:, :, tile])
        point, column, _, number = out.strides
        shape = (down.a, across.tiles, across.m + 2 * margin, down.tiles * n * channels)
        return np.ndarray(shape, x.dtype, out, 0, (point, across.m * column, column, number))

    def _transform_rows(self, half: Array, matrix: Array) -> Array:
        """-> (points down, points across, tiles across, tiles down · n · c)."""
        points, tiles, _, length = half.shape
        out = buffers.empty((points, self.across.a, tiles, length), half.dtype)
        np.matmul(matrix, half, out=out.swapaxes(1, 2))
        return out


def _columns(x: Array) -> Array:
    """A view of each column of pixels as a matrix: (height, width, n, c) -> (width, height, n·c)."""
    return x.reshape(*x.shape[:2], -1).swapaxes(0, 1)


def _product(a: Array, b: Array) -> Array:
    """a @ b in a reused buffer."""
    return np.matmul(a, b, out=buffers.empty((*b.shape[:-2], a.shape[-2], b.shape[-1]), b.dtype))
