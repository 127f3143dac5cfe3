"""The two data sets that need no files: glyphs and cards."""

import numpy as np
import pytest

from data_tools import DataError, draw_glyphs, load_cards, load_glyphs, sample_episode


def test_glyph_splits_share_no_alphabet():
    data = load_glyphs()
    parts = data.train, data.val, data.test
    assert [part.items.shape for part in parts] == [(n * 20, 28, 28, 1) for n in (600, 100, 150)]
    alphabets = [{name.split("/")[0] for name in part.names} for part in parts]
    assert sum(map(len, alphabets)) == len(set.union(*alphabets)) == 34
    assert data.train.items.max(axis=(1, 2, 3)).min() > 128  # none is blank
    assert np.median(data.train.items) == 0


def test_pixels_do_about_as_badly_on_glyphs_as_on_omniglot(rng):
    episode = sample_episode(load_glyphs().val, rng, queries=2, tasks=500)
    support, query = episode.support.reshape(500, 5, -1), episode.query.reshape(500, 10, -1)
    scores = query @ (support / np.linalg.norm(support, axis=2, keepdims=True)).swapaxes(1, 2)
    answers = np.take_along_axis(episode.support_labels, scores.argmax(axis=2), axis=1)
    assert 0.4 < (answers == episode.query_labels).mean() < 0.5


def test_large_glyphs_are_the_data_sets_own():
    small = load_glyphs().val.items[20:40]
    assert np.array_equal(draw_glyphs([601], 28)[0], small)
    shrunk = draw_glyphs([601], 112).reshape(20, 28, 4, 28, 4).mean(axis=(2, 4))
    assert np.corrcoef(shrunk.ravel(), small.ravel())[0, 1] > 0.9
    assert not np.array_equal(draw_glyphs([601], 28, seed=1)[0], small)


@pytest.mark.parametrize("way", [2, 5, 8])
def test_cards_follow_the_rule_on_one_card(rng, way):
    episode = sample_episode(load_cards().train, rng, way, queries=3, tasks=400)
    support, query = episode.support, episode.query
    assert (support.shape, support.dtype) == ((400, way, 18), np.float32)
    assert (support[:, :, 16:].sum(axis=(1, 2)) == 1).all()
    assert not query[:, :, 16:].any()

    def owner(feature):
        matches = query[:, :, feature] @ support[:, :, feature].swapaxes(1, 2)
        assert (matches.sum(axis=2) == 1).all()
        return np.take_along_axis(episode.support_labels, matches.argmax(axis=2), axis=1)

    colour, shape = owner(slice(0, 8)), owner(slice(8, 16))
    by_colour = support[:, :, 16].any(axis=1, keepdims=True)
    assert (colour != shape).all()
    assert np.array_equal(episode.query_labels, np.where(by_colour, colour, shape))
    assert 0.4 < by_colour.mean() < 0.6


@pytest.mark.parametrize(("way", "shot", "message"), [(9, 1, "2 to 8"), (5, 2, "shot=1")])
def test_impossible_card_tasks_are_refused(way, shot, message):
    with pytest.raises(DataError, match=message):
        load_cards().train.check(way, shot, 1)
