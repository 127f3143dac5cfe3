"""Batch statistics without looking at the convolution's output.

The first block's output is the largest array in the network, and its input is the smallest. Each
output is y = pᵀW for a patch p of only 9 or 27 numbers. With the patches' mean p̄ and covariance C,

    mean(y) = p̄ᵀW          var(y) = diag(WᵀCW)

Batch norm's backward pass adds slope · y + offset to every dy. Its share of dW = Σ p dyᵀ is

    Σ p (slope · pᵀW + offset) = slope · (Σ ppᵀ) W + offset · Σ p

So y is never stored. A few rows at a time are made, pooled and forgotten.
"""

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, Statistics, signs
from tinymatch.fast.block import finish
from tinymatch.fast.chunks import chunks, slabs
from tinymatch.fast.patches import filter_gradient, patches
from tinymatch.fast.pool import Winners, pool, unpool
from tinymatch.fast.threads import parallel
from tinymatch.layers import Backward, Film
from tinymatch.models.conv_norm import ConvNorm


def first_block(
    x: Array, unit: ConvNorm, film: Film | None, rectified: bool, training: bool
) -> tuple[Array, Backward]:
    """The same as `block`, for images of few channels that need no gradient themselves."""
    height, width, n, _ = x.shape
    weight, norm = unit.conv.weight, unit.conditioned_norm if film else unit.norm
    W = weight.value.reshape(-1, weight.value.shape[3]).astype(x.dtype)
    parts, sign = chunks(n, height * width // 4), signs(norm, film, n)

    def sweep(chunk: slice) -> tuple[Array, Array, list[Winners], Array, Array]:
        p = patches(x[:, :, chunk], kernel=3)
        top, winners = convolve_and_pool(p, W, width, None if sign is None else sign[chunk])
        return p, top, winners, *_moments(p)

    ps, tops, winners, sums, products = zip(*parallel(sweep, parts), strict=True)
    samples, sum_p, sum_pp = height * width * n, sum(sums), sum(products)
    mean = sum_p @ W / samples
    variance = np.maximum((sum_pp @ W * W).sum(axis=0) / samples - mean**2, 0)
    batch = Statistics(mean, variance, samples) if training else None
    out, finish_backward = finish(tops, parts, Affine(norm, film, n, batch, x.dtype), rectified)

    def backward(dout: Array) -> None:
        dtops, slope, offset = finish_backward(dout)

        def unpool_and_multiply(p: Array, dtop: Array, winners: list[Winners]) -> Array:
            dW = np.zeros_like(W)
            for rows, won in zip(_slabs(dtop), winners, strict=True):
                dy = buffers.empty((2 * len(dtop[rows]), width, *dtop.shape[2:]), x.dtype)
                dW += filter_gradient(
                    p[2 * rows.start : 2 * rows.stop], unpool(dtop[rows], won, dy)
                )
                del dy
            return dW

        dW = sum(parallel(unpool_and_multiply, ps, dtops, winners))
        dW = dW + slope[0] * (sum_pp @ W) + np.outer(sum_p, offset[0])
        weight.grad += dW.reshape(weight.grad.shape)

    return out, backward


def convolve_and_pool(
    p: Array, W: Array, width: int, sign: Array | None, remember: bool = True
) -> tuple[Array, list[Winners]]:
    """The pooled pᵀW of a chunk's `patches`, and the winners of each slab."""
    n, outputs = p.shape[2] // width, W.shape[1]
    top = buffers.empty((len(p) // 2, width // 2, n, outputs), p.dtype)
    winners = []
    for rows in _slabs(top):
        some = p[2 * rows.start : 2 * rows.stop].swapaxes(1, 2)
        y = np.matmul(some, W, out=buffers.empty((len(some), width * n, outputs), p.dtype))
        winners.append(pool(y.reshape(-1, width, n, outputs), top[rows], sign, remember))
        del y
    return top, winners


def _slabs(top: Array) -> list[slice]:
    return slabs(len(top), 4 * top[0].nbytes)


def _moments(p: Array) -> tuple[Array, Array]:
    """Σ p and Σ ppᵀ. In float64: an edge filter's variance is a small difference of their terms."""
    p = buffers.copy(p, np.float64)
    return (p @ np.ones(p.shape[2])).sum(axis=0), (p @ p.swapaxes(1, 2)).sum(axis=0)
