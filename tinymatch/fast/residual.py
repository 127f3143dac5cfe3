"""A whole residual block, and its pool, in four sweeps each way.

Swish is not monotonic and a shortcut is added before the pool, so pooling cannot come first, as it
does in block.py. Chunks must meet for each batch norm (|), and do all else while in the cache:

    forward     convolve 1, shortcut | swish, convolve 2 | swish, convolve 3 | add, swish, pool
    backward    unpool, swish | convolve 3, shortcut, swish | convolve 2, swish | convolve 1

A wide unit's output is not kept: the backward pass makes it again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import Any, TypeAlias

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, long_rows, pixel_sums, statistics
from tinymatch.fast.conv import add_up, convolution, convolution_chunks, gradients
from tinymatch.fast.pool import Winners, pool, unpool
from tinymatch.fast.threads import parallel
from tinymatch.layers import Backward, Film
from tinymatch.models.conv_norm import ConvNorm
from tinymatch.models.resnet import ResidualBlock

WIDE = 64  # channels. From here, an exponential is so cheap beside the products that none is kept.
FEW_WEIGHTS = 150_000  # A filter up to this size takes little room, even when transformed.


class _Unit:
    """One pass through a `ConvNorm`. What it keeps of a chunk is filed under the chunk's start."""

    def __init__(self, unit: ConvNorm, film: Film | None, conditioned: bool, like: Array) -> None:
        self.weight, self.film, self.like = unit.conv.weight, film, like
        self.norm = unit.conditioned_norm if conditioned else unit.norm
        self.y: dict[int, Array] = {}
        self.swished: dict[int, tuple[Array, Array]] = {}
        self.dz: dict[int, Array] = {}
        self.sums: dict[int, Array] = {}
        self.dweights: dict[int, Array] = {}
        self.filter: Any = None  # transformed, it is four times the weights: it is held briefly

    def prepare(self) -> None:
        self.filter = convolution(self.weight.value, self.like)

    def convolve(self, chunk: slice, x: Array, training: bool) -> None:
        y = self.y[chunk.start] = buffers.empty((*x.shape[:3], len(self.norm.gamma.value)), x.dtype)
        self.filter(x, y)
        if training:
            self.sums[chunk.start] = pixel_sums(y, y)

    def settle(self, training: bool) -> None:
        batch = statistics(_in_order(self.y), _in_order(self.sums)) if training else None
        self.affine = Affine(self.norm, self.film, self.like.shape[2], batch, self.like.dtype)

    def release(self) -> None:
        self.filter = None

    def negated(self, chunk: slice) -> Array:
        """−z, where z = scale · y + shift. Swish wants e⁻ᶻ, and here the sign costs nothing."""
        y = self.y[chunk.start]
        u = np.multiply(y, long_rows(-self.affine.scale[chunk], y), out=buffers.empty_like(y))
        return np.subtract(u, long_rows(self.affine.shift[chunk], y), out=u)

    def swish(self, chunk: slice) -> tuple[Array, Array]:
        """swish(z), and its `denominator`."""
        if chunk.start in self.swished:
            return self.swished[chunk.start]
        u = self.negated(chunk)
        t = denominator(u)
        u /= t
        if u.shape[3] < WIDE:
            self.swished[chunk.start] = u, t
        return u, t

    def receive(self, chunk: slice, dz: Array) -> None:
        self.dz[chunk.start], self.sums[chunk.start] = dz, pixel_sums(dz, self.y[chunk.start])

    def turn(self) -> None:
        """Once every chunk is received."""
        self.slope, self.offset = self.affine.backward(_in_order(self.sums))

    def send(self, chunk: slice, x: Array, dx: Array, keep_dz: bool = False) -> None:
        """Fill a chunk's dx, from dy = scale · dz + slope · y + offset: see `Affine.backward`."""
        y, dz = self.y[chunk.start], self.dz.pop(chunk.start)
        dy = np.multiply(y, long_rows(self.slope[chunk], y), out=buffers.empty_like(y))
        dy += long_rows(self.offset[chunk], y)
        scaled = buffers.empty_like(dz) if keep_dz else dz
        dy += np.multiply(dz, long_rows(self.affine.scale[chunk], y), out=scaled)
        self.dweights[chunk.start] = self.filter(x, dy, dx)

    def finish(self) -> None:
        """Once every chunk is sent."""
        add_up(self.weight.grad, _in_order(self.dweights))
        self.dweights, self.filter = {}, None


# The units whose sums it waits for, its work on a chunk, and the units whose filters it uses.
_Sweep: TypeAlias = tuple[list[_Unit], Callable[[slice], None], list[_Unit]]
_Step: TypeAlias = Callable[[_Unit], None]


def _run(sweeps: list[_Sweep], parts: list[slice], meet: _Step, prepare: _Step, end: _Step) -> None:
    """Filters are prepared before their sweep, and ended after it. Where they are so small that
    three can be held at once, the thread that would wait does that during the sweeps each side."""
    before, after = ([[partial(f, unit) for unit in s[2]] for s in sweeps] for f in (prepare, end))
    during: list[list[Callable[[], None]]] = [[] for _ in sweeps]
    if all(unit.weight.value.size <= FEW_WEIGHTS for sweep in sweeps for unit in sweep[2]):
        for k in range(1, len(sweeps)):
            during[k - 1] += before[k]
            during[k] += after[k - 1]
            before[k], after[k - 1] = [], []
    for k, (waits_for, work, _) in enumerate(sweeps):
        _each([*(partial(meet, unit) for unit in waits_for), *before[k]])
        parallel(call, [*(partial(work, chunk) for chunk in parts), partial(_each, during[k])])
        _each(after[k])


