"""Batch norm for a network whose weights change with each task, as MAML's do.

Running averages would suit none of those weights, and the whole batch's statistics would let
queries inform each other. The support set's own have neither fault.
"""

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer, Parameter


class SupportNorm(Layer):
    """y = γ (x − μ) / σ + β, where μ and σ are those of the batch's first `size` items."""

    def __init__(self, gamma: Parameter, beta: Parameter, size: int, eps: float = 1e-5) -> None:
        self.gamma, self.beta, self.size, self.eps = gamma, beta, size, eps

    def forward(self, x: Array) -> tuple[Array, Backward]:
        shape = x.shape
        x = x.reshape(-1, shape[-1])
        m = len(x) // shape[0] * self.size  # the support's samples come first
        centred = x - x[:m].mean(axis=0)
        # Not x.var: it takes an absolute value, which would spoil a complex step.
        sigma = backend.of(x).sqrt((centred[:m] * centred[:m]).mean(axis=0) + self.eps)
        x_hat = centred * (1 / sigma)

        def backward(dy: Array) -> Array:
            dy = dy.reshape(x.shape)
            dbeta, dgamma = dy.sum(axis=0), (dy * x_hat).sum(axis=0)
            self.beta.grad += dbeta
            self.gamma.grad += dgamma
            gain = self.gamma.value / sigma
            dx = dy * gain
            dx[:m] -= gain / m * dbeta + x_hat[:m] * (gain / m * dgamma)  # only these moved μ and σ
            return dx.reshape(shape)

        return (self.gamma.value * x_hat + self.beta.value).reshape(shape), backward
