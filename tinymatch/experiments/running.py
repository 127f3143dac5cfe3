"""Carry out a table's plan. What is finished is kept on disk, and never done twice."""

import json
import sys
import time
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

from data_tools import Dataset
from data_tools.files import written_whole
from tinymatch import backend
from tinymatch.checkpoints.run_folder import RunFolder
from tinymatch.experiments.table import Row, Table
from tinymatch.models.model import scale_of
from tinymatch.recipes import Config, build_model, load_dataset
from tinymatch.recipes.config import DataConfig
from tinymatch.training import Progress, Trainer, fit

TIMED_STEPS = 3


@dataclass(frozen=True)
class Job:
    """One row with one seed."""

    row: Row
    seed: int
    out: Path

    @property
    def config(self) -> Config:
        return self.row.config.replace(seed=self.seed)

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.out / f"{self.row.shares_run_of or self.row.key}-seed{self.seed}")

    @property
    def record(self) -> Path:
        return self.folder.path / f"{self.row.key}.json"

    def result(self) -> dict[str, Any] | None:
        """What `run` measured, if it has been done with these settings."""
        try:
            result: dict[str, Any] = json.loads(self.record.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return result if result.get("settings") == _settings(self.config) else None

    def training_seconds(self) -> float:
        """How long the steps that remain should take, going by a few of them."""
        if not self.row.trained or self.row.shares_run_of:
            return 0
        config, folder = self.config, self.folder
        done: int = folder.to_resume(config).progress["step"] if folder.last.exists() else 0
        if config.run.steps - done <= TIMED_STEPS:
            return 0
        dataset = _dataset(config.data)
        trainer = Trainer(build_model(config, dataset), dataset, config)
        backend.to_host(trainer.step())  # the first step allocates
        trainer.steps_done = config.run.steps // 2  # where co-training is at its average
        started = time.perf_counter()
        backend.to_host(sum(trainer.step() for _ in range(TIMED_STEPS)))
        return (time.perf_counter() - started) / TIMED_STEPS * (config.run.steps - done)

    def run(self) -> None:
        config, folder = self.config, self.folder
        dataset = _dataset(config.data)
        model, progress = build_model(config, dataset), Progress()
        if self.row.trained:
            progress = fit(model, dataset, config, out=folder.path, resume=folder.last.exists())
        model.to(backend.load(config.run.backend))
        result = {
            "cells": [asdict(cell) for cell in self.row.measure(model, dataset, config)],
            "scale": scale_of(model),
            "images_seen": progress.images_seen,
            "seconds": progress.seconds,
            "cpu_seconds": progress.cpu_seconds,
            "backend": config.run.backend,
            "settings": _settings(config),
        }
        folder.path.mkdir(parents=True, exist_ok=True)
        with written_whole(self.record) as file:
            file.write(json.dumps(result).encode())


def jobs_of(table: Table, out: Path) -> list[Job]:
    return [Job(row, seed, out / table.name) for row in table.rows for seed in range(row.seeds)]


def run_jobs(jobs: list[Job]) -> None:
    """Say how long it should take, then do what is not yet done."""
    waiting = [job for job in jobs if job.result() is None]
    minutes = sum(job.training_seconds() for job in waiting) / 60
    print(
        f"{len(jobs) - len(waiting)} of {len(jobs)} runs are done. The rest should train for about "
        f"{minutes:.0f} min, plus validation and testing. Stop and start again whenever you like.",
        file=sys.stderr,
    )
    for job in waiting:
        print(f"{job.row.name}, seed {job.seed}", file=sys.stderr)
        job.run()


def collect(table: Table, out: Path) -> dict[str, Any]:
    """The table as JSON, with each row averaged over the seeds that are done."""
    rows = []
    for row in table.rows:
        jobs = [job for job in jobs_of(table, out) if job.row is row]
        if results := {job.seed: result for job in jobs if (result := job.result())}:
            rows.append(_averaged(row, results))
    return {
        "table": table.name,
        "title": table.title,
        "quantity": table.quantity,
        "columns": list(table.columns),
        "method": table.method,
        "rows": rows,
        "others": [{"name": name, "published": list(values)} for name, values in table.others],
    }


def _averaged(row: Row, results: dict[int, dict[str, Any]]) -> dict[str, Any]:
    # Every seed meets the same episodes, so more seeds do not narrow the interval.
    runs = list(results.values())
    cells = [
        {key: fmean(cell[key] for cell in column) for key in ("value", "low", "high")}
        | {"by_seed": [cell["value"] for cell in column]}
        for column in zip(*(run["cells"] for run in runs), strict=True)
    ]
    means = ("scale", "images_seen", "seconds", "cpu_seconds")
    defaults = Config().flat()
    return {
        "key": row.key,
        "name": row.name,
        "cells": cells,
        "published": list(row.published),
        "departures": row.departures,
        "seeds": list(results) if row.trained else [],
        **{key: fmean(run[key] for run in runs) for key in means},
        "backend": runs[0]["backend"],
        "settings": {k: v for k, v in _settings(row.config).items() if v != defaults[k]},
    }


def _settings(config: Config) -> dict[str, Any]:
    """All that decides a result, which leaves out where it is computed."""
    return config.replace(path="", backend="numpy").flat()


@lru_cache(maxsize=1)
def _dataset(data: DataConfig) -> Dataset[Any]:
    return load_dataset(Config(data=data))
