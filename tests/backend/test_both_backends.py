"""CuPy gives NumPy's results: on the stand-in always, and on a GPU where there is one.

`pytest tests/backend -k device` runs the real-device half.
"""

import numpy as np
import pytest

import tinymatch as tm
from data_tools import split_by_class
from tinymatch.backend import to_host
from tinymatch.training import Checkpoint

RECIPES = {
    "matching": {},
    "fce": {"support_context": True, "query_context": True},
    "best": {"all_pairs": True, "algorithm": "muon", "shrink": 0.05},
    "prototypes": {"head": "prototypes", "metric": "squared_euclidean", "flip": True, "shift": 2},
    "tadam": {
        "encoder": "resnet12", "head": "prototypes", "metric": "euclidean", "conditioning": True,
        "cotraining": True, "algorithm": "sgd", "weight_decay": 1e-3, "clip": 1, "clip_each": True,
        "tasks": 2, "jitter": 0, "flip": True, "shift": 1, "auxiliary_batch": 8,
    },
    "words": {"encoder": "words", "support_context": True, "query_context": True},
    "vit": {"encoder": "vit", "depth": 2, "attention_heads": 2},
}  # fmt: skip


@pytest.fixture(params=RECIPES)
def recipe(request, blobs, tiny, rng):
    config = tiny.replace(engine="reference", **RECIPES[request.param])
    if config.model.encoder == "words":
        return config, split_by_class(rng.integers(30, size=(240, 6)), np.arange(240) // 6)
    return config, blobs


@pytest.mark.filterwarnings("error:The fused engine")
@pytest.mark.parametrize("engine", ["reference", "auto", "fused"])
def test_one_training_step(cupy, recipe, engine, request):
    config, dataset = recipe
    if engine == "fused":
        request.getfixturevalue("compiler")
    # With SGD the change in the weights is the gradient; Adam would magnify its rounding.
    config = config.replace(algorithm="sgd", warmup=0, rate=0.01)
    results = {}
    for backend, chosen in ("numpy", "reference"), ("cupy", engine):
        model = tm.build_model(config, dataset)
        before = np.concatenate([a.ravel() for a in model.arrays().values()])
        loss = tm.Trainer(model, dataset, config.replace(backend=backend, engine=chosen)).step()
        after = np.concatenate([a.ravel() for a in model.arrays().values()])
        results[backend] = to_host(loss), after - before
    assert isinstance(loss, cupy.ndarray)
    assert loss.dtype == np.float32
    (loss, change), (gpu_loss, gpu_change) = results.values()
    assert gpu_loss == pytest.approx(loss, rel=1e-4)
    assert np.linalg.norm(gpu_change - change) < 1e-3 * np.linalg.norm(change)


def test_a_checkpoint_moves_between_backends(cupy, recipe, tmp_path):
    config, dataset = recipe
    model = tm.build_model(config, dataset)
    config = config.replace(backend="cupy", steps=2, eval_every=0)
    tm.fit(model, dataset, config, out=tmp_path, progress_bar=False)
    on_host = tm.load_model(tmp_path)
    for options in {}, {"attention": "raw", "nearest": 2}:
        there, here = (
            tm.measure_accuracy(m, dataset.test, episodes=8, engine="reference", **options)
            for m in (model, on_host)
        )
        assert there.loss == pytest.approx(here.loss, rel=1e-3)
        assert there.accuracy == pytest.approx(here.accuracy, abs=0.011)  # 2 answers in 200


def test_a_step_makes_one_copy_to_the_gpu_and_none_back(standin, recipe):
    config, dataset = recipe
    trainer = tm.Trainer(tm.build_model(config, dataset), dataset, config.replace(backend="cupy"))
    trainer.step()  # the first also sends the warp's grid
    standin.counts.clear()
    trainer.step()
    assert standin.counts["operations"] > 0
    assert (standin.counts["to_device"], standin.counts["to_host"]) == (1, 0)


def test_the_loop_reads_back_only_at_reports(standin, blobs, tiny):
    copies = []
    for steps in 1, 10:  # both have one report
        config = tiny.replace(backend="cupy", steps=steps, eval_every=0)
        standin.counts.clear()
        tm.fit(tm.build_model(config, blobs), blobs, config, progress_bar=False)
        copies.append(standin.counts["to_host"])
    assert copies[0] == copies[1]


def test_more_tasks_and_queries_take_no_more_operations(standin, blobs, tiny):
    operations = []
    for size in {"tasks": 2}, {"tasks": 3, "queries": 2}:  # with one, some reshapes need no copy
        config = tiny.replace(backend="cupy", **RECIPES["fce"], **size)
        trainer = tm.Trainer(tm.build_model(config, blobs), blobs, config)
        standin.counts.clear()
        trainer.step()
        operations.append(standin.counts["operations"])
    assert operations[0] == operations[1]


def test_a_whole_run_with_a_break_gives_numpys_results(standin, tiny, tmp_path, interrupt_at):
    config = tiny.replace(engine="reference", **RECIPES["fce"])
    assert config.data.jitter > 0
    expected = tm.train_and_test(config, tmp_path / "numpy", progress_bar=False)

    config = config.replace(backend="cupy")
    with interrupt_at(6), pytest.raises(KeyboardInterrupt):
        tm.train_and_test(config, tmp_path / "cupy", progress_bar=False)
    result = tm.train_and_test(config, tmp_path / "cupy", resume=True, progress_bar=False)

    assert result["accuracy"] == expected["accuracy"]
    ours, theirs = (Checkpoint.load(tmp_path / b / "last.npz").weights for b in ("cupy", "numpy"))
    np.testing.assert_equal(ours, theirs)
