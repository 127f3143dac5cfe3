"""Record array code once as a CUDA graph, and then run all of it with one launch.

A step is hundreds of short kernels, and Python takes longer to launch each than a card takes to run
it. A recording keeps the launches, with the addresses and the numbers that each was given. So it is
right only while the code would make the very same launches again: see `Replay`.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from types import ModuleType
from typing import Any

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.fused.products import matmul
from tinymatch.holding import shared
from tinymatch.layers import Layer
from tinymatch.layers.base import Buffer, find
from tinymatch.shortcuts import is_ours, is_unchanged


@dataclass(frozen=True)
class _Recording:
    graph: Any
    arguments: list[Any]  # The graph reads the arrays among these,
    result: Array  # and writes this one.


class Replay:
    """`replay(function, *arguments)` is `function(*arguments)`, and gives one array.

    For arguments of one kind, the first call runs the function, the second records it, and later
    calls launch the recording. The function may read and write the arrays of `layer`. Recordings
    are dropped when an attribute of any part of that layer is assigned.

    Nothing is recorded if the layer holds code of yours, which may act differently at each call.
    Nor can code be recorded that talks to the host, as dropout does, or that calls cuSOLVER.
    """

    def __init__(self, xp: ModuleType, layer: Layer | None = None) -> None:
        self.xp, self.layer = xp, layer
        self._start()

    def _start(self) -> None:
        parts = [part for _, part in find(self.layer, object)]
        self._all_ours = all(map(_holds_only_our_code, parts))
        self._contents = list(_contents(parts))
        self._seen = list(chain(*self._contents))
        self._recordings: dict[Any, _Recording | None] = {}  # None: it cannot be recorded
        self._run_once: set[Any] = set()
        # A graph's temporaries must stay its own. So their pool never gives back what it takes.
        take = partial(_take, [], self.xp.cuda.get_current_stream(), self.xp.cuda.get_allocator())
        self._pool = self.xp.cuda.MemoryPool(take)
        self._stream = self.xp.cuda.Stream(non_blocking=True)

    def __call__(self, function: Callable[..., Array], *arguments: Any) -> Array:
        if self._all_ours and self._has_changed():
            self._start()
        if not self._all_ours:
            return function(*arguments)

        arrays = [isinstance(each, self.xp.ndarray) for each in arguments]
        kinds = (
            (x.shape, x.dtype) if array else x for x, array in zip(arguments, arrays, strict=True)
        )
        key = function, backend.allows_tf32(self.xp), *kinds
        if key in self._run_once and key not in self._recordings:
            own = [x.copy() if array else x for x, array in zip(arguments, arrays, strict=True)]
            self._recordings[key] = self._record(function, own)
        if not (recording := self._recordings.get(key)):
            self._run_once.add(key)  # This run compiles the kernels, which a recording cannot.
            with _recordable(self.xp):
                return function(*arguments)
        for slot, x, array in zip(recording.arguments, arguments, arrays, strict=True):
            if array:
                slot[...] = x
        recording.graph.launch()
        return recording.result.copy()  # The next launch overwrites it.

    def _has_changed(self) -> bool:
        now = list(chain(*self._contents))
        return len(now) != len(self._seen) or not all(map(operator.is_, now, self._seen))

    def _record(self, function: Callable[..., Array], arguments: list[Any]) -> _Recording | None:
        """Nothing runs while it is recorded, so an attempt that CuPy refuses changes no array."""
        xp, stream = self.xp, self._stream
        with (
            suppress(RuntimeError),
            stream,
            xp.cuda.using_allocator(self._pool.malloc),
            _recordable(xp),
        ):
            stream.begin_capture()
            try:
                result = function(*arguments)
            finally:
                graph = stream.end_capture()
            return _Recording(graph, arguments, result)
        return None


@contextmanager
@shared
def _recordable(cupy: Any) -> Iterator[None]:
    """CuPy will not record its products, nor a join of over eight arrays, whose addresses it sends
    from the host. While this is held, both are done in ways that can be recorded."""
    join, stack = cupy.concatenate, cupy.stack

    def join_by_copies(arrays: Iterable[Array], axis: int = 0) -> Array:
        pieces = list(arrays)
        if len(pieces) <= 8:
            return join(pieces, axis)
        shape, ends = list(pieces[0].shape), list(accumulate(x.shape[axis] for x in pieces))
        shape[axis] = ends[-1]
        out = cupy.empty(shape, cupy.result_type(*{x.dtype for x in pieces}))
        for place, x in zip(cupy.split(out, ends[:-1], axis), pieces, strict=True):
            place[...] = x
        return out

    def stack_by_copies(arrays: Iterable[Array], axis: int = 0) -> Array:
        return join_by_copies([cupy.expand_dims(x, axis) for x in arrays], axis)

    cupy.concatenate, cupy.stack = join_by_copies, stack_by_copies
    cupy.ndarray.__matmul__ = matmul
    try:
        yield
    finally:
        cupy.concatenate, cupy.stack = join, stack
        del cupy.ndarray.__matmul__  # The class inherits CuPy's own.


def _take(taken: list[Any], stream: Any, allocate: Callable[[int], Any], size: int) -> Any:
    with stream:  # A pool lends a block only to the stream that freed it.
        taken.append(allocate(size))
    return taken[-1]


def _holds_only_our_code(part: object) -> bool:
    if isinstance(part, Layer):
        return is_unchanged(part)
    return is_ours(part.func if isinstance(part, partial) else part) or not callable(part)


def _contents(parts: list[object]) -> Iterator[Any]:
    """Live views of everything that these parts, and their classes, refer to."""
    owners = [part for part in parts if isinstance(part, Layer | Buffer)]
    classes = {kind for owner in owners for kind in type(owner).__mro__[:-1]}
    yield from (vars(each).values() for each in [*owners, *classes])
    yield from (part.values() for part in parts if isinstance(part, dict))
    yield from (part for part in parts if isinstance(part, list))
