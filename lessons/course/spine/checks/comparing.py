"""What the pieces' checks have in common: run the reader's and ours, and compare."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from tinymatch import check_gradients

from ...marking import Answer, Wrong, expect
from ...shortcuts import refuse_measured_backward
from ..metering import metered

SLOWER = (
    "\nOne thing: it turns float32 into float64, which slows training. "
    "np.zeros(shape) is float64, and np.zeros(shape, x.dtype) is not."
)


def several(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def unpack(result: Any, *names: str) -> tuple[Any, ...]:
    if not (isinstance(result, tuple | list) and len(result) == len(names)):
        raise Wrong(f"Return {len(names)} things: {', '.join(names)}.")
    return tuple(result)


def forward(answer: Answer, *inputs: Any) -> tuple[Any, Answer]:
    """The answer's pair, from copies of the inputs, which it must leave as they were."""
    given = deepcopy(inputs)
    output, backward = unpack(answer(*given), "the output", "the backward function")
    if not callable(backward):
        raise Wrong("Return the function `backward` itself, after the output. Do not call it.")
    expect_unchanged(given, inputs, "an input")
    return output, backward


def expect_unchanged(now: Sequence[Any], before: Sequence[Any], what: str) -> None:
    if not all(np.array_equal(a, b) for a, b in zip(now, before, strict=True)):
        raise Wrong(
            f"It changes {what} in place, which the caller may still need. Make a new array: "
            "`x = x - 1` does, and `x -= 1` does not."
        )


def upstream(output: Any) -> list[Any]:
    rng = np.random.default_rng(1)
    return [rng.standard_normal(np.shape(y)).astype(y.dtype) for y in several(output)]


def expect_layer(
    answer: Answer,
    ours: Answer,
    inputs: Callable[[int], Sequence[Any]],
    forward_hint: str,
    backward_hint: str,
    outputs: Sequence[str] = ("The output",),
) -> str:
    """Both passes must be right on `inputs(1)`, and take no more lines on the larger `inputs(3)`.

    Returns a remark if the answer is right, and slower than it need be.
    """
    lines = []
    for size in 1, 3:
        wanted, _ = ours(*inputs(size))
        with metered() as meter:
            got, backward = forward(answer, *inputs(size))
            got = unpack(got, *outputs) if len(outputs) > 1 else (got,)
            for one, right, name in zip(got, several(wanted), outputs, strict=True):
                expect(one, right, name, f"This is the forward pass. {forward_hint}")
            given = upstream(wanted)
            backward(*given)
        expect_unchanged(given, upstream(wanted), "the upstream gradient")
        lines.append(meter.lines)
    if lines[1] > 1.2 * lines[0]:
        raise Wrong(
            f"A larger input took {lines[1]:,} lines of Python, where a small one took "
            f"{lines[0]:,}. A loop over the elements, as in finite differences, is far too slow to "
            "train with. Write the formula with operations on whole arrays."
        )
    for size in 1, 3:
        if not (report := check_gradients(answer, *inputs(size), elements=60, directions=4)):
            raise Wrong(f"{report}\nHint: {backward_hint}")
    refuse_measured_backward(answer, *inputs(1))

    got, backward = answer(*(np.float32(x) if _is_float(x) else x for x in inputs(1)))
    arrays = *several(got), *several(backward(*upstream(got)))
    return SLOWER if any(array.dtype == np.float64 for array in arrays) else ""


def expect_named(got: Any, wanted: Mapping[str, Any], what: str, hints: Mapping[str, str]) -> None:
    """Two dictionaries of arrays. A name's hint is that of the first prefix in `hints` it has."""
    expect_names(got, wanted, what)
    for prefix, hint in hints.items():
        for name in wanted:
            if name.startswith(prefix):
                expect(got[name], wanted[name], f'{what}["{name}"]', hint)


def expect_names(got: Any, wanted: Mapping[str, Any], what: str) -> None:
    if not isinstance(got, Mapping):
        raise Wrong(f"{what} should be a dictionary of arrays, and is a {type(got).__name__}.")
    if missing := [name for name in wanted if name not in got]:
        raise Wrong(f"{what} lacks {', '.join(missing)}.")
    if extra := [str(name) for name in got if name not in wanted]:
        raise Wrong(f"{what} should not have {', '.join(extra)}.")


def _is_float(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"
