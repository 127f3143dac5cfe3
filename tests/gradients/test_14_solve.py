"""A gradient through a linear solve, and ridge regression on top of it.

A = K⁻¹ Y means K A = Y. Nudge K and Y, and keep that true:

    δK A + K δA = δY,   so   δA = K⁻¹ (δY − δK A)

The loss moves by Σ dA ⊙ δA. Moving K⁻¹ across to dA leaves Σ (K⁻ᵀ dA) ⊙ (δY − δK A), and so

    dY = K⁻ᵀ dA        dK = −dY Aᵀ

The backward pass is one more solve, however the first was done.
"""

import numpy as np

from tinymatch import check_gradients
from tinymatch.layers import one_hot, solve
from tinymatch.models import Relation, Ridge

LABELS = one_hot(np.array([[0, 1, 2, 0, 1]]), 3)


def test_the_solve(rng):
    K = rng.standard_normal((4, 4)) + 3 * np.eye(4)  # not symmetric, so a lost transpose shows
    assert check_gradients(solve, K, rng.standard_normal((4, 2)))


def test_ridge(rng):
    query, support = rng.standard_normal((1, 2, 8)), rng.standard_normal((1, 5, 8))
    assert check_gradients(Ridge(), query, support, LABELS)


def test_with_a_small_penalty_ridge_gives_the_support_its_own_labels(rng):
    support = rng.standard_normal((1, 5, 8))
    fitted = Ridge(penalty=1e-9, alpha=1).infer(support, support, LABELS)
    np.testing.assert_allclose(fitted, LABELS, atol=1e-6)


def test_a_learned_comparison(rng):
    query, support = rng.standard_normal((1, 2, 8)), rng.standard_normal((1, 5, 8))
    assert check_gradients(Relation(8, rng, hidden=6), query, support, LABELS)
