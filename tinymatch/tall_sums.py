"""Sums down a tall array, in two stages, so that a whole GPU shares the work.

CuPy shares a sum among its threads by the outputs. So `x.sum(axis=0)` of (m, 64) gets two blocks of
threads however large m is, where a card has forty or more multiprocessors to fill. Adding the rows
into about √m strips first makes √m times as many outputs, and leaves a second sum that is short.

The layers go on saying `x.sum(axis=0)`, and so may yours: the engine holds `in_two_stages` around
each step and each evaluation.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from tinymatch.backend import Array
from tinymatch.holding import shared

TALL = 256  # rows. A shorter sum is not worth a second launch.


def _sum(x: Array) -> Array:
    """(before, rows, after) -> (before, after). A strip is the sum of every `strips`-th row."""
    before, rows, after = x.shape
    strips = 2 ** (rows.bit_length() // 2)  # a power of two often leaves no rows over
    rounds, over = divmod(rows, strips)
    sums = x[:, : rows - over].reshape(before, rounds, strips, after).sum(axis=1, dtype=x.dtype)
    if over:
        sums[:, :over] += x[:, -over:]
    return sums.sum(axis=1, dtype=x.dtype)  # a call that names a dtype is left to CuPy


def _mean(x: Array) -> Array:
    return _sum(x) / x.shape[1]


def _variance(x: Array) -> Array:
    deviations = x - _mean(x)[:, None]
    return _mean((deviations * deviations.conj()).real)


def _where_tall(ours: Callable[[Array], Array], cupys: Callable[..., Array]) -> Callable[..., Any]:
    """An array's method. It uses ours on floats, over many rows of neighbouring axes."""

    def method(x: Array, axis: Any = None, *more: Any, **options: Any) -> Array:
        if more or options.keys() - {"keepdims"} or x.dtype.char not in "fdFD":
            return cupys(x, axis, *more, **options)
        axes = sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim))
        rows = math.prod(x.shape[each] for each in axes)
        if rows < TALL or axes[-1] - axes[0] >= len(axes):
            return cupys(x, axis, **options)
        before, after = x.shape[: axes[0]], x.shape[axes[-1] + 1 :]
        kept = (1,) * len(axes) if options.get("keepdims") else ()
        result = ours(x.reshape(math.prod(before), rows, math.prod(after)))
        return result.reshape(before + kept + after)

    return method


@contextmanager
@shared
def in_two_stages(cupy: ModuleType) -> Iterator[None]:
    """While this is held, the methods `sum`, `mean` and `var` of CuPy's arrays are those above."""
    ours = {"sum": _sum, "mean": _mean, "var": _variance}
    # The class inherits CuPy's own. One that it defines is left alone.
    added = [name for name in ours if name not in vars(cupy.ndarray)]
    for name in added:
        setattr(cupy.ndarray, name, _where_tall(ours[name], getattr(cupy.ndarray, name)))
    try:
        yield
    finally:
        for name in added:
            delattr(cupy.ndarray, name)
