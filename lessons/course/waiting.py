"""A line that shows how far a long cell has got, and is wiped when the loop ends."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")

PAUSE = 0.5  # seconds before the line first shows, and between its changes
MARK = {"progress": True}  # by which the build knows the line, and leaves it out


class _Line:
    """One output of the running cell, which its loops share, nested or one after another."""

    def __init__(self) -> None:
        self.loops: list[str] = []
        self.handle: Any = None
        self.cell, self.changed = None, 0.0

    def show(self, force: bool = False) -> None:
        ipython = sys.modules.get("IPython")
        shell = ipython and ipython.get_ipython()
        if not (ipython and shell):  # a script, or a test
            return
        if self.cell != shell.execution_count:
            self.handle, self.cell, self.changed = None, shell.execution_count, time.monotonic()
        if time.monotonic() - self.changed < PAUSE and not (force and self.handle):
            return
        self.changed, text = time.monotonic(), {"text/plain": "   ".join(self.loops)}
        if self.handle:
            self.handle.update(text, raw=True, metadata=MARK)
        else:
            self.handle = ipython.display.display(text, raw=True, metadata=MARK, display_id=True)


_line = _Line()


def progress(items: Iterable[Item], doing: str = "Working") -> Iterator[Item]:
    """`for step in progress(range(300), "Training")`. The items must be finite. Loops may nest."""
    items, depth, started = list(items), len(_line.loops), time.monotonic()
    try:
        for done, item in enumerate(items):
            _line.loops[depth:] = [_describe(doing, done, len(items), time.monotonic() - started)]
            _line.show()
            yield item
    finally:
        del _line.loops[depth:]
        _line.show(force=not depth)


def _describe(doing: str, done: int, count: int, seconds: float) -> str:
    bar = ("█" * (10 * done // count)).ljust(10, "░")
    left = f", about {seconds * (count - done) / done:.0f} s left" if done else ""
    return f"{doing} {bar} {done} of {count}{left}"
