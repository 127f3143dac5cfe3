"""Element-wise functions. Each backward pass multiplies dy by the slope at x."""

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward


def relu(x: Array) -> tuple[Array, Backward]:
    """y = max(x, 0)."""
    y = backend.of(x).maximum(x, 0)

    def backward(dy: Array) -> Array:
        return dy * (y > 0)  # the slope is 1 where x > 0, and 0 elsewhere

    return y, backward


def tanh(x: Array) -> tuple[Array, Backward]:
    """y = tanh x."""
    y = backend.of(x).tanh(x)

    def backward(dy: Array) -> Array:
        return dy * (1 - y * y)  # tanh′ = 1 − tanh²

    return y, backward


def sigmoid(x: Array) -> tuple[Array, Backward]:
    """y = σ(x) = 1 / (1 + e⁻ˣ)."""
    y = 0.5 + 0.5 * backend.of(x).tanh(0.5 * x)  # the same function, but it cannot overflow

    def backward(dy: Array) -> Array:
        return dy * y * (1 - y)  # σ′ = σ (1 − σ)

    return y, backward


def swish(x: Array) -> tuple[Array, Backward]:
    """y = x σ(x): a smooth ReLU."""
    gate, _ = sigmoid(x)
    y = x * gate

    def backward(dy: Array) -> Array:
        return dy * (gate + y * (1 - gate))  # product rule: σ + x σ (1 − σ)

    return y, backward
