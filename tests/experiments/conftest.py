import numpy as np
import pytest

from data_tools import Dataset, Episode, Split, draw_glyphs
from tinymatch.comparing import job
from tinymatch.experiments import lake


def generated(config):
    """Data of the config's form, with enough classes for its episodes."""
    rng, photographs = np.random.default_rng(0), config.data.dataset in ("fc100", "miniimagenet")

    def split(classes, alphabets):
        labels = np.repeat(np.arange(classes), 24 if photographs else 7)
        if config.data.dataset == "text":
            return Split(rng.integers(50, size=(len(labels), 8)), labels)
        side, channels = max(16, config.data.crop + 1), 3 if photographs else 1
        pixels = rng.integers(256, size=(len(labels), side, side, channels), dtype=np.uint8)
        return Split(pixels, labels, groups=labels % alphabets)

    return Dataset(split(256, 16), split(20, 1), split(20, 1))


def two_runs(path, size, prepare=None):
    """Two 5-way runs, in which query k is another hand's drawing of support item k."""
    drawings = draw_glyphs(range(10), size=32 if size == 105 else 16)
    support, query = (drawings[:, hand].reshape(2, 5, *drawings.shape[2:]) for hand in (0, 1))
    labels = np.tile(np.arange(5), (2, 1))
    return Episode(support, labels, query, labels, 5)


@pytest.fixture
def generated_data(monkeypatch, no_curves):
    """The tables read small generated data in place of the real sets."""
    monkeypatch.setattr(job, "load_dataset", generated)
    monkeypatch.setattr(lake, "load_lake_runs", two_runs)
