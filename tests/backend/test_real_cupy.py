"""Whatever the stand-in offers, the real CuPy must have. It imports without a device."""

import inspect
import re

import pytest

from tinymatch import backend

cupy = pytest.importorskip("cupy", reason="CuPy is not installed")


def keywords_of(function):
    try:
        return set(inspect.signature(function).parameters)
    except ValueError:  # compiled: the signature is the docstring's first line
        return set(re.findall(r"\w+", function.__doc__.strip().splitlines()[0]))


def test_functions_and_their_keywords(standin):
    for name, keywords in (standin.FUNCTIONS | {"asarray": "dtype", "is_available": ""}).items():
        assert set(keywords.split()) <= keywords_of(getattr(cupy, name)), name


def test_ufuncs(standin):
    for name in standin.UFUNCS:
        assert isinstance(getattr(cupy, name), cupy.ufunc), name
    assert all(map(callable, (cupy.add.at, cupy.maximum.at, cupy.linalg.solve)))


def test_array_methods_and_their_keywords(standin):
    for name in vars(standin.ndarray).keys() - {"__module__", "__dict__", "__weakref__"}:
        if name not in ("__firstlineno__", "__static_attributes__"):
            assert hasattr(cupy.ndarray, name), name
    for name, keywords in standin.METHODS.items():
        assert set(keywords.split()) <= keywords_of(getattr(cupy.ndarray, name)), name


def test_the_kernel_and_tf32_interfaces(standin):
    assert "code" in cupy.RawModule.__doc__.splitlines()[0]
    assert callable(cupy.RawModule.get_function)
    assert {"grid", "block", "args"} <= keywords_of(cupy.RawKernel.__call__)
    for name, value in vars(standin._core._routines_linalg).items():
        assert getattr(cupy._core._routines_linalg, name) == value
    with backend.tf32(cupy, allowed=False):  # to allow it, CuPy would ask the device
        assert cupy._core.get_compute_type("f") == cupy._core._routines_linalg.COMPUTE_TYPE_DEFAULT
