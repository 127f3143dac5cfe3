"""A fitted classifier's support set, and the answers that it gives."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tinymatch.backend import Array
from tinymatch.layers import softmax
from tinymatch.models.task import by_class
from tinymatch.prediction.method import Adapted, Method
from tinymatch.prediction.strangers import class_sums, familiarity, left_out_familiarity


@dataclass(frozen=True)
class Match:
    """How well a query fits one class."""

    label: Any
    probability: float
    closest: int  # the class's most similar example, as a position in `examples_`
    familiarity: float = field(default=math.nan, compare=False)  # the query's, to any class


class Support:
    """Examples, as `inputs` to a method, each with its class as a position in `classes`.

    FCE reads a support set in order. So the examples' contents decide the order in which the
    method is given them, and how it numbers the classes: no answer depends on a name.
    """

    def __init__(self, method: Method, inputs: Array, classes: Array, numbers: Array) -> None:
        self.method, self.inputs, self.classes, self.numbers = method, inputs, classes, numbers
        digests = self.digests = [hashlib.sha256(each.tobytes()).digest() for each in inputs]
        members: dict[int, list[bytes]] = {}
        for number, digest in zip(numbers.tolist(), digests, strict=True):
            members.setdefault(number, []).append(digest)
        columns = sorted(members, key=lambda c: (sorted(members[c]), c))
        rank = np.zeros(len(classes), np.intp)
        rank[columns] = np.arange(len(columns))

        self.columns = np.array(columns)  # each of the method's classes, as a position in `classes`
        self.order = np.array(
            sorted(range(len(inputs)), key=lambda i: (digests[i], rank[numbers[i]]))
        )
        self.labels = rank[numbers[self.order]]  # the method's, in that order
        self.adapted = Adapted(method, inputs[self.order], self.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        """A task is made of closures, which pickle cannot hold. A copy adapts again."""
        return Support, (self.method, self.inputs, self.classes, self.numbers)

    def probabilities(self, inputs: Array) -> Array:
        """(queries, classes). A class that has no example yet has probability 0."""
        probabilities, done = np.zeros((len(inputs), len(self.classes))), 0
        for logits, _, _ in self.adapted.examine(inputs):
            probabilities[done : done + len(logits), self.columns] = softmax(logits)[0]
            done += len(logits)
        return probabilities

    def best(self, inputs: Array) -> tuple[Array, Array]:
        """Each query's likeliest class, as a position in `classes`, and its familiarity."""
        best, familiar = [np.empty(0, np.intp)], [np.empty(0)]
        for logits, _, embedded in self.adapted.examine(inputs):
            best.append(self.columns[logits.argmax(axis=1)])
            familiar.append(familiarity(embedded, self.sums))
        return np.concatenate(best), np.concatenate(familiar)

    def matches(self, inputs: Array, top: int) -> Iterator[list[Match]]:
        labels = self.classes[self.columns].tolist()
        for logits, likeness, embedded in self.adapted.examine(inputs):
            familiar = familiarity(embedded, self.sums).tolist()
            for p, like, known in zip(softmax(logits)[0], likeness, familiar, strict=True):
                yield [
                    Match(labels[c], float(p[c]), int(self.order[self.closest(like, c)]), known)
                    for c in np.argsort(-p, kind="stable")[:top]
                ]

    def attention(self, inputs: Array) -> Array:
        """Each class's probability, shared among its examples by a softmax of their likeness."""
        shares = [np.empty((0, len(self.order)))]
        for logits, likeness, _ in self.adapted.examine(inputs):
            scores = likeness.astype(np.float64)[None]
            totals = by_class(scores, self.labels[None], len(self.columns))
            within = np.exp(scores - totals[..., self.labels])[0]
            shares.append(softmax(logits)[0][:, self.labels] * within)
        return np.concatenate(shares)[:, np.argsort(self.order)]

    def closest(self, likeness: Array, label: int) -> int:
        return int(np.where(self.labels == label, likeness, -np.inf).argmax())

    @cached_property
    def distinct(self) -> Array:
        """Places in `order`, less copies within a class: left out, a copy would match itself."""
        keys = zip((self.digests[i] for i in self.order), self.labels.tolist(), strict=True)
        return np.array([*{key: place for place, key in enumerate(keys)}.values()])

    @cached_property
    def sums(self) -> Array:
        return class_sums(self.adapted.embedded[self.distinct], self.labels[self.distinct])

    @cached_property
    def left_out(self) -> Array:
        """The familiarity of each example that has a classmate, were it a query."""
        kept = self.distinct
        return left_out_familiarity(self.adapted.embedded[kept], self.labels[kept], self.sums)
