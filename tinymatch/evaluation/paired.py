"""The difference between two recipes, with an interval that allows for both sources of luck."""

import math

import numpy as np

from tinymatch.backend import Array


def paired_difference(
    first: Array, second: Array, same_episodes: bool = True
) -> tuple[float, float]:
    """The mean of second − first and half its 95% interval, from accuracies (seeds, episodes).

    Other seeds would move the mean, and so would other episodes. Each is measured on the
    differences, so that what the two recipes share cancels, and the two add as variances do.
    One seed has no spread to measure: its interval is the episodes' alone, and too narrow.
    """
    by_seed = second.mean(axis=1) - first.mean(axis=1)
    seeds = seeds_interval(by_seed) if len(by_seed) > 1 else 0
    if same_episodes:
        episodes = _error((second - first).mean(axis=0))
    else:
        episodes = math.hypot(_error(first.mean(axis=0)), _error(second.mean(axis=0)))
    return float(by_seed.mean()), math.hypot(seeds, 1.96 * episodes)


def seeds_interval(by_seed: Array) -> float:
    """Half the 95% interval of the mean of a few seeds' figures, by Student's t."""
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(len(by_seed) - 1, 0.975)) * _error(by_seed)


def _error(samples: Array) -> float:
    """The standard error of their mean."""
    return float(np.std(samples, ddof=1)) / math.sqrt(len(samples))
