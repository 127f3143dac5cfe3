"""Checking what a lesson's text says against what its code has just found."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinymatch.backend import to_host

UNMET = "≠ The text expects that"


def claim(holds: Any, expected: str, came: Any) -> None:
    """Silent if `holds` is all true. If not, it says so, and the cell goes on to its results."""
    if np.all(holds):
        return
    print(textwrap.fill(f"{UNMET} {expected}.", 96, subsequent_indent="  "))
    print(textwrap.indent(f"This run gave: {_briefly(came)}", "  "))
    print("  If you changed a setting or some code, that may be why: you have found where the text")
    print("  stops being true. If not, restart the kernel and run the lesson from the top.")


def largest_gap(ours: Iterable[Any], theirs: Iterable[Any]) -> float:
    """The largest difference between two lists of arrays. NaN if either holds one."""
    pairs = zip(map(to_host, ours), map(to_host, theirs), strict=True)
    return float(np.max([np.abs(a - b).max() for a, b in pairs]))


def _briefly(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_briefly(one)}" for name, one in value.items())
    if isinstance(value, tuple | list):
        return ", ".join(map(_briefly, value))
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=4, threshold=24)
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
