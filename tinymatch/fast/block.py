"""A whole Conv-4 block in two sweeps.

Batch norm needs every image before it can finish any, so the chunks must meet once in each
direction. Everything on either side of that meeting happens while a chunk is in cache:

    forward     convolve, sum, pool      | statistics |     scale, shift, ReLU
    backward    ReLU, sum                | γ and β    |     unpool, batch norm, convolve

The backward pass overwrites nothing that it was left, so it may run more than once.
"""

from collections.abc import Sequence

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, pixel_sums, signs, statistics
from tinymatch.fast.chunks import chunks
from tinymatch.fast.conv import convolution, gradients
from tinymatch.fast.pool import Winners, pool, unpool
from tinymatch.fast.threads import parallel
from tinymatch.layers import Backward, Film
from tinymatch.models.conv_norm import ConvNorm


def block(
    x: Array, unit: ConvNorm, film: Film | None, rectified: bool, training: bool
) -> tuple[Array, Backward]:
    """max_pool(relu(unit(x))), for x (height, width, n, inputs)."""
    height, width, n, _ = x.shape
    weight, norm = unit.conv.weight, unit.conditioned_norm if film else unit.norm
    outputs = weight.value.shape[3]
    parts, convolve, sign = (
        chunks(n, height * width),
        convolution(weight.value, x),
        signs(norm, film, n),
    )

    def convolve_and_pool(chunk: slice) -> tuple[Array, Array, Array, Winners]:
        size = chunk.stop - chunk.start
        y = buffers.empty((height, width, size, outputs), x.dtype)
        top = buffers.empty((height // 2, width // 2, size, outputs), x.dtype)
        convolve(x[:, :, chunk], y)
        return y, pixel_sums(y, y), top, pool(y, top, None if sign is None else sign[chunk])

    ys, sums, tops, winners = zip(*parallel(convolve_and_pool, parts), strict=True)
    affine = Affine(norm, film, n, statistics(ys, sums) if training else None, x.dtype)
    out, finish_backward = finish(tops, parts, affine, rectified)

    def backward(dout: Array) -> Array:
        dtops, slope, offset = finish_backward(dout)
        dx = buffers.empty_like(x)
        convolve_backward = gradients(weight.value, x, dx)

        def unpool_and_convolve(chunk: slice, y: Array, dtop: Array, winners: Winners) -> Array:
            dy = unpool(dtop, winners, buffers.empty_like(y))
            dy += np.multiply(y, slope[chunk], out=buffers.empty_like(y))
            dy += offset[chunk]
            return convolve_backward(chunk, dy)

        weight.grad += sum(parallel(unpool_and_convolve, parts, ys, dtops, winners))
        return dx

    return out, backward


def finish(
    tops: Sequence[Array], parts: Sequence[slice], affine: Affine, rectified: bool
) -> tuple[Array, Backward]:
    """The short sweep: relu(scale · top + shift) for each pooled chunk, joined into one batch.

    Its backward pass returns each chunk's dtop, then the slope and offset of `Affine.backward`.
    """
    out = buffers.empty((*tops[0].shape[:2], *affine.scale.shape), tops[0].dtype)

    def activate(chunk: slice, top: Array) -> None:
        z = affine.apply(top, chunk, out[:, :, chunk])
        if rectified:
            relu_in_place(z)

    parallel(activate, parts, tops)

    def backward(dout: Array) -> tuple[Sequence[Array], Array, Array]:
        def gate_and_sum(chunk: slice, top: Array) -> tuple[Array, Array]:
            passed = (out[:, :, chunk] > 0).view(np.uint8) if rectified else 1
            d = np.multiply(dout[:, :, chunk], passed, out=buffers.empty_like(top))
            sums = pixel_sums(d, top)
            d *= affine.scale[chunk]
            return d, sums

        dtops, sums = zip(*parallel(gate_and_sum, parts, tops), strict=True)
        return dtops, *affine.backward(sums)

    return out, backward


def relu_in_place(z: Array) -> None:
    np.maximum(z, np.zeros(z.shape[2:], z.dtype), out=z)
