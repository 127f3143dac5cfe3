"""Markers for lesson 3."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, expect_gradients, marker, normal


@marker
def kernel_scores(answer: Answer) -> str:
    inputs = normal((3, 4), (5, 4))
    hint = "Find the gradient of `difference` first. The support entered it with a minus sign."
    output, _ = layers.squared_euclidean(*inputs)
    expect_gradients(answer, inputs, output, hint, banned=[layers])
    return "The library's squared_euclidean gets the same without the three-axis array."


@marker
def vote(answer: Answer) -> str:
    cosine, log_alpha = np.tanh(normal((4, 5))[0]), np.array(1.1)
    labels = layers.one_hot(np.array([0, 2, 1, 0, 2]), 3)
    output, _ = layers.attend(np.exp(log_alpha) * cosine, labels)
    hint = "Go back one step at a time: P, a, the scores, α, and last of all log α."
    expect_gradients(
        answer, [cosine, log_alpha, labels], output, hint, [layers.attend, layers.Scale]
    )
    return "Those are the library's attend and Scale."
