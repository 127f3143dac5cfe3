"""Softmax and log-sum-exp, over the last axis."""

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward


def softmax(x: Array) -> tuple[Array, Backward]:
    """p_i = exp(x_i) / Σ_j exp(x_j)."""
    e = backend.of(x).exp(x - x.max(axis=-1, keepdims=True))  # the shift cancels, and exp ≤ 1
    p = e / e.sum(axis=-1, keepdims=True)

    def backward(dp: Array) -> Array:
        # ∂p_i/∂x_j = p_i (δ_ij − p_j), so dx_j = p_j (dp_j − Σ_i dp_i p_i)
        return p * (dp - (dp * p).sum(axis=-1, keepdims=True))

    return p, backward


def logsumexp(x: Array) -> tuple[Array, Backward]:
    """y = log Σ_i exp(x_i). An entry of −∞ is left out of the sum."""
    xp = backend.of(x)
    top = x.max(axis=-1, keepdims=True)
    e = xp.exp(x - top)
    total = e.sum(axis=-1, keepdims=True)

    def backward(dy: Array) -> Array:
        return e * (dy[..., None] / total)  # ∂y/∂x = softmax(x)

    return (top + xp.log(total))[..., 0], backward
