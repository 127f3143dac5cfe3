"""Take out of the LSTM's loop all that does not wait for the step before.

FCE reads a support set one item at a time, so each product has one row, and an array operation
costs more to start than to do. But in z_t = x_t W_x + h_{t−1} W_h + b, only h has to wait, and
on the way back only dh and dc. The rest is done for all steps at once: the inputs' product, every
slope, and the weights' gradient, which in the textbook is an outer product at each step.
"""

import numpy as np

from tinymatch.backend import Array
from tinymatch.fast.chunks import on_cpu
from tinymatch.layers import Backward
from tinymatch.layers.lstm import LSTM


class FastLSTM(LSTM):
    """`LSTM`, with short loops."""

    def forward(self, x: Array) -> tuple[Array, Backward]:
        n, steps, inputs = on_cpu(x).shape
        weight, bias, d = self.cell.linear.weight, self.cell.linear.bias, self.cell.width
        W_x, W_h = weight.value[:inputs], weight.value[inputs:]
        x = x.swapaxes(0, 1).reshape(steps * n, inputs)
        gates = (x @ W_x + bias.value).reshape(steps, n, 4 * d)  # z at first, and then the gates
        i, f, o, g = np.split(gates, 4, axis=2)
        h, c = np.zeros((2, steps + 1, n, d), gates.dtype)  # h[t] is what step t starts from
        # σ(z) = ½ + ½ tanh(½ z), so one tanh serves all four gates.
        half = np.repeat([0.5, 1], [3 * d, d]).astype(gates.dtype)
        lift = 1 - half
        for t, z in enumerate(gates):
            z += h[t] @ W_h
            np.add(lift, half * np.tanh(half * z), out=z)
            c[t + 1] = f[t] * c[t] + i[t] * g[t]
            h[t + 1] = o[t] * np.tanh(c[t + 1])

        def backward(dy: Array) -> Array:
            shown = np.tanh(c[1:])
            h_by_c = o * (1 - shown * shown)
            # How c′ moves with z_i and z_f, h′ with z_o, and c′ with z_g. The loop makes these dz.
            slopes = g * i * (1 - i), c[:-1] * f * (1 - f), shown * o * (1 - o), i * (1 - g * g)
            dz = np.concatenate(slopes, axis=2)
            dh = dc = np.zeros_like(h[0])
            for t in reversed(range(steps)):
                dh = dh + dy[:, t]
                dc = dc + dh * h_by_c[t]
                dz[t] *= np.concatenate([dc, dc, dh, dc], axis=1)
                dh, dc = dz[t] @ W_h.T, dc * f[t]
            dz = dz.reshape(steps * n, 4 * d)
            weight.grad[:inputs] += x.T @ dz
            weight.grad[inputs:] += h[:-1].reshape(steps * n, d).T @ dz
            bias.grad += dz.sum(axis=0)
            return (dz @ W_x.T).reshape(steps, n, inputs).swapaxes(0, 1)

        return h[1:].swapaxes(0, 1).copy(), backward
