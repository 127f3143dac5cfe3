"""Multi-head self-attention (Vaswani et al. 2017).

It is the attention of attention.py, with two changes: the tokens are both the queries and the
support set, and each votes with a learned vector, its value, in place of a label.
"""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.layers.base import Backward, Layer
from tinymatch.layers.similarity import dot
from tinymatch.layers.softmax import softmax
from tinymatch.layers.token_linear import TokenLinear


def scaled_attention(query: Array, key: Array, value: Array) -> tuple[Array, Backward]:
    """y = a v, where a = softmax(q kᵀ / √d). Each is (..., tokens, d)."""
    scale = query.shape[-1] ** -0.5  # a sum of d random terms grows as √d
    scores, dot_backward = dot(scale * query, key)
    attention, softmax_backward = softmax(scores)  # (..., tokens, tokens)

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        dvalue = attention.swapaxes(-1, -2) @ dy  # as in Linear, with a for x and v for W
        dquery, dkey = dot_backward(softmax_backward(dy @ value.swapaxes(-1, -2)))
        return scale * dquery, dkey, dvalue

    return attention @ value, backward


def split_heads(x: Array, heads: int) -> Array:
    """(n, tokens, heads · d) -> (n, heads, tokens, d)."""
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    """(n, heads, tokens, d) -> (n, tokens, heads · d). Each of the two is the other's backward."""
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


class SelfAttention(Layer):
    """Each token gathers from all the others, in `heads` ways at once. x is (n, tokens, width)."""

    def __init__(self, width: int, heads: int, rng: np.random.Generator) -> None:
        if heads < 1 or width % heads:
            raise TinymatchError(
                f"A width of {width} cannot be shared equally among {heads} attention heads."
            )
        self.qkv = TokenLinear(width, 3 * width, rng)  # queries, keys and values, side by side
        self.output = TokenLinear(width, width, rng)
        self.heads = heads

    def forward(self, x: Array) -> tuple[Array, Backward]:
        qkv, qkv_backward = self.qkv(x)
        gathered, attention_backward = scaled_attention(*self._apart(qkv))
        y, output_backward = self.output(join_heads(gathered))

        def backward(dy: Array) -> Array:
            dq, dk, dv = attention_backward(split_heads(output_backward(dy), self.heads))
            return qkv_backward(join_heads(backend.of(dy).concatenate([dq, dk, dv], axis=1)))

        return y, backward

    def weights(self, x: Array) -> Array:
        """Who attends to whom, to look at: a, of shape (n, heads, tokens, tokens)."""
        query, key, _ = self._apart(self.qkv.infer(x))
        return softmax(dot(query, key)[0] * query.shape[-1] ** -0.5)[0]

    def _apart(self, qkv: Array) -> tuple[Array, Array, Array]:
        h, parts = self.heads, split_heads(qkv, 3 * self.heads)
        return parts[:, :h], parts[:, h : 2 * h], parts[:, 2 * h :]
