"""Compile CUDA text with the host's C++ compiler, and run a launch's threads one after another.

That is faithful only to kernels whose threads never speak to each other, and any other fails to
compile here. The compiler reports each kernel's parameter types, and a launch must match them.
In a process that has AddressSanitizer preloaded, the text is compiled with its checks.
"""

import atexit
import ctypes
import functools
import os
import re
import subprocess
import tempfile
from typing import Any

import numpy as np

SANITISING = "asan" in os.environ.get("LD_PRELOAD", "")
_FOLDER = tempfile.TemporaryDirectory()  # it lasts, so that the sanitiser can name a kernel
atexit.register(_FOLDER.cleanup)

_BEFORE = """
#include <math.h>
#define __global__ static
#define __device__ static
static struct { unsigned x; } blockIdx, blockDim, threadIdx;
"""
_AFTER = """
template <class... T, unsigned long... k>
static void call(void (*kernel)(T...), void** arguments, std::index_sequence<k...>) {
  kernel(*(T*)arguments[k]...);
}
template <class... T>
static void run(void (*kernel)(T...), long blocks, long block, bool backwards, void** arguments) {
  blockDim.x = block;
  for (long step = 0; step < blocks * block; step++) {
    long i = backwards ? blocks * block - 1 - step : step;
    blockIdx.x = i / block, threadIdx.x = i % block;
    call(kernel, arguments, std::index_sequence_for<T...>());
  }
}
template <class T> const char* type = nullptr;
template <class T> const char* type<const T*> = type<T*>;
#define NAME(T, name) template <> const char* type<T> = name; \\
                      template <> const char* type<T*> = name "*";
NAME(unsigned char, "uint8") NAME(int, "int32") NAME(long long, "int64")
NAME(float, "float32") NAME(double, "float64")
template <class... T> static const char* parameter(void (*)(T...), int k) {
  const char* types[] = {type<T>..., nullptr};
  return types[k];
}
#define EXPORT(kernel) \\
  extern "C" const char* parameter_##kernel(int k) { return parameter(kernel, k); } \\
  extern "C" void run_##kernel(long blocks, long block, bool backwards, void** arguments) { \\
    run(kernel, blocks, block, backwards, arguments); \\
  }
"""


class CompileException(Exception):
    pass


@functools.cache
def compiled(code: str) -> ctypes.CDLL:
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", code))
    checks = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * SANITISING
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    library = f"{_FOLDER.name}/{hash(code)}.so"
    finished = subprocess.run(
        ["c++", "-std=c++14", "-O1", *checks, "-shared", "-fPIC", "-xc++", "-", "-o", library],
        input=f"#include <utility>\n{_BEFORE}{code}{_AFTER}{exports}",
        text=True,
        capture_output=True,
        env=environment,
    )
    if finished.returncode:
        raise CompileException(finished.stderr)
    return ctypes.CDLL(library)


class Kernel:
    def __init__(self, code: str, name: str) -> None:
        self.name = name
        self.types: list[str] = []
        self._run, parameter = (
            getattr(compiled(code), f"{f}_{name}") for f in ("run", "parameter")
        )
        self._run.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_bool, ctypes.c_void_p
        self._run.restype, parameter.restype = None, ctypes.c_char_p
        while found := parameter(len(self.types)):
            self.types.append(found.decode())

    def __call__(
        self,
        grid: tuple[int],
        block: tuple[int],
        arguments: tuple[Any, ...],
        backwards: bool = False,
    ) -> None:
        (blocks,), (threads,) = grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024):
            raise ValueError(f"{self.name}: CUDA refuses {blocks} blocks of {threads} threads.")
        given = [_type_of(argument) for argument in arguments]
        if len(given) != len(self.types) or not all(map(_suits, given, self.types)):
            raise TypeError(f"{self.name} takes {self.types}, and was given {given}.")
        # Overrunning a view lands in its base, unseen. So the sanitiser gets arrays of their own.
        own = [a.copy() if SANITISING and isinstance(a, np.ndarray) else a for a in arguments]
        values = [np.array(a.ctypes.data if isinstance(a, np.ndarray) else a) for a in own]
        addresses = np.array([value.ctypes.data for value in values], np.uintp)
        self._run(blocks, threads, backwards, addresses.ctypes.data)
        for argument, copy in zip(arguments, own, strict=True):
            if copy is not argument:
                argument[...] = copy


def _type_of(argument: Any) -> str:
    """As CuPy would pass it: a Python int is 64 bits, and an array is only its first address."""
    if isinstance(argument, np.ndarray):
        plain = argument.flags.c_contiguous and argument.flags.aligned
        return f"{argument.dtype}*" if plain else "a strided or misaligned array"
    if isinstance(argument, np.uintp) and argument == 0:
        return "null"
    return str(np.asarray(argument).dtype)


def _suits(given: str, declared: str) -> bool:
    return given == declared or (given == "null" and declared.endswith("*"))
