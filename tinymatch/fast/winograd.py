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
        if count == 1:
            return x[None, :, start + kept.start : start + kept.stop]
        if not margin:
            whole = x[:, start : start + count * self.m]
            return whole.reshape(len(x), count, self.m, -1).swapaxes(0, 1)
        first = x[:, start + kept.start : start + kept.stop]
        return as_strided(first, (count, *first.shape), (self.m * x.strides[1], *x.strides))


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
        room = buffers.workspace(_Room, down, across, x.shape[2], *self.shape[2:], dy is not None)
        room.x_half.fill(x)
        if dy is not None:
            room.dy_half.fill(dy)

        for k, U in enumerate(self.U.reshape(-1, *room.V.shape[:2], *self.shape[2:])):
            np.matmul(across.Bt, room.x_half.rows[k], out=room.V_rows)
            np.matmul(room.V, U, out=room.M)
            np.matmul(across.At, room.M_rows, out=room.y_half[k])
            if dy is not None:  # each step is linear, so its backward pass is its transpose
                np.matmul(across.A, room.dy_half.rows[k], out=room.M_rows)
                np.matmul(room.Vt, room.M, out=room.dU)
                np.matmul(across.Gt, room.dU_rows, out=room.dg_half[k])

        y = _columns(y)[: across.outputs]
        for At, y_half, run, kept in room.last_products:
            np.matmul(At, y_half, out=down.windows(y, run, kept, margin=0))
        if dy is None:
            return None
        return _product(down.Gt, room.dg_half.reshape(down.a, -1)).reshape(self.shape)


class _Room:
    """The arrays between the steps, for chunks of one shape, in every view that a step needs."""

    def __init__(
        self,
        empty: buffers.Empty,
        down: Tiling,
        across: Tiling,
        images: int,
        inputs: int,
        outputs: int,
        backward: bool,
    ) -> None:
        dtype, column = down.A.dtype, down.tiles * images  # tiles in one column of every image
        tiles = across.tiles * column
        rows = down.a if down.a * across.a * tiles * inputs * dtype.itemsize <= SMALL else 1
        turns = down.a // rows

        def at_points(channels: int) -> tuple[Array, Array]:
            """One array, as a matrix for each point and as a row of points for each tile."""
            array = empty((rows, across.a, tiles, channels), dtype)
            return array, array.reshape(rows, across.a, across.tiles, -1).swapaxes(1, 2)

        (self.V, self.V_rows), (self.M, self.M_rows) = at_points(inputs), at_points(outputs)
        self.x_half = _HalfTransform(empty, down, across, images * inputs, rows, margin=1)
        y_half = empty((turns, rows, across.tiles, across.m, column * outputs), dtype)
        self.y_half = list(y_half)
        y_half = y_half.reshape(down.a, -1, down.tiles, images * outputs)[:, : across.outputs]
        y_half = y_half.transpose(2, 1, 0, 3)
        self.last_products = [(down.At[kept], y_half[run], run, kept) for run, kept in down.runs[0]]
        if backward:
            self.dy_half = _HalfTransform(empty, down, across, images * outputs, rows, margin=0)
            self.Vt, self.dU = self.V.mT, empty((rows, across.a, inputs, outputs), dtype)
            self.dU_rows = self.dU.reshape(rows, across.a, -1)
            self.dg_half = empty((turns, rows, 3, inputs * outputs), dtype)


class _HalfTransform:
    """A chunk transformed down its columns: by Bᵀ if its tiles have a margin, or else by A.

    Each of `rows` is (points, tiles across, a tile's columns, tiles down · n · c). Neighbouring
    tiles share their margins.
    """

    def __init__(
        self,
        empty: buffers.Empty,
        down: Tiling,
        across: Tiling,
        length: int,
        rows: int,
        margin: int,
    ) -> None:
        self.down, self.margin, matrix = down, margin, down.Bt if margin else down.A
        padded_width, end = across.tiles * across.m + 2 * margin, margin + across.size
        out = empty((down.a, padded_width, down.tiles, length), matrix.dtype)
        self.padding = [side for side in (out[:, :margin], out[:, end:]) if side.size]
        inside = out[:, margin:end].transpose(2, 1, 0, 3)
        self.products = [
            (matrix[:, kept], run, kept, inside[run]) for run, kept in down.runs[margin]
        ]
        point, column, _, number = out.strides
        shape = (down.a // rows, rows, across.tiles, across.m + 2 * margin, down.tiles * length)
        strides = rows * point, point, across.m * column, column, number
        self.rows = list(np.ndarray(shape, out.dtype, out, 0, strides))

    def fill(self, x: Array) -> None:
        x = _columns(x)
        for side in self.padding:
            side.fill(0)
        for matrix, run, kept, out in self.products:  # padding above and below would add zeros
            np.matmul(matrix, self.down.windows(x, run, kept, self.margin), out=out)


def _columns(x: Array) -> Array:
    """Each column of pixels as a matrix: (height, width, n, c) viewed as (width, height, n·c)."""
    return x.reshape(*x.shape[:2], -1).swapaxes(0, 1)


def _product(a: Array, b: Array) -> Array:
    """a @ b in a reused buffer."""
    return np.matmul(a, b, out=buffers.empty((*b.shape[:-2], a.shape[-2], b.shape[-1]), b.dtype))
