"""Activations, and kinks.

y = f(x) element by element, so each x touches one output: dx = dy · f′(x).

    σ = 1 / (1 + e⁻ˣ)      σ′ = e⁻ˣ / (1 + e⁻ˣ)² = σ (1 − σ)
    tanh = 2σ(2x) − 1      tanh′ = 4 σ(2x) (1 − σ(2x)) = 1 − tanh²
    swish = x σ            swish′ = σ + x σ (1 − σ)
    relu = max(x, 0)       relu′ = 1 above 0, and 0 below

At exactly 0, relu has no derivative. A central difference there gives ½, the mean of the two
sides, and disagrees with either choice. That is no bug, so the checker looks for such points,
leaves them out, and counts them.
"""

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.layers import relu, sigmoid, swish, tanh


@pytest.mark.parametrize("activation", [sigmoid, tanh, swish, relu])
def test_away_from_kinks(activation, rng):
    assert check_gradients(activation, 2 * rng.standard_normal((4, 5)))


def test_a_kink_is_counted_and_left_out():
    report = check_gradients(relu, np.array([-2, -1, 0, 1, 2, 3.0]))
    assert report
    assert report.kinks == 1


def test_a_check_made_mostly_of_kinks_proves_nothing():
    report = check_gradients(relu, np.array([0, 0, 0, 1.0]))
    assert "3 of 4 points lie at a kink" in str(report)
    assert not report


def test_a_saturated_gate_passes_no_gradient_and_does_not_overflow():
    with np.errstate(over="raise"):
        y, backward = sigmoid(np.array([-1000, 1000.0]))
    assert y.tolist() == [0, 1]
    assert backward(np.ones(2)).tolist() == [0, 0]
