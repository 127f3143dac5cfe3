"""Class prototypes (Snell et al. 2017)."""

from tinymatch.backend import Array
from tinymatch.layers.base import Backward


def class_means(support: Array, labels: Array) -> tuple[Array, Backward]:
    """c_j = the mean of class j's items: (..., items, d), one-hot labels -> (..., way, d)."""
    members = labels.astype(support.dtype)  # (..., items, way)
    weights = members / members.sum(axis=-2, keepdims=True)  # 1 / (class size) for each member

    def backward(dmeans: Array) -> Array:
        return weights @ dmeans  # each item takes its share of its class's gradient

    return weights.swapaxes(-1, -2) @ support, backward
