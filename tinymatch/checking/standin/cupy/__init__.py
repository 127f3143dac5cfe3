"""A strict stand-in for CuPy, so that the GPU path is tested where there is no GPU.

It computes with NumPy, but its arrays are not NumPy's: they refuse to be converted or mixed. It
offers only the names and keywords below, which the tests look up in the real CuPy. It
counts operations, the launches that CuPy would make of them, and copies in each direction. CUDA
kernels are compiled for the host, and TF32 is emulated.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as _np
from scipy.special import ndtr as _ndtr

counts: Counter[str] = Counter()  # "operations", "launches", "to_host", "to_device"
threads_run_backwards = False  # a kernel's results must not depend on the order of its threads

# name: the keywords that may be passed
FUNCTIONS = {
    "arange": "dtype", "broadcast_to": "", "clip": "out", "concatenate": "axis", "empty": "dtype",
    "empty_like": "dtype", "eye": "dtype", "full": "dtype", "ones": "dtype", "ones_like": "dtype",
    "sort": "axis", "stack": "axis", "take": "axis", "tile": "", "where": "", "zeros": "dtype",
    "zeros_like": "dtype", "ascontiguousarray": "dtype",
}  # fmt: skip
UFUNCS = (
    "abs", "add", "exp", "floor", "isfinite", "log", "maximum", "minimum", "multiply", "sqrt",
    "tanh",
)  # fmt: skip
METHODS = {
    "all": "axis", "any": "axis", "argmax": "axis", "astype": "copy", "clip": "", "copy": "",
    "fill": "", "max": "axis keepdims", "mean": "axis keepdims", "min": "axis keepdims",
    "ravel": "", "reshape": "", "sum": "axis keepdims", "swapaxes": "", "transpose": "",
    "var": "axis keepdims", "view": "",
}  # fmt: skip
_VIEWS = {"ascontiguousarray", "broadcast_to", "ravel", "reshape", "swapaxes", "transpose", "view"}
_UNWRITTEN = {"empty", "empty_like"}


def is_available() -> bool:
    return True


# What the benchmarks ask of a device, so that they too can be tried with no GPU.
__version__ = "stand-in"
cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        deviceSynchronize=lambda: None,
        getDeviceProperties=lambda device: {"name": b"none (the stand-in, on the CPU)"},
    )
)


def get_default_memory_pool() -> SimpleNamespace:
    return SimpleNamespace(total_bytes=lambda: float("nan"))


class RawModule:
    def __init__(self, code: str) -> None:
        self._code = code

    def get_function(self, name: str) -> Callable[..., None]:
        from tinymatch.checking.standin.host_kernels import Kernel

        kernel = Kernel(self._code, name)

        def launch(grid: tuple[int], block: tuple[int], args: tuple[Any, ...]) -> None:
            counts.update(["operations", "launches"])
            kernel(grid, block, _unwrap(args), threads_run_backwards)

        return launch


# The switch behind CUPY_TF32.
_compute_types: dict[Any, int] = {}
_core = SimpleNamespace(
    get_compute_type=lambda dtype: _compute_types.get(_np.dtype(dtype), 1),
    set_compute_type=lambda dtype, kind: _compute_types.update({_np.dtype(dtype): kind}),
    _routines_linalg=SimpleNamespace(COMPUTE_TYPE_DEFAULT=1, COMPUTE_TYPE_TF32=7),
)


def _matmul(a: Any, b: Any) -> Any:
    """TF32 rounds each factor to 10 of float32's 23 bits. CuPy never uses it for stacks."""
    tf32 = _core.get_compute_type(_np.float32) == _core._routines_linalg.COMPUTE_TYPE_TF32
    if tf32 and a.dtype == b.dtype == _np.float32 and max(a.ndim, b.ndim) == 2:
        a, b = (((x.view(_np.int32) + 2**12) & -(2**13)).view(_np.float32) for x in (a, b))
    return a @ b


