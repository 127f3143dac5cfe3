"""Metric scaling: the α in softmax(α · similarity), an inverse temperature."""

import math

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Buffer, Layer, Parameter, constant


class Scale(Layer):
    """y = α x. We keep log α, so that a learned α stays positive and moves by factors."""

    def __init__(self, alpha: float, learned: bool = True) -> None:
        log_alpha = constant((), math.log(alpha))
        self.log_alpha = log_alpha if learned else Buffer(log_alpha.value)

    @property
    def alpha(self) -> float:
        return math.exp(backend.to_host(self.log_alpha.value))

    def forward(self, x: Array) -> tuple[Array, Backward]:
        alpha = backend.of(x).exp(self.log_alpha.value).astype(x.dtype)
        y = alpha * x

        def backward(dy: Array) -> Array:
            if isinstance(self.log_alpha, Parameter):
                self.log_alpha.grad += (dy * y).sum()  # ∂y/∂log α = α x = y
            return alpha * dy

        return y, backward
