"""Convolution as one matrix product.

    y[n, i, j, o] = Σ_{u,v,c} x[n, i + u − p, j + v − p, c] · W[u, v, c, o]        p = kernel // 2

Lay each pixel's neighbourhood out as a row (im2col), and this is a linear layer.
"""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer, normal


def im2col(x: Array, kernel: int) -> tuple[Array, Backward]:
    """(n, height, width, c) -> (n·height·width, kernel²·c), with zeros beyond the border."""
    xp = backend.of(x)
    n, height, width, channels = x.shape
    p = kernel // 2
    padded_shape = (n, height + 2 * p, width + 2 * p, channels)
    inside = np.s_[:, p : p + height, p : p + width]
    shifts = [np.s_[:, u : u + height, v : v + width] for u in range(kernel) for v in range(kernel)]

    padded = xp.zeros(padded_shape, x.dtype)
    padded[inside] = x
    patches = xp.concatenate([padded[shift] for shift in shifts], axis=3)

    def backward(dpatches: Array) -> Array:
        # Each pixel was copied into kernel² patches, so its gradient is the sum over the copies.
        dpatches = dpatches.reshape(n, height, width, len(shifts), channels)
        dpadded = xp.zeros(padded_shape, dpatches.dtype)
        for k, shift in enumerate(shifts):
            dpadded[shift] += dpatches[:, :, :, k]
        return dpadded[inside]

    return patches.reshape(n * height * width, -1), backward


class Conv(Layer):
    """A convolution with stride 1 and an odd kernel, padded to keep the image's size.

    It has no bias: batch norm follows, and would subtract it.
    """

    def __init__(
        self, inputs: int, outputs: int, rng: np.random.Generator, kernel: int = 3
    ) -> None:
        shape = (kernel, kernel, inputs, outputs)
        # Batch norm undoes the weights' scale. Small weights turn faster for a step of given size.
        self.weight = normal(rng, shape, variance=0.2 / (kernel * kernel * outputs))

    def forward(self, x: Array) -> tuple[Array, Backward]:
        kernel, _, _, outputs = self.weight.value.shape
        patches, patches_backward = im2col(x, kernel)
        weight = self.weight.value.reshape(-1, outputs)  # (kernel²·inputs, outputs)
        y = patches @ weight

        def backward(dy: Array) -> Array:
            dy = dy.reshape(-1, outputs)
            self.weight.grad += (patches.T @ dy).reshape(self.weight.grad.shape)  # as in Linear
            return patches_backward(dy @ weight.T)

        return y.reshape(*x.shape[:3], outputs), backward
