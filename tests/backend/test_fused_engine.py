"""`--engine fused` as a user meets it: training, falling back, and stepping aside."""

import json

import numpy as np
import pytest

import tinymatch as tm
from benchmarks import operations
from benchmarks.rows import ROWS
from data_tools import Augmentation, Dataset, Split
from tinymatch import evaluate, fused, train
from tinymatch.backend import to_host
from tinymatch.fused import encoders, launch
from tinymatch.fused.__main__ import main as check_command
from tinymatch.fused.comparisons import both_passes, difference, noise
from tinymatch.layers import BatchNorm, Film

pytestmark = [
    pytest.mark.usefixtures("compiler"),
    pytest.mark.filterwarnings("error:The fused engine"),  # falling back would pass every test
]
ON_KERNELS = {"backend": "cupy", "engine": "fused"}
PAPER = {
    "encoder": "resnet12", "head": "prototypes", "metric": "euclidean", "conditioning": True,
    "cotraining": True, "algorithm": "sgd", "weight_decay": 1e-3, "clip": 0.1, "clip_each": True,
    "tasks": 2, "flip": True, "shift": 1, "auxiliary_batch": 8, "width": 2,
}  # fmt: skip


@pytest.fixture
def launched(standin, monkeypatch):
    """The names of the kernels that have run since the self-check."""
    names, find = set(), launch._kernel
    assert fused.is_trusted(standin)
    monkeypatch.setattr(launch, "_kernel", lambda *key: names.add(key[1]) or find(*key))
    return names


def trained(config, data, steps=2, dtype=None, trainer=tm.Trainer):
    model = tm.build_model(config, data).to(dtype=dtype)
    trainer = trainer(model, data, config)
    losses = [to_host(trainer.step()) for _ in range(steps)]
    return [*losses, *model.arrays().values(), *map(to_host, trainer.optimiser.memory.values())]


@pytest.mark.parametrize(
    "recipe",
    [
        {"shrink": 0.05, "clip": 1},
        {"support_context": True, "query_context": True},
        {"all_pairs": True, "algorithm": "muon"},
        {"head": "relation"},
        PAPER,
    ],
    ids=["matching", "fce", "best", "relation", "tadam"],
)
def test_training_follows_the_textbook(cupy, blobs, tiny, recipe):
    """In float64: in float32, one pool's winner that flips soon parts two runs."""
    split = Split(blobs.train.items / 255, blobs.train.labels)
    data, config = Dataset(split, split, split), tiny.replace(**recipe)
    ours, textbook = (
        trained(config.replace(**where), data, steps=5, dtype=np.float64)
        for where in (ON_KERNELS, {"engine": "reference"})
    )
    assert difference(ours, textbook) < 1e-7


def test_the_papers_recipe_with_fce_runs_every_kernel(launched, blobs, tiny):
    config = tiny.replace(**ON_KERNELS, **PAPER, support_context=True)
    for algorithm in "sgd", "adam":
        trained(config.replace(algorithm=algorithm), blobs, steps=1)
    assert len(launched) == launch.SOURCE.count("__global__")


def test_it_is_opt_in(launched, blobs, tiny):
    trained(tiny.replace(backend="cupy"), blobs)
    assert launched == set()


def test_it_is_refused_on_numpy(blobs, tiny):
    with pytest.raises(tm.TinymatchError, match="--backend cupy"):
        trained(tiny.replace(engine="fused"), blobs)


def test_a_run_with_a_break_repeats_to_the_bit(cupy, blobs, tiny, tmp_path, interrupt_at):
    config = tiny.replace(**ON_KERNELS)
    whole, broken = (tm.build_model(config, blobs) for _ in range(2))
    tm.fit(whole, blobs, config, progress_bar=False)
    with interrupt_at(6), pytest.raises(KeyboardInterrupt):
        tm.fit(broken, blobs, config, out=tmp_path, progress_bar=False)
    tm.fit(broken, blobs, config, out=tmp_path, resume=True, progress_bar=False)
    np.testing.assert_equal(broken.arrays(), whole.arrays())


def test_the_commands(launched, tmp_path, capsys):
    flags = ["--backend", "cupy", "--engine", "fused", "--json"]
    small = "--steps 2 --way 5 --eval-every 0 --test-episodes 0 --set width=4 --set size=16"
    assert train.main([*flags, *small.split(), "--out", str(tmp_path / "run")]) == 0
    capsys.readouterr()
    launched.clear()
    scores = []
    for where in flags, ["--json"]:
        assert evaluate.main([str(tmp_path / "run"), "--episodes", "8", *where]) == 0
        scores.append(json.loads(capsys.readouterr().out)["accuracy"])
    assert "normalise" in launched
    assert scores[0] == pytest.approx(scores[1], abs=0.011)
    assert check_command([]) == 0
    assert "The kernels agree." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("sum / 255", "sum / 256", "differs from the textbook by .* .gather, flip"),
        ("images[i] = sum", "images[i] = sizeof(real) / 8 * sum", "float32"),
        ("y[i] = largest;", "", "differs from the textbook by nan"),
        ("sum / 255", "sum /", "could not be compiled"),
    ],
)
def test_it_falls_back_and_says_why_once(standin, monkeypatch, blobs, tiny, right, wrong, said):
    monkeypatch.setattr(launch, "SOURCE", launch.SOURCE.replace(right, wrong))
    with pytest.warns(RuntimeWarning, match=said):
        ours = trained(tiny.replace(**ON_KERNELS), blobs)
    np.testing.assert_equal(ours, trained(tiny.replace(backend="cupy"), blobs))
    trained(tiny.replace(**ON_KERNELS), blobs)


def test_the_check_command_fails_on_a_fault(standin, monkeypatch, capsys):
    monkeypatch.setattr(launch, "SOURCE", launch.SOURCE.replace("sum / 255", "sum / 256"))
    assert check_command([]) == 1
    assert capsys.readouterr().out.count("WRONG") == 2


def test_maml_keeps_the_textbook_layers(launched, blobs, tiny):
    config = tiny.replace(head="maml")
    ours = trained(config.replace(**ON_KERNELS, algorithm="sgd"), blobs, steps=1)
    assert launched == {"load_images", "sgd_step"}
    assert difference(ours, trained(config.replace(algorithm="sgd"), blobs, steps=1)) < 1e-3


def test_a_subclass_keeps_its_own_forward(standin, rng):
    own = type("Own", (tm.Conv4,), {})(1, rng, width=2)
    with_own_part = tm.Conv4(1, rng, width=2)
    with_own_part.units[2].norm = type("Own", (BatchNorm,), {})(2)
    for encoder in own, with_own_part:
        assert fused.fuse(encoder.to(standin)) is encoder


class Doubling(Film):
    def forward(self, x):
        y, backward = super().forward(x)
        return 2 * y, lambda dy: backward(2 * dy)


@pytest.mark.parametrize("kind", [tm.Conv4, tm.ResNet12])
@pytest.mark.parametrize("oddity", ["complex", "mixed dtypes", "own FiLM", "huge", "on the host"])
def test_what_the_kernels_cannot_do_goes_to_the_textbook(
    standin, launched, monkeypatch, kind, oddity
):
    xp = np if oddity == "on the host" else standin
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
    ("row", "most"), [("omniglot", 160), ("fce", 5158 // 3), ("tadam-resnet12", 4444 // 3)]
)
def test_launches_in_a_step(standin, row, most):
    counts = operations.count(ROWS[row], engine="fused")
    assert counts["operations"] <= counts["launches"] <= most
    assert (counts["to_device"], counts["to_host"]) == (1, 0)
