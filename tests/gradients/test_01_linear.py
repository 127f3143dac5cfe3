"""The linear layer, and what a gradient check is.

    y[n, o] = Σ_i x[n, i] W[i, o] + b[o]

The loss L depends on x, W and b only through y, and we are handed dy = ∂L/∂y. The chain rule
says: for each number, add up dy over every output that it touched, times how hard it pushed.

    W[i, o] touched y[n, o] for every n, with slope x[n, i]:   dW = xᵀ dy
    x[n, i] touched y[n, o] for every o, with slope W[i, o]:   dx = dy Wᵀ
    b[o]    touched y[n, o] for every n, with slope 1:         db = Σ_n dy[n]

To check, pick any dy and let L = Σ y ⊙ dy, whose ∂L/∂y is that dy. Nudge one number by ±h, and
(L₊ − L₋) / 2h must be its gradient.
"""

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.layers import Linear, Sequential, tanh


def test_one_weight_by_hand(rng):
    layer = Linear(3, 2, rng).to(dtype=np.float64)
    x, dy = rng.standard_normal((4, 3)), rng.standard_normal((4, 2))
    _, backward = layer(x)
    backward(dy)

    h = 1e-5
    layer.weight.value[2, 1] += h
    above = (layer(x)[0] * dy).sum()
    layer.weight.value[2, 1] -= 2 * h
    below = (layer(x)[0] * dy).sum()
    assert layer.weight.grad[2, 1] == pytest.approx((above - below) / (2 * h), rel=1e-6)


def test_the_checker_does_that_for_every_number(rng):
    # Three different sizes, so that a transposed gradient cannot even have the right shape.
    report = check_gradients(Linear(3, 2, rng), rng.standard_normal((4, 3)))
    assert report
    assert report.points == 4 * 3 + 3 * 2 + 2


def test_a_chain_runs_its_backwards_in_reverse(rng):
    chain = Sequential(Linear(3, 5, rng), tanh, Linear(5, 2, rng))
    assert check_gradients(chain, rng.standard_normal((4, 3)))


def test_a_layer_used_twice_adds_both_gradients(rng):
    # This is why backward says `grad +=`, and keeps its x in the closure and not on the layer.
    layer = Linear(3, 3, rng)
    assert check_gradients(Sequential(layer, tanh, layer), rng.standard_normal((4, 3)))