def _each(chores: Sequence[Callable[[], None]]) -> None:
    for chore in chores:
        chore()


def block_chunks(block: ResidualBlock, x: Array) -> list[slice]:
    weight = block.units[1].conv.weight.value
    thin = weight.shape[3] < WIDE  # short calls make threads wait for Python's lock
    return convolution_chunks(weight, x, larger=3 if thin else 1)


def residual_block(
    x: Array,
    block: ResidualBlock,
    films: Sequence[Film] | None,
    *,
    pooled: bool,
    training: bool,
    need_dx: bool,
) -> tuple[Array, Backward]:
    """The block on x (height, width, n, inputs)."""
    first, second, third, shortcut = (
        _Unit(unit, films[k] if films and k < 3 else None, bool(films), x)
        for k, unit in enumerate([*block.units, block.shortcut])
    )
    parts = block_chunks(block, x)
    sides = [-(-side // 2) if pooled else side for side in x.shape[:2]]
    out = buffers.empty((*sides, x.shape[2], len(third.norm.gamma.value)), x.dtype)
    last: dict[int, tuple[Array, Winners | None]] = {}  # the last swish's slope, and the pool's

    def enter(chunk: slice) -> None:
        first.convolve(chunk, x[:, :, chunk], training)
        shortcut.convolve(chunk, x[:, :, chunk], training)

    def pass_on(before: _Unit, unit: _Unit, chunk: slice) -> None:
        unit.convolve(chunk, before.swish(chunk)[0], training)

    def leave(chunk: slice) -> None:
        u = third.negated(chunk)
        u += shortcut.negated(chunk)
        t = denominator(u)
        a = np.divide(u, t, out=u if pooled else out[:, :, chunk])
        winners = pool(padded(a), out[:, :, chunk]) if pooled else None
        last[chunk.start] = _slope(a, t, out=buffers.empty_like(t)), winners

    sweeps: list[_Sweep] = [
        ([], enter, [first, shortcut]),
        ([first], partial(pass_on, first, second), [second]),
        ([second], partial(pass_on, second, third), [third]),
        ([third, shortcut], leave, []),
    ]
    _run(sweeps, parts, partial(_Unit.settle, training=training), _Unit.prepare, _Unit.release)

    def backward(dout: Array) -> Array:
        dx = buffers.empty_like(x)

        def unpool_and_swish(chunk: slice) -> None:
            (slope, winners), d = last[chunk.start], dout[:, :, chunk]
            if winners:
                even = buffers.empty((2 * len(d), 2 * d.shape[1], *d.shape[2:]), d.dtype)
                d = unpool(d, winners, even)[: len(x), : x.shape[1]]
            dz = np.multiply(d, slope, out=buffers.empty_like(slope))
            third.receive(chunk, dz)
            shortcut.receive(chunk, dz)

        def pass_back(unit: _Unit, before: _Unit, chunk: slice) -> None:
            a, t = before.swish(chunk)
            unit.send(chunk, a, dz := buffers.empty_like(a))
            dz *= _slope(a, t, out=buffers.empty_like(a))
            before.receive(chunk, dz)

        def both_ways(chunk: slice) -> None:
            shortcut.send(chunk, x[:, :, chunk], dx[:, :, chunk], keep_dz=True)
            pass_back(third, second, chunk)

        def out_of_block(chunk: slice) -> None:
            first.send(chunk, x[:, :, chunk], more := buffers.empty_like(dx[:, :, chunk]))
            if need_dx:
                dx[:, :, chunk] += more  # x went down both paths

        def prepare(unit: _Unit) -> None:
            unit.filter = gradients(unit.weight.value, x, need_dx or unit in (second, third))

        sweeps: list[_Sweep] = [
            ([], unpool_and_swish, []),
            ([third, shortcut], both_ways, [third, shortcut]),
            ([second], partial(pass_back, second, first), [second]),
            ([first], out_of_block, [first]),
        ]
        _run(sweeps, parts, _Unit.turn, prepare, _Unit.finish)
        return dx if need_dx else None

    return out, backward


def denominator(u: Array) -> Array:
    """t = −1 − eᵘ, where u = −z. Then σ(z) = −1 / t, and swish(z) = u / t."""
    with np.errstate(over="ignore"):  # ∞ is the right answer: it makes σ zero
        t = np.exp(u, out=buffers.empty_like(u))  # twice as fast as the tanh of layers/
    return np.subtract(-1, t, out=t)


def _slope(a: Array, t: Array, out: Array) -> Array:
    """Swish's slope, a + σ (1 − a), where a is its output."""
    np.subtract(a, 1, out=out)
    out /= t
    return np.add(out, a, out=out)


def padded(a: Array) -> Array:
    """With even sides, as max_pool(ceil=True) needs."""
    below, beside = (side % 2 for side in a.shape[:2])
    if not (below or beside):
        return a
    return np.pad(a, ((0, below), (0, beside), (0, 0), (0, 0)), constant_values=-np.inf)


def _in_order(by_chunk: dict[int, Array]) -> list[Array]:
    return [by_chunk[start] for start in sorted(by_chunk)]
