"""Layer normalisation (Ba, Kiros and Hinton 2016)."""

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer, constant


class LayerNorm(Layer):
    """y = γ x̂ + β, where x̂ = (x − μ) / σ for each vector along the last axis.

    Batch norm averages a channel over the batch, and this averages a vector over its channels.
    So no vector depends on another, and there are no modes and no running statistics.
    """

    def __init__(self, width: int, eps: float = 1e-6) -> None:
        self.gamma = constant(width, 1)
        self.beta = constant(width, 0)
        self.eps = eps

    def forward(self, x: Array) -> tuple[Array, Backward]:
        centred = x - x.mean(axis=-1, keepdims=True)  # and not x.var, which spoils a complex step
        sigma = backend.of(x).sqrt((centred * centred).mean(axis=-1, keepdims=True) + self.eps)
        x_hat = centred / sigma
        y = self.gamma.value * x_hat + self.beta.value

        def backward(dy: Array) -> Array:
            vectors = tuple(range(dy.ndim - 1))  # every vector used the same γ and β
            self.gamma.grad += (dy * x_hat).sum(axis=vectors)
            self.beta.grad += dy.sum(axis=vectors)
            dx_hat = dy * self.gamma.value
            # x also moved μ and σ: dx = (dx̂ − mean(dx̂) − x̂ mean(dx̂ x̂)) / σ
            shift = dx_hat.mean(axis=-1, keepdims=True)
            stretch = (dx_hat * x_hat).mean(axis=-1, keepdims=True)
            return (dx_hat - shift - x_hat * stretch) / sigma

        return y, backward
