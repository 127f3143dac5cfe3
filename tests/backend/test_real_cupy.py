"""Whatever the stand-in offers, the real CuPy must have. It imports without a device."""

import inspect
import re

import pytest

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
