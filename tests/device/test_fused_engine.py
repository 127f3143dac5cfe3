"""The fused engine as a user meets it: by default, falling back, and stepping aside."""

import functools

import numpy as np
import pytest

import tinymatch as tm
from data_tools import Augmentation
from data_tools.augment import Distortions
from tinymatch import backend, engines, fused
from tinymatch.backend import to_host
from tinymatch.fast.lstm import FastBiLSTM
from tinymatch.fused import encoders, launch
from tinymatch.fused.__main__ import main as check_command
from tinymatch.fused.comparisons import both_passes, difference, noise
from tinymatch.layers import BatchNorm, Film
from tinymatch.training.optimisers import Adam

ON_KERNELS = {"backend": "cupy"}
PAPER = {
    "encoder": "resnet12", "head": "prototypes", "metric": "euclidean", "conditioning": True,
    "cotraining": True, "algorithm": "sgd", "weight_decay": 1e-3, "clip": 0.1, "clip_each": True,
    "tasks": 2, "flip": True, "shift": 1, "auxiliary_batch": 8, "width": 2,
}  # fmt: skip


@pytest.fixture
def launched(cupy, monkeypatch):
    """The names of the kernels that have run since the self-check."""
    names, find = set(), launch._kernel
    assert fused.is_trusted(cupy)
    monkeypatch.setattr(launch, "_kernel", lambda *key: names.add(key[1]) or find(*key))
    return names


def trained(config, data, steps=2, trainer=tm.Trainer):
    model = tm.build_model(config, data)
    trainer = trainer(model, data, config)
    losses = [to_host(trainer.step()) for _ in range(steps)]
    return [*losses, *model.arrays().values(), *map(to_host, trainer.optimiser.memory.values())]


def test_by_default_the_papers_recipe_with_fce_runs_every_kernel(launched, blobs, tiny):
    config = tiny.replace(**ON_KERNELS, **PAPER, support_context=True)
    for algorithm in "sgd", "adam":
        trained(config.replace(algorithm=algorithm), blobs, steps=1)
    assert len(launched) == launch.SOURCE.count("__global__")


def test_the_reference_engine_runs_none(launched, blobs, tiny):
    trained(tiny.replace(backend="cupy", engine="reference"), blobs)
    assert launched == set()


def test_a_run_with_a_break_repeats_to_the_bit(cupy, blobs, tiny, tmp_path, interrupt_at):
    config = tiny.replace(**ON_KERNELS)
    whole, broken = (tm.build_model(config, blobs) for _ in range(2))
    tm.fit(whole, blobs, config, progress_bar=False)
    with interrupt_at(6), pytest.raises(KeyboardInterrupt):
        tm.fit(broken, blobs, config, out=tmp_path, progress_bar=False)
    tm.fit(broken, blobs, config, out=tmp_path, resume=True, progress_bar=False)
    np.testing.assert_equal(broken.arrays(), whole.arrays())


def test_the_check_command(capsys):
    assert check_command([]) == 0
    assert "The kernels agree." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("sum / 255", "sum / 256", "differs from the textbook by .* .gather, flip"),
        ("sum / 255", "sum /", "could not be compiled"),
        *(
            pytest.param(*case, marks=pytest.mark.exhaustive)
            for case in [
                ("images[i] = sum", "images[i] = sizeof(real) / 8 * sum", "float32"),
                ("y[i] = largest;", "y[i] = nan(0);", "differs from the textbook by nan"),
            ]
        ),
    ],
)
def test_it_falls_back_and_says_why_once(cupy, plant, blobs, tiny, right, wrong, said):
    plant(right, wrong)
    config = tiny.replace(support_context=True, algorithm="sgd")
    with pytest.warns(RuntimeWarning, match=said):
        ours = trained(config.replace(**ON_KERNELS), blobs, steps=1)
    assert difference(ours, trained(config, blobs, steps=1)) < 1e-3
    model = engines.on_engine(tm.build_model(config, blobs).to(cupy))  # a warning would fail here
    assert (type(model.encoder), type(model.head.support_context)) == (tm.Conv4, FastBiLSTM)
    assert engines.describe("auto", cupy).endswith("with the textbook layers")


