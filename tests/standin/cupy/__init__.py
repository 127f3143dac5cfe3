"""A strict stand-in for CuPy, so that the GPU path is tested where there is no GPU.

It computes with NumPy, but its arrays are not NumPy's: they refuse to be converted or mixed. It
offers only the names and keywords below, which test_real_cupy.py looks up in the real CuPy. It
counts operations, each of which would be a kernel launch or a few, and copies in each direction.
"""

from collections import Counter
from types import SimpleNamespace

import numpy as _np
from scipy.special import ndtr as _ndtr

counts = Counter()  # "operations", "to_host", "to_device"

# name: the keywords that may be passed
FUNCTIONS = {
    "arange": "dtype", "broadcast_to": "", "clip": "out", "concatenate": "axis", "empty": "dtype",
    "empty_like": "dtype", "eye": "dtype", "full": "dtype", "ones": "dtype", "ones_like": "dtype",
    "sort": "axis", "stack": "axis", "take": "axis", "tile": "", "where": "", "zeros": "dtype",
    "zeros_like": "dtype",
}  # fmt: skip
UFUNCS = ("abs", "add", "exp", "floor", "isfinite", "log", "maximum", "minimum", "sqrt", "tanh")
METHODS = {
    "all": "axis", "any": "axis", "argmax": "axis", "astype": "copy", "clip": "", "copy": "",
    "fill": "", "max": "axis keepdims", "mean": "axis keepdims", "min": "axis keepdims",
    "ravel": "", "reshape": "", "sum": "axis keepdims", "swapaxes": "", "transpose": "",
    "var": "axis keepdims",
}  # fmt: skip
_VIEWS = {"broadcast_to", "ravel", "reshape", "swapaxes", "transpose", "empty", "empty_like"}


def is_available():
    return True


# What the benchmarks ask of a device, so that they too can be tried with no GPU.
__version__ = "stand-in"
cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        deviceSynchronize=lambda: None,
        getDeviceProperties=lambda device: {"name": b"none (the stand-in, on the CPU)"},
    )
)


def get_default_memory_pool():
    return SimpleNamespace(total_bytes=lambda: float("nan"))


class ndarray:
    __array_ufunc__ = None  # NumPy's operators and functions must not take one of these
    __hash__ = None

    def __init__(self, data):
        self._data = _np.asarray(data)  # a reduction gives a 0-d array, never a scalar

    imag = property(lambda self: ndarray(self._data.imag))
    shape = property(lambda self: self._data.shape)
    dtype = property(lambda self: self._data.dtype)
    ndim = property(lambda self: self._data.ndim)
    size = property(lambda self: self._data.size)
    T = property(lambda self: ndarray(self._data.T))

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __len__(self):
        return len(self._data)

    def __getitem__(self, index):
        result = self._data[_unwrap(index)]
        counts["operations"] += not _np.may_share_memory(result, self._data)
        return ndarray(result)

    def __setitem__(self, index, value):
        counts["operations"] += 1
        self._data[_unwrap(index)] = _unwrap(value)

    def get(self):
        counts["to_host"] += 1
        return self._data.copy()

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return repr(self.get())


def asarray(x, dtype=None):
    if isinstance(x, ndarray):
        return x if dtype in (None, x.dtype) else x.astype(dtype)
    counts["to_device"] += 1
    return ndarray(_np.array(x, dtype))


def _unwrap(x):
    if isinstance(x, _np.ndarray):
        raise TypeError("A NumPy array met a CuPy array. Move it with cupy.asarray first.")
    if isinstance(x, list | tuple):
        return type(x)(map(_unwrap, x))
    return x._data if isinstance(x, ndarray) else x


def _strict(name, function, keywords=""):
    def call(*args, **kwargs):
        if unknown := kwargs.keys() - keywords.split():
            raise TypeError(f"The stand-in's {name} takes no {unknown}.")
        counts["operations"] += name not in _VIEWS
        result = function(*_unwrap(args), **{k: _unwrap(v) for k, v in kwargs.items()})
        return result if result is None or result is NotImplemented else ndarray(result)

    return call


for _name, _keywords in FUNCTIONS.items():
    globals()[_name] = _strict(_name, getattr(_np, _name), _keywords)
for _name in UFUNCS:
    globals()[_name] = _strict(_name, getattr(_np, _name), "out")
special = SimpleNamespace(ndtr=_strict("ndtr", _ndtr))  # stands in for cupyx.scipy.special
for _name in "add", "maximum":
    globals()[_name].at = _strict(f"{_name}.at", getattr(_np, _name).at)
linalg = SimpleNamespace(solve=_strict("solve", _np.linalg.solve))
for _name, _keywords in METHODS.items():
    setattr(ndarray, _name, _strict(_name, getattr(_np.ndarray, _name), _keywords))

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "pow", "and", "or")
for _name in (
    *(form + name for name in _ARITHMETIC for form in ("", "r", "i")),
    *("matmul", "rmatmul", "neg", "invert", "eq", "ne", "lt", "le", "gt", "ge"),
):
    setattr(ndarray, f"__{_name}__", _strict(_name, getattr(_np.ndarray, f"__{_name}__")))
