"""NumPy or CuPy. This is the only file that imports cupy.

There is no global switch: code asks `of(x)` which module its input belongs to.
"""

import importlib
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from tinymatch.errors import TinymatchError

Array: TypeAlias = Any  # a numpy.ndarray or a cupy.ndarray

_PACKAGES = '"cupy-cuda13x[ctk]", or "cupy-cuda12x[ctk]" if nvidia-smi shows CUDA 12'


def of(x: Array) -> ModuleType:
    """The array module that x belongs to."""
    cupy = sys.modules.get("cupy")  # if nobody has imported CuPy, x cannot be one of its arrays
    return cupy if cupy is not None and isinstance(x, cupy.ndarray) else np


def normal_cdf(x: Array) -> Array:
    """Φ(x). A complex x is a complex step, a + iε b with a tiny ε, such as MAML takes."""
    xp = of(x)
    ndtr = importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special").ndtr
    if xp is np or x.dtype.kind != "c":
        return ndtr(x)
    # CuPy's takes only real numbers. Φ(a + iε b) = Φ(a) + iε b Φ′(a) + O(ε²).
    slope = xp.exp(-0.5 * x.real * x.real) / math.sqrt(2 * math.pi)
    return ndtr(x.real) + 1j * (x.imag * slope)


def add_at(target: Array, places: Array, values: Array) -> None:
    """target[places] += values, where a place that is named twice gains both values."""
    xp = of(target)
    if xp is np or target.dtype.kind != "c":
        xp.add.at(target, places, values)
    else:  # CuPy's takes only real numbers
        xp.add.at(target.real, places, values.real)
        xp.add.at(target.imag, places, values.imag)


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
            raise TinymatchError(f"CuPy is not installed. Use pip install {_PACKAGES}.") from None
        raise TinymatchError(
            f"CuPy is installed but failed to load ({error}). Do not install a second one over "
            f"it. Uninstall each that `pip list` shows, and then pip install {_PACKAGES}."
        ) from None
    if not cupy.is_available():
        raise TinymatchError(
            "CuPy is installed but finds no CUDA device. Check that nvidia-smi lists a GPU (on "
            "Colab, choose a GPU runtime), or use --backend numpy."
        )
    module: ModuleType = cupy
    return module


def device_name(xp: ModuleType) -> str:
    if xp is np:
        return "the CPU"
    name: bytes = xp.cuda.runtime.getDeviceProperties(xp.cuda.runtime.getDevice())["name"]
    return name.decode()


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


def allows_tf32(cupy: ModuleType) -> bool:
    kinds = cupy._core._routines_linalg
    return bool(cupy._core.get_compute_type(np.float32) == kinds.COMPUTE_TYPE_TF32)


def to_host(x: Array) -> Array:
    """x as a NumPy array. On a GPU this waits for all queued work, so do it rarely."""
    return np.asarray(x) if of(x) is np else x.get()


def move(x: Array, xp: ModuleType) -> Array:
    """x as an array of the module xp, copied only if it lives elsewhere."""
    return to_host(x) if xp is np else xp.asarray(x)
