"""Feature-wise linear modulation (Perez et al. 2018)."""

from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer, Parameter


class Film(Layer):
    """y = γ ⊙ x + β, with one γ and one β for each task and channel.

    γ and β, each (tasks, channels), are parameters that last for one step: another network
    writes them, and carries their gradients on. x is (n, ..., channels), with the first
    task's n / tasks items first.
    """

    def __init__(self, gamma: Array, beta: Array) -> None:
        self.gamma, self.beta = Parameter(gamma), Parameter(beta)

    def forward(self, x: Array) -> tuple[Array, Backward]:
        shape = x.shape
        gamma, beta = self.gamma.value[:, None], self.beta.value[:, None]
        x = x.reshape(len(gamma), -1, shape[-1])  # (tasks, every pixel of the task, channels)
        y = gamma * x + beta

        def backward(dy: Array) -> Array:
            dy = dy.reshape(x.shape)
            self.gamma.grad += (dy * x).sum(axis=1)  # each task sums over its own pixels only
            self.beta.grad += dy.sum(axis=1)
            return (dy * gamma).reshape(shape)

        return y.reshape(shape), backward
