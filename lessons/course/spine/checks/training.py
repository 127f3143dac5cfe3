"""The pieces of lesson 6: the sampler, the loss of an episode, Adam, the loop and prediction."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import islice

import numpy as np

from ...marking import Answer, Wrong, close, expect, normal
from .. import ours
from .comparing import expect_named, expect_unchanged, unpack
from .layers import untidy_network

PARTS = "support", "support_labels", "query", "query_labels"


def _one_episode(answer: Answer, labels: np.ndarray, sizes: tuple[int, ...], seed: object) -> list:
    """An episode that is sound by itself. `sizes` is way, shot and queries."""
    way, shot, queries = sizes
    given, rng = labels.copy(), np.random.default_rng(seed)
    episode = [np.asarray(part) for part in unpack(answer(given, *sizes, rng), *PARTS)]
    expect_unchanged([given], [labels], "`labels`")
    for name, part, each in zip(PARTS, episode, [shot, shot, queries, queries], strict=True):
        what = f"With way={way}, shot={shot} and queries={queries}, {name}"
        expect(0 * part, np.zeros(way * each), what)
        if part.dtype.kind not in "iu":
            raise Wrong(f"{name} should hold integers, and holds {part.dtype}.")
        if name.endswith("labels") and sorted(part) != sorted(list(range(way)) * each):
            raise Wrong(f"{what} should hold each of 0 to {way - 1}, {each} of each: {part}.")
    positions, dealt = np.concatenate(episode[::2]), np.concatenate(episode[1::2])
    if len(set(labels[positions])) < way:
        raise Wrong("A class was drawn twice. Draw the classes with replace=False.")
    if len(set(zip(labels[positions], dealt, strict=True))) > way:
        raise Wrong(
            "Items with one label come from different classes. Return positions in `labels`, and "
            "shuffle them and their labels by the same order."
        )
    if len(set(positions)) < len(positions):
        raise Wrong(
            "An item was drawn twice, so a query may meet itself in the support set. Take a "
            "class's support items and queries in one draw, with replace=False."
        )
    return episode


def draw_episode(answer: Answer) -> str:
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(6), [5, 7, 5, 6, 8, 5]))
    _one_episode(answer, labels, (6, 1, 1), 0)
    episodes = [_one_episode(answer, labels, (4, 2, 3), seed) for seed in range(80)]
    if not all(map(close, episodes[0], _one_episode(answer, labels, (4, 2, 3), 0))):
        raise Wrong("One seed gave two different episodes. Draw from the `rng` that you are given.")
    support, support_labels, query, query_labels = map(np.array, zip(*episodes, strict=True))
    for name, drawn, dealt in ("support", support, support_labels), ("query", query, query_labels):
        if len(np.unique(drawn)) < len(labels):
            raise Wrong(
                f"In 80 episodes, some items were never in the {name} set. Draw from the `rng` "
                "that you are given: among all the classes, and all of a class's members."
            )
        if len(np.unique(dealt[:, 0])) < 4 or (dealt[:, 0] == dealt[:, 1]).all():
            raise Wrong(f"The {name} set's order gives its labels away. Shuffle it.")
    if len(np.unique(support_labels[labels[support] == 0])) < 4:
        raise Wrong("Class 0 always gets the same label. Do not sort the classes that you draw.")
    return "With 600 classes, you will never see the same episode twice."


def _episode() -> list[np.ndarray]:
    support, query = normal((5, 28, 28, 1), (3, 28, 28, 1))
    return [support, np.array([2, 0, 1, 0, 2]), query, np.array([1, 2, 0])]


def episode_loss(answer: Answer) -> str:
    net, ours_net = untidy_network(), untidy_network()
    loss, grads = unpack(answer(net, *_episode()), "the loss", "grads")
    wanted, wanted_grads = ours.episode_loss(ours_net, *_episode())
    hint = "Embed the support and the queries as one batch, with training=True. The scores are "
    expect(loss, wanted, "The loss", hint + "exp(log_alpha) times the cosines.")
    hints = {
        "log_alpha": "Find dα first. The slope of α = exp(log α) is α.",
        "": "Go back through the scale as well, and join dsupport and dquery in the order in which "
        "you joined the images.",
    }
    expect_named(grads, wanted_grads, "grads", hints)
    expect_named(net, ours_net, "Afterwards, net", {"": "Call `embed` once, and take no step."})
    return "That is the gradient of a whole Matching Network."


def Adam(answer: Answer) -> str:
    hints = [
        "On the first step each number should move by `rate`, against its gradient. Count t from "
        "1, correct both averages, add 1e-8 after the root, and change `net` itself.",
        "Keep m and v, before their correction, for each name from one step to the next. Use the "
        "rate that this step is given.",
    ]
    for attempt in "", "With a second, new Adam: ":
        net = {"W": normal((2, 3))[0], "log_alpha": np.array(3.0), "running": np.ones(2)}
        ours_net, optimiser, ours_optimiser = deepcopy(net), answer(), ours.Adam()
        rng = np.random.default_rng(1)
        for t in range(4):
            grads = {"W": rng.standard_normal((2, 3)) * [1, 50, 1e-7], "log_alpha": rng.normal()}
            given = deepcopy(grads)
            optimiser.step(net, given, 0.1 / (t + 1))
            ours_optimiser.step(ours_net, grads, 0.1 / (t + 1))
            hint = "Make its memory in __init__." if attempt else hints[t > 0]
            expect_named(net, ours_net, f"{attempt}After step {t + 1}, net", {"": hint})
    return "Now the gradients can do some good."


def train(answer: Answer) -> str:
    (images,), labels = normal((18, 16, 16, 1)), np.arange(18) % 6
    net, ours_net = untidy_network(), untidy_network()
    run = answer(net, images, labels, np.random.default_rng(0), 4, 3, 0.05)
    if not isinstance(run, Iterator):
        raise Wrong("Hand out each step's loss with `yield loss`, inside the loop.")
    losses = list(islice(run, 5))
    wanted = list(ours.train(ours_net, images, labels, np.random.default_rng(0), 4, 3, 0.05))
    if len(losses) != 4:
        raise Wrong(f"With steps=4 it should yield 4 losses, and it yields {len(losses)}.")
    later = "Make one Adam, before the loop. Step t has the rate rate · (1 + cos(π t / steps)) / 2."
    hints = [
        "Draw with shot=1, queries=1 and the given `rng`, and fetch the images at those positions.",
        "Draw a new episode for each step. The first step, t = 0, has the full rate.",
        later,
        later,
    ]
    for t, hint in enumerate(hints):
        expect(losses[t], wanted[t], f"The loss of step {t}", hint)
    expect_named(net, ours_net, "Afterwards, net", {"": "Train `net` itself, and not a copy."})
    return "Run the next cell, and watch it learn."


def predict(answer: Answer) -> str:
    net, (support, labels, query, _) = untidy_network(), _episode()
    hint = "Embed with training=False, scale the cosines by exp(log_alpha), and let the items vote."
    for items, queries in (5, 3), (3, 1):
        episode = support[:items], labels[:items], query[:queries]
        got = answer(net, *deepcopy(episode))
        expect(got, ours.predict(untidy_network(), *episode), "The table of probabilities", hint)
    episode = support, np.array([3, 0, 1, 4, 2]), query
    expect(answer(net, *episode), ours.predict(net, *episode), "With five classes, the table", hint)
    expect_named(net, untidy_network(), "Afterwards, net", {"": "Predicting must not change it."})
    return "Your Matching Network is complete."
