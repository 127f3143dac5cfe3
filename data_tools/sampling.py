"""Random choices without replacement, for thousands of episodes at once."""

import hashlib

import numpy as np

from data_tools.episodes import Array


def choose_distinct(rng: np.random.Generator, sizes: Array, count: int) -> Array:
    """For each n in `sizes`, `count` different numbers below n, in random order: (rows, count).

    Time and memory do not depend on n, so one huge class costs no more than a small one.
    """
    if len(sizes) <= count or count > 64:
        return np.stack([rng.choice(n, count, replace=False) for n in sizes])

    # Floyd's algorithm, on all rows at once: draw from 0..top, and on a repeat take top itself.
    tops = sizes + np.arange(-count, 0)[:, None]  # (count, rows)
    chosen: Array = rng.integers(tops + 1)
    for i in range(1, count):
        repeated = (chosen[:i] == chosen[i]).any(axis=0)
        chosen[i] = np.where(repeated, tops[i], chosen[i])
    return rng.permuted(chosen.T, axis=1)  # the set is uniform, but its order was not


def choose_by_group(
    rng: np.random.Generator, group_of: Array, way: int, groups: int, tasks: int
) -> Array:
    """(tasks, way) positions in `group_of`, each row spread evenly over `groups` random groups."""
    members = np.argsort(group_of, kind="stable")
    _, starts, sizes = np.unique(group_of[members], return_index=True, return_counts=True)
    order = choose_distinct(rng, np.full(tasks, len(sizes)), min(way, len(sizes)))

    taken = np.zeros_like(order)  # how many classes each task takes from each of its groups
    even_shares = way // groups + (np.arange(groups) < way % groups)
    taken[:, :groups] = np.minimum(even_shares, sizes[order[:, :groups]])

    # What small groups could not give comes from further groups, and last from the first ones.
    spare = np.roll(sizes[order] - taken, -groups, axis=1)
    still_short = way - taken.sum(axis=1, keepdims=True) - (spare.cumsum(axis=1) - spare)
    taken += np.roll(still_short.clip(0, spare), groups, axis=1)

    order, taken = order.ravel(), taken.ravel()
    first_slot = taken.cumsum() - taken
    chosen = np.empty(tasks * way, dtype=np.intp)
    for count in np.unique(taken[taken > 0]):
        group, slot = order[taken == count], first_slot[taken == count]
        within = choose_distinct(rng, sizes[group], count)
        chosen[slot[:, None] + np.arange(count)] = members[starts[group, None] + within]
    return rng.permuted(chosen.reshape(tasks, way), axis=1)


def shuffle_with_labels(rng: np.random.Generator, by_class: Array) -> tuple[Array, Array]:
    """Flatten (tasks, way, each) to (tasks, way · each) in random order, with the labels."""
    tasks, way, each = by_class.shape
    order = rng.permuted(np.tile(np.arange(way * each), (tasks, 1)), axis=1)
    shuffled = np.take_along_axis(by_class.reshape(tasks, way * each), order, axis=1)
    return shuffled, order // max(each, 1)


def lot_of(name: str, seed: int) -> float:
    """A class's place in a draw, in [0, 1]. It comes from the name alone, so no other moves it."""
    digest = hashlib.sha256(f"{seed}/{name}".encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest) / 2**256
