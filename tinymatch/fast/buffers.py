"""Reuse memory.

A large new array comes from the operating system, which maps and zeroes it page by page on first
touch. That can cost more than the arithmetic done on it. A training step asks for the same sizes
as the step before, so we keep the blocks and hand them out again.

A block comes back when the last view of its array dies. So a backward closure owns what it
refers to for exactly as long as it lives, and there is nothing to free by hand.
"""

import functools
import math
import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from tinymatch.backend import Array

CACHE_LINE = 64

# By size in bytes, then by the thread that had the block last: its core may still have it in cache.
_idle: defaultdict[int, dict[int, list[memoryview]]] = defaultdict(dict)
_lent: dict[int, tuple[object, list[memoryview], memoryview]] = {}
# What was made from an object, and may be wanted again while that object lives.
kept: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """Like np.empty, in a used block if one is idle."""
    count = math.prod(shape)
    # Powers of two, so that similar shapes share blocks. Pages never touched cost nothing.
    size = 1 << (count * np.dtype(dtype).itemsize - 1).bit_length()
    idle = _idle[size].setdefault(threading.get_ident(), [])
    try:
        block = idle.pop()  # the most recently used
    except IndexError:
        block = _any_block(size)
    owner = np.frombuffer(block, dtype, count)  # every view of it keeps it alive
    watcher = weakref.ref(owner, _take_back)
    _lent[id(watcher)] = watcher, idle, block
    return owner.reshape(shape)


def _any_block(size: int) -> memoryview:
    """Another thread's idle block, or else a new one."""
    for idle in list(_idle[size].values()):
        with suppress(IndexError):
            return idle.pop(0)
    _keep_temporaries()
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :].data


@functools.cache
def _keep_temporaries() -> None:
    """Spare the rest of a step, such as augmentation and the optimiser, its page faults too.

    glibc keeps freed memory up to twice the largest array that it has seen freed. So show it a
    large one, once. The array is never touched, and to other allocators it means nothing.
    """
    np.empty(16 * 2**20, np.uint8)


def _take_back(watcher: object, lent: dict[int, Any] = _lent) -> None:
    _, idle, block = lent.pop(id(watcher))
    idle.append(block)


def empty_like(x: Array) -> Array:
    return empty(x.shape, x.dtype)


def copy(x: Array, dtype: Any = None) -> Array:
    """A contiguous copy of x."""
    out = empty(x.shape, dtype or x.dtype)
    out[...] = x
    return out


def release_buffers() -> None:
    """Give back the memory that the fast engine keeps between steps."""
    kept.clear()
    for by_thread in list(_idle.values()):
        for idle in list(by_thread.values()):
            idle.clear()
