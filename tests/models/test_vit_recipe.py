"""`encoder=vit` builds a small vision transformer, which trains like any other encoder."""

import numpy as np
import pytest

import tinymatch as tm
from data_tools import Episode, split_by_class
from tinymatch.checking.cases import unsettled
from tinymatch.checkpoints.starting import inherit, start_from
from tinymatch.recipes.building import Inputs


@pytest.mark.parametrize(
    ("shape", "patch"),
    [((28, 28, 1), 7), ((32, 32, 3), 8), ((84, 84, 3), 21), ((30, 45, 1), 5)],
)
def test_the_patch_that_it_picks(shape, patch):
    model = tm.build_model(tm.preset(encoder="vit", width=4), Inputs(shape))
    assert model.encoder.embedding.patch == patch


def test_it_learns(rng):
    # A class is the faint colour of one patch, and the other three are loud noise.
    labels = np.repeat(np.arange(200), 6)
    images = rng.random((len(labels), 8, 8, 3))
    images[:, :4, :4] = 0.4 + 0.2 * rng.random((200, 1, 1, 3))[labels]
    data = split_by_class((255 * images).astype(np.uint8), labels)
    small = {"width": 16, "depth": 1, "patch": 4, "way": 20, "jitter": 0}
    config = tm.preset(encoder="vit", steps=200, eval_every=0, **small)
    model = tm.build_model(config, data)
    before = tm.measure_accuracy(model, data.test, episodes=50).accuracy
    tm.fit(model, data, config, progress_bar=False)
    after = tm.measure_accuracy(model, data.test, episodes=50).accuracy
    assert before < 0.35 < 0.6 < after


def test_a_size_with_no_good_patch_is_refused():
    with pytest.raises(tm.TinymatchError, match="do not tile an image of 29×29"):
        tm.build_model(tm.preset(encoder="vit"), Inputs((29, 29, 1)))


def test_it_is_saved_and_a_new_run_can_start_from_it(blobs, tiny, tmp_path):
    config = tiny.replace(encoder="vit", depth=2, attention_heads=2, patch=8, steps=2)
    tm.fit(tm.build_model(config, blobs), blobs, config, out=tmp_path, progress_bar=False)
    second = tm.build_model(inherit(tiny, str(tmp_path)), blobs)
    start_from(str(tmp_path), second, blobs)
    images = blobs.test.items[:3] / np.float32(255)
    saved = tm.load_model(tmp_path).encoder
    np.testing.assert_array_equal(second.encoder.infer(images), saved.infer(images))


def test_mamls_second_derivatives_pass_through_it(rng):
    # They come from a complex step, which `var`, for one, would silently get wrong.
    encoder = unsettled(tm.VisionTransformer((4, 4, 1), rng, 2, width=4, depth=1, heads=2), rng)
    support, query = rng.random((2, 1, 2, 4, 4, 1))
    episode = Episode(support, np.array([[0, 1]]), query, np.array([[1, 0]]), 2)
    assert tm.check_gradients(tm.Maml(encoder, 4, steps=3).loss, episode, elements=1, directions=1)
