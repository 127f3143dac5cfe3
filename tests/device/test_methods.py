"""Every method, on every encoder that takes it, trains and answers as it does on NumPy."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import tinymatch as tm
from data_tools import Dataset, Split, split_by_class
from tinymatch.layers import Layer
from tinymatch.models.inputs import module_of
from tinymatch.recipes.config import ENCODERS
from tinymatch.recipes.presets import FCE, MODELS

METHODS = MODELS | {"fce": MODELS["matching"] | FCE}
PAIRINGS = {
    f"{method}-{encoder}": settings | {"encoder": encoder}
    for method, settings in METHODS.items()
    for encoder in ENCODERS
    if not settings["conditioning"] or encoder in ("conv4", "resnet12")
}
# The settings that bring in array code of their own.
VARIANTS = {
    "all_pairs": {"all_pairs": True, "shrink": 0.05, "growth": 2, "last_relu": False, "clip": 1},
    "papers_tadam": MODELS["tadam"] | {
        "encoder": "resnet12", "weight_decay": 1e-3, "clip": 1, "clip_each": True, "tasks": 2,
        "separate": True, "jitter": 0, "flip": True, "shift": 1, "auxiliary_turns": True,
    },
    "other_fce": FCE | {"concatenate": True, "add_read": True, "metric": "one_sided_cosine"},
    "ridge_in_a_batch": MODELS["ridge"] | {"tasks": 2},
    "first_order_maml": MODELS["maml"] | {"first_order": True, "tasks": 2},
    "pretraining": {"pretrain_steps": 1},
    "cosine_classifier": {"pretrain_steps": 9, "classifier_scale": 15},
    "adam": {"algorithm": "adam"},
    "muon": {"algorithm": "muon"},
}  # fmt: skip
RECIPES = PAIRINGS | VARIANTS
SMALL = {"depth": 1, "attention_heads": 2, "auxiliary_batch": 8, "relation_width": 6, "shot": 2}
# With SGD the change in the weights is the gradient; Adam would magnify its rounding.
PLAIN = {"algorithm": "sgd", "warmup": 0, "rate": 0.01, "eval_every": 0}
# CI runs every recipe on the default engine. These run the textbook code that it replaces.
ON_THE_TEXTBOOK = "matching-conv4", "fce-conv4", "papers_tadam", "adam"
EVERY_ENGINE = [
    pytest.param(recipe, engine, marks=[pytest.mark.exhaustive] * (not chosen))
    for recipe in RECIPES
    for engine, chosen in [("auto", True), ("reference", recipe in ON_THE_TEXTBOOK)]
]


@dataclass
class Outcome:
    loss: float
    change: np.ndarray  # in the weights and the running statistics
    model: Layer
    test: Split


@pytest.fixture
def trained(blobs, tiny, rng):
    sentences = split_by_class(rng.integers(30, size=(240, 6)), np.arange(240) // 6)
    splits = blobs.train, blobs.val, blobs.test
    doubles = Dataset(*(Split(split.items / 255, split.labels) for split in splits))

    def flat(model):
        return np.concatenate([array.ravel() for array in model.arrays().values()])

    def train(recipe, dtype, steps, backend="numpy", engine="reference"):
        settings = SMALL | PLAIN | RECIPES[recipe]
        config = tiny.replace(**settings, steps=steps, backend=backend, engine=engine)
        images = doubles if dtype == np.float64 else blobs
        dataset = sentences if config.model.encoder == "words" else images
        model = tm.build_model(config, dataset).to(dtype=dtype)
        before = flat(model)
        (row,) = tm.fit(model, dataset, config, progress_bar=False).history
        assert (module_of(model).__name__, flat(model).dtype) == (backend, dtype)
        return Outcome(row["loss"], flat(model) - before, model, dataset.test)

    return train


def share_apart(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def scores(outcome, engine):
    """The same weights' score on the device, and then on the host."""
    measure = partial(tm.measure_accuracy, source=outcome.test, shot=2, episodes=4)
    return measure(outcome.model, engine=engine), measure(outcome.model.to(np), engine="reference")


@pytest.mark.parametrize(("recipe", "engine"), EVERY_ENGINE)
def test_two_steps_and_an_evaluation_in_float64(trained, recipe, engine):
    ours, theirs = trained(recipe, np.float64, 2, "cupy", engine), trained(recipe, np.float64, 2)
    assert ours.loss == pytest.approx(theirs.loss, rel=1e-8)
    assert share_apart(ours.change, theirs.change) < 1e-7
    there, here = scores(ours, engine)
    assert (there.loss, there.accuracy) == pytest.approx((here.loss, here.accuracy), rel=1e-7)


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", ["auto", "reference"])
@pytest.mark.parametrize("recipe", [name for name in RECIPES if name not in ("adam", "muon")])
def test_a_step_and_an_evaluation_in_float32(trained, recipe, engine):
    """NumPy's float32 has errors of its own, and one rounding can change a pool's winner. So the
    step must agree with NumPy's in either precision."""
    ours = trained(recipe, np.float32, 1, "cupy", engine)
    single, double = (trained(recipe, dtype, 1) for dtype in (np.float32, np.float64))
    assert ours.loss == pytest.approx(single.loss, rel=1e-4)
    assert min(share_apart(ours.change, each.change) for each in (single, double)) < 1e-3
    there, here = scores(ours, engine)
    assert there.loss == pytest.approx(here.loss, rel=1e-3)
    assert there.accuracy == pytest.approx(here.accuracy, abs=0.011)  # 1 answer in 100
