"""The one-page Matching Network computes what the library does."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from data_tools import sample_episode
from lessons import matching_net
from tinymatch import Conv4, FewShotModel
from tinymatch.training import Adam

WIDTH = 4


def in_float64(episode):
    return replace(
        episode, support=episode.support.astype(float), query=episode.query.astype(float)
    )


@pytest.fixture
def twins(rng):
    """The two networks with the same untidy float64 weights, and the library's by our names."""
    ours = matching_net.MatchingNet(rng, WIDTH)
    theirs = FewShotModel(Conv4(1, rng, WIDTH)).to(dtype=np.float64)
    named = {"log_alpha": theirs.head.scale.log_alpha}
    for k, unit in enumerate(theirs.encoder.units):
        named[f"filters{k}"] = unit.conv.weight
        named[f"gamma{k}"], named[f"beta{k}"] = unit.norm.gamma, unit.norm.beta
    assert named.keys() == ours.weights.keys() and len(named) == len(theirs.parameters())
    for name, parameter in named.items():
        parameter.value += 0.1 * rng.standard_normal(parameter.value.shape)
        ours.weights[name] = parameter.value.copy()
    ours.running = [running.astype(float) for running in ours.running]
    return ours, theirs, named


@pytest.mark.parametrize("shot", [1, 3])
@pytest.mark.parametrize("blank", [False, True], ids=["noise", "ties on blank paper"])
def test_loss_and_gradients_equal_the_librarys(twins, blobs, rng, shot, blank):
    ours, theirs, named = twins
    episode = in_float64(sample_episode(blobs.train, rng, way=3, shot=shot, queries=2))
    # 28×28, so that pooling meets odd sizes.
    border = [(0, 0), (0, 0), (6, 6), (6, 6), (0, 0)]
    support, query = (
        np.pad(images, border, "constant" if blank else "reflect")
        for images in (episode.support, episode.query)
    )
    episode = replace(episode, support=support, query=query)

    loss, gradients = ours.loss_and_gradients(episode)
    their_loss, backward = theirs.loss(episode)
    backward()

    assert loss == pytest.approx(their_loss, rel=1e-10)
    for name, parameter in named.items():
        assert np.abs(parameter.grad).max() > 1e-6, name
        np.testing.assert_allclose(gradients[name], parameter.grad, 1e-8, 1e-11, err_msg=name)
    # That pass moved the running statistics, which prediction uses.
    np.testing.assert_allclose(ours.predict(episode), theirs.probabilities(episode)[0], 1e-8)


def test_training_takes_the_same_steps_as_the_librarys_adam(twins, blobs, monkeypatch):
    ours, theirs, named = twins

    def sample(*arguments, **options):
        return in_float64(sample_episode(*arguments, **options))

    monkeypatch.setattr(matching_net, "sample_episode", sample)
    matching_net.train(ours, blobs.train, np.random.default_rng(1), steps=4)

    rng, optimiser = np.random.default_rng(1), Adam(named.values())
    for step in range(4):
        theirs.loss(sample(blobs.train, rng, way=20))[1]()
        optimiser.step(0.005 * (1 - step / 4))
    for name, parameter in named.items():
        np.testing.assert_allclose(ours.weights[name], parameter.value, 1e-6, err_msg=name)


def test_it_learns_in_float32(blobs, rng):
    net = matching_net.MatchingNet(rng, width=8)
    matching_net.train(net, blobs.train, rng, steps=40)
    accuracy, ci95 = matching_net.evaluate(net, blobs.train, episodes=20)
    assert accuracy - ci95 > 0.8
    assert {weight.dtype for weight in net.weights.values()} == {np.dtype(np.float32)}


def test_it_uses_nothing_from_the_library():
    tree = ast.parse(Path(matching_net.__file__).read_text(encoding="utf-8"))
    imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    imported |= {
        n.name for node in ast.walk(tree) if isinstance(node, ast.Import) for n in node.names
    }
    assert {name.partition(".")[0] for name in imported} == {
        "collections",
        "typing",
        "numpy",
        "data_tools",
    }
