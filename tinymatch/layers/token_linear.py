"""A linear layer for sequences."""

from tinymatch.backend import Array
from tinymatch.layers.base import Backward
from tinymatch.layers.linear import Linear


class TokenLinear(Linear):
    """y = x W + b for every token alike: (n, tokens, inputs) -> (n, tokens, outputs)."""

    def forward(self, x: Array) -> tuple[Array, Backward]:
        rows, rows_backward = super().forward(x.reshape(-1, x.shape[-1]))  # a token is a row

        def backward(dy: Array) -> Array:
            return rows_backward(dy.reshape(-1, dy.shape[-1])).reshape(x.shape)

        return rows.reshape(*x.shape[:-1], -1), backward
