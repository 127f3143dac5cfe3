"""Batch statistics without looking at the convolution's output.

The first block's output is the largest array in the network, and its input is the smallest. Each
output is y = pᵀW for a patch p of only 9 or 27 numbers. With the patches' mean p̄ and covariance C,

    mean(y) = p̄ᵀW          var(y) = diag(WᵀCW)

Batch norm's backward pass adds slope · y + offset to every dy. Its share of dW = Σ p dyᵀ is

    Σ p (slope · pᵀW + offset) = slope · (Σ ppᵀ) W + offset · Σ p

So the statistics come first, scale and shift are folded into the filter, and y is never stored.
A few rows at a time are made, pooled and forgotten.
"""

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, Statistics
from tinymatch.fast.chunks import chunks, slabs
from tinymatch.fast.patches import filter_gradient, patches
from tinymatch.fast.pool import Winners, gate, pool, relu_in_place, unpool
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
    parts = first_chunks(W, x, film)

    def lay_out(chunk: slice) -> tuple[Array, Array]:
        p = patches(x[:, :, chunk], kernel=3, ones=True)
        return p, _moments(p)

    ps, each_moments = zip(*parallel(lay_out, parts), strict=True)
    moments: Array = sum(each_moments)
    batch = _statistics(moments, W, samples=height * width * n)
    if (1e4 * batch.variance < moments.diagonal() @ W**2 / batch.samples).any():
        # A filter all but cancels on these images, so its variance needs more digits.
        moments = sum(parallel(lambda p: _moments(p.astype(np.float64)), ps))
        batch = _statistics(moments, W, batch.samples)
    affine = Affine(norm, film, n, batch if training else None, x.dtype)
    out = buffers.empty((height // 2, width // 2, n, W.shape[1]), x.dtype)

    def activate(chunk: slice, p: Array) -> list[tuple[Winners, Array]]:
        return convolve_and_pool(p, fold(W, affine, chunk), out[:, :, chunk], rectified)

    records = parallel(activate, parts, ps)

    def backward(dout: Array) -> None:
        dfolded = parallel(_folded_gradient, ps, [dout[:, :, chunk] for chunk in parts], records)
        dW, sums = np.zeros(W.shape), np.zeros((2, n, W.shape[1]))
        for chunk, d in zip(parts, dfolded, strict=True):
            dW += d[:-1] * affine.scale[chunk.start]
            sums[:, chunk.start] = d[-1], (d[:-1] * W).sum(axis=0)  # the chunk's Σ d and Σ d·y
        slope, offset = affine.backward([sums])
        dW += slope[0] * (moments[:-1] @ W) + np.outer(moments[-1], offset[0])
        weight.grad += dW.reshape(weight.grad.shape)

    return out, backward


def first_chunks(W: Array, x: Array, film: Film | None) -> list[slice]:
    """Chunks of one task each, whose rows of pixels suit OpenBLAS's path for small products."""
    _, width, n, _ = x.shape
    most = min(32, 10**6 // ((len(W) + 1) * W.shape[1] * width))
    return chunks(n, most, tasks=len(film.gamma.value) if film else 1)


def fold(W: Array, affine: Affine, chunk: slice) -> Array:
    """The filter that turns a patch, ending in a 1, into scale · y + shift."""
    return np.vstack([W * affine.scale[chunk.start], affine.shift[chunk.start]])


def convolve_and_pool(
    p: Array, folded: Array, out: Array, rectified: bool, remember: bool = True
) -> list[tuple[Winners, Array]]:
    """Fill `out` from a chunk's patches. Returns each slab's winners and ReLU mask."""
    parts, room = _slabs(p, out)
    p, record = p.swapaxes(1, 2), []
    for rows in parts:
        top = out[rows]
        z = room[: 2 * len(top)]
        np.matmul(p[2 * rows.start : 2 * rows.stop], folded, out=z.reshape(len(z), p.shape[1], -1))
        winners = pool(z, top, remember=remember)
        record.append((winners, relu_in_place(top, remember) if rectified else True))
    return record


def _folded_gradient(p: Array, dout: Array, record: list[tuple[Winners, Array]]) -> Array:
    parts, room = _slabs(p, dout)
    dtop, dfolded = buffers.empty_like(dout[parts[0]]), 0
    for rows, (winners, mask) in zip(parts, record, strict=True):
        count = rows.stop - rows.start
        dz = unpool(gate(dout[rows], mask, dtop[:count]), winners, room[: 2 * count])
        dfolded += filter_gradient(p[2 * rows.start : 2 * rows.stop], dz)
    return dfolded


def _slabs(p: Array, out: Array) -> tuple[list[slice], Array]:
    """Runs of pooled rows, and room for one run before it is pooled."""
    parts = slabs(len(out), 4 * out[0].nbytes)
    _, _, n, outputs = out.shape
    return parts, buffers.empty((2 * parts[0].stop, p.shape[2] // n, n, outputs), p.dtype)


def _moments(p: Array) -> Array:
    """Σ ppᵀ with, thanks to the ones, Σ p as a last row."""
    return (p @ p[:, :-1].swapaxes(1, 2)).sum(axis=0, dtype=np.float64)


def _statistics(moments: Array, W: Array, samples: int) -> Statistics:
    mean = moments[-1] @ W / samples
    square = (moments[:-1] @ W * W).sum(axis=0) / samples
    return Statistics(mean, np.maximum(square - mean**2, 0), samples)
