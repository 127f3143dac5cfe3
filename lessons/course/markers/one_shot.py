"""Markers for lesson 1."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, close, expect, marker, normal

LABELS = np.array([2, 0, 1, 1, 2, 0, 2])


@marker
def nearest_by_distance(answer: Answer) -> str:
    query, support = normal((40, 3), (7, 3))
    nearness, _ = layers.euclidean(query, support)
    got = answer(query, support, LABELS.copy())
    if close(got, nearness.argmax(axis=1)):
        raise Wrong("Those are positions in the support set. Look up their labels.")
    if close(got, LABELS[nearness.argmin(axis=1)]):
        raise Wrong("You chose the farthest item. For a distance, smaller is nearer.")
    hint = "Make a table of distances with a row for each query and a column for each item."
    expect(got, LABELS[nearness.argmax(axis=1)], "Your answer", hint)
    return "For vectors of length 1, distance and cosine always agree. Lesson 3 shows why."


@marker
def nearest_prototype(answer: Answer) -> str:
    query, support = normal((40, 3), (7, 3))
    means, _ = layers.class_means(support[None], layers.one_hot(LABELS[None], 3))
    wanted = layers.cosine(query, means[0])[0].argmax(axis=1)
    hint = "Average first, and compare afterwards. support[labels == c] picks out one class."
    expect(answer(query, support, LABELS.copy()), wanted, "Your answer", hint)
    return "That is the idea behind Prototypical Networks."
