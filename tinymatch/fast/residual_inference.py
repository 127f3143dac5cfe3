"""Residual blocks with no backward pass, and no batch statistics to wait for.

Every scale and shift is known at the start. So a chunk goes through a whole block, and on through
the next while that has the same chunks, and the threads need not meet in between.
"""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import long_rows
from tinymatch.fast.conv import convolution
from tinymatch.fast.patches import Im2col
from tinymatch.fast.residual import FEW_WEIGHTS, block_chunks, denominator, padded
from tinymatch.fast.threads import FEW_NUMBERS, parallel
from tinymatch.fast.winograd import Winograd
from tinymatch.layers import Film, Parameter
from tinymatch.models.resnet import ResidualBlock


class _Block:
    """A block, for chunks of an array `like` its input."""

    def __init__(
        self, block: ResidualBlock, films: Sequence[Film] | None, like: Array, pooled: bool
    ) -> None:
        self.block, self.films, self.like, self.pooled = block, films, like, pooled
        self.parts, self.weights = block_chunks(block, like), [u.conv.weight for u in block.units]
        sides = [-(-side // 2) if pooled else side for side in like.shape[:2]]
        self.shape = (*sides, like.shape[2], self.weights[2].value.shape[3])  # of its output
        self.filters: list[Winograd | Im2col] = []
        self.preparing = threading.Lock()

    def prepare(self) -> None:
        """The first thread to get here does this, while the others finish the block before."""
        with self.preparing:
            if self.filters:
                return
            affines = _negated_affines(self.block, self.films, self.like.shape[2])
            self.scales, self.shifts = affines.astype(self.like.dtype)
            self.shifts[2] += self.shifts[3]  # The shortcut's scale goes into its small filter.
            self.shortcut = Im2col(self.block.shortcut.conv.weight.value * self.scales[3, 0])
            size = self.weights[2].value.size
            self.filters = parallel(partial(_filter, self.like), self.weights, numbers=size)

    def __call__(self, chunk: slice, x: Array) -> Array:
        self.prepare()
        a, shape = x, (*x.shape[:3], self.shape[3])
        for k, convolve in enumerate(self.filters):
            convolve(a, u := buffers.empty(shape, x.dtype))
            u *= long_rows(self.scales[k, chunk], u)
            if k == 2:
                self.shortcut(x, a)  # which is no longer needed
                u += a
                u = _extremes(padded(u)) if self.pooled else u
            u += long_rows(self.shifts[k, chunk], u)
            a = np.divide(u, denominator(u), out=u)
        if not self.pooled:
            return a
        top, other = a.reshape(2, -1, *a.shape[1:])
        return np.maximum(top, other, out=top)


def _negated_affines(block: ResidualBlock, films: Sequence[Film] | None, images: int) -> Array:
    """`Affine`'s scale and shift for all four norms at once, as (2, 4, images, c). They are
    negated, since swish wants e⁻ᶻ."""
    norms = [u.conditioned_norm if films else u.norm for u in (*block.units, block.shortcut)]
    gamma, beta, mean, variance = np.array(
        [
            [n.gamma.value, n.beta.value, n.running_mean.value, n.running_variance.value + n.eps]
            for n in norms
        ],
        np.float64,
    ).swapaxes(0, 1)
    scale = gamma / np.sqrt(variance)
    tasks = len(films[0].gamma.value) if films else 1
    both = np.array([scale, beta - scale * mean])[:, :, None].repeat(tasks, axis=2)
    if films:
        both[:, :3] *= [film.gamma.value for film in films]
        both[1, :3] += [film.beta.value for film in films]
    return (-both).repeat(images // tasks, axis=2)


def _extremes(u: Array) -> Array:
    """Each 2×2 window's largest value, and below them each one's smallest.

    Swish falls and then rises, so its maximum over a window is at one of those two.
    """
    height, width, *rest = u.shape
    half, out = (buffers.empty((height, width // 2, *rest), u.dtype) for _ in range(2))
    for choose, ends in (np.maximum, out[: height // 2]), (np.minimum, out[height // 2 :]):
        choose(u[:, 0::2], u[:, 1::2], out=half)
        choose(half[0::2], half[1::2], out=ends)
    return out


def infer_blocks(x: Array, blocks: Sequence[ResidualBlock], films: Sequence[Film] | None) -> Array:
    """The blocks in turn on x (height, width, n, c), with a pool after each but the last."""
    ready, like = [], x
    for k, block in enumerate(blocks):
        own = films[3 * k : 3 * k + 3] if films else None
        ready.append(_Block(block, own, like, pooled=k < len(blocks) - 1))
        like = np.broadcast_to(np.zeros((), x.dtype), ready[-1].shape)
    for parts, together in groupby(ready, key=lambda block: block.parts):
        x = _sweep(x, list(together), parts)
    return x


def _sweep(x: Array, blocks: list[_Block], parts: list[slice]) -> Array:
    for block in blocks:
        if block.weights[2].value.size > FEW_NUMBERS:
            block.prepare()  # on every core
    out = buffers.empty(blocks[-1].shape, x.dtype)

    def through(chunk: slice) -> None:
        a = x[:, :, chunk]
        for block in blocks:
            a = block(chunk, a)
        out[:, :, chunk] = a

    parallel(through, parts)
    for block in blocks:
        block.filters.clear()
    return out


def _filter(like: Array, weight: Parameter) -> Winograd | Im2col:
    """A small one is kept, and serves again while the weights and the image's size are the same."""
    if weight.value.size > FEW_WEIGHTS:
        return convolution(weight.value, like)
    kind = like.shape[:2], like.dtype
    kept = buffers.kept.get(weight)
    if kept is None or kept[0] != kind or not np.array_equal(kept[1], weight.value):
        kept = buffers.kept[weight] = kind, weight.value.copy(), convolution(weight.value, like)
    made: Winograd | Im2col = kept[2]
    return made
