"""Take out of the LSTM's loop all that does not wait for the step before. For either backend.

FCE reads a support set one item at a time, so each product has one row, and an array operation
costs more to start than to do. But in z_t = x_t W_x + h_{t−1} W_h + b, only h has to wait, and
on the way back only dh and dc. The rest is done for all steps at once: the inputs' product, every
slope, and the weights' gradient, which in the textbook is an outer product at each step.
Nor do a bi-LSTM's two directions wait for each other, so they share one loop.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.layers import Backward, BiLSTM
from tinymatch.layers.lstm import LSTM


def recur(gates: Array, W_h: Array) -> tuple[Array, Backward]:
    """The loop of k LSTMs. `gates` (steps, k, n, 4d) is x W_x + b, and is overwritten.

    W_h is (k, d, 4d). h[t] is what step t starts from, so the output is h[1:]. The backward pass
    takes that output's gradient, and gives z's.
    """
    xp = backend.of(gates)
    (steps, k, n, _), d = gates.shape, W_h.shape[1]
    i, f, o, g = (gates[..., j * d : (j + 1) * d] for j in range(4))
    h, c = xp.zeros((2, steps + 1, k, n, d), gates.dtype)
    # σ(z) = ½ + ½ tanh(½ z), so one tanh serves all four gates. The inner ½ need not wait either.
    half = xp.full(4 * d, 0.5, gates.dtype)
    half[3 * d :] = 1
    lift, W_half = 1 - half, W_h * half
    gates *= half
    for t, z in enumerate(gates):
        z += h[t] @ W_half
        xp.add(lift, half * xp.tanh(z), out=z)
        xp.add(f[t] * c[t], i[t] * g[t], out=c[t + 1])
        xp.multiply(o[t], xp.tanh(c[t + 1]), out=h[t + 1])

    def backward(dy: Array) -> Array:
        shown = xp.tanh(c[1:])
        h_by_c, h_by_zo = o * (1 - shown * shown), shown * o * (1 - o)
        # How c′ moves with z_i and z_f, h′ with z_o, and c′ with z_g. The loop makes these dz.
        slopes = g * i * (1 - i), c[:-1] * f * (1 - f), h_by_zo, i * (1 - g * g)
        dz, W_back = xp.stack(slopes, axis=3), transposed(W_h)  # (steps, k, n, 4, d)
        dh = dc = xp.zeros_like(h[0])
        for t in reversed(range(steps)):
            dh = dh + dy[t]
            dc = dc + dh * h_by_c[t]
            xp.multiply(dz[t], dc[:, :, None], out=dz[t])
            xp.multiply(h_by_zo[t], dh, out=dz[t, :, :, 2])  # the one gate that bypasses c′
            dh, dc = dz[t].reshape(k, n, 4 * d) @ W_back, dc * f[t]
        return dz.reshape(gates.shape)

    return h, backward


def transposed(W: Array) -> Array:
    """Each matrix of a stack. CuPy would copy a view in every product, so we copy it once."""
    xp = backend.of(W)
    return W.swapaxes(1, 2) if xp is np else xp.ascontiguousarray(W.swapaxes(1, 2))


def side_by_side(
    lstms: Sequence[LSTM], xs: Sequence[Array], loop: Callable[..., tuple[Array, Backward]]
) -> tuple[list[Array], Backward]:
    """Run LSTMs of one size, each on its own x (n, steps, inputs), in one `loop`."""
    xp = backend.of(xs[0])
    (n, steps, inputs), d = xs[0].shape, lstms[0].cell.width
    linears = [lstm.cell.linear for lstm in lstms]
    weights = [linear.weight.value for linear in linears]
    xs = [x.swapaxes(0, 1).reshape(steps * n, inputs) for x in xs]
    z = [x @ W[:inputs] + lin.bias.value for x, W, lin in zip(xs, weights, linears, strict=True)]
    gates = xp.stack([each.reshape(steps, n, 4 * d) for each in z], axis=1)
    h, loop_backward = loop(gates, xp.stack([W[inputs:] for W in weights]))

    def backward(*dys: Array) -> list[Array]:
        dzs, dxs = loop_backward(xp.stack([dy.swapaxes(0, 1) for dy in dys], axis=1)), []
        for k, linear in enumerate(linears):
            dz = dzs[:, k].reshape(steps * n, 4 * d)
            linear.weight.grad[:inputs] += xs[k].T @ dz
            linear.weight.grad[inputs:] += h[:-1, k].reshape(steps * n, d).T @ dz
            linear.bias.grad += dz.sum(axis=0)
            dxs.append((dz @ weights[k][:inputs].T).reshape(steps, n, inputs).swapaxes(0, 1))
        return dxs

    return [h[1:, k].swapaxes(0, 1).copy() for k in range(len(lstms))], backward


class FastLSTM(LSTM):
    """`LSTM`, with short loops."""

    recur = staticmethod(recur)

    def forward(self, x: Array) -> tuple[Array, Backward]:
        (y,), backward = side_by_side([self], [x], self.recur)
        return y, lambda dy: backward(dy)[0]


class FastBiLSTM(BiLSTM):
    """`BiLSTM`, with both directions in one loop. They must be of one width."""

    recur = staticmethod(recur)

    def forward(self, x: Array) -> tuple[Array, Backward]:
        lstms = self.rightward, self.leftward
        (right, left), both_backward = side_by_side(lstms, [x, x[:, ::-1]], self.recur)
        left = left[:, ::-1]
        h = backend.of(x).concatenate([right, left], axis=2) if self.concatenate else right + left
        half = x.shape[2] // 2

        def backward(dg: Array) -> Array:
            dright, dleft = (dg[..., :half], dg[..., half:]) if self.concatenate else (dg, dg)
            from_right, from_left = both_backward(dright, dleft[:, ::-1])
            return from_right + from_left[:, ::-1] + dg

        return h + x, backward
