"""The query's full context embedding, f(x, S) (Vinyals et al. 2016)."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer
from tinymatch.layers.lstm import LSTMCell
from tinymatch.layers.similarity import dot
from tinymatch.layers.softmax import softmax


def read(h: Array, support: Array) -> tuple[Array, Backward]:
    """r = Σ_i softmax_i(h · g_i) g_i, for h (tasks, queries, d) and support (tasks, items, d)."""
    scores, dot_backward = dot(h, support)
    attention, softmax_backward = softmax(scores)  # over the support items, not the features

    def backward(dr: Array) -> tuple[Array, Array]:
        dh, dkeys = dot_backward(softmax_backward(dr @ support.swapaxes(1, 2)))
        dvalues = attention.swapaxes(1, 2) @ dr
        return dh, dkeys + dvalues  # each g_i was both matched against and read out

    return attention @ support, backward


class AttLSTM(Layer):
    """Each query f reads the support set `steps` times, and revises itself.

        h_0 = f, c_0 = 0
        r        = read(h_{t−1}, S)
        ĥ_t, c_t = LSTM(input [f, r], state h_{t−1}, c_{t−1})
        h_t      = ĥ_t + f

    With `add_read`, the input is f alone and the state is h_{t−1} + r.
    """

    def __init__(
        self, d: int, rng: np.random.Generator, steps: int = 3, add_read: bool = False
    ) -> None:
        self.cell = LSTMCell(d if add_read else 2 * d, d, rng)
        self.steps, self.add_read = steps, add_read

    def forward(self, query: Array, support: Array) -> tuple[Array, Backward]:
        xp = backend.of(query)
        shape, d = query.shape, query.shape[2]
        f = query.reshape(-1, d)  # the cell sees every query of every task as one batch
        h, c = f, xp.zeros_like(f)
        backwards = []
        for _ in range(self.steps):
            r, read_backward = read(h.reshape(shape), support)
            r = r.reshape(-1, d)
            x, state = (f, h + r) if self.add_read else (xp.concatenate([f, r], axis=1), h)
            (h_hat, c), cell_backward = self.cell(x, state, c)
            h = h_hat + f
            backwards.append((read_backward, cell_backward))

        def backward(dh: Array) -> tuple[Array, Array]:
            dh = dh.reshape(-1, d)
            df, dc, dsupport = xp.zeros_like(f), xp.zeros_like(f), xp.zeros_like(support)
            for read_backward, cell_backward in reversed(backwards):
                dx, dstate, dc = cell_backward(dh, dc)
                df += dh + dx[:, :d]  # f was the skip connection and the cell's input
                dr = dstate if self.add_read else dx[:, d:]
                dh_read, dsupport_read = read_backward(dr.reshape(shape))
                dsupport += dsupport_read
                dh = dstate + dh_read.reshape(-1, d)  # h_{t−1} was the state, and steered the read
            return (df + dh).reshape(shape), dsupport  # h_0 = f

        return h.reshape(shape), backward
