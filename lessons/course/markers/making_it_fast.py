"""Markers for lesson 12."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, close, expect, expect_gradients, marker, normal


def _pair(result: object) -> tuple[object, object]:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise Wrong("Return a pair: the mean, and the variance.")
    return result


@marker
def pool_first(answer: Answer) -> str:
    y, shift = normal((2, 4, 6, 3), (3,))
    scale = np.array([0.7, -1.3, 2.0])
    hint = "Go back through the ReLU, then scale · top + shift, then both signs and the pool."
    output = layers.max_pool(layers.relu(scale * y + shift)[0])[0]
    expect_gradients(answer, [y, scale, shift], output, hint)
    return "Until its last step, the backward pass too works on a quarter of the values."


@marker
def join(answer: Answer) -> str:
    chunks = [x + k for k, x in enumerate(normal((7, 3), (2, 3), (11, 3)))]
    for offset in 0, 1e8:
        moved = [chunk + offset for chunk in chunks]
        counts = np.array([len(chunk) for chunk in moved])
        means, variances = (np.array([f(c, axis=0) for c in moved]) for f in (np.mean, np.var))
        mean, variance = _pair(answer(counts, means, variances))
        whole = np.concatenate(moved)
        expect(mean, whole.mean(axis=0), "The mean", "A larger chunk should count for more.")
        hint = "Chunks with no spread of their own may still differ from one another."
        if offset:
            hint = "It is right for small means, but not near 1e8. Subtract before you square."
        expect(variance, whole.var(axis=0), "The variance", hint)
    return "That is the spread within the chunks, plus the spread between them."


@marker
def output_statistics(answer: Answer) -> str:
    patches, mixing, weight = normal((50, 9), (9, 9), (9, 4))
    patches = patches @ mixing + 1
    covariance, y = np.cov(patches.T, bias=True), patches @ weight
    mean, variance = _pair(answer(patches.mean(axis=0), covariance.copy(), weight.copy()))
    expect(mean, y.mean(axis=0), "The mean", "The mean of p · w is (the mean of p) · w.")
    if close(variance, covariance.diagonal() @ weight**2):
        raise Wrong("Neighbouring pixels vary together, so all of the covariance matters.")
    hint = "Write out the mean of ((p − p̄) · w)² as a double sum."
    expect(variance, y.var(axis=0), "The variance", hint)
    return "So the first block knows its scale and shift before it convolves, and needs one sweep."
