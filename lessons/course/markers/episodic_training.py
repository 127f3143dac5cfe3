"""Markers for lesson 6."""

import numpy as np

import data_tools
import tinymatch
from tinymatch import layers

from ..marking import Answer, Wrong, expect_gradients, marker, normal
from ..shortcuts import without


@marker
def add_rotations(answer: Answer) -> str:
    (images,), labels = normal((5, 4, 4, 1)), np.array([0, 1, 0, 2, 1])
    with without(data_tools.with_rotations):
        result = answer(images.copy(), labels.copy())
    if not (isinstance(result, tuple) and len(result) == 2):
        raise Wrong("Return a pair: the images, and their labels.")
    turned, given = map(np.asarray, result)
    if turned.shape != (20, 4, 4, 1) or given.shape != (20,):
        raise Wrong(
            f"Five images of shape (4, 4, 1) should give shapes (20, 4, 4, 1) and (20,), not "
            f"{turned.shape} and {given.shape}. np.rot90 needs to be told which axes to turn."
        )
    origins = {
        np.rot90(image, k).tobytes(): (int(label), k)
        for image, label in zip(images, labels, strict=True)
        for k in range(4)
    }
    if {image.tobytes() for image in turned} != set(origins):
        raise Wrong("Each image should appear once at each of the four quarter turns.")
    classes = [origins[image.tobytes()] for image in turned]
    pairs = set(zip(classes, given.tolist(), strict=True))
    if len(pairs) > len(set(classes)):
        raise Wrong("Two drawings of one character, turned the same way, should share a label.")
    if len(set(given.tolist())) < len(pairs):
        raise Wrong(
            f"Three characters make 12 classes, and you have {len(set(given.tolist()))}. If two "
            "turns share a label, the model is taught that a 6 is a 9."
        )
    return "With Omniglot's 1,028 training characters, that makes 4,112 classes."


@marker
def advantage(answer: Answer) -> str:
    luck, noise = normal((400,), (400,))
    a, b = 0.7 + 0.08 * luck, 0.695 + 0.08 * luck + 0.02 * noise
    with without(tinymatch):
        result = answer(a.copy(), b.copy())
    if np.shape(result) != (2,):
        raise Wrong("Return two numbers: the mean advantage, and the interval's half-width.")
    gap, width = (a - b).mean(), 1.96 * (a - b).std(ddof=1) / 20
    if not np.isclose(result[0], gap):
        raise Wrong(f"The first model leads by {gap:.4f} on average, not {result[0]:.4f}.")
    if not np.isclose(result[1], width, rtol=0.01):
        raise Wrong(
            f"Your half-width is {result[1]:.4f}, and should be {width:.4f}. Each episode gives "
            "one sample of the advantage. What is the interval of those samples' mean?"
        )
    alone = 1.96 * a.std(ddof=1) / 20
    return f"The lead is {gap:.2%} ± {width:.2%}, though each score alone is ± {alone:.2%}."


@marker
def prototypes(answer: Answer) -> str:
    (support,), labels = normal((6, 4)), layers.one_hot(np.array([0, 2, 1, 0, 2, 0]), 3)
    means, _ = layers.class_means(support[None], labels[None])
    hint = "An item touches one prototype. With what slope? These classes differ in size."
    expect_gradients(answer, [support, labels], means[0], hint, banned=[layers])
    return "That is the library's class_means."
