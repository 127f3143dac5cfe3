"""Residual blocks with no backward pass, and no batch statistics to wait for.

Every scale and shift is known at the start. So a chunk goes through a whole block, and on through
the next while that has the same chunks, and the threads need not meet in between.
"""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, long_rows
from tinymatch.fast.conv import convolution
from tinymatch.fast.patches import Im2col
from tinymatch.fast.pool import pool
from tinymatch.fast.residual import FEW_WEIGHTS, block_chunks, denominator, padded
from tinymatch.fast.threads import parallel
from tinymatch.fast.winograd import Winograd
from tinymatch.layers import Film, Parameter
from tinymatch.models.conv_norm import ConvNorm
from tinymatch.models.resnet import ResidualBlock


class _Block:
    """A block, made ready for chunks of an array `like` its input."""

    def __init__(
        self, block: ResidualBlock, films: Sequence[Film] | None, like: Array, pooled: bool
    ) -> None:
        self.like, self.pooled, self.parts = like, pooled, block_chunks(block, like)
        self.weights = [unit.conv.weight for unit in block.units]

        def affine(unit: ConvNorm, film: Film | None) -> Affine:
            norm = unit.conditioned_norm if films else unit.norm
            return Affine(norm, film, like.shape[2], None, like.dtype)

        own = [affine(unit, films[k] if films else None) for k, unit in enumerate(block.units)]
        skip = affine(block.shortcut, None)
        # Swish wants e⁻ᶻ, so all is negated. The shortcut's scale goes into its small filter.
        self.scales, self.shifts = [-each.scale for each in own], [-each.shift for each in own]
        self.shifts[2] -= skip.shift
        self.shortcut = Im2col(block.shortcut.conv.weight.value * -skip.scale[0])
        sides = [-(-side // 2) if pooled else side for side in like.shape[:2]]
        self.shape = (*sides, *skip.scale.shape)  # of its output

    def __call__(self, filters: Sequence[Winograd | Im2col], chunk: slice, x: Array) -> Array:
        a, shape = x, (*x.shape[:3], self.shape[3])
        for k, convolve in enumerate(filters):
            convolve(a, u := buffers.empty(shape, x.dtype))
            u *= long_rows(self.scales[k][chunk], u)
            u += long_rows(self.shifts[k][chunk], u)
            if k == 2:
                self.shortcut(x, a)  # which is no longer needed
                u += a
            a = np.divide(u, denominator(u), out=u)
        if not self.pooled:
            return a
        top = buffers.empty((*self.shape[:2], *shape[2:]), x.dtype)
        pool(padded(a), top, remember=False)
        return top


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
    filters = [
        parallel(partial(_filter, block.like), block.weights, numbers=block.weights[2].value.size)
        for block in blocks
    ]
    out = buffers.empty(blocks[-1].shape, x.dtype)

    def through(chunk: slice) -> None:
        a = x[:, :, chunk]
        for block, own in zip(blocks, filters, strict=True):
            a = block(own, chunk, a)
        out[:, :, chunk] = a

    parallel(through, parts)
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
