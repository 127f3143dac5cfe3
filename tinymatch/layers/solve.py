"""A linear solve as a layer."""

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward


def solve(K: Array, Y: Array) -> tuple[Array, Backward]:
    """A = K⁻¹ Y, for K (..., n, n) and Y (..., n, columns)."""
    linalg = backend.of(K).linalg
    A = linalg.solve(K, Y)

    def backward(dA: Array) -> tuple[Array, Array]:
        # K A = Y, so K δA = δY − δK A: a change in K acts as a change of −δK A in Y.
        dY = linalg.solve(K.swapaxes(-1, -2), dA)  # dY = K⁻ᵀ dA
        return -dY @ A.swapaxes(-1, -2), dY  # dK = −dY Aᵀ

    return A, backward