class ndarray:
    __array_ufunc__ = None  # NumPy's operators and functions must not take one of these

    def __init__(self, data: Any) -> None:
        self._data = _np.asarray(data)  # a reduction gives a 0-d array, never a scalar

    shape = property(lambda self: self._data.shape)
    dtype = property(lambda self: self._data.dtype)
    ndim = property(lambda self: self._data.ndim)
    size = property(lambda self: self._data.size)
    flags = property(lambda self: self._data.flags)
    imag = property(lambda self: ndarray(self._data.imag))
    T = property(lambda self: ndarray(self._data.T))

    def __array__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: Any) -> "ndarray":
        result = self._data[_unwrap(index)]
        if not _np.may_share_memory(result, self._data):
            counts.update(["operations", "launches"])
        return ndarray(result)

    def __iter__(self) -> Iterator["ndarray"]:
        return (self[k, ...] for k in range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        counts.update(["operations", "launches"])
        self._data[_unwrap(index)] = _unwrap(value)

    def get(self) -> Any:
        counts["to_host"] += 1
        return self._data.copy()

    def __bool__(self) -> bool:
        return bool(self.get())

    def __float__(self) -> float:
        return float(self.get())

    def __int__(self) -> int:
        return int(self.get())

    def __format__(self, spec: str) -> str:
        return format(self.get(), spec)

    def __repr__(self) -> str:
        return repr(self.get())


def asarray(x: Any, dtype: Any = None) -> Any:
    if isinstance(x, ndarray):
        return x if dtype in (None, x.dtype) else _strict("astype", _np.ndarray.astype)(x, dtype)
    counts["to_device"] += 1
    return ndarray(_np.array(x, dtype))


def _unwrap(x: Any) -> Any:
    if isinstance(x, _np.ndarray):
        raise TypeError("A NumPy array met a CuPy array. Move it with cupy.asarray first.")
    if isinstance(x, list | tuple):
        return type(x)(map(_unwrap, x))
    return x._data if isinstance(x, ndarray) else x


def _launches(name: str, args: tuple[Any, ...]) -> int:
    """How many kernels CuPy starts for an operation, or more where that depends on its size."""
    if name in ("concatenate", "stack"):  # a copy for each; over eight small ones would share one
        return len(args[0])
    if name == "matmul" and max(x.ndim for x in args) <= 2:
        return 1 + sum(not x.flags.forc for x in args)  # cuBLAS can transpose, but not skip
    if name == "matmul":  # a stack is made contiguous, and broadcasting takes tables of pointers
        broadcast: bool = args[0].shape[:-2] != args[1].shape[:-2]
        return 1 + sum(not x.flags.c_contiguous for x in args) + 3 * broadcast
    return {"eye": 2, "mean": 2, "var": 3}.get(name, 1)


def _strict(name: str, function: Callable[..., Any], keywords: str = "") -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if unknown := kwargs.keys() - keywords.split():
            raise TypeError(f"The stand-in's {name} takes no {unknown}.")
        first, args = args[0], _unwrap(args)
        result = function(*args, **{k: _unwrap(v) for k, v in kwargs.items()})
        if name in _UNWRITTEN:  # so that reading what nothing wrote shows
            result.fill(_np.nan if result.dtype.kind in "fc" else 1)
        elif name not in _VIEWS or not _np.may_share_memory(result, args[0]):
            counts.update(operations=1, launches=_launches(name, args))
        if isinstance(first, ndarray) and result is first._data:
            return first  # `x += y` leaves x the same object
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
    *("rmatmul", "neg", "invert", "eq", "ne", "lt", "le", "gt", "ge"),
):
    setattr(ndarray, f"__{_name}__", _strict(_name, getattr(_np.ndarray, f"__{_name}__")))
for _name, _method in ("__matmul__", _strict("matmul", _matmul)), ("__hash__", None):
    setattr(ndarray, _name, _method)
