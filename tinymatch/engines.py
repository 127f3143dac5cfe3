"""Which code runs a model's convolutions: the textbook layers, or their equals in fast/."""

from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import TypeVar

import numpy as np

from tinymatch import fast
from tinymatch.errors import TinymatchError
from tinymatch.layers import Layer
from tinymatch.models.inputs import module_of as module_of

AnyLayer = TypeVar("AnyLayer", bound=Layer)


def is_fast(engine: str, xp: ModuleType) -> bool:
    if engine not in ("auto", "fast", "reference"):
        raise TinymatchError(f"engine must be auto, fast or reference, not {engine!r}.")
    if engine == "fast" and xp is not np:
        raise TinymatchError(
            "The fast engine is made of CPU threads and caches, and cannot run on CuPy. "
            "Leave --engine out."
        )
    return engine != "reference" and xp is np


def on_engine(model: AnyLayer, engine: str = "auto") -> AnyLayer:
    """The model itself, or a fast one that shares its parameters."""
    return fast.accelerate(model) if is_fast(engine, module_of(model)) else model


def cores_for(model: Layer, engine: str = "auto") -> AbstractContextManager[object]:
    """While this is held, the fast engine's threads have the cores, and BLAS's do not compete."""
    return fast.one_blas_thread() if is_fast(engine, module_of(model)) else nullcontext()
