"""Answers that give the right numbers and skip the exercise. These are guard rails, not locks."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import numpy as np

NOISE = 5e-14  # a formula moves by about 1e-15 when its input is rounded differently


class Wrong(Exception):
    """What is wrong with an answer, in words for the reader."""


@contextmanager
def calls() -> Iterator[dict[CodeType, str]]:
    """Collects the Python functions that run inside the block, each with its module's name."""
    seen: dict[CodeType, str] = {}
    outer = sys.getprofile()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call":
            seen[frame.f_code] = frame.f_globals.get("__name__", "")
        if outer:
            outer(frame, event, argument)

    sys.setprofile(note)
    try:
        yield seen
    finally:
        sys.setprofile(outer)


@contextmanager
def without(*banned: Any, because: str = "Here the exercise is to write it.") -> Iterator[None]:
    """Raise Wrong if the block runs any of these, under whatever name or wrapping.

    Each is a function, a class, a module or package, or a function's bare name. The backward pass
    inside a function counts as that function. Work out the wanted answer before the block.
    """
    with calls() as seen:
        yield
    for code, module in seen.items():
        if any(_is_part_of(thing, code, module) for thing in banned):
            owner = "the library's" if module.startswith(("tinymatch", "data_tools")) else "the"
            name = code.co_qualname.replace(".<locals>.", "'s ")
            raise Wrong(f"Your answer hands the work to {owner} `{name}`. {because}")


def _is_part_of(thing: Any, code: CodeType, module: str) -> bool:
    if isinstance(thing, str):
        return code.co_name == thing
    if inspect.ismodule(thing):
        return f"{module}.".startswith(f"{thing.__name__}.")
    inside = f"{code.co_qualname}.".startswith(f"{thing.__qualname__}.")
    return inside and module == thing.__module__


def refuse_differences(gradients: Callable[..., Any], *inputs: Any) -> None:
    """Raise Wrong if `gradients(*inputs)`, an array or several, comes from finite differences.

    A difference divides the rounding error of its two values by a small step. So when the inputs
    change in their last bit, it jumps a hundred times or more as far as a formula does.
    """

    def flat(factor: float) -> Any:
        result = gradients(*(x * factor if _is_float(x) else x for x in inputs))
        return np.concatenate([np.ravel(g) for g in _several(result)])

    with calls() as seen:
        first = flat(1.0)
    jump = max(np.abs(flat(1 + bits * 2.0**-52) - first).max() for bits in (1, 2, 3))
    own = [code for code, module in seen.items() if not module.startswith(("numpy", "scipy"))]
    imaginary_step = any(isinstance(c, complex) for code in own for c in code.co_consts)
    if jump > NOISE * np.abs(first).max() or imaginary_step:
        raise Wrong(
            "The numbers are close, but they look measured, by nudging the input, and not derived. "
            "Finite differences are for checking: they are noisy, and cost a forward pass for each "
            "nudge. Work out the derivative on paper, and write that formula."
        )


def refuse_measured_backward(answer: Callable[..., Any], *inputs: Any) -> None:
    """The same, for `output, backward = answer(*inputs)`, which must not run itself again."""

    def gradients(*inputs: Any) -> Any:
        output, backward = answer(*inputs)
        rng = np.random.default_rng(1)  # not the seed of the inputs, or dy would be x
        with calls() as seen:
            result = backward(*(rng.standard_normal(np.shape(y)) for y in _several(output)))
        if getattr(answer, "__code__", None) in seen:
            raise Wrong(
                "Your backward pass runs the forward pass again, as finite differences do. Derive "
                "the gradient, and keep what its formula needs in the closure."
            )
        return result

    refuse_differences(gradients, *inputs)


def _several(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _is_float(x: Any) -> bool:
    return isinstance(x, float) or (isinstance(x, np.ndarray) and x.dtype.kind == "f")


def by_differences(forward: Callable[..., Any]) -> Callable[..., Any]:
    """`forward` with a measured backward pass: the answer that the build tries on each marker."""

    def answer(*inputs: Any) -> Any:
        def backward(*upstream: Any) -> Any:
            def loss(k: int, nudge: Any) -> Any:
                outputs = _several(forward(*inputs[:k], inputs[k] + nudge, *inputs[k + 1 :]))
                return sum(np.sum(y * dy) for y, dy in zip(outputs, upstream, strict=True))

            def gradient(k: int, shape: tuple[int, ...]) -> Any:
                nudges = 1e-5 * np.eye(np.prod(shape, dtype=int)).reshape(-1, *shape)
                return np.reshape([(loss(k, h) - loss(k, -h)) / 2e-5 for h in nudges], shape)

            return tuple(gradient(k, x.shape) for k, x in enumerate(inputs) if _is_float(x))

        return forward(*inputs), backward

    return answer
