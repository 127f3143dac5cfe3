"""Layer scale (Touvron et al. 2021): a learned volume for each channel of a residual branch."""

from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer, constant


class LayerScale(Layer):
    """y = λ ⊙ x. While λ is small, the block around it is nearly the identity."""

    def __init__(self, width: int, start: float = 0.1) -> None:
        self.gain = constant(width, start)

    def forward(self, x: Array) -> tuple[Array, Backward]:
        def backward(dy: Array) -> Array:
            self.gain.grad += (dy * x).sum(axis=tuple(range(dy.ndim - 1)))
            return dy * self.gain.value

        return self.gain.value * x, backward
