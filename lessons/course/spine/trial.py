"""Lesson 6's training and test, outside a notebook."""

import numpy as np
from tqdm import tqdm

from data_tools import load_glyphs

from .using import Mine

WIDTH, STEPS, WAY, RATE = 24, 300, 20, 0.005
EPISODES = 200


def train_and_test(my: Mine, seed: int = 0) -> tuple[float, float]:
    """5-way 1-shot accuracy on the test glyphs, and half the width of its 95% interval."""
    train, new_network, predict, draw_episode = (
        my.train,
        my.new_network,
        my.predict,
        my.draw_episode,
    )
    glyphs, rng = load_glyphs(), np.random.default_rng(seed)
    seen, unseen = (split.items / np.float32(255) for split in (glyphs.train, glyphs.test))

    net = new_network(rng, WIDTH)
    run = train(net, seen, glyphs.train.labels, rng, STEPS, WAY, RATE)
    for _ in tqdm(run, "Training", STEPS, leave=False, disable=None):
        pass

    rng, accuracies = np.random.default_rng(0), np.empty(EPISODES)
    for k in tqdm(range(EPISODES), "Testing", leave=False, disable=None):
        support, support_labels, query, query_labels = draw_episode(
            glyphs.test.labels, 5, 1, 2, rng
        )
        answers = predict(net, unseen[support], support_labels, unseen[query]).argmax(axis=1)
        accuracies[k] = np.mean(answers == query_labels)
    return accuracies.mean(), 1.96 * accuracies.std(ddof=1) / EPISODES**0.5
