"""Markers for lesson 16."""

import numpy as np

from tinymatch import Ridge

from ..marking import Answer, expect_gradients, marker, normal


@marker
def other_form(answer: Answer) -> str:
    (X,), Y, penalty = normal((7, 3)), np.eye(2, dtype=bool)[[0, 1, 1, 0, 1, 0, 0]], np.array(0.7)
    W = np.linalg.solve(X.T @ X + penalty * np.eye(3), X.T @ Y)
    hint = "X is used twice in M and once in B. λ is added to each element of M's diagonal."
    expect_gradients(answer, [X, Y, penalty], W, hint, banned=[Ridge, "ridge_weights"])
    return "With 1,000 items of 64 features, this solves for 64 unknowns a class, and not 1,000."


@marker
def root(answer: Answer) -> str:
    y, c = normal((3, 4), (3, 4))
    c = 0.5 + np.abs(c)
    hint = "Nudge all three in y³ + c y = x: 3 y² δy + c δy + y δc = δx. Now solve for δy."
    expect_gradients(answer, [y**3 + c * y, c], y, hint)
    return "The loop played no part. Any solver that gets the answer has the same backward pass."


@marker
def bilinear(answer: Answer) -> str:
    query, support, M = normal((3, 4), (5, 4), (4, 4))
    hint = "It is two products in a row: P = query M, and then P supportᵀ. M is not symmetric."
    expect_gradients(answer, [query, support, M], query @ M @ support.T, hint)
    return "If M = B Bᵀ, this is just a linear layer B followed by a dot product."
