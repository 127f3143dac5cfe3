"""Counting the lines that a reader's code runs. It needs no thread, so it works in a browser."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

READERS = "my_network"  # the __name__ that a reader's definitions run under
MOST_LINES = 500_000  # our solutions need under a tenth of this to be marked


class Endless(BaseException):
    """Not an Exception, so that the reader's own `except` does not swallow it."""


class Meter:
    lines = 0

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_globals.get("__name__") != READERS:
            return None
        self.lines += event == "line"
        if self.lines > MOST_LINES:
            raise Endless
        return self._trace


@contextmanager
def metered() -> Iterator[Meter]:
    meter, outer = Meter(), sys.gettrace()
    sys.settrace(meter._trace)
    try:
        yield meter
    finally:
        sys.settrace(outer)
