"""Markers for lesson 18."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, expect, expect_gradients, marker, normal, without


@marker
def by_hand(answer: Answer) -> str:
    for d, way, alpha in (6, 3, 4.0), (2, 5, 9.0):
        items, Y = layers.normalise(normal((2 * way + 1, d))[0])[0], np.tile(np.eye(way), (2, 1))
        x = np.hstack([items, np.vstack([Y, np.zeros(way)])])
        weights = answer(d, way, alpha)
        if np.shape(weights) != (3, d + way, d + way):
            raise Wrong("Return three matrices, Wq, Wk and Wv, each of shape (d + way, d + way).")
        votes = layers.scaled_attention(*(x @ W for W in weights))[0][-1, d:]
        if not votes.sum() > 0:
            raise Wrong("No label reaches the last `way` numbers of the output. See to Wv.")
        wanted = layers.softmax(alpha * items[:-1] @ items[-1])[0] @ Y
        hint = "The scores must be α times the cosine, after the layer divides by √(d + way)."
        expect(votes / votes.sum(), wanted, "The query's vote", hint)
    return "So a Matching Network's head is one setting of a self-attention layer's weights."


@marker
def masked_attention(answer: Answer) -> str:
    q, k, v = normal((5, 4), (5, 4), (5, 3))
    for allowed in np.eye(5, dtype=bool) | (np.arange(5) < 3), np.tri(5, dtype=bool):
        wanted = layers.softmax(np.where(allowed, q @ k.T / 2, -np.inf))[0] @ v
        hint = "A hidden score has an attention of 0, so the softmax already sends it no gradient."
        expect_gradients(answer, [q, k, v, allowed], wanted, hint, [layers.scaled_attention])
    return "With a triangle for a mask, each token sees only its past. Language models use that."


@marker
def patches(answer: Answer) -> str:
    hint = "Split the height into (rows, patch) and the width into (columns, patch). Then swap."
    for shape, patch in ((2, 6, 9, 2), 3), ((3, 8, 4, 1), 2):
        (images,) = normal(shape)
        with without(layers.cut_patches):
            got = answer(images.copy(), patch)
        expect(got, layers.cut_patches(images, patch)[0], "The result", hint)
    return "With a linear layer after it, this is a convolution whose windows do not overlap."
