"""The fully connected layer."""

import numpy as np

from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer, constant, normal


class Linear(Layer):
    """y = x W + b, for x of shape (n, inputs)."""

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        self.weight = normal(rng, (inputs, outputs), variance=1 / inputs)
        self.bias = constant(outputs, 0)

    def forward(self, x: Array) -> tuple[Array, Backward]:
        y = x @ self.weight.value + self.bias.value

        def backward(dy: Array) -> Array:
            self.weight.grad += x.T @ dy  # dL/dW = xᵀ dy
            self.bias.grad += dy.sum(axis=0)  # b was added to every row
            return dy @ self.weight.value.T  # dL/dx = dy Wᵀ

        return y, backward
