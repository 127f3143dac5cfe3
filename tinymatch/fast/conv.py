"""The drop-in fast convolution, and the fact that makes its backward pass short.

Turn a filter W half a circle and swap its inputs with its outputs, to get W̃. Then

    Σ dy · conv(x, W) = Σ conv(dy, W̃) · x

for any x and dy. So dx = conv(dy, W̃), and W̃'s gradient is that of a convolution whose input is
dy and whose output's gradient is x. One transform of dy serves both, and the forward pass need
keep nothing but x, which is far smaller than its patches or its tiles.
"""

from collections.abc import Callable, Sequence

from tinymatch.backend import Array
from tinymatch.fast import buffers
from tinymatch.fast.chunks import chunks, to_images_first, to_pixels_first
from tinymatch.fast.patches import Im2col, filter_gradient, patches
from tinymatch.fast.threads import one_blas_thread, parallel
from tinymatch.fast.winograd import Winograd, tiling
from tinymatch.layers import Backward, Conv

FEW_CHANNELS = 4  # up to here, Winograd's transforms cost more than they save
TILES = 240  # in a chunk. With AVX-512, OpenBLAS has a faster path up to 244×64×64.


def convolution_chunks(weight: Array, x: Array, larger: int = 1) -> list[slice]:
    """The chunks in which to convolve x (height, width, n, inputs). Thin layers take more tiles."""
    height, width, n, _ = x.shape
    tiles = tiling(height, x.dtype).tiles * tiling(width, x.dtype).tiles
    return chunks(n, larger * TILES * max(1, 64 // max(weight.shape[2:])) // tiles)


def convolution(weight: Array, x: Array, to_pool: bool = False) -> Winograd | Im2col:
    """The better method for chunks of x (height, width, n, inputs)."""
    weight = buffers.copy(weight, x.dtype)
    kernel, _, inputs, _ = weight.shape
    if kernel == 3 and inputs > FEW_CHANNELS:
        return Winograd(weight, x.shape[0], x.shape[1], to_pool)
    return Im2col(weight)


def gradients(weight: Array, x: Array, need_dx: bool = True) -> Callable[..., Array]:
    """A function of a chunk's x, dy and dx, which fills dx if need be and returns dweight."""
    transposed = convolution(_turn(weight), x) if need_dx else None

    def of_chunk(x: Array, dy: Array, dx: Array) -> Array:
        if transposed is None:
            return filter_gradient(patches(x, len(weight)), dy).reshape(weight.shape)
        return _turn(transposed(dy, dx, x))

    return of_chunk


def add_up(grad: Array, dweights: Sequence[Array]) -> None:
    """Add the chunks' gradients to `grad`, in the chunks' order."""
    total = dweights[0]
    for dweight in dweights[1:]:
        total += dweight
    grad += total


def _turn(weight: Array) -> Array:
    return weight[::-1, ::-1].swapaxes(2, 3)


class FastConv(Conv):
    """`Conv`, in chunks on every core."""

    @one_blas_thread()
    def forward(self, x: Array) -> tuple[Array, Backward]:
        weight = self.weight.value
        x = to_pixels_first(x, like=weight)
        height, width, n, _ = x.shape
        parts = convolution_chunks(weight, x)
        convolve = convolution(weight, x)
        y = buffers.empty((height, width, n, weight.shape[3]), x.dtype)
        parallel(lambda chunk: convolve(x[:, :, chunk], y[:, :, chunk]), parts)

        @one_blas_thread()
        def backward(dy: Array) -> Array:
            dy, dx = buffers.copy(dy.transpose(1, 2, 0, 3), x.dtype), buffers.empty_like(x)
            pieces = ([array[:, :, chunk] for chunk in parts] for array in (x, dy, dx))
            add_up(self.weight.grad, parallel(gradients(weight, x), *pieces))
            return to_images_first(dx)

        return to_images_first(y), backward
