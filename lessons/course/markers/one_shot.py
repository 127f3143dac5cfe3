"""Markers for lesson 1."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, close, expect, marker, normal
from ..shortcuts import without

LABELS = np.array([2, 0, 1, 1, 2, 0, 2])


@marker
def nearest_by_distance(answer: Answer) -> str:
    query, support = normal((40, 3), (7, 3))
    nearness, _ = layers.euclidean(query, support)
    with without(layers.euclidean, layers.squared_euclidean):
        got = answer(query, support, LABELS.copy())
    if close(got, LABELS[layers.cosine(query, support)[0].argmax(axis=1)]):
        raise Wrong("Those are the answers by cosine. Subtract, and take the length.")
    if close(got, nearness.argmax(axis=1)):
        raise Wrong("Those are positions in the support set. Look up their labels.")
    if close(got, LABELS[nearness.argmin(axis=1)]):
        raise Wrong("You chose the farthest item. For a distance, smaller is nearer.")
    hint = "Make a table of distances with a row for each query and a column for each item."
    expect(got, LABELS[nearness.argmax(axis=1)], "Your answer", hint)
    return "For vectors of length 1, distance and cosine agree. Lesson 3 shows why."


@marker
def nearest_prototype(answer: Answer) -> str:
    query, support = normal((40, 3), (7, 3))
    hint = "Average first, and compare afterwards. support[labels == c] picks out one class."
    for labels in LABELS, np.array([3, 0, 1, 1, 2, 4, 2]):
        means, _ = layers.class_means(support[None], layers.one_hot(labels[None], labels.max() + 1))
        with without(layers.class_means):
            got = answer(query, support, labels.copy())
        expect(got, layers.cosine(query, means[0])[0].argmax(axis=1), "Your answer", hint)
        hint = "It is right for three classes. Does it work for any number?"
    return "That is the idea behind Prototypical Networks."
