"""Layer norm and GELU.

Layer norm is batch norm turned on its side: μ and σ belong to one vector of d channels.

    x̂ = (x − μ) / σ      y = γ ⊙ x̂ + β      ∂x̂_i/∂x_j = (δ_ij − 1/d − x̂_i x̂_j / d) / σ

One thing changes. In batch norm all the terms of a mean shared one γ, which could stand outside.
Here each term has its own, so γ goes in first:

    dx̂ = γ ⊙ dy      dx = (dx̂ − mean(dx̂) − x̂ · mean(dx̂ x̂)) / σ

GELU is y = x Φ(x), and the slope of the normal distribution Φ is its density φ:

    dx = (Φ(x) + x φ(x)) dy      φ(x) = exp(−x²/2) / √(2π)
"""

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.checking.cases import unsettled
from tinymatch.layers import LayerNorm, gelu


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
def test_layer_norm(shape, rng):
    assert check_gradients(unsettled(LayerNorm(5), rng), rng.standard_normal(shape))


def test_no_token_hears_of_another(rng):
    y, backward = unsettled(LayerNorm(5), rng)(rng.standard_normal((3, 5)))
    dy = np.zeros_like(y)
    dy[1] = rng.standard_normal(5)
    assert backward(dy).any(axis=1).tolist() == [False, True, False]


def test_gelu(rng):
    assert check_gradients(gelu, 2 * rng.standard_normal((4, 5)))


def test_far_from_zero_gelu_is_relu():
    y, backward = gelu(np.array([-1e4, -10, 0, 10, 1e4], np.float32))
    slopes = backward(np.ones_like(y))
    np.testing.assert_allclose(y, [0, 0, 0, 10, 1e4], atol=1e-12)
    np.testing.assert_allclose(slopes, [0, 0, 0.5, 1, 1], atol=1e-12)
    assert y.dtype == slopes.dtype == np.float32
