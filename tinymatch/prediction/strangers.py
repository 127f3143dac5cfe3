"""How familiar a query is, and the familiarity below which it is "none of these"."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tinymatch.backend import Array
from tinymatch.errors import TinymatchError
from tinymatch.layers import cosine
from tinymatch.prediction.method import SCORES_A_BATCH, unit
from tinymatch.prediction.tuned import SHARES, Tuning

ENOUGH = 9  # the least of n examples turns away 1 in n + 1: with fewer, validation knows better


@dataclass(frozen=True)
class Rejection:
    """A query is a stranger if its familiarity is below the threshold."""

    threshold: float
    turned_away: float | None  # the share of true members to expect below it, if that is known
    examples: int  # left out in turn to find that share; 0 if it is from validation classes

    def __str__(self) -> str:
        rule = f'A familiarity below {self.threshold:.3f} is "none of these".'
        if self.turned_away is None:
            return f"{rule} One example a class cannot tell how many true members that turns away."
        source = f"leaving out each of {self.examples:,} examples" if self.examples else None
        source = source or "validation classes (more examples would give a figure for yours)"
        share = f"{100 * self.turned_away:.2g}%" if self.turned_away < 0.995 else "100%"
        return f"{rule} That turns away about {share} of true members, going by {source}."


def class_sums(embedded: Array, labels: Array) -> Array:
    """The sum of each class's unit embeddings, which points at its prototype: (classes, d)."""
    directions = unit(embedded)
    sums = np.zeros((labels.max() + 1, directions.shape[1]), directions.dtype)
    np.add.at(sums, labels, directions)
    return sums


def familiarity(embedded: Array, sums: Array) -> Array:
    """The cosine between each query and the nearest prototype."""
    return cosine(unit(embedded), sums)[0].max(axis=1).astype(np.float64)


def left_out_familiarity(embedded: Array, labels: Array, sums: Array) -> Array:
    """That of each example that has a classmate, with itself taken out of its prototype."""
    accompanied = np.flatnonzero(np.bincount(labels)[labels] > 1)
    found, step = [np.empty(0)], max(1, SCORES_A_BATCH // len(sums))
    for start in range(0, len(accompanied), step):
        batch = accompanied[start : start + step]
        x, own = unit(embedded[batch]), labels[batch]
        cosines = cosine(x, sums)[0]
        cosines[np.arange(len(x)), own] = (x * unit(sums[own] - x)).sum(axis=1)
        found.append(cosines.max(axis=1))
    return np.concatenate(found)


def rejection(left_out: Array, tuning: Tuning, share: Any, threshold: Any) -> Rejection:
    """The threshold that turns away this share of true members, unless one is given."""
    check_rejection(share, threshold)
    n = len(left_out)
    if threshold is not None:
        return Rejection(float(threshold), float(np.mean(left_out < threshold)) if n else None, n)
    if n < ENOUGH and tuning.thresholds:
        share = max(float(share), SHARES[0])
        return Rejection(float(np.interp(share, SHARES, tuning.thresholds)), share, 0)
    if not n:
        raise TinymatchError(
            "With one example a class, nothing shows how unlike its class a true member can be. "
            "Add a second example to some classes, or give a threshold for the familiarity."
        )
    # A new member is as likely to take any of the n + 1 places among the examples.
    k = max(1, int(share * (n + 1)))
    return Rejection(float(np.sort(left_out)[k - 1]), k / (n + 1), n)


def check_rejection(share: Any, threshold: Any) -> None:
    if not (isinstance(share, Real) and 0 < float(share) <= SHARES[-1]):
        raise TinymatchError(
            f"The share of true members to turn away is above 0 and at most {SHARES[-1]}, "
            f"such as 0.05 for 5%, not {share!r}."
        )
    if not (threshold is None or (isinstance(threshold, Real) and -1 <= float(threshold) <= 1)):
        raise TinymatchError(f"The threshold is a cosine, from -1 to 1, not {threshold!r}.")
