"""A recorded pass gives the very bits of an unrecorded one, and is used only while that holds."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tinymatch as tm
from data_tools import split_by_class
from tests.device.test_methods import RECIPES, SMALL
from tinymatch import backend
from tinymatch.fused import Replay, products, self_check
from tinymatch.fused.replay import _recordable
from tinymatch.layers import Dropout, Linear, Sequential, flatten
from tinymatch.models import FewShotModel, Matching

IN_CI = "matching-conv4", "fce-conv4", "papers_tadam", "muon", "ridge-linear", "maml-conv4"


@pytest.fixture
def replays(cupy, monkeypatch):
    """For each attempt to record, whether it succeeded."""
    assert self_check.is_trusted(cupy)  # which makes recordings of its own
    made, record = [], Replay._record

    def noted(*arguments):
        made.append(bool(recording := record(*arguments)))
        return recording

    monkeypatch.setattr(Replay, "_record", noted)
    return made


def both_ways(monkeypatch, train):
    recorded = train()
    monkeypatch.setattr(Replay, "_record", lambda *_: None)
    return recorded, train()


def steps_of(model, data, config, steps=4, between=lambda trainer: None):
    trainer, losses = tm.Trainer(model, data, config), []
    for _ in range(steps):
        losses.append(trainer.step())
        between(trainer)
    return [*map(backend.to_host, losses), *model.arrays().values()]


@pytest.mark.parametrize(
    "recipe",
    [
        pytest.param(name, marks=[pytest.mark.exhaustive] * (name not in IN_CI))
        for name in RECIPES
        if not name.endswith("words")  # Their gradients are summed in no fixed order.
    ],
)
def test_recorded_steps_equal_unrecorded_ones(replays, monkeypatch, blobs, tiny, recipe):
    config = tiny.replace(**SMALL | RECIPES[recipe] | {"backend": "cupy", "steps": 1000})
    config = config.replace(width=2) if recipe in IN_CI else config
    np.testing.assert_equal(
        *both_ways(monkeypatch, lambda: steps_of(tm.build_model(config, blobs), blobs, config))
    )
    assert set(replays) == {"ridge" not in recipe}  # Ridge regression calls cuSOLVER.


def test_words_are_recorded_too(replays, monkeypatch, tiny, rng):
    data = split_by_class(rng.integers(30, size=(240, 6)), np.arange(240) // 6)
    config = tiny.replace(encoder="words", backend="cupy", algorithm="sgd")

    def train():
        return steps_of(tm.build_model(config, data).to(dtype=np.float64), data, config)

    for recorded, plain in zip(*both_ways(monkeypatch, train), strict=True):
        np.testing.assert_allclose(recorded, plain, rtol=1e-10)
    assert replays == [True]


@pytest.mark.parametrize("change", ["an array", "a number", "a layer", "a method", "tf32"])
def test_a_change_between_steps_takes_effect(replays, monkeypatch, blobs, tiny, change):
    config, compare = tiny.replace(backend="cupy"), Matching.compare

    def make(trainer):
        head, norm = trainer.model.head, trainer.model.encoder.units[0].norm
        if trainer.steps_done != 3:
            return
        if change == "an array":
            norm.gamma.value = 2 * norm.gamma.value
        elif change == "a number":
            norm.eps = 1.0
        elif change == "a layer":
            trainer.model.head = Matching().to(trainer.xp)
        elif change == "a method":
            type(head).compare = lambda self, query, *more, **options: compare(
                self, query + 1, *more, **options
            )
        else:
            trainer.config = config.replace(tf32=True)

    def train():
        monkeypatch.setattr(Matching, "compare", compare)
        return steps_of(tm.build_model(config, blobs), blobs, config, 6, make)

    np.testing.assert_equal(*both_ways(monkeypatch, train))
    assert replays == [True] * (1 if change == "a method" else 2)


def test_a_users_function_runs_at_every_step(replays, blobs, tiny, rng):
    calls = []
    encoder = Sequential(lambda x: calls.append(1) or flatten(x), Linear(256, 4, rng))
    trainer = tm.Trainer(FewShotModel(encoder), blobs, tiny.replace(backend="cupy"))
    calls.clear()
    for _ in range(4):
        trainer.step()
    assert (len(calls), replays) == (4, [])


def test_dropout_draws_a_new_mask_at_every_step(replays, blobs, tiny):
    def train(**where):
        rng = np.random.default_rng(0)
        model = FewShotModel(Sequential(flatten, Dropout(0.5, rng), Linear(256, 4, rng)))
        return steps_of(model, blobs, tiny.replace(algorithm="sgd", **where))

    for there, here in zip(train(backend="cupy"), train(), strict=True):
        np.testing.assert_allclose(there, here, rtol=1e-3, atol=1e-5)
    assert replays == [False]


def test_no_later_array_is_given_a_recordings_memory(cupy):
    def square(x):
        return (x + 1) * (x + 1)

    replay, x = Replay(cupy), cupy.arange(1000.0)
    replay(square, x), replay(square, x)
    cupy.get_default_memory_pool().free_all_blocks()
    later = [cupy.zeros_like(x) for _ in range(20)]
    first, second = replay(square, x), replay(square, -x)
    np.testing.assert_equal([first.get(), second.get()], [square(x.get()), square(-x.get())])
    assert not any(array.get().any() for array in later)


VIEWS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.swapaxes(-1, -2).copy().swapaxes(-1, -2),
    "part of a wider one": lambda x: x.repeat(2, axis=-2)[..., ::2, :],
    "with gaps": lambda x: x.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtypes", ["dd", "fd", "DD", "dD", "FF"])
def test_the_product_is_numpys(cupy, rng, view, dtypes):
    for shapes in [
        ((5, 3), (3, 7)), ((1, 3), (3, 1)), ((5, 1), (1, 7)), ((2, 5, 3), (3, 7)),
        ((5, 3), (4, 3, 7)), ((2, 1, 5, 3), (4, 3, 7)), ((3,), (3, 7)), ((0, 3), (3, 7)),
    ]:  # fmt: skip
        a, b = (
            (rng.standard_normal(shape) + (1j * rng.random(shape) if kind in "FD" else 0)).astype(
                kind
            )
            for shape, kind in zip(shapes, dtypes, strict=True)
        )
        found = products.matmul(
            view(cupy.asarray(a)) if a.ndim > 1 else cupy.asarray(a), view(cupy.asarray(b))
        )
        close = 1e-5 if dtypes == "FF" else 1e-12
        np.testing.assert_allclose(found.get(), a @ b, rtol=close, atol=close, strict=True)


def test_the_self_check_catches_a_recording_that_does_nothing(cupy, monkeypatch):
    record = Replay._record
    idle = SimpleNamespace(launch=lambda: None)
    monkeypatch.setattr(Replay, "_record", lambda *given: replace(record(*given), graph=idle))
    wrong = {finding.case for finding in self_check.findings(cupy) if not finding.agrees}
    assert wrong == {"a recorded pass"}


def test_passes_that_overlap_as_in_two_threads_leave_cupy_as_it_was(cupy):
    before = cupy.concatenate, cupy.stack, cupy.ndarray.__matmul__
    with _recordable(cupy):
        (other_thread := _recordable(cupy)).__enter__()
    assert cupy.ndarray.__matmul__ is products.matmul
    other_thread.__exit__(None, None, None)
    assert (cupy.concatenate, cupy.stack, cupy.ndarray.__matmul__) == before
