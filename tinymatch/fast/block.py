"""A whole Conv-4 block in two sweeps.

Batch norm needs every image before it can finish any, so the chunks must meet once in each
direction. Everything on either side of that meeting happens while a chunk is in cache:

    forward     convolve, sum, pool      | statistics |     scale, shift, ReLU
    backward    ReLU, sum                | γ and β    |     unpool, batch norm, convolve

The backward pass overwrites nothing that it was left, so it may run more than once.
"""

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, pixel_sums, signs, statistics
from tinymatch.fast.conv import add_up, convolution, convolution_chunks, gradients
from tinymatch.fast.pool import Winners, gate, pool, relu_in_place, unpool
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
    parts, convolve = convolution_chunks(weight.value, x), convolution(weight.value, x)
    sign = signs(norm, film, n)
    out = buffers.empty((height // 2, width // 2, n, outputs), x.dtype)

    def convolve_and_pool(chunk: slice) -> tuple[Array, Array, Array, Winners]:
        y = buffers.empty((*x[:, :, chunk].shape[:3], outputs), x.dtype)
        convolve(x[:, :, chunk], y)
        top = buffers.empty_like(out[:, :, chunk])
        return y, pixel_sums(y, y), top, pool(y, top, None if sign is None else sign[chunk])

    def activate(chunk: slice, top: Array) -> Array:
        z = affine.apply(top, chunk, out[:, :, chunk])
        return relu_in_place(z) if rectified else True

    ys, sums, tops, winners = zip(*parallel(convolve_and_pool, parts), strict=True)
    affine = Affine(norm, film, n, statistics(ys, sums) if training else None, x.dtype)
    masks = parallel(activate, parts, tops, numbers=out.size)

    def backward(dout: Array) -> Array:
        def gate_and_sum(chunk: slice, top: Array, mask: Array) -> tuple[Array, Array]:
            d = gate(dout[:, :, chunk], mask, out=buffers.empty_like(top))
            sums = pixel_sums(d, top)  # d is zero wherever y lost the pool
            return np.multiply(d, affine.scale[chunk], out=d), sums

        def unpool_and_convolve(chunk: slice, y: Array, dtop: Array, winners: Winners) -> Array:
            dy = unpool(dtop, winners, buffers.empty_like(y))
            dy += np.multiply(y, slope[chunk], out=buffers.empty_like(y))
            dy += offset[chunk]
            return convolve_backward(x[:, :, chunk], dy, dx[:, :, chunk])

        gated = parallel(gate_and_sum, parts, tops, masks, numbers=dout.size)
        dtops, sums = zip(*gated, strict=True)
        slope, offset = affine.backward(sums)
        dx = buffers.empty_like(x)
        convolve_backward = gradients(weight.value, x)
        add_up(weight.grad, parallel(unpool_and_convolve, parts, ys, dtops, winners))
        return dx

    return out, backward