def test_the_check_command_fails_on_a_fault(plant, capsys):
    plant("sum / 255", "sum / 256")
    assert check_command([]) == 1
    assert capsys.readouterr().out.count("WRONG") == 2


def test_the_self_check_is_not_misled_by_tf32(cupy):
    fused.is_trusted.cache_clear()
    with backend.tf32(cupy):  # as with CUPY_TF32=1
        assert fused.is_trusted(cupy)


@pytest.mark.exhaustive
def test_maml_keeps_the_textbook_layers(launched, blobs, tiny):
    config = tiny.replace(head="maml")
    ours = trained(config.replace(**ON_KERNELS, algorithm="sgd"), blobs, steps=1)
    assert launched == {"load_images", "sgd_step"}
    assert difference(ours, trained(config.replace(algorithm="sgd"), blobs, steps=1)) < 1e-3


def test_a_subclass_keeps_its_own_forward(cupy, rng):
    own = type("Own", (tm.Conv4,), {})(1, rng, width=2)
    with_own_part = tm.Conv4(1, rng, width=2)
    with_own_part.units[2].norm = type("Own", (BatchNorm,), {})(2)
    for encoder in own, with_own_part:
        assert fused.fuse(encoder.to(cupy)) is encoder


class Doubling(Film):
    def forward(self, x):
        y, backward = super().forward(x)
        return 2 * y, lambda dy: backward(2 * dy)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [tm.Conv4, tm.ResNet12])
@pytest.mark.parametrize("oddity", ["complex", "mixed dtypes", "own FiLM", "huge", "on the host"])
def test_what_the_kernels_cannot_do_goes_to_the_textbook(cupy, launched, monkeypatch, kind, oddity):
    xp = np if oddity == "on the host" else cupy
    x = noise((2, 16, 16, 1), seed=0).astype(np.complex128 if oddity == "complex" else np.float64)
    dtype = np.float32 if oddity == "mixed dtypes" else x.dtype
    if oddity == "huge":
        monkeypatch.setattr(encoders, "MOST_VALUES", 2 * 16 * 16 * 9 * 2 - 1)
    results = []
    for prepare in fused.fuse, lambda layer: layer:
        encoder = prepare(kind(1, np.random.default_rng(0), width=2).to(xp, dtype))
        films = [Doubling(*noise((2, 1, w), seed=0)).to(xp) for w in encoder.film_widths]
        arrays = both_passes(encoder, xp.asarray(x), films * (oddity == "own FiLM"), True)
        results.append([*map(to_host, arrays)])
    np.testing.assert_equal(*results)
    assert launched == set()


def test_crops_are_cut_as_on_the_host(blobs, tiny):
    config = tiny.replace(algorithm="sgd", encoder="resnet12", crop=8, flip=True)
    ours, textbook = (
        trained(config.replace(**where), blobs, steps=1) for where in (ON_KERNELS, {})
    )
    assert difference(ours, textbook) < 1e-4


def test_a_users_own_augmentation_is_applied(launched, blobs, tiny):
    class Inverted(Augmentation):
        def apply(self, images, rng, xp=np):
            return 1 - images

    own = type("Own", (tm.Trainer,), {"augmentation": Inverted()})
    ours, textbook = (
        trained(tiny.replace(algorithm="sgd", **where), blobs, steps=1, trainer=own)
        for where in (ON_KERNELS, {})
    )
    assert difference(ours, textbook) < 1e-4
    assert "load_images" not in launched


@pytest.mark.parametrize(
    ("kind", "method", "kernel"),
    [
        (Distortions, "__call__", "load_images"),
        (Adam, "direction", "adam_step"),
        (Adam, "step", "adam_step"),
        (BatchNorm, "forward", "normalise"),
        (Film, "forward", None),  # TADAM's first pass has no FiLM, and keeps every kernel
    ],
)
def test_a_method_that_is_replaced_later_is_what_runs(
    launched, monkeypatch, blobs, tiny, kind, method, kernel
):
    calls, original = [], getattr(kind, method)

    def counted(*arguments, **options):
        calls.append(method)
        return original(*arguments, **options)

    config = tiny.replace(**ON_KERNELS, conditioning=kind is Film)
    monkeypatch.setattr(kind, method, functools.wraps(original)(counted))
    trained(config, blobs, steps=1)
    assert calls
    assert kernel not in launched
