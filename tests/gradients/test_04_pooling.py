"""Pooling, and ties.

y = max(a, b, c, d). Near any point with one clear winner, y simply *is* the winner, so its slope
is 1 for the winner and 0 for the rest. The backward pass routes dy to the winner.

In a tie there is no derivative, and on blank paper every window is a tie. One fact survives:
raise all four inputs by h, and y rises by h. So the four gradients must still sum to dy. The mask
`x == max` breaks this, by paying dy to each.

For an average over m pixels, every slope is 1 / m.
"""

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.layers import global_average_pool, max_pool


def test_the_winner_takes_the_gradient():
    y, backward = max_pool(np.array([[1, 7], [3, 2.0]]).reshape(1, 2, 2, 1))
    assert y.item() == 7
    assert backward(np.full_like(y, 5)).ravel().tolist() == [0, 5, 0, 0]


@pytest.mark.parametrize("ceil", [False, True])
def test_odd_sizes(ceil, rng):
    # With floor, the last row and column reach nothing, and must get a gradient of zero.
    assert check_gradients(max_pool, rng.standard_normal((2, 5, 7, 2)), ceil=ceil)


def test_a_tie_is_paid_once():
    # Random inputs never tie, so a gradient check alone would never find this bug.
    y, backward = max_pool(np.zeros((1, 2, 2, 1)))
    assert backward(np.full_like(y, 5)).sum() == 5


def test_the_average(rng):
    assert check_gradients(global_average_pool, rng.standard_normal((2, 3, 4, 2)))
