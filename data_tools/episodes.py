"""Episodes, and what it takes to be a source of them.

A source is a table of items and a way to draw episodes as *indices* into that table. So the
table can live on a GPU, and evaluation can embed each item once however often it is drawn.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from data_tools.errors import DataError

Array = NDArray[Any]  # or CuPy's array, which has the same interface


@dataclass(frozen=True)
class Episode:
    """A batch of tasks. `support` and `query` hold indices when drawn, and items once loaded."""

    support: Array  # (tasks, way · shot, ...)
    support_labels: Array  # (tasks, way · shot), in 0 .. way − 1
    query: Array  # (tasks, way · queries, ...)
    query_labels: Array  # (tasks, way · queries)
    way: int


class TaskSource(Protocol):
    """Anything that episodes can be drawn from. `queries` always counts queries a class."""

    @property
    def items(self) -> Array:
        """The table that drawn episodes index."""

    def check(self, way: int, shot: int, queries: int, groups: int = 0) -> None:
        """Raise DataError, saying what would work, unless such episodes can be drawn."""

    def most_queries(self, way: int, shot: int, wanted: int) -> int:
        """The queries to evaluate with: `wanted`, or fewer where a class is too small."""

    def draw(
        self,
        rng: np.random.Generator,
        way: int,
        shot: int,
        queries: int,
        tasks: int = 1,
        groups: int = 0,
    ) -> Episode:
        """Draw tasks as indices into `items`, each from `groups` groups of classes if not 0."""


def check_at_least(least: int, **counts: int) -> None:
    """Refuse any of the named counts that is not a whole number of `least` or more."""
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < least:
            raise DataError(f"{name} must be a whole number, {least} or more, not {count!r}.")
