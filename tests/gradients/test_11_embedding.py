"""Embeddings: the gradient of looking something up.

y_n = W[id_n] is the linear layer y = X W, where row n of X is the one-hot vector of id_n. So

    dW = Xᵀ dy,   that is,   dW[t] = Σ of dy_n over every n with id_n = t

A lookup gathers, and its backward pass scatters and adds. The ids are integers, and have no
gradient. The sentence encoder then sums over positions:

    y = Σ_p w_p ⊙ x_p,   so   dx_p = w_p ⊙ dy   and   dw_p = Σ over the batch of x_p ⊙ dy
"""

import numpy as np

from tinymatch import check_gradients
from tinymatch.layers import Embedding, PositionSum

IDS = np.array([[2, 0, 2], [1, 2, 0]])  # with repeats: without them, the bug below is invisible


def test_the_lookup(rng):
    assert check_gradients(Embedding(4, 3, rng), IDS)


def test_the_obvious_backward_pass_is_wrong(rng):
    class Obvious(Embedding):
        def forward(self, ids):
            def backward(dy):
                self.weight.grad[ids] += dy  # reads, adds and writes once: the last repeat wins

            return self.weight.value[ids], backward

    assert not check_gradients(Obvious(4, 3, rng), IDS)
    assert check_gradients(Obvious(4, 3, rng), np.array([3, 0, 1]))


def test_the_weighted_sum(rng):
    layer = PositionSum(3, 4)
    layer.weight.value[...] = rng.standard_normal((3, 4))
    assert check_gradients(layer, rng.standard_normal((2, 3, 4)))
