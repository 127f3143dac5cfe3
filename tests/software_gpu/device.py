"""The device itself: its memory, its kernels, and a record of what it was asked to do."""

import ctypes
import math
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from tests.software_gpu import kernels, ptx

ALIGNMENT = 512
NARROW = 8  # blocks. A small card, such as a T4, has 40 multiprocessors to share them among.


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: int
    instructions: int  # of PTX, executed by all of its threads together


@dataclass
class Record:
    """`counts` has "launches", "to_device", "to_host" and "waits". A library's call, a graph, and a
    copy or a fill within the device each count as a launch, but only kernels are listed. "replayed"
    counts the launches inside graphs."""

    counts: Counter = field(default_factory=Counter)
    kernels: list[Launch] = field(default_factory=list)

    @property
    def narrow_share(self):
        """How much of the kernels' work was in launches that would leave most of a card idle."""
        narrow = sum(each.instructions for each in self.kernels if each.blocks < NARROW)
        return narrow / sum(each.instructions for each in self.kernels)


class _Grid(ctypes.Structure):
    _fields_ = (
        ("blocks", ctypes.c_uint32 * 3),
        ("threads", ctypes.c_uint32 * 3),
        ("backwards", ctypes.c_uint64),
        ("fence_count", ctypes.c_uint64),
        ("fences", ctypes.c_void_p),
        ("strays", ctypes.c_uint64),
        ("instructions", ctypes.c_uint64),
    )


class Device:
    def __init__(self, cache):
        self.backwards = False  # run each launch's threads from the last to the first
        self.fences = []  # if there are any, the only (start, end) of memory that kernels may touch
        self.faults = []  # what went wrong inside a call from CuPy, which no exception can leave
        self.capture = None  # while a graph is captured, the work that it holds so far
        self.cache, self._allocations, self._record = cache, {}, None
        self._loaded = [None]  # modules and kernels, by their handles. 0 would mean "none"

    @contextmanager
    def recording(self):
        self._record = Record()
        try:
            yield self._record
        finally:
            self._record = None

    def submit(self, work, with_host=None):
        """Do it now, or add it to the graph that is being captured."""
        if self.capture is not None:
            if with_host:
                raise RuntimeError(f"A card would refuse this in a capture: {with_host}.")
            self.capture.append(work)
            return
        self.count(with_host or "launches")
        work()

    def count(self, event, times=1):
        if self._record:
            self._record.counts[event] += times

    def allocate(self, size):
        """Every bit is set, so that a float which nothing has written reads as NaN."""
        memory = np.full(size + ALIGNMENT, 0xFF, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % ALIGNMENT
        self._allocations[address] = memory
        return address

    def free(self, address):
        del self._allocations[address]

    def load_module(self, text):
        self._loaded.append(ptx.parse(text))
        return len(self._loaded) - 1

    def load_kernel(self, module, name):
        sizes = [each.size for each in self._loaded[module].functions[name].parameters]
        self._loaded.append((name, kernels.compiled(self._loaded[module], name, self.cache), sizes))
        return len(self._loaded) - 1

    def launch(self, kernel, blocks, threads, arguments):
        name, run, sizes = self._loaded[kernel]
        fits = blocks[0] < 2**31 and max(blocks[1:]) < 2**16 and math.prod(threads) <= 1024
        if not fits or 0 in (*blocks, *threads):
            raise ValueError(f"A card would refuse {name} with {blocks} blocks of {threads}.")
        places = (ctypes.c_void_p * len(sizes)).from_address(arguments)
        values = list(map(ctypes.string_at, places, sizes))  # a graph keeps them as they are now
        self.submit(lambda: self._run(name, run, blocks, threads, values))

    def _run(self, name, run, blocks, threads, values):
        fences = np.array(self.fences, np.uint64)
        grid = _Grid(blocks, threads, self.backwards, len(fences), fences.ctypes.data)
        run(ctypes.byref(grid), (ctypes.c_char_p * len(values))(*values))
        if self._record:
            self._record.kernels.append(Launch(name, math.prod(blocks), grid.instructions))
        if grid.strays:
            raise IndexError(f"{name} strayed outside its arrays {grid.strays} times.")
