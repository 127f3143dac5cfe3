"""Labelled items as a source of episodes, and data sets made of three such splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from data_tools.episodes import Array, Episode, TaskSource, check_at_least
from data_tools.errors import DataError
from data_tools.sampling import choose_by_group, choose_distinct, shuffle_with_labels

Source = TypeVar("Source", bound=TaskSource, covariant=True)


@dataclass(frozen=True)
class Dataset(Generic[Source]):
    """Sources for training, for choosing among models, and for the final figure."""

    train: Source
    val: Source
    test: Source
    vocabulary: tuple[str, ...] = ()  # for text: vocabulary[i] is the word with id i
    name: str = ""  # of the loader that made it, such as "glyphs"; one's own arrays have none


class Split:
    """Items with a class each, from which episodes are drawn.

    `items` are images (n, height, width[, channels]), float vectors, or rows of token ids.
    `labels` and the optional `groups` (a character's alphabet, say) hold an integer or a string
    for each item. If `names` is given, `labels` are positions in it.
    """

    def __init__(
        self,
        items: ArrayLike,
        labels: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        names: Sequence[str] | None = None,
    ) -> None:
        self.items = _as_table(items)
        classes, self.labels = _number("labels", labels, len(self.items))
        if names is not None and not np.isin(classes, np.arange(len(names))).all():
            raise DataError(f"With {len(names)} names, labels must be 0 to {len(names) - 1}.")
        self.names = tuple(str(c if names is None else names[int(c)]) for c in classes)
        self.counts = np.bincount(self.labels)

        # Class c's items are _by_class[_starts[c] : _starts[c] + counts[c]].
        self._by_class = np.argsort(self.labels, kind="stable")
        self._starts = self.counts.cumsum() - self.counts

        self.groups: Array | None = None  # one for each item, like labels
        self._class_groups = np.zeros_like(self.counts)
        if groups is not None:
            _, self.groups = _number("groups", groups, len(self.items))
            self._class_groups[self.labels] = self.groups
            strays = self.labels[self._class_groups[self.labels] != self.groups]
            if len(strays):
                raise DataError(
                    f"Class {self.names[strays[0]]!r} lies in more than one group. "
                    "Give all the items of a class the same group."
                )

    def __repr__(self) -> str:
        return (
            f"Split({len(self.names):,} classes, {len(self.items):,} {self.items.dtype} items "
            f"of shape {self.items.shape[1:]})"
        )

    def select(self, classes: ArrayLike) -> "Split":
        """A split of just these classes, given by number."""
        keep = np.isin(self.labels, classes)
        groups = None if self.groups is None else self.groups[keep]
        return Split(self.items[keep], self.labels[keep], groups, names=self.names)

    def check(self, way: int, shot: int, queries: int, groups: int = 0) -> None:
        """Raise DataError, saying what would work, unless such episodes can be drawn."""
        check_at_least(1, way=way, shot=shot)
        check_at_least(0, queries=queries, groups=groups)
        usable = self.counts >= shot + queries
        if usable.sum() < way:
            raise DataError(self._explain_shortage(way, shot, queries))
        if not groups:
            return
        if self.groups is None:
            raise DataError("These classes are not in groups (such as alphabets). Use groups=0.")
        available = len(np.unique(self._class_groups[usable]))
        if groups > min(way, available):
            raise DataError(
                f"A {way}-way episode cannot come from {groups} groups of the {available} here. "
                f"Use groups={min(way, available)} or fewer."
            )

    def _explain_shortage(self, way: int, shot: int, queries: int) -> str:
        usable = int((self.counts >= shot + queries).sum())
        cures = [f"a way of {usable:,} or less"] if usable >= 2 else []
        if way <= len(self.counts) and (size := np.sort(self.counts)[-way]) >= 2:
            cures.append(f"shot + queries of {size:,} or less")
        return (
            f"A {way}-way episode with shot={shot} and queries={queries} needs {way} classes of "
            f"{shot + queries} or more items, but {usable:,} of the {len(self.counts):,} classes "
            f"here have that many (the largest has {self.counts.max():,}). "
            f"Use {', or '.join([*cures, 'more data'])}."
        )

    def most_queries(self, way: int, shot: int, wanted: int) -> int:
        """The most queries, up to `wanted`, that leave out no class which has any to give."""
        spare = self.counts[self.counts > shot] - shot
        return max(1, int(spare.min(initial=wanted))) if len(spare) else 1

    def draw(
        self,
        rng: np.random.Generator,
        way: int,
        shot: int,
        queries: int,
        tasks: int = 1,
        groups: int = 0,
    ) -> Episode:
        """Draw tasks as indices into `items`. Classes too small for them are left out."""
        self.check(way, shot, queries, groups)
        check_at_least(1, tasks=tasks)
        usable = np.flatnonzero(self.counts >= shot + queries)
        if groups:
            chosen = choose_by_group(rng, self._class_groups[usable], way, groups, tasks)
        else:
            chosen = choose_distinct(rng, np.full(tasks, len(usable)), way)
        classes = usable[chosen].ravel()

        # One draw gives a class its support and its queries, so the two cannot overlap.
        within = choose_distinct(rng, self.counts[classes], shot + queries)
        indices = self._by_class[self._starts[classes, None] + within].reshape(tasks, way, -1)
        support, support_labels = shuffle_with_labels(rng, indices[:, :, :shot])
        query, query_labels = shuffle_with_labels(rng, indices[:, :, shot:])
        return Episode(support, support_labels, query, query_labels, way)


def joined(*splits: Split) -> Split:
    """One split of all the classes of several that share none. Groups are dropped."""
    firsts = np.cumsum([0, *(len(split.names) for split in splits)])
    return Split(
        np.concatenate([split.items for split in splits]),
        np.concatenate(
            [split.labels + first for split, first in zip(splits, firsts, strict=False)]
        ),
        names=[name for split in splits for name in split.names],
    )


def split_by_class(
    items: ArrayLike, labels: ArrayLike, *, seed: int = 0, val: float = 0.15, test: float = 0.15
) -> Dataset[Split]:
    """Hold out random fractions of the *classes*, so that no two splits share one."""
    if not (val > 0 and test > 0 and val + test < 1):
        raise DataError(f"val and test must be above 0 and sum to under 1, not {val} and {test}.")
    whole = Split(items, labels)
    classes = len(whole.names)
    held_val, held_test = max(1, round(val * classes)), max(1, round(test * classes))
    if held_val + held_test >= classes:
        raise DataError(
            f"Holding out {held_val} of {classes} classes for validation and {held_test} for test "
            "leaves none to train on. Add classes, or lower val and test."
        )
    order = np.random.default_rng(seed).permutation(classes)
    val_classes, test_classes, train_classes = np.split(order, [held_val, held_val + held_test])
    return Dataset(
        whole.select(train_classes), whole.select(val_classes), whole.select(test_classes)
    )


def _as_table(items: ArrayLike) -> Array:
    """Bring items to one of three forms: uint8 pixels, float32 values or int32 token ids."""
    try:
        table = np.asarray(items)
    except ValueError as error:
        raise DataError("The items differ in shape. Resize or pad them to one size.") from error
    if table.dtype.kind not in "buif":
        raise DataError(f"Items must be numbers, not {table.dtype}. Load them into an array first.")
    if not 2 <= table.ndim <= 4 or table.size == 0:
        raise DataError(
            "Items must be a non-empty array of shape (n, features), (n, height, width) or "
            f"(n, height, width, channels), not {table.shape}."
        )
    if table.ndim == 3:
        table = table[..., None]
    elif table.ndim == 4 and table.shape[1] in (1, 3) and table.shape[3] > 4:
        raise DataError(
            f"Images of shape {table.shape} seem to have their channels first. "
            "Pass items.transpose(0, 2, 3, 1), which is (n, height, width, channels)."
        )

    if table.dtype.kind in "bf":
        with np.errstate(over="ignore"):
            table = np.ascontiguousarray(table, dtype=np.float32)
        finite = np.isfinite(table).reshape(len(table), -1).all(axis=1)
        if not finite.all():
            raise DataError(f"Item {finite.argmin()} holds NaN or infinity. Mend or remove it.")
        return table

    pixels = table.ndim == 4 or table.dtype == np.uint8
    dtype, largest = (np.uint8, 255) if pixels else (np.int32, 2**31 - 1)
    if table.dtype != np.uint8 and (table.min() < 0 or table.max() > largest):
        raise DataError(
            f"Integer items of this shape are {'pixels' if pixels else 'token ids'}, from 0 to "
            f"{largest:,}, but these run from {table.min():,} to {table.max():,}. "
            "Pass other values as floats."
        )
    return np.ascontiguousarray(table, dtype=dtype)


def _number(what: str, values: ArrayLike, n: int) -> tuple[Array, Array]:
    """The distinct values in order, and each item's position among them."""
    column = np.asarray(values)
    if column.shape != (n,):
        raise DataError(
            f"There are {n:,} items, but the {what} have shape {column.shape}. "
            "Give one integer or string for each item."
        )
    if column.dtype.kind == "f" and not np.isfinite(column).all():
        raise DataError(f"The {what} hold NaN or infinity. Label those items, or remove them.")
    try:
        return np.unique(column, return_inverse=True)
    except TypeError as error:
        raise DataError(
            f"The {what} are of mixed kinds, or some are missing. Use all integers or all strings."
        ) from error
