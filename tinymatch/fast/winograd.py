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
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tinymatch.backend import Array
from tinymatch.fast import buffers

POINTS = (0, 1, -1, 0.5, -2, -0.5, 2)  # and ∞. More points save more, but float32 loses digits.
SMALL = 600_000  # bytes. A transformed chunk up to this size is worked on whole.


class Tiling:
    """How one axis of an image is cut into tiles of m pixels, and the three matrices for that m.

    `to_pool` is for outputs that go to a 2×2 pool and nowhere else, not even to a gradient. An odd
    last pixel is then not made, and the last of the points can be afforded.
    """

    def __init__(self, size: int, dtype: Any, to_pool: bool = False) -> None:
        self.size, self.outputs = size, size - size % 2 if to_pool else size
        widths = range(1, len(POINTS) if to_pool else len(POINTS) - 1)
        self.m = min(widths, key=lambda m: -(-self.outputs // m) * (m + 2))
        self.a, self.tiles = self.m + 2, -(-self.outputs // self.m)
        self.A = self._evaluation(self.m).astype(dtype)
        self.G = self._evaluation(3).astype(dtype)
        self.At, self.Gt = self.A.T.copy(), self.G.T.copy()
        self.Bt = np.linalg.inv(self._evaluation(self.a)).T.astype(dtype, order="C")
        self.runs = [list(self._runs(margin)) for margin in (0, 1)]

    def _evaluation(self, terms: int) -> Array:
        """The (a, terms) matrix from a polynomial's coefficients to its values at the points."""
        finite = np.vander(POINTS[: self.a - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])  # at ∞, only the highest term counts

    def _runs(self, margin: int) -> Iterator[tuple[slice, slice]]:
        """Neighbouring tiles that one product can serve, and their part that lies in the image."""
        end = self.size if margin else self.outputs

        def inside(tile: int) -> slice:
            first = tile * self.m - margin
            return slice(max(-first, 0), min(self.m + 2 * margin, end - first))

        for kept, alike in groupby(range(self.tiles), inside):
            tiles = list(alike)
            yield slice(tiles[0], tiles[-1] + 1), kept

    def windows(self, x: Array, tiles: slice, kept: slice, margin: int) -> Array:
        """Those parts of x (width, height, numbers), as a view (tiles, width, kept, numbers)."""
        start, count = tiles.start * self.m - margin, tiles.stop - tiles.start
        first = x[None, :, start + kept.start : start + kept.stop]
        if count == 1:
            return first
        return as_strided(first, (count, *first.shape[1:]), (self.m * x.strides[1], *x.strides))


tiling = functools.lru_cache(maxsize=256)(Tiling)


class Winograd:
    """The convolution of chunks (height, width, n, inputs) with one (3, 3, inputs, outputs) filter.

    A chunk is transformed down its columns first. The rest happens for one row of points at a
    time, so that the largest arrays never leave the cache.
    """

    def __init__(self, weight: Array, height: int, width: int, to_pool: bool = False) -> None:
        self.down, self.across = (tiling(side, weight.dtype, to_pool) for side in (height, width))
        self.shape = weight.shape
        half = _product(self.down.G, weight.reshape(3, -1)).reshape(self.down.a, 3, -1)
        self.U = _product(self.across.G, half)  # G g Gᵀ: (a, a, inputs · outputs)

    def __call__(self, x: Array, y: Array, dy: Array | None = None) -> Array:
        """Write the convolution of x into y. Given dL/dy as well, return dL/dweight."""
        down, across = self.down, self.across
        inputs, outputs = self.shape[2:]
        column = down.tiles * x.shape[2]  # tiles in one column of every image
        tiles = across.tiles * column
        rows = down.a if down.a * across.a * tiles * inputs * x.itemsize <= SMALL else 1

        def by_rows(array: Array) -> Array:
            return array.reshape(-1, rows, *array.shape[1:])

        def at_points(channels: int) -> tuple[Array, Array]:
            """One buffer, as a matrix for each point and as a row of points for each tile."""
            array = buffers.empty((rows, across.a, tiles, channels), x.dtype)
            return array, array.reshape(rows, across.a, across.tiles, -1).swapaxes(1, 2)

        (V, V_rows), (M, M_rows) = at_points(inputs), at_points(outputs)
        U = by_rows(self.U.reshape(down.a, across.a, inputs, outputs))
        x_half = by_rows(self._transform_columns(x, down.Bt, margin=1))
        y_half = buffers.empty((len(U), rows, across.tiles, across.m, column * outputs), x.dtype)
        if dy is not None:
            dy_half = by_rows(self._transform_columns(dy, down.A, margin=0))
            dU = buffers.empty(U.shape[1:], x.dtype)
            dg_half = buffers.empty((len(U), rows, 3, inputs * outputs), x.dtype)

        for k in range(len(U)):
            np.matmul(across.Bt, x_half[k], out=V_rows)
            np.matmul(V, U[k], out=M)
            np.matmul(across.At, M_rows, out=y_half[k])
            if dy is not None:  # each step is linear, so its backward pass is its transpose
                np.matmul(across.A, dy_half[k], out=M_rows)
                np.matmul(V.swapaxes(2, 3), M, out=dU)
                np.matmul(across.Gt, dU.reshape(rows, across.a, -1), out=dg_half[k])

        y_half = y_half.reshape(down.a, -1, down.tiles, y[0, 0].size)[:, : across.outputs]
        y_half, y = y_half.transpose(2, 1, 0, 3), _columns(y)[: across.outputs]
        for run, kept in down.runs[0]:
            np.matmul(down.At[kept], y_half[run], out=down.windows(y, run, kept, margin=0))
        if dy is None:
            return None
        return _product(down.Gt, dg_half.reshape(down.a, -1)).reshape(self.shape)

    def _transform_columns(self, x: Array, matrix: Array, margin: int) -> Array:
        """-> (a, tiles across, a tile's columns, tiles down · n · c). Neighbours share margins."""
        down, across = self.down, self.across
        x = _columns(x)
        width, _, length = x.shape
        padded_width = across.tiles * across.m + 2 * margin
        out = buffers.empty((down.a, padded_width, down.tiles, length), x.dtype)
        if padded_width > width:
            out[:, :margin] = out[:, margin + width :] = 0
        inside = out[:, margin : margin + width].transpose(2, 1, 0, 3)
        for run, kept in down.runs[margin]:  # padding would add zeros
            np.matmul(matrix[:, kept], down.windows(x, run, kept, margin), out=inside[run])
        point, column, _, number = out.strides
        shape = (down.a, across.tiles, across.m + 2 * margin, down.tiles * length)
        return np.ndarray(shape, x.dtype, out, 0, (point, across.m * column, column, number))


def _columns(x: Array) -> Array:
    """Each column of pixels as a matrix: (height, width, n, c) viewed as (width, height, n·c)."""
    return x.reshape(*x.shape[:2], -1).swapaxes(0, 1)


def _product(a: Array, b: Array) -> Array:
    """a @ b in a reused buffer."""
    return np.matmul(a, b, out=buffers.empty((*b.shape[:-2], a.shape[-2], b.shape[-1]), b.dtype))
