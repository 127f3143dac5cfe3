"""The LSTM, and backpropagation through time.

    [z_i, z_f, z_o, z_g] = [x, h] W + b
    c′ = σ(z_f) ⊙ c + σ(z_i) ⊙ tanh(z_g)  =  f ⊙ c + i ⊙ g
    h′ = σ(z_o) ⊙ tanh(c′)                =  o ⊙ tanh(c′)

There are two outputs, so backward takes two gradients. c′ is used twice, as an output and inside
h′, so first collect its whole gradient. The rest is the product rule:

    dc′ += dh′ ⊙ o ⊙ (1 − tanh² c′)
    do = dh′ ⊙ tanh c′      di = dc′ ⊙ g      dg = dc′ ⊙ i      df = dc′ ⊙ c      dc = dc′ ⊙ f

A sequence is one cell used at every step. Walk back through the steps, handing dh and dc from each
to the one before; W's gradient adds up along the way.
"""

import numpy as np

from tinymatch import check_gradients
from tinymatch.layers import LSTM, LSTMCell, lstm_gates


def test_the_gates(rng):
    assert check_gradients(lstm_gates, rng.standard_normal((2, 12)), rng.standard_normal((2, 3)))


def test_one_step(rng):
    # h and c are random, not the usual zeros: with c = 0 the forget gate has no gradient to check.
    x, h, c = (rng.standard_normal((2, width)) for width in (4, 3, 3))
    assert check_gradients(LSTMCell(4, 3, rng), x, h, c)


def test_the_memory_carries_its_gradient_untouched_while_the_forget_gate_is_open(rng):
    z = rng.standard_normal((1, 4))
    z[0, 1] = 50  # f = 1
    _, backward = lstm_gates(z, np.ones((1, 1)))
    _, dc = backward(np.zeros((1, 1)), np.full((1, 1), 0.7))
    assert dc.item() == 0.7


def test_a_sequence(rng):
    assert check_gradients(LSTM(4, 3, rng), rng.standard_normal((2, 6, 4)))


def test_no_gradient_reaches_the_future(rng):
    y, backward = LSTM(4, 3, rng)(rng.standard_normal((1, 6, 4)))
    dy = np.zeros_like(y)
    dy[:, 2] = 1
    assert backward(dy).any(axis=2).tolist() == [[True, True, True, False, False, False]]
