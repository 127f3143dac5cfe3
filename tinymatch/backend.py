"""NumPy or CuPy. This is the only file that imports cupy.

There is no global switch: code asks `of(x)` which module its input belongs to.
"""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from tinymatch.errors import TinymatchError

Array: TypeAlias = Any  # a numpy.ndarray or a cupy.ndarray

_INSTALL = 'pip install "cupy-cuda12x[ctk]"   (or cupy-cuda13x[ctk] for a CUDA 13 driver)'


def of(x: Array) -> ModuleType:
    """The array module that x belongs to."""
    cupy = sys.modules.get("cupy")  # if nobody has imported CuPy, x cannot be one of its arrays
    return cupy if cupy is not None and isinstance(x, cupy.ndarray) else np


def special(x: Array) -> ModuleType:
    """SciPy's special functions, or CuPy's copy of them: those that take x."""
    return importlib.import_module("scipy.special" if of(x) is np else "cupyx.scipy.special")


def load(name: str) -> ModuleType:
    """The array module called "numpy" or "cupy"."""
    if name == "numpy":
        return np
    if name != "cupy":
        raise TinymatchError(f"Unknown backend {name!r}: choose numpy or cupy.")
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            raise TinymatchError(f"CuPy is not installed. Install it with: {_INSTALL}") from None
        raise TinymatchError(f"CuPy failed to load ({error}). Reinstall it: {_INSTALL}") from None
    if not cupy.is_available():
        raise TinymatchError(
            "CuPy is installed but finds no CUDA device. Use --backend numpy, or check that "
            f"nvidia-smi lists a GPU and that the package suits its driver: {_INSTALL}"
        )
    module: ModuleType = cupy
    return module


@contextmanager
def tf32(xp: ModuleType, allowed: bool = True) -> Iterator[None]:
    """While this is held, a GPU's float32 products may (or may not) round their factors to TF32."""
    if xp is np:
        yield
        return
    # CuPy reads its public switch, CUPY_TF32, only once. This is what that switch sets.
    core, kinds = xp._core, xp._core._routines_linalg
    before = core.get_compute_type(np.float32)
    wanted = kinds.COMPUTE_TYPE_TF32 if allowed else kinds.COMPUTE_TYPE_DEFAULT
    core.set_compute_type(np.float32, wanted)
    try:
        yield
    finally:
        core.set_compute_type(np.float32, before)


def to_host(x: Array) -> Array:
    """x as a NumPy array. On a GPU this waits for all queued work, so do it rarely."""
    return np.asarray(x) if of(x) is np else x.get()


def move(x: Array, xp: ModuleType) -> Array:
    """x as an array of the module xp, copied only if it lives elsewhere."""
    return to_host(x) if xp is np else xp.asarray(x)
