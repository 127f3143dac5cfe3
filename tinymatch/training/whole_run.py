"""A whole run, as the train command makes it: load, build, fit, and test beside a baseline."""

import logging
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from data_tools import Dataset
from tinymatch import backend
from tinymatch.checkpoints import Checkpoint
from tinymatch.checkpoints.run_folder import RunFolder
from tinymatch.engines import is_fast
from tinymatch.evaluation import measure_accuracy, pixel_model
from tinymatch.evaluation.accuracy import check_episodes, is_at_chance
from tinymatch.models import Model
from tinymatch.models.model import scale_of
from tinymatch.recipes.building import Inputs, build_model
from tinymatch.recipes.config import Config
from tinymatch.recipes.datasets import load_with_ways
from tinymatch.training.loop import AT_CHANCE, fit, validated_at_chance

_log = logging.getLogger(__name__)


def train_and_test(
    config: Config,
    out: str | Path,
    *,
    resume: bool = False,
    progress_bar: bool = True,
    free_ways: Collection[str] = (),
) -> dict[str, Any]:
    """Run what the config describes. Returns the figures that `train --json` prints.

    Those of "way", "val_way" and "test_way" that are in `free_ways` are lowered to suit the data.
    """
    started, earlier, folder = time.perf_counter(), 0.0, RunFolder(out)
    # Whatever can be refused is refused before the slow parts.
    is_fast(config.run.engine, backend.load(config.run.backend))
    folder.check_idle()
    if resume:  # a run keeps what was chosen for it
        saved = folder.to_resume().config.flat()
        chosen = [name for name in saved if name.partition(".")[2] in (*free_ways, "word_split")]
        config, free_ways = config.replace(**{name: saved[name] for name in chosen}), ()
        earlier = folder.to_resume(config, any_length=True).progress["seconds"]
    else:
        folder.check_free()
    dataset, config = load_with_ways(config, free_ways)
    run = config.run
    if run.test_episodes:
        check_episodes(dataset.test, run.test_way, run.test_shot, episodes=run.test_episodes)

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
    best = next((row for row in progress.history if row["step"] == progress.best_step), {})
    result["at_chance"] = validated_at_chance(best, run.val_way or run.test_way)
    if run.test_episodes:
        result |= _test(model, dataset, config)
    trained_on = Checkpoint.load(folder.model).trained_on
    result["seen_classes"] = len(trained_on.seen_in(dataset.test)) if trained_on else None
    if result["seen_classes"]:
        _log.warning(
            "%d of the test classes were also trained on, under another name or before --init, so "
            "the figure flatters. For a fair one: tinymatch evaluate %s --seen skip",
            *(result["seen_classes"], folder.path),
        )
    if result["at_chance"] and not run.eval_every:  # or else validation has said so
        _log.warning("The model is at chance. %s", AT_CHANCE)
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
        "at_chance": is_at_chance(score.accuracy, score.ci95, score.loss, score.way),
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
