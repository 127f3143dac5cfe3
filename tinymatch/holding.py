"""A change to the whole process, which several threads may want at once."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import ParamSpec

Arguments = ParamSpec("Arguments")


def shared(change: Callable[Arguments, Iterator[None]]) -> Callable[Arguments, Iterator[None]]:
    """For beneath `@contextmanager`: the first holder makes the change, and the last undoes it."""
    lock, made, holders = threading.Lock(), ExitStack(), 0
    if hasattr(os, "register_at_fork"):  # no thread of a forked child would let go of the lock
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )

    @functools.wraps(change)
    def hold(*arguments: Arguments.args, **options: Arguments.kwargs) -> Iterator[None]:
        nonlocal holders
        with lock:
            if holders == 0:
                made.enter_context(contextmanager(change)(*arguments, **options))
            holders += 1
        try:
            yield
        finally:
            with lock:
                holders -= 1
                if holders == 0:
                    made.close()

    return hold
