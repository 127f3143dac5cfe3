"""A whole run, as the train command makes it: load, build, fit, and test beside a baseline."""

import time
from pathlib import Path
from typing import Any

from data_tools import Dataset
from tinymatch import backend
from tinymatch.checkpoints.run_folder import RunFolder
from tinymatch.engines import is_fast
from tinymatch.evaluation import measure_accuracy, pixel_model
from tinymatch.models import Model
from tinymatch.models.model import scale_of
from tinymatch.recipes.building import Inputs, build_model
from tinymatch.recipes.config import Config
from tinymatch.recipes.datasets import load_dataset
from tinymatch.training.loop import fit


def train_and_test(
    config: Config, out: str | Path, *, resume: bool = False, progress_bar: bool = True
) -> dict[str, Any]:
    """Run what the config describes. Returns the figures that `train --json` prints."""
    started, run, folder = time.perf_counter(), config.run, RunFolder(out)
    # Whatever can be refused is refused before the slow parts.
    is_fast(run.engine, backend.load(run.backend))
    earlier = folder.to_resume(config).progress["seconds"] if resume else 0.0
    if not resume:
        folder.check_free()
    dataset = load_dataset(config)
    if run.test_episodes:
        dataset.test.check(run.test_way, run.test_shot, 1)

    model = build_model(config, dataset)
    progress = fit(model, dataset, config, out=out, resume=resume, progress_bar=progress_bar)
    result = {
        "dataset": config.data.dataset,
        "accuracy": None,
        "ci95": None,
        "val_accuracy": progress.best_accuracy,
        "best_step": progress.best_step,
        "steps": progress.step,
        "images_seen": progress.images_seen,
        "scale": scale_of(model),
        "checkpoint": str(folder.model),
    }
    if model.task_network and run.eval_every:
        result |= _worth_of_conditioning(model, dataset, config)
    if run.test_episodes:
        result |= _test(model, dataset, config)
    return result | {"seconds": earlier + time.perf_counter() - started}


def _test(model: Model, dataset: Dataset[Any], config: Config) -> dict[str, Any]:
    run = config.run
    episodes: dict[str, Any] = {
        "way": run.test_way,
        "shot": run.test_shot,
        "episodes": run.test_episodes,
    }
    score = measure_accuracy(model, dataset.test, engine=run.engine, **episodes)
    if Inputs.of(dataset).tokens:  # token ids have no geometry of their own
        name = "untrained"
        baseline = measure_accuracy(build_model(config, dataset), dataset.test, **episodes)
    else:
        name = "pixels" if dataset.test.items.ndim == 4 else "raw inputs"
        baseline = measure_accuracy(pixel_model(), dataset.test, nearest=1, **episodes)
    return episodes | {
        "queries": score.queries,
        "accuracy": score.accuracy,
        "ci95": score.ci95,
        "baseline": name,
        "baseline_accuracy": baseline.accuracy,
        "baseline_ci95": baseline.ci95,
    }


def _worth_of_conditioning(model: Model, dataset: Dataset[Any], config: Config) -> dict[str, float]:
    """The same validation episodes twice: each told its own c̄, then another's."""
    run = config.run
    return {
        f"val_loss_{whose}_task": measure_accuracy(
            model,
            dataset.val,
            way=run.val_way or run.test_way,
            shot=run.test_shot,
            episodes=run.val_episodes,
            other_task=whose == "other",
            engine=run.engine,
        ).loss
        for whose in ("own", "other")
    }
