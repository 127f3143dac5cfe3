"""Markers for lesson 17."""

import numpy as np

from ..marking import Answer, Wrong, expect, expect_gradients, marker, normal


@marker
def best_start(answer: Answer) -> str:
    h, c, a = np.array([8.0, 1.0, 3.0]), np.array([-1.0, 1.0, 2.5]), 0.1
    hint = "Each step multiplies θ − c by 1 − a h, and the loss has θ − c squared."
    for steps in 1, 0, 2, 7:
        weights = h * (1 - a * h) ** (2 * steps)
        got = answer(h.copy(), c.copy(), a, steps)
        expect(got, weights @ c / weights.sum(), f"With steps = {steps}, the start", hint)
    return "The more steps there are, the more the start belongs to the task that is slowest."


@marker
def descend_once(answer: Answer) -> str:
    W, X, Y = normal((4, 3), (6, 4), (6, 3))
    a = np.array(0.05)
    hint = "The output is W − a Xᵀ X W + a Xᵀ Y. W and X are each used more than once."
    expect_gradients(answer, [W, X, Y, a], W - a * X.T @ (X @ W - Y), hint, ["hessian_times"])
    return "Here H = Xᵀ X, and dX is how an encoder under this layer would learn."


@marker
def own_rates(answer: Answer) -> str:
    theta, rates, B = normal((5,), (5,), (7, 5))
    asked = []

    def gradient(theta: np.ndarray) -> np.ndarray:  # of Σ (B θ)⁴ / 4
        asked.append(theta)
        return B.T @ (B @ theta) ** 3

    def times(theta: np.ndarray, v: np.ndarray) -> np.ndarray:
        return B.T @ (3 * (B @ theta) ** 2 * (B @ v))

    hint = "θ′_i = θ_i − rates_i g_i. First find dg, and then send that back through H, at θ."
    wanted = theta - rates * gradient(theta)
    expect_gradients(lambda t, r: answer(t, r, gradient, times), [theta, rates], wanted, hint)
    asked.clear()
    answer(theta, rates, gradient, times)[1](np.ones(5))
    if any(not np.array_equal(point, theta) for point in asked):
        raise Wrong("You call `gradient` at nudged points. Use `hessian_times` for that.")
    return "This is Meta-SGD (Li and others, 2017). H and the rates do not commute: order matters."
