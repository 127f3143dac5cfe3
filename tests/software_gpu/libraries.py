"""What CuPy asks of cuBLAS, cuSOLVER and Thrust for products, solves and sorts, done on the host.

The arguments are the libraries' own, in their order. Their matrices are stored column by column.
"""

import ctypes
import math
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.software_gpu import kernels

BY_LETTER = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}
BY_CUDA_TYPE = {0: np.float32, 1: np.float64, 4: np.complex64, 5: np.complex128}
CUBLAS = SimpleNamespace(
    CUBLAS_OP_N=0,
    CUBLAS_OP_T=1,
    CUBLAS_OP_C=2,
    CUBLAS_GEMM_DEFAULT=-1,
    CUBLAS_GEMM_DEFAULT_TENSOR_OP=99,
    CUBLAS_COMPUTE_32F=68,
    CUBLAS_COMPUTE_32F_PEDANTIC=69,
    CUBLAS_COMPUTE_64F=70,
    CUBLAS_COMPUTE_32F_FAST_TF32=77,
)


def array_at(address, shape, dtype, steps=None):
    """A view of the device's memory. `steps` are its strides, in elements."""
    itemsize = np.dtype(dtype).itemsize
    span = 1 + np.dot(np.subtract(shape, 1), steps) if steps else math.prod(shape)
    memory = (ctypes.c_char * int(span * itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, strides=steps and [s * itemsize for s in steps])


def matrices_at(address, dtype, rows, columns, leading, operation=0, count=1, stride=0):
    """(count, rows, columns), after the operation: as stored, or transposed."""
    steps = {CUBLAS.CUBLAS_OP_N: (1, leading), CUBLAS.CUBLAS_OP_T: (leading, 1)}[operation]
    if leading < max(columns if operation else rows, 1):
        raise ValueError("cuBLAS would refuse a leading dimension shorter than a column.")
    return array_at(address, (count, rows, columns), dtype, (stride, *steps))


def addresses_at(table, count):
    return array_at(table, (count,), np.uintp).tolist()


def to_tf32(x):
    """Round to 10 of float32's 23 bits."""
    return ((x.view(np.int32) + 2**12) & -(2**13)).view(np.float32)


def multiply(dtype, alpha, a, b, beta, c, compute=None):
    """C ← α A B + β C, where CuPy's α is always 1 and its β is 0."""
    if (array_at(alpha, (1,), dtype)[0], array_at(beta, (1,), dtype)[0]) != (1, 0):
        raise NotImplementedError("The software device takes only α = 1 and β = 0.")
    if compute == CUBLAS.CUBLAS_COMPUTE_32F_FAST_TF32:
        a, b = to_tf32(a), to_tf32(b)
    with np.errstate(all="ignore"):
        np.matmul(b.mT, a.mT, out=c.mT)  # the transposes are in NumPy's order


def gemm_strided(
    handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, a_stride, b, b_type, ldb, b_stride,
    beta, c, c_type, ldc, c_stride, count, compute, algorithm,
):  # fmt: skip
    a = matrices_at(a, BY_CUDA_TYPE[a_type], m, k, lda, op_a, count, a_stride)
    b = matrices_at(b, BY_CUDA_TYPE[b_type], k, n, ldb, op_b, count, b_stride)
    c = matrices_at(c, BY_CUDA_TYPE[c_type], m, n, ldc, count=count, stride=c_stride)
    multiply(c.dtype, alpha, a, b, beta, c, compute)


def gemm_ex(
    handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc,
    compute, algorithm,
):  # fmt: skip
    a = matrices_at(a, BY_CUDA_TYPE[a_type], m, k, lda, op_a)
    b = matrices_at(b, BY_CUDA_TYPE[b_type], k, n, ldb, op_b)
    c = matrices_at(c, BY_CUDA_TYPE[c_type], m, n, ldc)
    multiply(c.dtype, alpha, a, b, beta, c, compute)


def gemm_strided_of(
    dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, a_stride, b, ldb, b_stride,
    beta, c, ldc, c_stride, count,
):  # fmt: skip
    a = matrices_at(a, dtype, m, k, lda, op_a, count, a_stride)
    b = matrices_at(b, dtype, k, n, ldb, op_b, count, b_stride)
    c = matrices_at(c, dtype, m, n, ldc, count=count, stride=c_stride)
    multiply(dtype, alpha, a, b, beta, c)


def gemm_batched(dtype, handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
    for left, right, out in zip(*(addresses_at(table, count) for table in (a, b, c)), strict=True):
        left = matrices_at(left, dtype, m, k, lda, op_a)
        right = matrices_at(right, dtype, k, n, ldb, op_b)
        multiply(dtype, alpha, left, right, beta, matrices_at(out, dtype, m, n, ldc))


def _lapack(name, matrix):
    from scipy.linalg import get_lapack_funcs  # slow to import, and few runs solve anything

    return get_lapack_funcs(name, [matrix])


def getrf(dtype, handle, m, n, a, lda, workspace, pivots, status):
    """A ← its LU factors."""
    (a,) = matrices_at(a, dtype, m, n, lda)
    a[...], swaps, outcome = _lapack("getrf", a)(a)
    array_at(pivots, (n,), np.int32)[:], array_at(status, (1,), np.int32)[:] = swaps, outcome


def getrs(dtype, handle, operation, n, columns, a, lda, pivots, b, ldb, status):
    """B ← A⁻¹ B, from those factors."""
    (a,), (b,) = matrices_at(a, dtype, n, n, lda), matrices_at(b, dtype, n, columns, ldb)
    b[...], outcome = _lapack("getrs", a)(a, array_at(pivots, (n,), np.int32), b, operation)
    array_at(status, (1,), np.int32)[:] = outcome


def getrf_batched(dtype, handle, n, table, lda, pivots, statuses, count):
    for k, a in enumerate(addresses_at(table, count)):
        getrf(dtype, handle, n, n, a, lda, None, pivots + 4 * n * k, statuses + 4 * k)


def getrs_batched(dtype, handle, op, n, columns, a_table, lda, pivots, b_table, ldb, status, count):
    pairs = zip(addresses_at(a_table, count), addresses_at(b_table, count), strict=True)
    for k, (a, b) in enumerate(pairs):
        getrs(dtype, handle, op, n, columns, a, lda, pivots + 4 * n * k, b, ldb, status)


def sort(dtype, data, keys, shape, descending=False):
    if descending:
        raise NotImplementedError("The software device sorts only upwards.")
    array_at(data, tuple(shape), dtype).sort()


def argsort(dtype, order, data, keys, shape, descending=False):
    if descending:
        raise NotImplementedError("The software device sorts only upwards.")
    values = array_at(data, tuple(shape), dtype)
    array_at(order, values.shape, np.intp)[...] = values.argsort(kind="stable")


def _offer_cublas_itself(device):
    """Whoever loads cuBLAS by name is given cublas.c, which hands each product back to us."""
    from cuda import pathfinder

    def product(*arguments):
        arguments, scalars = list(arguments), []
        for place in 6, 15:  # α and β are read at once, even in a capture
            scalars.append(array_at(arguments[place], (1,), BY_CUDA_TYPE[arguments[8]]).copy())
            arguments[place] = scalars[-1].ctypes.data
        try:
            device.submit(lambda: (gemm_strided(*arguments), scalars))
        except ValueError:
            return 7  # CUBLAS_STATUS_INVALID_VALUE
        return 0

    number, address = ctypes.c_int, ctypes.c_void_p
    matrix = address, number, number, ctypes.c_longlong
    types = address, *[number] * 5, address, *matrix * 2, address, *matrix, *[number] * 3
    callback, load = ctypes.CFUNCTYPE(number, *types)(product), pathfinder.load_nvidia_dynamic_lib

    def load_ours(name):
        if name != "cublas":
            return load(name)
        file = kernels.library(
            Path(__file__).with_name("cublas.c").read_text("utf-8"), device.cache
        )
        address.in_dll(ctypes.CDLL(file), "product").value = ctypes.cast(callback, address).value
        return SimpleNamespace(abs_path=file)

    pathfinder.load_nvidia_dynamic_lib = load_ours


def connect(device):
    """CuPy imports the first two libraries when it needs them, and will find these."""
    from cupy_backends.cuda import libs

    def launched(function, *first):
        def call(*arguments):
            if device.capture is not None:
                raise NotImplementedError("CuPy calls no such library during a capture.")
            device.submit(partial(function, *first, *arguments))

        return call

    def answer(value, *arguments):
        return value

    cublas = vars(CUBLAS) | {
        "create": partial(answer, 1),
        "destroy": partial(answer, None),
        "getVersion": partial(answer, 120901),
        "gemmEx": launched(gemm_ex),
        "gemmStridedBatchedEx": launched(gemm_strided),
    }
    cusolver = {"create": partial(answer, 1), "destroy": partial(answer, None)}
    for letter, dtype in BY_LETTER.items():
        cublas[f"{letter}gemmBatched"] = launched(gemm_batched, dtype)
        cublas[f"{letter}gemmStridedBatched"] = launched(gemm_strided_of, dtype)
        cublas[f"{letter}getrfBatched"] = launched(getrf_batched, dtype)
        cublas[f"{letter}getrsBatched"] = launched(getrs_batched, dtype)
        cusolver[f"{letter}getrf_bufferSize"] = partial(answer, 1)
        cusolver[f"{letter}getrf"] = launched(getrf, dtype)
        cusolver[f"{letter}getrs"] = launched(getrs, dtype)
    for name, contents in ("cublas", cublas), ("cusolver", cusolver):
        library = sys.modules[f"{libs.__name__}.{name}"] = SimpleNamespace(**contents)
        setattr(libs, name, library)

    _offer_cublas_itself(device)
    from cupy.cuda import thrust

    thrust.sort, thrust.argsort = launched(sort), launched(argsort)
