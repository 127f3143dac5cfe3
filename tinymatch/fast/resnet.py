"""The fused ResNet-12 encoder.

Swish is not monotonic and a shortcut is added before the pool, so pooling cannot come first. But
the two sweeps of block.py remain, and the images stay pixels-first from end to end:

    forward     convolve, sum     | statistics |     scale, shift, add the shortcut, swish
    backward    swish, sum        | γ and β    |     batch norm, convolve
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, pixel_sums, statistics
from tinymatch.fast.chunks import CHUNK_NUMBERS, chunks, to_images_first, to_pixels_first
from tinymatch.fast.conv import add_up, convolution, convolution_chunks, gradients
from tinymatch.fast.pool import pool, unpool
from tinymatch.fast.threads import one_blas_thread, parallel
from tinymatch.layers import Backward, Film, Sequential, global_average_pool
from tinymatch.models.conv_norm import ConvNorm
from tinymatch.models.resnet import ResidualBlock, ResNet12


def fused_unit(
    x: Array,
    skipped: Array | None = None,
    *,
    unit: ConvNorm,
    film: Film | None = None,
    conditioned: bool,
    training: bool,
    swish: bool = True,
    input_gradient: bool = True,
    remember: bool = True,
) -> tuple[Array, Backward]:
    """swish(unit(x) + skipped), for x (height, width, n, inputs).

    The backward pass returns dx or, where something was `skipped`, (dx, dskipped). It may be
    called only if the unit was told to `remember`.
    """
    height, width, n, _ = x.shape
    weight, norm = unit.conv.weight, unit.conditioned_norm if conditioned else unit.norm
    parts, convolve = convolution_chunks(weight.value, x), convolution(weight.value, x)
    out = buffers.empty((height, width, n, weight.value.shape[3]), x.dtype)
    added = skipped is not None

    def convolve_and_sum(chunk: slice) -> tuple[Array, Array]:
        y = buffers.empty_like(out[:, :, chunk])
        convolve(x[:, :, chunk], y)
        return y, pixel_sums(y, y) if training else None

    def activate(chunk: slice, y: Array) -> Array:
        z = affine.apply(y, chunk, buffers.empty_like(y) if swish else out[:, :, chunk])
        if skipped is not None:
            z += skipped[:, :, chunk]
        return _swish(z, out[:, :, chunk], remember) if swish else None

    def in_one_sweep(chunk: slice) -> tuple[Array, Array]:
        y, _ = convolve_and_sum(chunk)
        return y if remember else None, activate(chunk, y)

    slopes: Sequence[Array]
    if training:
        ys, sums = zip(*parallel(convolve_and_sum, parts), strict=True)
        affine = Affine(norm, film, n, statistics(ys, sums), x.dtype)
        slopes = parallel(activate, parts, ys, numbers=out.size)
    else:  # there are no statistics to wait for, so a chunk is finished while it is in the cache
        affine = Affine(norm, film, n, None, x.dtype)
        ys, slopes = zip(*parallel(in_one_sweep, parts), strict=True)

    def backward(dout: Array) -> Array:
        dz = buffers.empty_like(dout) if swish else dout

        def swish_and_sum(chunk: slice, y: Array, swish_slope: Array) -> Array:
            if swish:
                np.multiply(dout[:, :, chunk], swish_slope, out=dz[:, :, chunk])
            return pixel_sums(dz[:, :, chunk], y)

        def norm_and_convolve(chunk: slice, y: Array) -> Array:
            dy = np.multiply(y, slope[chunk], out=buffers.empty_like(y))
            dy += offset[chunk]
            dy += np.multiply(dz[:, :, chunk], affine.scale[chunk], out=buffers.empty_like(y))
            return convolve_backward(chunk, dy)

        sums = parallel(swish_and_sum, parts, ys, slopes, numbers=dz.size)
        slope, offset = affine.backward(sums)
        dx = buffers.empty_like(x) if input_gradient else None
        convolve_backward = gradients(weight.value, x, dx)
        add_up(weight.grad, parallel(norm_and_convolve, parts, ys))
        return (dx, dz) if added else dx

    return out, backward


def _swish(z: Array, out: Array, remember: bool) -> Array:
    """Write z σ(z) into `out`, and turn z into its slope, σ + z σ (1 − σ), while it is in cache."""
    t = np.negative(z, out=buffers.empty_like(z))
    with np.errstate(over="ignore"):  # ∞ is the right answer: it makes σ zero
        np.exp(t, out=t)  # twice as fast as the tanh of layers/
    t += 1  # 1 / σ
    np.divide(z, t, out=out)
    if not remember:
        return None
    np.subtract(1, out, out=z)
    z /= t
    z += out
    return z


def _residual_block(
    x: Array,
    block: ResidualBlock,
    films: Sequence[Film] | None,
    training: bool,
    remember: bool,
    need_dx: bool,
) -> tuple[Array, Backward]:
    run = partial(fused_unit, conditioned=bool(films), training=training, remember=remember)
    first, second, third = (
        partial(run, unit=unit, film=films[k] if films else None)
        for k, unit in enumerate(block.units)
    )
    hidden, hidden_backward = Sequential(partial(first, input_gradient=need_dx), second)(x)
    skipped, shortcut_backward = run(x, unit=block.shortcut, swish=False, input_gradient=need_dx)
    y, third_backward = third(hidden, skipped)

    def backward(dy: Array) -> Array:
        dhidden, dskipped = third_backward(dy)
        dx, dx_shortcut = hidden_backward(dhidden), shortcut_backward(dskipped)
        return np.add(dx, dx_shortcut, out=dx) if need_dx else None

    return y, backward


def _max_pool(x: Array) -> tuple[Array, Backward]:
    """max_pool(x, ceil=True)."""
    height, width, n, channels = x.shape
    if height % 2 or width % 2:
        x = np.pad(x, ((0, height % 2), (0, width % 2), (0, 0), (0, 0)), constant_values=-np.inf)
    shape, parts = x.shape, chunks(n, CHUNK_NUMBERS // (height * width * channels))
    top = buffers.empty_like(x[::2, ::2])
    winners = parallel(lambda chunk: pool(x[:, :, chunk], top[:, :, chunk]), parts)

    def backward(dtop: Array) -> Array:
        dx = buffers.empty(shape, dtop.dtype)
        parallel(lambda c, won: unpool(dtop[:, :, c], won, dx[:, :, c]), parts, winners)
        return dx[:height, :width]

    return top, backward


class FusedResNet12(ResNet12):
    """`ResNet12` in fused units. Without `input_gradient`, its backward pass returns None."""

    input_gradient = False

    @one_blas_thread()
    def forward(
        self, x: Array, films: Sequence[Film] | None = None, training: bool = False
    ) -> tuple[Array, Backward]:
        x = to_pixels_first(x, self.blocks[0].shortcut.conv.weight.value)
        maps, chain_backward = self._fused_chain(films, training, remember=True)(x)
        y, average_backward = global_average_pool(maps.transpose(2, 0, 1, 3))

        @one_blas_thread()
        def backward(dy: Array) -> Array:
            dx = chain_backward(to_pixels_first(average_backward(dy), like=y))
            return to_images_first(dx) if self.input_gradient else None

        return y, backward

    @one_blas_thread()
    def infer(self, x: Array, films: Sequence[Film] | None = None) -> Array:
        x = to_pixels_first(x, self.blocks[0].shortcut.conv.weight.value)
        return self._fused_chain(films, training=False, remember=False).infer(x).mean(axis=(0, 1))

    def _fused_chain(
        self, films: Sequence[Film] | None, training: bool, remember: bool
    ) -> Sequential:
        """Everything before the average pool, pixels first."""
        chain = Sequential()
        for k, block in enumerate(self.blocks):
            own_films = films[3 * k : 3 * k + 3] if films else None
            step = partial(_residual_block, block=block, films=own_films, training=training)
            chain.steps.append(
                partial(step, remember=remember, need_dx=k > 0 or self.input_gradient)
            )
            chain.steps += [_max_pool] if k < 3 else []
        return chain
