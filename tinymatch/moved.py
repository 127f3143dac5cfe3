"""Released import paths whose contents now live elsewhere. Importing this makes them work."""

import importlib
import sys
from functools import partial
from types import ModuleType
from typing import Any

# The old path: the modules that hold its names. All are under tinymatch.
HOMES = {
    "answers": ["prediction.answers"],
    "classifier": ["prediction.classifier"],
    "sheet": ["prediction.sheet"],
    "training.building": ["recipes.building"],
    "training.checkpoints": ["checkpoints.format"],
    "training.config": ["recipes.config"],
    "training.datasets": ["recipes.datasets", "checkpoints.format"],
    "training.engine": ["engines"],
    "training.evaluation": [
        "evaluation.accuracy", "evaluation.episodes", "models.inputs", "models.task"
    ],
    "training.experiment": ["training.whole_run"],
    "training.presets": ["recipes.presets"],
    "training.run_folder": ["checkpoints.run_folder"],
    "training.settings": ["recipes.fields"],
    "training.starting": ["checkpoints.starting"],
}  # fmt: skip


def _find(old: str, name: str) -> Any:
    if name == "__all__" or not name.startswith("__"):  # tools probe every module for dunders
        homes = [vars(importlib.import_module(f"tinymatch.{home}")) for home in HOMES[old]]
        if name == "__all__":
            return [name for home in homes for name in home if not name.startswith("_")]
        for home in homes:
            if name in home:
                return home[name]
    raise AttributeError(f"module 'tinymatch.{old}' has no attribute {name!r}")


for _old in HOMES:
    _module = sys.modules[f"tinymatch.{_old}"] = ModuleType(f"tinymatch.{_old}")
    vars(_module)["__getattr__"] = partial(_find, _old)
    _parent, _, _child = _module.__name__.rpartition(".")
    setattr(importlib.import_module(_parent), _child, _module)
