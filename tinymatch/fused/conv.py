"""A convolution whose im2col is one launch. The products stay with cuBLAS."""

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.fused.launch import launch
from tinymatch.layers import Backward, Parameter


def im2col(x: Array) -> tuple[Array, Backward]:
    """`layers.conv.im2col` for a kernel of 3."""
    xp, real = backend.of(x), x.dtype
    n, height, width, channels = shape = x.shape
    patches = xp.empty((n * height * width, 9 * channels), real)
    launch("im2col", real, x.size, xp.ascontiguousarray(x), patches, height, width, channels)

    def backward(dpatches: Array) -> Array:
        dx = xp.empty(shape, real)
        launch("im2col_backward", real, dx.size, dpatches, dx, height, width, channels)
        return dx

    return patches, backward


def convolve(x: Array, weight: Parameter, input_gradient: bool = True) -> tuple[Array, Backward]:
    """`layers.Conv` for a kernel of 3 or 1. Without `input_gradient`, backward returns None."""
    shape, (kernel, _, inputs, outputs) = x.shape, weight.value.shape
    if kernel == 3:
        patches, patches_backward = im2col(x)
    else:
        patches, patches_backward = x.reshape(-1, inputs), lambda dx: dx.reshape(shape)
    matrix = weight.value.reshape(-1, outputs)

    def backward(dy: Array) -> Array:
        dy = dy.reshape(-1, outputs)
        weight.grad += (patches.T @ dy).reshape(weight.grad.shape)
        return patches_backward(dy @ matrix.T) if input_gradient else None

    return (patches @ matrix).reshape(*shape[:3], outputs), backward
