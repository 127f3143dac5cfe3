"""What the build runs inside a lesson's kernel, to see its variables and to interrupt it."""

import os
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

OURS = ("__main__", "course", "tinymatch", "data_tools", "types")
NOT_THE_LESSONS = ("In", "Out", "exit", "quit", "get_ipython", "open")

steps = 0  # of loops that show progress, since `watch_progress`
interrupt_at = 0


def keep_to(core: int | None) -> None:
    if core is not None:
        os.sched_setaffinity(0, {core})


def fingerprints(variables: dict[str, Any]) -> dict[str, int]:
    """A checksum of each variable's numbers, text, weights and random state."""
    sums = {}
    for name, value in variables.items():
        if not name.startswith("_") and name not in NOT_THE_LESSONS:
            sums[name] = 0
            for piece in _contents(value, depth=6):
                sums[name] = zlib.crc32(piece, sums[name])
    return sums


def _contents(value: Any, depth: int) -> Iterator[Any]:
    parts: Any = ()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif isinstance(value, int | float | complex | str | np.generic):
        yield repr(value).encode()
    elif isinstance(value, np.random.Generator):
        yield repr(value.bit_generator.state).encode()
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = value.values()
    elif type(value).__module__.startswith(OURS):
        if hasattr(value, "zero_grad") and hasattr(value, "state"):  # a layer, but not its scratch
            parts = [buffer.value for buffer in value.state().values()]
        else:
            parts = [v for n, v in getattr(value, "__dict__", {}).items() if not n.startswith("_")]
    for part in parts if depth else ():
        yield from _contents(part, depth - 1)


def watch_progress() -> None:
    """Count the steps of every `progress` loop from now on."""
    global steps, interrupt_at
    steps = interrupt_at = 0
    waiting = sys.modules.get("course.waiting")
    if waiting is None or hasattr(waiting, "_unwatched"):
        return

    def describe(*arguments: Any) -> Any:
        global steps
        steps += 1
        if steps == interrupt_at:
            raise KeyboardInterrupt
        return waiting._unwatched(*arguments)

    vars(waiting).update(_unwatched=waiting._describe, _describe=describe)


def interrupt_next_run() -> bool:
    """If the cell showed progress, press Stop a tenth of the way through its next run."""
    global interrupt_at
    interrupt_at = steps + 2 + steps // 10 if steps > 1 else 0
    return bool(interrupt_at)
