"""Give each core its own chunks.

BLAS can spread one matrix product over the cores, but everything between the products then runs
on one. NumPy lets go of Python's lock while it computes, so ordinary threads can each take a
chunk through all its steps. BLAS is held to one thread meanwhile, or its threads would fight ours.
"""

import contextvars
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from tinymatch.holding import shared

Result = TypeVar("Result")

# NumPy copies a strided operand into a buffer when its rows are shorter than this (8192 by
# default). Ours are long enough to be worked on where they lie.
UFUNC_BUFFER = 512
FEW_NUMBERS = 200_000


def cores() -> int:
    """How many cores this process may use. joblib and Dask give each worker its share."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed or 1, int(share) if share.isdecimal() else sys.maxsize))


def parallel(
    work: Callable[..., Result], *arguments: Iterable[Any], numbers: int | None = None
) -> list[Result]:
    """list(map(work, *arguments)), on every core.

    Each thread starts on its own run of jobs, so that a chunk meets the same core, and its cache,
    in every sweep. One that finishes early helps the others. The results keep their order, so a
    sum over them rounds the same way whatever the timing and the number of cores. For light work,
    say how many `numbers` it touches: waking a thread for a few costs more than it saves.
    """
    jobs = list(enumerate(zip(*arguments, strict=True)))
    results: list[Any] = [None] * len(jobs)
    threads = max(1, min(cores(), len(jobs))) if numbers is None or numbers > FEW_NUMBERS else 1
    bounds = (len(jobs) * k // threads for k in range(threads + 1))
    queues = [deque(jobs[start:stop]) for start, stop in pairwise(bounds)]

    def take_jobs(own: int) -> None:
        for take in queues[own].popleft, *(queue.pop for queue in queues):
            while True:
                try:
                    index, job = take()
                except IndexError:
                    break
                results[index] = work(*job)

    errors: list[BaseException] = []

    def lend_a_hand(own: int, working: Any) -> None:
        if working.acquire(blocking=False):  # or else the jobs were done before this thread woke
            try:
                take_jobs(own)
            except BaseException as error:
                errors.append(error)
            working.release()

    locks = [threading.Lock() for _ in range(threads - 1)]
    with one_blas_thread(), np.errstate():  # leaving errstate restores the buffer size too
        np.setbufsize(UFUNC_BUFFER)
        try:
            for own, lock in enumerate(locks):
                _helper(own).put(partial(contextvars.copy_context().run, lend_a_hand, own, lock))
            take_jobs(threads - 1)  # This thread starts first, and the last run is the longest.
        finally:
            for queue in queues:
                queue.clear()  # after an error or Ctrl-C, start no more
            for lock in locks:
                lock.acquire()
    if errors:
        raise errors[0]
    return results


@contextmanager
@shared
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. When the last holder leaves, the old setting comes back.

    Hold it around whole training steps: after a product, BLAS's own threads spin for a while,
    on the cores that the next convolution needs.
    """
    in_browser = sys.platform == "emscripten"  # which has just one thread
    with nullcontext() if in_browser else _blas().limit(limits=1):
        yield


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")  # slow: it searches the loaded libraries


@functools.cache
def _helper(number: int) -> SimpleQueue[Callable[[], None]]:
    """A thread that calls whatever is put here. A step wakes it a hundred times, and an executor's
    futures would add a twelfth to a thin network's step."""
    errands: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            errands.get()()

    threading.Thread(target=serve, name=f"tinymatch_{number}", daemon=True).start()
    return errands


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_helper.cache_clear)
