"""A change of shape moves no numbers, so its backward pass is the change back."""

from tinymatch.backend import Array
from tinymatch.layers.base import Backward


def flatten(x: Array) -> tuple[Array, Backward]:
    """(n, ...) -> (n, features)."""
    shape = x.shape

    def backward(dy: Array) -> Array:
        return dy.reshape(shape)

    return x.reshape(len(x), -1), backward
