"""Send NumPy's heavy matrix products through SciPy's BLAS.

Pyodide's NumPy is built without a BLAS, and multiplies matrices with three plain loops. Its SciPy
has one. `install` puts `matmul` below behind both `a @ b` and `np.matmul`, so that the fast engine,
the textbook layers and a reader's own code all gain, and none of them needs to know.
"""

import ctypes
from typing import Any

import numpy as np

# Multiplications in each matrix product of a stack, and in all. Below these, calling BLAS costs
# more than it saves.
LEAST_EACH, LEAST_IN_ALL = 40_000, 250_000
GEMM = {np.dtype(np.float32): "sgemm", np.dtype(np.float64): "dgemm"}
IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

plain_matmul, plain_operator = np.matmul, np.ndarray.__matmul__


def is_heavy(a: Any, b: Any) -> bool:
    """Whether these are well-matched stacks of float matrices, large enough to repay BLAS."""
    return (
        type(a) is type(b) is np.ndarray
        and a.ndim > 1 < b.ndim
        and max(a.size * b.shape[-1], b.size * a.shape[-2]) >= LEAST_IN_ALL
        and a.shape[-2] * a.shape[-1] * b.shape[-1] >= LEAST_EACH
        and a.shape[-2] > 1 < b.shape[-1]
        and a.shape[-1] == b.shape[-2]
        and a.dtype in GEMM
        and b.dtype in GEMM
    )


def product(a: Any, b: Any) -> Any:
    """a @ b, one matrix of the stack at a time."""
    from scipy.linalg import blas

    dtype = np.result_type(a, b)
    gemm = getattr(blas, GEMM[dtype])
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    out = np.empty((*stack, a.shape[-2], b.shape[-1]), dtype)
    # BLAS stores by columns, so it is asked for outᵀ = bᵀ aᵀ, which is the same memory.
    (left, turn_left), (right, turn_right) = (_transposed(x, stack, dtype) for x in (b, a))
    for i in np.ndindex(stack):
        gemm(1.0, left[i], right[i], 0.0, out[i].T, turn_left, turn_right, overwrite_c=True)
    return out


def _transposed(x: Any, stack: tuple[int, ...], dtype: Any) -> tuple[Any, bool]:
    """xᵀ for BLAS: matrices that lie by columns, and whether it has yet to transpose them."""
    x = np.broadcast_to(x.astype(dtype, copy=False), (*stack, *x.shape[-2:]))
    return (x, True) if x.strides[-2] < x.strides[-1] else (x.swapaxes(-1, -2), False)


def matmul(a: Any, b: Any, /, out: Any = None, **options: Any) -> Any:
    """np.matmul. Whatever is light, unusual or mistaken is left to NumPy itself."""
    if options or not is_heavy(a, b):
        return plain_matmul(a, b, out, **options)
    result = product(a, b)
    if out is None:
        return result
    if type(out) is not np.ndarray or (out.shape, out.dtype) != (result.shape, result.dtype):
        return plain_matmul(a, b, out)
    out[...] = result
    return out


def _operator(a: Any, b: Any) -> Any:
    return product(a, b) if is_heavy(a, b) else plain_operator(a, b)


def install() -> None:
    """Python lets no one assign to a compiled type, so lift that flag for one assignment."""
    words = (ctypes.c_ulong * 32).from_address(id(np.ndarray))
    flags = list(words).index(np.ndarray.__flags__)
    words[flags] &= ~IMMUTABLE
    np.ndarray.__matmul__ = _operator
    words[flags] |= IMMUTABLE
    np.matmul = matmul
