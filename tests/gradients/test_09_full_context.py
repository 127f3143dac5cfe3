"""Full context embeddings. Nothing here is a new derivative: the work is in finding every use.

The bi-LSTM, g = h→ + h← + x, uses x three times, so dx is a sum of three. Reversing a sequence
is undone by reversing its gradient.

The attLSTM reads r = Σ_i a_i g_i with a = softmax(h · g_i). Each g_i is used twice in a read, as
a key and as a value:

    dg_i = a_i dr + ds_i h          where ds is softmax's backward of da_i = dr · g_i

and then once more in each of the K steps. The query f is h_0, an input to the cell at every step,
and a skip connection at every step: 2K + 1 uses. A forgotten use leaves a gradient that looks
plausible and still trains, which is why we check.
"""

import numpy as np
import pytest

from tinymatch import Matching, check_gradients
from tinymatch.layers import AttLSTM, BiLSTM, one_hot, read


@pytest.fixture
def pair(rng):
    return rng.standard_normal((2, 2, 3)), rng.standard_normal((2, 4, 3))  # query, support


@pytest.mark.parametrize("concatenate", [False, True])
def test_the_bilstm(concatenate, pair, rng):
    assert check_gradients(BiLSTM(3, rng, concatenate), pair[1])


def test_every_item_hears_of_every_other(pair, rng):
    g, backward = BiLSTM(3, rng)(pair[1])
    dg = np.zeros_like(g)
    dg[0, 1] = 1
    assert backward(dg).any(axis=2).tolist() == [[True] * 4, [False] * 4]  # in its own task only


def test_one_read(pair):
    assert check_gradients(read, *pair)


@pytest.mark.parametrize("add_read", [False, True])
@pytest.mark.parametrize("steps", [1, 3])
def test_the_attlstm(steps, add_read, pair, rng):
    # With one step, a mistake in what passes from step to step could not show.
    assert check_gradients(AttLSTM(3, rng, steps, add_read), *pair)


def test_both_together(pair, rng):
    # g now has one more use: it is what the finished query is compared with.
    head = Matching(support_context=BiLSTM(3, rng), query_context=AttLSTM(3, rng))
    assert check_gradients(head, *pair, one_hot(np.array([[0, 1, 0, 1]] * 2), 2))
