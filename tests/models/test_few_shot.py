from dataclasses import replace

import numpy as np
import pytest

import tinymatch as tm
from data_tools import Split, sample_episode
from tinymatch.checking.cases import unsettled
from tinymatch.recipes.building import Inputs

KINDS = {
    "matching": {},
    "fce": {"fce": True},
    "prototypical": {"model": "prototypical"},
    "tadam": {"model": "tadam"},
    "tadam_resnet": {"model": "tadam", "encoder": "resnet12"},
}


@pytest.fixture(params=KINDS)
def model(request, blobs, rng):
    return unsettled(tm.build_model(tm.preset(width=6, **KINDS[request.param]), blobs), rng)


@pytest.fixture
def episode(blobs, rng):
    return sample_episode(blobs.train, rng, way=3, shot=2, queries=2, tasks=2)


def test_a_query_scores_the_same_alone_as_in_a_batch(model, episode):
    alone = replace(
        episode,
        support=episode.support[1:],
        support_labels=episode.support_labels[1:],
        query=episode.query[1:, 3:4],
    )
    together = model.probabilities(episode)
    np.testing.assert_allclose(model.probabilities(alone)[0, 0], together[1, 3], atol=1e-4)
    np.testing.assert_allclose(together.sum(axis=2), 1, atol=1e-5)


def test_only_fce_depends_on_the_supports_order(model, episode):
    turned = replace(
        episode, support=episode.support[:, ::-1], support_labels=episode.support_labels[:, ::-1]
    )
    same = np.allclose(model.probabilities(turned), model.probabilities(episode), atol=1e-4)
    assert same == (model.head.support_context is None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_layer_changes_the_dtype(model, episode, dtype, monkeypatch):
    seen, call = set(), tm.Layer.__call__

    def watched(layer, *inputs, **options):
        output, backward = call(layer, *inputs, **options)
        seen.add(getattr(output, "dtype", np.dtype(dtype)))
        return output, lambda *dy: (seen.update(d.dtype for d in dy), backward(*dy))[1]

    monkeypatch.setattr(tm.Layer, "__call__", watched)
    episode = replace(
        episode, support=episode.support.astype(dtype), query=episode.query.astype(dtype)
    )
    loss, backward = model.to(dtype=dtype).loss(episode)
    backward()
    assert seen | {loss.dtype} == {np.dtype(dtype)}


def test_noise_scores_at_chance_even_after_training_with_fce(rng):
    def noise():
        return Split(rng.standard_normal((2000, 6)), np.arange(2000) // 10)

    dataset = replace(tm.load_dataset(tm.preset("cards")), train=noise(), test=noise())
    config = tm.preset("cards", fce=True, width=16, tasks=8, steps=100, eval_every=0)
    model = tm.build_model(config, dataset)
    tm.fit(model, dataset, config, progress_bar=False)
    assert tm.measure_accuracy(model, dataset.test, episodes=400).accuracy == pytest.approx(
        0.2, abs=0.02
    )


@pytest.mark.parametrize(
    ("shape", "d"), [((28, 28, 1), 64), ((32, 32, 3), 256), ((84, 84, 3), 1600)]
)
def test_conv4s_embedding_width(shape, d):
    model = tm.build_model(tm.preset(cotraining=True), Inputs(shape, classes=2))
    assert model.encoder.infer(np.zeros((1, *shape), np.float32)).shape == (1, d)
    assert model.classifier.weight.value.shape == (d, 2)


def test_fce_has_28_d_squared_weights():
    head = tm.build_model(tm.preset(fce=True), Inputs((28, 28, 1))).head
    assert sum(p.value.size for p in head.parameters().values() if p.value.ndim == 2) == 28 * 64**2
