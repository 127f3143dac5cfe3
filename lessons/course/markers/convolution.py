"""Markers for lesson 4."""

import numpy as np

from tinymatch import layers
from tinymatch.backend import Array

from ..marking import Answer, Wrong, close, expect, expect_gradients, marker, normal
from ..spine import ours


@marker
def average_pool(answer: Answer) -> str:
    (x,) = normal((2, 4, 5, 3))
    means = x[:, :, :4].reshape(2, 2, 2, 2, 2, 3).mean(axis=(2, 4))
    hint = "What is the slope of a mean in one of its inputs? And this image has an odd width."
    expect_gradients(answer, [x], means, hint)
    return "With the whole image as its window, this is the library's global_average_pool."


@marker
def input_gradient(answer: Answer) -> str:
    x, dy = normal((2, 4, 5, 2), (2, 4, 5, 6))
    conv = layers.Conv(2, 6, np.random.default_rng(0)).to(dtype=np.float64)
    hint = "A pixel's left neighbour saw it through the right side of the filter."
    outputs = []

    def convolve(x: Array, weight: Array) -> Array:
        if np.ndim(weight) != 4 or np.shape(weight)[2] != np.shape(x)[-1]:
            raise Wrong(f"Filters {np.shape(weight)} do not fit the channels of {np.shape(x)}.")
        outputs.append(ours.conv(x, weight)[0])
        return outputs[-1].copy()

    dx = answer(dy.copy(), conv.weight.value.copy(), convolve)
    expect(dx, conv(x)[1](dy), "dx", hint)
    if len(outputs) != 1 or not close(outputs[0], dx):
        raise Wrong("That is dx, but it should be the output of one call of `convolve`.")
    return "So any trick that speeds up the forward pass speeds up the backward pass too."


@marker
def fair_pool(answer: Answer) -> str:
    (x,) = normal((2, 4, 6, 3))
    expect_gradients(answer, [x], layers.max_pool(x)[0], "Without ties, the winner takes all.")
    for window in [5.0, 5, 5, 5], [5.0, 1, 5, 5], [1.0, 5, 2, 5]:
        tied = np.array(window) == 5
        dx = answer(np.reshape(window, (1, 2, 2, 1)))[1](np.full((1, 1, 1, 1), 12.0)).ravel()
        seen = f"For the window {window} and dy = 12, your dx is {dx.tolist()}."
        if not close(dx.sum(), 12):
            raise Wrong(f"{seen} It should add up to dy.")
        if not close(dx * tied.sum(), 12 * tied):
            raise Wrong(f"{seen} The tied winners should get equal shares, and the losers none.")
    return "Any way of sharing dy among the winners is valid. One winner is just the cheapest."
