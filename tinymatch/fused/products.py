"""`a @ b` by a direct call to cuBLAS, since CuPy refuses to make its own in a recording."""

import ctypes
import functools
import math
from ctypes import c_longlong, c_size_t, c_void_p
from types import ModuleType
from typing import Any

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array

WORKSPACE = 32 * 2**20  # bytes. With this much of its own, cuBLAS allocates nothing in a recording.
_TYPES = {"f": 0, "d": 1, "F": 4, "D": 5}  # cudaDataType, by NumPy's letter
_SINGLE, _DOUBLE, _TF32 = 68, 70, 77  # cublasComputeType_t


def matmul(a: Array, b: Array) -> Array:
    """NumPy's a @ b, for matrices of floats and stacks of them. Anything else is left to CuPy."""
    xp, dtype = backend.of(a), np.result_type(a.dtype, b.dtype)
    matrices = min(a.ndim, b.ndim) >= 2 and a.shape[-1] == b.shape[-2] and a.size and b.size
    if not matrices or dtype.char not in _TYPES:
        return xp.matmul(a, b)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (m, k), n = a.shape[-2:], b.shape[-1]
    out = xp.empty((*stack, m, n), dtype)
    (a, turn_a, lead_a), (b, turn_b, lead_b) = (_operand(x, stack, dtype) for x in (a, b))

    def described(x: Array, leading: int, step: int) -> tuple[Any, ...]:
        return c_void_p(x.data.ptr), _TYPES[dtype.char], leading, c_longlong(step // x.itemsize)

    one, zero = (np.array(value, dtype).tobytes() for value in (1, 0))
    tf32 = dtype == np.float32 and backend.allows_tf32(xp)
    # cuBLAS keeps a matrix column by column. So it reads our a as aᵀ, and is asked for bᵀ aᵀ.
    _call(
        "cublasGemmStridedBatchedEx", _on_current_stream(xp), turn_b, turn_a, n, m, k,
        one, *described(b, lead_b, b.strides[0]), *described(a, lead_a, a.strides[0]),
        zero, *described(out, n, m * n * out.itemsize), math.prod(stack),
        _TF32 if tf32 else _SINGLE if dtype.char in "fF" else _DOUBLE, -1,
    )  # fmt: skip
    return out


def _operand(x: Array, stack: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Array, bool, int]:
    """x as (matrices, rows, columns); whether it lies by columns; and the step between lines."""
    xp, (rows, columns) = backend.of(x), x.shape[-2:]
    x = xp.broadcast_to(x.astype(dtype, copy=False), (*stack, rows, columns))
    x = x.reshape(-1, rows, columns)
    between, down, across = (stride // x.itemsize for stride in x.strides)
    if between >= 0 and across == 1 and down >= columns:
        return x, False, down
    if between >= 0 and down == 1 and across >= rows:
        return x, True, across
    return x.copy(), False, columns


def _on_current_stream(xp: ModuleType) -> c_void_p:
    handle, workspace = _handle(xp, xp.cuda.runtime.getDevice())
    _call("cublasSetStream_v2", handle, c_void_p(xp.cuda.get_current_stream().ptr))
    _call("cublasSetWorkspace_v2", handle, c_void_p(workspace.ptr), c_size_t(WORKSPACE))
    return handle


@functools.cache
def _handle(xp: ModuleType, device: int) -> tuple[c_void_p, Any]:
    handle = c_void_p()
    _call("cublasCreate_v2", ctypes.byref(handle))
    return handle, xp.cuda.Memory(WORKSPACE)


@functools.cache
def _library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib  # It comes with CuPy.

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise (MemoryError if status == 3 else OSError)(f"{name} failed with status {status}.")
