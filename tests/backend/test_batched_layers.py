"""The batched LSTMs and task network equal the textbook's, on both backends."""

import copy

import numpy as np
import pytest

import tinymatch as tm
from tinymatch.backend import to_host
from tinymatch.engines import on_engine
from tinymatch.fast.lstm import FastBiLSTM, FastLSTM
from tinymatch.fast.task_network import FastTaskNetwork
from tinymatch.fused.comparisons import both_passes, difference, noise, unsettled
from tinymatch.layers import BiLSTM, Linear
from tinymatch.models import TaskNetwork


@pytest.fixture(params=["numpy", "standin"])
def xp(request):
    return np if request.param == "numpy" else request.getfixturevalue("standin")


def twins(layer, xp):
    layer = unsettled(layer).to(xp, np.float64)
    batched = on_engine(copy.deepcopy(layer))
    assert list(batched.state()) == list(layer.state())  # the checkpoint's names
    return batched, layer


@pytest.mark.parametrize(
    ("d", "concatenate", "kind"), [(5, False, FastBiLSTM), (6, True, FastBiLSTM), (5, True, BiLSTM)]
)
def test_bilstm(xp, rng, d, concatenate, kind):
    batched, layer = twins(BiLSTM(d, rng, concatenate), xp)
    assert (type(batched), type(batched.leftward)) == (kind, FastLSTM)
    x = xp.asarray(noise((3, 4, d), seed=0))
    ours, textbook = (both_passes(each, x, [], True) for each in (batched, layer))
    assert difference(ours, [*map(to_host, textbook)]) < 1e-13


@pytest.mark.parametrize(("tasks", "widths"), [(1, [3]), (2, [4, 4, 4, 4]), (3, [1, 2, 2, 5, 2])])
def test_task_network(xp, rng, tasks, widths):
    def results(network):
        films, backward = network(xp.asarray(noise((tasks, 7), seed=0)))
        outputs = [p for film in films for p in (film.gamma, film.beta)]
        penalty, penalty_backward = network.penalty()
        found = [penalty, *(p.value for p in outputs)]
        for _ in range(2):  # the second must not hand on the first's gradients again
            for seed, p in enumerate(outputs):
                p.grad += xp.asarray(noise(p.grad.shape, seed))
            found.append(backward())
            penalty_backward(0.7)
        return [*map(to_host, found + [p.grad for p in network.parameters().values()])]

    batched, layer = twins(TaskNetwork(7, widths, rng), xp)
    assert type(batched) is FastTaskNetwork
    assert difference(results(batched), results(layer)) < 1e-13


def test_a_part_of_the_users_own_is_not_skipped(xp, rng):
    network, bilstm = TaskNetwork(3, [2, 2], rng), BiLSTM(3, rng)
    network.betas[1].second = type("Own", (Linear,), {})(2, 2, rng)
    bilstm.leftward.cell.linear = type("Own", (Linear,), {})(6, 12, rng)
    assert on_engine(network.to(xp)) is network
    assert type(on_engine(bilstm.to(xp))) is BiLSTM


def test_they_are_the_default_on_cupy(standin, blobs, tiny):
    config = tiny.replace(backend="cupy", support_context=True, conditioning=True)
    model = tm.Trainer(tm.build_model(config, blobs), blobs, config).model
    kinds = type(model.encoder), type(model.head.support_context), type(model.task_network)
    assert kinds == (tm.Conv4, FastBiLSTM, FastTaskNetwork)
