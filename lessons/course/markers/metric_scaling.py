"""Markers for lesson 9."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, close, expect, expect_gradients, marker, normal


@marker
def scale_needed(answer: Answer) -> str:
    for way, p in (5, 0.9), (2, 0.6), (1000, 0.99):
        alpha = answer(way, p)
        if alpha is None or np.ndim(alpha):
            raise Wrong("Return one number, the scale.")
        reached = layers.softmax(alpha * np.eye(way)[0])[0][0]
        if not close(reached, p):
            raise Wrong(
                f"For {way} ways you chose α = {alpha:.3f}, which gives the true class "
                f"{reached:.4f}, not {p}. Write out the softmax of one score of α and the rivals' "
                "scores of 0, and solve for α. How many rivals are there?"
            )
    few, many = answer(5, 0.99), answer(1000, 0.99)
    return f"It grows only as log N: 99% takes α = {few:.1f} at 5 ways, and {many:.1f} at 1,000."


@marker
def distances(answer: Answer) -> str:
    query, prototypes, dD = normal((3, 4), (5, 4), (3, 5))
    hint = "The gradient of a length ‖v‖ is v / ‖v‖. The prototypes entered v with a minus sign."
    D = -layers.euclidean(query, prototypes)[0]
    expect_gradients(answer, [query, prototypes], D, hint, banned=[layers.euclidean])

    query[0] = prototypes[0] = 0
    with np.errstate(all="ignore"):
        gradients = np.concatenate(answer(query.copy(), prototypes.copy())[1](dD.copy()))
    if not np.isfinite(gradients).all():
        raise Wrong(
            "It is right for points that lie apart, but gives NaN when a query lies on a "
            "prototype. Change the divisor before dividing: 0 times NaN is still NaN."
        )
    wanted = np.concatenate(layers.euclidean(query, prototypes)[1](-dD))
    hint = "That pair should send back 0, and every other pair what it did before."
    expect(gradients, wanted, "With a query on a prototype, the gradient", hint)
    return "A check on random points never meets that zero, so it needs a test of its own."


@marker
def hard_loss(answer: Answer) -> str:
    D, y = np.abs(normal((6, 4))[0]), np.array([0, 2, 1, 3, 0, 1])
    y[:2] = D[:2].argmin(axis=1)  # some queries must be answered rightly
    limit = np.mean(D[np.arange(6), y] - D.min(axis=1))
    result = answer(D.copy(), y.copy())
    if isinstance(result, tuple) and len(result) == 2:
        hint = "L / α = D_y + log Σ exp(−α D_j) / α. Which term rules the sum when α is huge?"
        expect(result[0], limit, "The loss", hint)
    hint = "Each query touches two distances at most. Remember the mean, and the upstream dloss."
    expect_gradients(answer, [D, y], limit, hint)
    if not close(answer(1e-30 * D, y.copy())[1](1.0), answer(D.copy(), y.copy())[1](1.0)):
        raise Wrong(
            "It is right for distances near 1, but not for tiny ones. A large α is not yet the "
            "limit: find a formula with no α in it."
        )
    return "It is also 0 if all embeddings are equal: nothing in it asks for a margin of safety."
