"""The support set's full context embedding, g(x_i, S) (Vinyals et al. 2016)."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer
from tinymatch.layers.lstm import LSTM


class BiLSTM(Layer):
    """g_i = h→_i + h←_i + x_i, for x of shape (tasks, items, d).

    One LSTM reads the items left to right and another right to left, so each g_i has seen them
    all. With `concatenate`, each is d/2 wide and g_i = [h→_i, h←_i] + x_i.
    """

    def __init__(self, d: int, rng: np.random.Generator, concatenate: bool = False) -> None:
        self.rightward = LSTM(d, d // 2 if concatenate else d, rng)
        self.leftward = LSTM(d, d - d // 2 if concatenate else d, rng)
        self.concatenate = concatenate

    def forward(self, x: Array) -> tuple[Array, Backward]:
        right, right_backward = self.rightward(x)
        left, left_backward = self.leftward(x[:, ::-1])
        left = left[:, ::-1]  # back in the items' order
        h = backend.of(x).concatenate([right, left], axis=2) if self.concatenate else right + left
        half = x.shape[2] // 2

        def backward(dg: Array) -> Array:
            dright, dleft = (dg[..., :half], dg[..., half:]) if self.concatenate else (dg, dg)
            return right_backward(dright) + left_backward(dleft[:, ::-1])[:, ::-1] + dg

        return h + x, backward
