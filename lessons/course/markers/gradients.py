"""Markers for lesson 2."""

import numpy as np

from tinymatch import layers
from tinymatch.backend import Array

from ..marking import Answer, Wrong, expect_gradients, marker, normal


@marker
def swish(answer: Answer) -> str:
    (x,) = normal((3, 4))
    hint = "x appears twice in x σ(x), so the product rule gives two terms. Both multiply dy."
    expect_gradients(answer, [x], layers.swish(x)[0], hint, banned=[layers.swish])
    return "That is the activation of the library's ResNet-12."


@marker
def apply_gain(answer: Answer) -> str:
    x, gain = normal((5, 3), (3,))
    hint = "Each gain was used once in every row. What happens to copies on the way back?"
    expect_gradients(answer, [x, gain], x * gain, hint)
    return "You will meet this again as batch norm's γ."


@marker
def slope_along(answer: Answer) -> str:
    x, v, weights = normal(*3 * [(4, 5)])
    calls = []

    def loss(x: Array) -> float:
        calls.append(x)
        return float((weights * np.exp(x)).sum())

    truth, slope = (weights * np.exp(x) * v).sum(), answer(loss, x.copy(), v.copy())
    if slope is None or np.ndim(slope):
        raise Wrong("Return one number: the slope along v.")
    if len(calls) > 2:
        raise Wrong(f"That took {len(calls)} calls of loss. Move all the elements at once.")
    error = abs(slope / truth - 1)
    if not error < 1e-2:
        raise Wrong(f"The slope is {truth:.5g}, not {slope:.5g}. How far apart are your points?")
    if error > 1e-8:
        raise Wrong(
            f"Close, but the relative error is {error:.0e}, and 1e-9 is within reach. "
            "Look at the V-shaped curves again: which formula, and which step?"
        )
    return f"The relative error is {error:.0e}, from two calls instead of {2 * x.size}."
