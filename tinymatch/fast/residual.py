"""A whole residual block, and its pool, in four sweeps each way.

Swish is not monotonic and a shortcut is added before the pool, so pooling cannot come first, as it
does in block.py. Chunks must meet for each batch norm (|), and do all else while in the cache:

    forward     convolve 1, shortcut | swish, convolve 2 | swish, convolve 3 | add, swish, pool
    backward    unpool, swish | convolve 3, shortcut, swish | convolve 2, swish | convolve 1

A hidden unit's output is not kept: the backward pass makes it again, and its swish's slope with it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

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


class _Unit:
    """One pass through a `ConvNorm`. What it keeps of a chunk is filed under the chunk's start."""

    def __init__(self, unit: ConvNorm, film: Film | None, conditioned: bool, like: Array) -> None:
        self.weight, self.film, self.like = unit.conv.weight, film, like
        self.norm = unit.conditioned_norm if conditioned else unit.norm
        self.y: dict[int, Array] = {}
        self.t: dict[int, Array] = {}
        self.dz: dict[int, Array] = {}
        self.sums: dict[int, Array] = {}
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

    def negated(self, chunk: slice) -> Array:
        """−z, where z = scale · y + shift. Swish wants e⁻ᶻ, and here the sign costs nothing."""
        y = self.y[chunk.start]
        u = np.multiply(y, long_rows(-self.affine.scale[chunk], y), out=buffers.empty_like(y))
        return np.subtract(u, long_rows(self.affine.shift[chunk], y), out=u)

    def receive(self, chunk: slice, dz: Array) -> None:
        self.dz[chunk.start], self.sums[chunk.start] = dz, pixel_sums(dz, self.y[chunk.start])

    def turn(self, need_dx: bool) -> Callable[[slice, Array, Array], Array]:
        """Once every chunk is received: a function that fills a chunk's dx, and returns dweight."""
        slope, offset = self.affine.backward(_in_order(self.sums))
        convolve_backward = gradients(self.weight.value, self.like, need_dx)

        def send(chunk: slice, x: Array, dx: Array) -> Array:
            # dy = scale · dz + slope · y + offset: see Affine.backward
            y, dz = self.y[chunk.start], self.dz.pop(chunk.start)
            dy = np.multiply(y, long_rows(slope[chunk], y), out=buffers.empty_like(y))
            dy += long_rows(offset[chunk], y)
            dy += np.multiply(dz, long_rows(self.affine.scale[chunk], y), out=buffers.empty_like(y))
            return convolve_backward(x, dy, dx)

        return send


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
    first, second, third, shortcut = [
        _Unit(unit, films[k] if films and k < 3 else None, bool(films), x)
        for k, unit in enumerate([*block.units, block.shortcut])
    ]
    parts = block_chunks(block, x)
    sides = [-(-side // 2) if pooled else side for side in x.shape[:2]]
    out = buffers.empty((*sides, x.shape[2], len(third.norm.gamma.value)), x.dtype)
    last: dict[int, tuple[Array, Winners | None]] = {}  # the last swish's slope, and the pool's

    def enter(chunk: slice) -> None:
        first.convolve(chunk, x[:, :, chunk], training)
        shortcut.convolve(chunk, x[:, :, chunk], training)

    def pass_on(before: _Unit, unit: _Unit, chunk: slice) -> None:
        u = before.negated(chunk)
        t = denominator(u)
        if t.shape[3] < WIDE:
            before.t[chunk.start] = t
        unit.convolve(chunk, np.divide(u, t, out=u), training)

    def leave(chunk: slice) -> None:
        u = third.negated(chunk)
        u += shortcut.negated(chunk)
        t = denominator(u)
        a = np.divide(u, t, out=u if pooled else out[:, :, chunk])
        winners = pool(padded(a), out[:, :, chunk]) if pooled else None
        last[chunk.start] = _slope(a, t, out=buffers.empty_like(t)), winners

    sweeps: list[tuple[Callable[[slice], None], list[_Unit]]] = [
        (enter, [first, shortcut]),
        (partial(pass_on, first, second), [second]),
        (partial(pass_on, second, third), [third]),
        (leave, []),
    ]
    for sweep, convolving in sweeps:
        for unit in convolving:
            unit.prepare()
        parallel(sweep, parts)
        for unit in convolving:
            unit.filter = None
            unit.settle(training)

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

        def pass_back(send: Callable[..., Array], before: _Unit, chunk: slice) -> Array:
            a = before.negated(chunk)
            t = before.t[chunk.start] if before.t else denominator(a)
            a /= t
            dz = buffers.empty_like(a)
            dweight = send(chunk, a, dz)
            dz *= _slope(a, t, out=buffers.empty_like(a))
            before.receive(chunk, dz)
            return dweight

        def both_ways(skip: Any, send: Any, chunk: slice) -> tuple[Array, Array]:
            return skip(chunk, x[:, :, chunk], dx[:, :, chunk]), pass_back(send, second, chunk)

        def out_of_block(send: Callable[..., Array], chunk: slice) -> Array:
            more = buffers.empty_like(dx[:, :, chunk])
            dweight = send(chunk, x[:, :, chunk], more)
            if need_dx:
                dx[:, :, chunk] += more  # x went down both paths
            return dweight

        parallel(unpool_and_swish, parts)
        pairs = parallel(partial(both_ways, shortcut.turn(need_dx), third.turn(True)), parts)
        add_up(shortcut.weight.grad, [pair[0] for pair in pairs])
        add_up(third.weight.grad, [pair[1] for pair in pairs])
        del pairs
        add_up(second.weight.grad, parallel(partial(pass_back, second.turn(True), first), parts))
        add_up(first.weight.grad, parallel(partial(out_of_block, first.turn(need_dx)), parts))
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
    odd = [(0, side % 2) for side in a.shape[:2]]
    return (
        np.pad(a, (*odd, (0, 0), (0, 0)), constant_values=-np.inf)
        if len(a) % 2 or a.shape[1] % 2
        else a
    )


def _in_order(by_chunk: dict[int, Array]) -> list[Array]:
    return [by_chunk[start] for start in sorted(by_chunk)]
