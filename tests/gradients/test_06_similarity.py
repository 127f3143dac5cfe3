"""Similarities.

For s = q · k:  dq = ds k and dk = ds q, summed over all the pairs that each takes part in.

Cosine is the dot product of unit vectors, u = x / ‖x‖. Since ∂‖x‖/∂x = u,

    ∂u_i/∂x_j = (δ_ij − u_i u_j) / ‖x‖      so      dx = (du − u (u · du)) / ‖x‖

which is du with its part along x removed: making x longer changes no angle.

For s = −‖q − k‖²:  dq = 2 ds (k − q), a pull that grows with distance.
For s = −‖q − k‖:   dq = ds (k − q) / ‖q − k‖, a pull of constant size, and 0 / 0 where q = k.

The scale is y = α s with α = exp(log α), so ds = α dy and d(log α) = Σ dy α s.
"""

import numpy as np
import pytest

from tinymatch import check_gradients
from tinymatch.layers import Scale, cosine, dot, euclidean, one_sided_cosine, squared_euclidean


@pytest.fixture
def pair(rng):
    return rng.standard_normal((2, 3, 4)), rng.standard_normal((2, 5, 4))  # two tasks


@pytest.mark.parametrize("metric", [dot, cosine, one_sided_cosine, squared_euclidean, euclidean])
def test_every_metric(metric, pair):
    assert check_gradients(metric, *pair)


def test_cosines_gradient_only_turns_a_vector(pair, rng):
    scores, backward = cosine(*pair)
    dquery, _ = backward(rng.standard_normal(scores.shape))
    np.testing.assert_allclose((dquery * pair[0]).sum(axis=-1), 0, atol=1e-10)


@pytest.mark.parametrize("metric", [cosine, euclidean])
def test_the_awkward_points_stay_finite(metric):
    # A ReLU can give an all-zero embedding, and a query can equal its prototype.
    x = np.array([[0, 0], [3, 4]], np.float32)
    scores, backward = metric(x, x)
    assert np.isfinite([scores, *backward(np.ones_like(scores))]).all()


def test_the_scale(rng):
    assert check_gradients(Scale(7), rng.standard_normal((3, 5)))
