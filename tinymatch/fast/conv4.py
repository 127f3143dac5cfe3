"""The fused Conv-4 encoder.

Training goes block by block, because batch norm needs the whole batch. Inference does not: its
statistics are known, so each chunk goes through two blocks at a time and remembers nothing. The
last two see small maps, and take them in larger chunks.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.fast import buffers
from tinymatch.fast.affine import Affine, signs
from tinymatch.fast.block import block
from tinymatch.fast.chunks import on_cpu, to_images_first, to_pixels_first
from tinymatch.fast.conv import FEW_CHANNELS, convolution, convolution_chunks
from tinymatch.fast.first_block import convolve_and_pool, first_block, first_chunks, fold
from tinymatch.fast.patches import patches
from tinymatch.fast.pool import pool, relu_in_place
from tinymatch.fast.threads import one_blas_thread, parallel
from tinymatch.layers import Backward, Film, Sequential
from tinymatch.models import Conv4


class FusedConv4(Conv4):
    """`Conv4` in fused blocks. Without `input_gradient`, its backward pass returns None."""

    input_gradient = False

    @one_blas_thread()
    def forward(
        self, x: Array, films: Sequence[Film] | None = None, training: bool = False
    ) -> tuple[Array, Backward]:
        x = to_pixels_first(x, like=self._first_weight(x))
        shortcut = x.shape[3] <= FEW_CHANNELS and not self.input_gradient
        chain = Sequential()
        for k, unit in enumerate(self.units):
            step = first_block if k == 0 and shortcut else block
            film, rectified = films[k] if films else None, self.rectified[k]
            chain.steps.append(
                partial(step, unit=unit, film=film, rectified=rectified, training=training)
            )
        y, chain_backward = chain(x)
        y = to_images_first(y)

        @one_blas_thread()
        def backward(dy: Array) -> Array:
            dx = chain_backward(to_pixels_first(dy.reshape(y.shape), like=y))
            return to_images_first(dx) if self.input_gradient else None

        return y.reshape(len(y), -1), backward

    @one_blas_thread()
    def infer(self, x: Array, films: Sequence[Film] | None = None) -> Array:
        weight = self._first_weight(x)
        x = on_cpu(x).astype(np.result_type(x, weight), copy=False).transpose(1, 2, 0, 3)
        if x.shape[3] > FEW_CHANNELS:  # or else each chunk is copied anyway, into its patches
            x = buffers.copy(x)
        height, width = x.shape[:2]
        blocks = [
            self._frozen_block(k, x[: height >> k, : width >> k], films[k] if films else None)
            for k in range(len(self.units))
        ]

        def halfway(chunk: slice) -> None:
            blocks[1](blocks[0](x[:, :, chunk], chunk), chunk, middle[:, :, chunk])

        def embed(chunk: slice) -> Array:
            y = blocks[3](blocks[2](middle[:, :, chunk], chunk), chunk)
            return y.transpose(2, 0, 1, 3).reshape(y.shape[2], -1)

        third = self.units[2].conv.weight.value
        middle = buffers.empty((height // 4, width // 4, x.shape[2], third.shape[2]), x.dtype)
        W = weight.reshape(-1, weight.shape[3])
        parallel(halfway, first_chunks(W, x, films[0] if films else None))
        return np.concatenate(parallel(embed, convolution_chunks(third, middle)))

    def _frozen_block(self, k: int, like: Array, film: Film | None) -> Callable[..., Array]:
        """Block k in evaluation mode, for chunks of a batch of the size and dtype of `like`."""
        height, width, n, _ = like.shape
        unit = self.units[k]
        weight, norm = unit.conv.weight.value, unit.conditioned_norm if film else unit.norm
        _, _, inputs, outputs = weight.shape
        convolve, sign = convolution(weight, like, to_pool=True), signs(norm, film, n)
        affine = Affine(norm, film, n, None, like.dtype)

        def run(x: Array, chunk: slice, top: Array | None = None) -> Array:
            if top is None:
                top = buffers.empty((height // 2, width // 2, x.shape[2], outputs), x.dtype)
            if k == 0 and inputs <= FEW_CHANNELS:
                folded = fold(weight.reshape(-1, outputs), affine, chunk)
                p = patches(x, kernel=3, ones=True)
                convolve_and_pool(p, folded, top, self.rectified[k], remember=False)
                return top
            y = buffers.empty((*x.shape[:3], outputs), x.dtype)
            convolve(x, y)
            pool(y, top, None if sign is None else sign[chunk], remember=False)
            affine.apply(top, chunk, out=top)
            if self.rectified[k]:
                relu_in_place(top, remember=False)
            return top

        return run

    def _first_weight(self, x: Array) -> Array:
        """The filter that reads x, once x is seen to suit it."""
        weight = self.units[0].conv.weight.value
        if x.ndim != 4 or not len(x) or min(x.shape[1:3]) < 16 or x.shape[3] != weight.shape[2]:
            raise TinymatchError(
                f"This Conv-4 needs images of shape (n, height, width, {weight.shape[2]}), at "
                f"least one and at least 16×16, and was given {x.shape}."
            )
        return weight
