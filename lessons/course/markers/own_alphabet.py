"""Markers for lesson 14."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, expect_gradients, marker, normal


@marker
def misfiled(answer: Answer) -> str:
    centres, scatter = normal((4, 32), (20, 32))
    truth = np.tile(np.arange(4), 5)
    unit = layers.normalise(centres[truth] + 0.3 * scatter)[0]
    for moved in [], [6], [3, 13]:
        labels = truth.copy()
        labels[moved] = (labels[moved] + 1) % 4
        said = answer(unit.copy(), labels.copy())
        if np.ndim(said) != 1 or np.asarray(said).dtype == bool:
            raise Wrong("Return a list of positions. np.flatnonzero makes one from booleans.")
        found = sorted(int(position) for position in said)
        if missed := set(moved) - set(found):
            raise Wrong(
                f"Drawing {min(missed)} is misfiled, and you missed it. "
                "Is it allowed to vote for itself?"
            )
        if found != moved:
            raise Wrong(
                f"The misfiled drawings are {moved}, and you named {found}. A good drawing's "
                "nearest neighbour may be a misfiled one, so let all the others vote."
            )
    return "Run it on your own folder before you fine-tune, or the weights will learn the slip."


@marker
def best_threshold(answer: Answer) -> str:
    letters = np.array([0.95, 0.62, 0.9, 0.81, 0.74, 0.88])
    strangers = np.array([0.3, 0.7, 0.55, 0.84, 0.66, 0.78, 0.41, 0.5])
    for cost, wanted in (0.1, 0.62), (0.7, 0.74), (1.5, 0.81), (10, 0.88):
        said = answer(letters.copy(), strangers.copy(), cost)
        if not isinstance(said, int | float | np.number):
            raise Wrong("Return one number.")
        yours, least = (np.sum(letters < t) + cost * np.sum(strangers >= t) for t in (said, wanted))
        if yours > least + 1e-9:
            raise Wrong(
                f"With letters {letters.tolist()}, strangers {strangers.tolist()} and cost = "
                f"{cost}, your threshold of {said:.3g} costs {yours:.3g}. {least:.3g} is possible."
            )
    return "The dearer a wrong answer is, the higher the threshold. Choose it on validation data."


@marker
def weighted_cosine(answer: Answer) -> str:
    query, support, gain = normal((3, 5), (4, 5), (5,))
    output = layers.cosine(gain * query, gain * support)[0]
    hint = "The gain was used twice, and each time it was copied to every row."
    expect_gradients(answer, [query, support, gain], output, hint)
    return "It is lesson 10's FiLM without the shift, learned by descent and not predicted."
