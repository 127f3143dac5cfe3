"""Batch norm. For one channel with m samples:

    μ = mean(x)      σ² = mean((x − μ)²) + ε      x̂ = (x − μ) / σ      y = γ x̂ + β

dβ = Σ dy and dγ = Σ dy x̂ are as in a linear layer. But x_j reaches every x̂_i, through μ and σ:

    ∂μ/∂x_j = 1/m      ∂σ/∂x_j = x̂_j / m      so      ∂x̂_i/∂x_j = (δ_ij − 1/m − x̂_i x̂_j / m) / σ

Multiply by γ dy_i and sum over i:

    dx = γ/σ · (dy − mean(dy) − x̂ · mean(dy x̂))

Batch norm ignores a shift or a stretch of its input, and the two subtractions remove just the
parts of dy that ask for one. In evaluation μ and σ are constants, and dx = γ/σ · dy.
"""

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.layers import BatchNorm


@pytest.fixture
def layer(rng):
    # At its first γ = 1 and σ = 1, a backward pass that forgot either would be right.
    layer = BatchNorm(3).to(dtype=np.float64)
    for buffer in layer.state().values():
        buffer.value[...] = rng.uniform(0.5, 2, 3)
    return layer


@pytest.mark.parametrize("training", [True, False])
def test_both_modes(layer, training, rng):
    assert check_gradients(layer, rng.standard_normal((4, 2, 2, 3)), training=training)


def test_the_gradient_never_asks_for_a_shift_or_a_stretch(layer, rng):
    layer.eps = 0
    x = rng.standard_normal((8, 3))
    dx = layer(x, training=True)[1](rng.standard_normal((8, 3)))
    np.testing.assert_allclose(dx.sum(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose((dx * x).sum(axis=0), 0, atol=1e-12)


def test_why_the_upstream_gradient_must_be_random(layer, rng):
    # dy = 1 is a pure shift, so the true dx is 0, and `return 0 * dy` would pass such a check.
    y, backward = layer(rng.standard_normal((8, 3)), training=True)
    np.testing.assert_allclose(backward(np.ones_like(y)), 0, atol=1e-12)
