"""Markers for lesson 14."""

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, expect_gradients, marker, normal


@marker
def misfiled(answer: Answer) -> str:
    centres, scatter = normal((4, 32), (20, 32))
    truth = np.random.default_rng(0).permutation(np.tile(np.arange(4), 5))
    unit = layers.normalise(centres[truth] + 0.3 * scatter)[0]
    for moved in [], [6], [0, 19]:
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
    # Close calls, in classes of unequal sizes, tell the rule from its near relations.
    labels = np.repeat(np.arange(4), [2, 3, 5, 10])
    unit = layers.normalise(1 + centres[labels] + 2 * scatter)[0]
    votes = layers.one_hot(labels, 4) * (1 - np.eye(20))[:, :, None]  # (query, voter, class)
    means = ((unit @ unit.T)[:, :, None] * votes).sum(axis=1) / votes.sum(axis=1)
    if sorted(answer(unit.copy(), labels.copy())) != list(
        np.flatnonzero(means.argmax(1) != labels)
    ):
        raise Wrong(
            "It finds the plain cases, but not the close ones. Take each class's mean, not its "
            "sum, and leave the drawing itself out of both the total and the count."
        )
    return "Run it on your own folder before you fine-tune, or the weights will learn the slip."


@marker
def best_threshold(answer: Answer) -> str:
    letters = np.array([0.95, 0.62, 0.9, 0.81, 0.74, 0.88])
    others = [0.3, 0.7, 0.55, 0.84, 0.66, 0.78, 0.41]
    for cost, last in (0.1, 0.5), (0.7, 0.5), (1.5, 0.5), (10, 0.5), (10, 0.97):
        strangers = np.array([*others, last])
        said = answer(letters.copy(), strangers.copy(), cost)
        if not isinstance(said, int | float | np.number):
            raise Wrong("Return one number.")
        totals = [np.sum(letters < t) + cost * np.sum(strangers >= t) for t in (said, *letters, 2)]
        yours, least = totals[0], min(totals[1:])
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
