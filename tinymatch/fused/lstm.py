"""The batched LSTM of fast/lstm.py, with one product and one kernel for each step of its loops."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.fast import lstm
from tinymatch.fused.launch import MOST_VALUES, REALS, launch
from tinymatch.layers import Backward


def recur(gates: Array, W_h: Array) -> tuple[Array, Backward]:
    """`fast.lstm.recur`."""
    xp, real = backend.of(gates), gates.dtype
    if xp is np or real not in REALS or not 0 < gates.size <= MOST_VALUES:
        return lstm.recur(gates, W_h)
    gates = xp.ascontiguousarray(gates)
    (steps, k, n, _), d = gates.shape, W_h.shape[1]
    h, c = xp.zeros((2, steps + 1, k, n, d), real)
    for t in range(steps):
        launch("lstm_step", real, k * n * d, gates[t], h[t] @ W_h, c[t], c[t + 1], h[t + 1], d)

    def backward(dy: Array) -> Array:
        dy, W_back = xp.ascontiguousarray(dy, real), lstm.transposed(W_h)
        dz = xp.empty(gates.shape, real)
        dh, dc = xp.zeros((2, k, n, d), real)
        for t in reversed(range(steps)):
            launch(
                "lstm_step_backward", real, k * n * d, gates[t], c[t], c[t + 1], dy[t], dh, dc,
                dz[t], d,
            )  # fmt: skip
            dh = dz[t] @ W_back
        return dz

    return h, backward


class KernelLSTM(lstm.FastLSTM):
    recur = staticmethod(recur)


class KernelBiLSTM(lstm.FastBiLSTM):
    recur = staticmethod(recur)
