"""Episodes leak nothing, are uniform, and are refused with a cure when impossible."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_tools import DataError, Split, split_by_class
from data_tools.sampling import choose_distinct


def make_split(counts, groups=None):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    items = np.arange(len(labels), dtype=float)[:, None]
    return Split(items, labels, None if groups is None else np.array(groups)[labels])


@given(
    counts=st.lists(st.integers(1, 12), max_size=20),
    way=st.integers(1, 6),
    shot=st.integers(1, 3),
    queries=st.integers(0, 3),
    tasks=st.integers(1, 9),
    groups=st.integers(0, 3),
)
def test_nothing_leaks(counts, way, shot, queries, tasks, groups):
    counts = [6] * 6 + counts
    split = make_split(counts, np.arange(len(counts)) % 4)
    episode = split.draw(np.random.default_rng(1), way, shot, queries, tasks, min(groups, way))
    assert episode.support.shape == episode.support_labels.shape == (tasks, way * shot)
    assert episode.query.shape == episode.query_labels.shape == (tasks, way * queries)
    for task in range(tasks):
        drawn = np.concatenate([episode.support[task], episode.query[task]])
        labels = np.concatenate([episode.support_labels[task], episode.query_labels[task]])
        assert len(set(drawn)) == len(drawn)
        classes = split.labels[drawn]
        assert len(set(zip(labels, classes, strict=True))) == len(set(classes)) == way
        assert (np.bincount(episode.support_labels[task]) == shot).all()
        assert (np.bincount(episode.query_labels[task], minlength=way) == queries).all()


def test_a_seed_settles_the_episodes():
    split = make_split([10] * 10)
    a, b, c = (split.draw(np.random.default_rng(seed), 5, 1, 2, 3).query for seed in (0, 0, 1))
    assert np.array_equal(a, b)
    assert not np.array_equal(a, c)


@pytest.mark.parametrize("rows_at_once", [2, 6000])
def test_every_ordered_choice_is_equally_likely(rng, rows_at_once):
    calls = range(6000 // rows_at_once)
    chosen = np.concatenate([choose_distinct(rng, np.full(rows_at_once, 4), 3) for _ in calls])
    outcomes, counts = np.unique(chosen, axis=0, return_counts=True)
    assert len(outcomes) == 24
    assert abs(counts - 250).max() < 65  # four standard deviations


def test_position_says_nothing_and_drawers_are_independent(rng):
    split = Split(np.zeros((100, 1)), np.repeat(np.arange(5), 20))
    episode = split.draw(rng, 5, 1, 1, tasks=4000)
    assert (episode.support_labels == np.arange(5)).mean() == pytest.approx(0.2, abs=0.02)
    assert (episode.support_labels == episode.query_labels).mean() == pytest.approx(0.2, abs=0.02)
    drawer = episode.support % 20
    assert (drawer[:, 0] == drawer[:, 1]).mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(
    ("sizes", "way", "groups", "shares"),
    [
        ([10] * 5, 8, 1, {(8,)}),
        ([10] * 5, 8, 3, {(2, 3, 3)}),
        ([3, 10, 10], 8, 1, {(8,), (3, 5)}),  # topped up from a further group
        ([2, 10], 8, 2, {(2, 6)}),  # or from a chosen one, if there is no other
    ],
)
def test_hard_episodes_come_evenly_from_groups(rng, sizes, way, groups, shares):
    split = make_split([2] * sum(sizes), np.repeat(np.arange(len(sizes)), sizes))
    support = split.draw(rng, way, 1, 1, tasks=200, groups=groups).support
    found = {tuple(sorted(np.unique(row, return_counts=True)[1])) for row in split.groups[support]}
    assert found == shares
    assert len(np.unique(split.labels[support])) == sum(sizes)


def test_most_queries_keeps_small_classes_in():
    split = make_split([1, 4, 9, 20])
    assert [split.most_queries(2, shot, 5) for shot in (1, 3, 4, 9, 20)] == [3, 1, 5, 5, 1]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ((5, 1, 1), "4 of the 4 classes.*way of 4 or less"),
        ((3, 5, 5), "1 of the 4 classes.*shot \\+ queries of 4 or less"),
        ((2, 0, 1), "shot must be"),
        ((2.5, 1, 1), "way must be a whole number"),
        ((2, 1, 1, 1), "not in groups"),
    ],
)
def test_impossible_episodes_are_explained(request_, message):
    with pytest.raises(DataError, match=message):
        make_split([2, 4, 9, 20]).check(*request_)


def test_too_many_groups_are_refused():
    with pytest.raises(DataError, match="groups=2 or fewer"):
        make_split([2] * 4, [0, 0, 1, 1]).check(4, 1, 1, groups=3)


@pytest.mark.parametrize(
    ("given_", "shape", "dtype"),
    [
        (np.zeros((3, 5, 6), np.uint8), (3, 5, 6, 1), np.uint8),
        (np.zeros((3, 5, 6, 3), int), (3, 5, 6, 3), np.uint8),
        (np.zeros((3, 5, 6), bool), (3, 5, 6, 1), np.float32),
        (np.zeros((3, 5)), (3, 5), np.float32),
        ([[1, 2], [3, 4], [5, 6]], (3, 2), np.int32),
    ],
)
def test_own_arrays_take_a_standard_form(given_, shape, dtype):
    split = Split(given_, ["dog", "cat", "dog"])
    assert (split.items.shape, split.items.dtype) == (shape, dtype)
    assert split.names == ("cat", "dog")
    assert (split.labels.tolist(), split.counts.tolist()) == ([1, 0, 1], [1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((3, 2)), [0, 1]), "3 items, but the labels"),
        (([[0.0], [np.nan]], [0, 1]), "Item 1 holds NaN"),
        (([[0.0], [1.0]], [0, np.nan]), "labels hold NaN"),
        (([[0.0], [1.0]], ["a", None]), "mixed kinds"),
        (([[0.0], [1.0, 2.0]], [0, 1]), "differ in shape"),
        ((["a.png", "b.png"], [0, 1]), "must be numbers"),
        ((np.zeros((0, 2)), []), "non-empty"),
        ((np.zeros((2, 3, 8, 8)), [0, 1]), "channels first"),
        ((np.full((2, 8, 8), 300), [0, 1]), "0 to 255"),
        ((np.zeros((2, 2)), [0, 0], [0, 1]), "more than one group"),
    ],
)
def test_bad_arrays_are_explained(arguments, message):
    with pytest.raises(DataError, match=message):
        Split(*arguments)


def test_split_by_class_shares_no_class_and_loses_no_item():
    labels = np.arange(200) % 20
    data = split_by_class(labels[:, None], labels)
    parts = data.train, data.val, data.test
    assert [len(part.items) for part in parts] == [140, 30, 30]
    assert len({name for part in parts for name in part.names}) == 20
    for part in parts:
        assert [int(part.names[label]) for label in part.labels] == part.items[:, 0].tolist()
    assert split_by_class(labels[:, None], labels, seed=1).test.names != data.test.names
    with pytest.raises(DataError, match="none to train on"):
        split_by_class(np.zeros((2, 1)), [0, 1])


def test_importing_stays_light():
    code = "import sys, data_tools; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"tinymatch", "cupy", "pooch", "scipy", "matplotlib"} & set(modules)
