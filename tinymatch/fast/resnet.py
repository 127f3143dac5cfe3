"""The fused ResNet-12 encoder. Its images stay pixels-first from end to end."""

from collections.abc import Sequence
from functools import partial

from tinymatch.backend import Array
from tinymatch.fast.chunks import to_images_first, to_pixels_first
from tinymatch.fast.residual import residual_block
from tinymatch.fast.residual_inference import infer_blocks
from tinymatch.fast.threads import one_blas_thread
from tinymatch.layers import Backward, Film, Sequential, global_average_pool
from tinymatch.models.resnet import ResNet12


class FusedResNet12(ResNet12):
    """`ResNet12` in fused blocks. Without `input_gradient`, its backward pass returns None."""

    input_gradient = False

    @one_blas_thread()
    def forward(
        self, x: Array, films: Sequence[Film] | None = None, training: bool = False
    ) -> tuple[Array, Backward]:
        x = to_pixels_first(x, self.blocks[0].shortcut.conv.weight.value)
        maps, chain_backward = self._fused_chain(films, training)(x)
        y, average_backward = global_average_pool(maps.transpose(2, 0, 1, 3))

        @one_blas_thread()
        def backward(dy: Array) -> Array:
            dx = chain_backward(to_pixels_first(average_backward(dy), like=y))
            return to_images_first(dx) if self.input_gradient else None

        return y, backward

    @one_blas_thread()
    def infer(self, x: Array, films: Sequence[Film] | None = None) -> Array:
        x = to_pixels_first(x, self.blocks[0].shortcut.conv.weight.value)
        return infer_blocks(x, self.blocks, films).mean(axis=(0, 1))

    def _fused_chain(self, films: Sequence[Film] | None, training: bool) -> Sequential:
        """Everything before the average pool, pixels first."""
        chain, fused = Sequential(), partial(residual_block, training=training)
        for k, block in enumerate(self.blocks):
            own, need_dx = films[3 * k : 3 * k + 3] if films else None, k > 0 or self.input_gradient
            chain.steps.append(
                partial(fused, block=block, films=own, pooled=k < 3, need_dx=need_dx)
            )
        return chain
