"""Try CuPy code with no GPU. With this folder on PYTHONPATH, any program gets the stand-in."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).parent


@contextmanager
def as_cupy() -> Iterator[ModuleType]:
    """While this is held, `import cupy` gives a new strict stand-in, whose counts are zero."""
    spec = importlib.util.spec_from_file_location("cupy", FOLDER / "cupy/__init__.py")
    assert spec and spec.loader
    cupy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(cupy)
    modules = {"cupy": cupy, "cupyx.scipy.special": cupy.special}
    real = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield cupy
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(real)
