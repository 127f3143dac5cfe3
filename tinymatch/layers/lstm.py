"""The LSTM (Hochreiter and Schmidhuber 1997): one step, and a sequence of steps."""

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers.activations import sigmoid, tanh
from tinymatch.layers.base import Backward, Layer
from tinymatch.layers.linear import Linear


def lstm_gates(z: Array, c: Array) -> tuple[tuple[Array, Array], Backward]:
    """The LSTM's memory update, from the gates' inputs z (n, 4d) and the old memory c (n, d).

    i, f, o = σ(z_i), σ(z_f), σ(z_o)      input, forget and output gates
    g       = tanh(z_g)                   the candidate memory
    c′      = f ⊙ c + i ⊙ g
    h′      = o ⊙ tanh(c′)
    """
    xp = backend.of(z)
    d = c.shape[1]
    gates, gates_backward = sigmoid(z[:, : 3 * d])
    i, f, o = gates[:, :d], gates[:, d : 2 * d], gates[:, 2 * d :]
    g, g_backward = tanh(z[:, 3 * d :])
    c_next = f * c + i * g
    shown, shown_backward = tanh(c_next)

    def backward(dh_next: Array, dc_next: Array) -> tuple[Array, Array]:
        dc_next = dc_next + shown_backward(dh_next * o)  # c′ goes to the next step, and into h′
        dgates = xp.concatenate([dc_next * g, dc_next * c, dh_next * shown], axis=1)  # di, df, do
        dz = xp.concatenate([gates_backward(dgates), g_backward(dc_next * i)], axis=1)
        return dz, dc_next * f  # no matrix on the memory's path: that is why its gradient lasts

    return (o * shown, c_next), backward


class LSTMCell(Layer):
    """One step: z = [x, h] W + b gives all four gates in one product."""

    def __init__(self, inputs: int, width: int, rng: np.random.Generator) -> None:
        self.linear = Linear(inputs + width, 4 * width, rng)
        self.linear.bias.value[width : 2 * width] = 1  # start by remembering
        self.inputs, self.width = inputs, width

    def forward(self, x: Array, h: Array, c: Array) -> tuple[tuple[Array, Array], Backward]:
        z, linear_backward = self.linear(backend.of(x).concatenate([x, h], axis=1))
        (h_next, c_next), gates_backward = lstm_gates(z, c)

        def backward(dh_next: Array, dc_next: Array) -> tuple[Array, Array, Array]:
            dz, dc = gates_backward(dh_next, dc_next)
            dxh = linear_backward(dz)
            return dxh[:, : self.inputs], dxh[:, self.inputs :], dc

        return (h_next, c_next), backward


class LSTM(Layer):
    """One cell run along a sequence, from zeros: (n, steps, inputs) -> (n, steps, width)."""

    def __init__(self, inputs: int, width: int, rng: np.random.Generator) -> None:
        self.cell = LSTMCell(inputs, width, rng)

    def forward(self, x: Array) -> tuple[Array, Backward]:
        xp = backend.of(x)
        n, steps, _ = x.shape
        h = c = zeros = xp.zeros((n, self.cell.width), x.dtype)
        outputs, backwards = [], []
        for t in range(steps):
            (h, c), step_backward = self.cell(x[:, t], h, c)
            outputs.append(h)
            backwards.append(step_backward)

        def backward(dy: Array) -> Array:
            # Backpropagation through time. h_t went to the output and to step t + 1.
            dx = xp.empty_like(x)
            dh = dc = zeros
            for t in reversed(range(steps)):
                dx[:, t], dh, dc = backwards[t](dy[:, t] + dh, dc)
            return dx

        return xp.stack(outputs, axis=1), backward
