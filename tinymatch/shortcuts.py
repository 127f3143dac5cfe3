"""When a cheaper way to an answer may stand in for the textbook's.

A shortcut skips some methods, so it is right only while those are the library's own. Each one asks
`is_unchanged`, and otherwise runs the textbook: a method asks when it is called, and an engine when
it is given a model. So what a user writes is what runs, whether it is in a subclass or was assigned
to a class or an object later.
"""

import copy
import functools
import math
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

from data_tools.batches import as_floats
from tinymatch import backend
from tinymatch.backend import Array

Method = TypeVar("Method", bound=Callable[..., Any])
AnyModel = TypeVar("AnyModel")

PIXELS_A_BATCH = 200_000  # what an encoder is given at once: 255 images of 28×28


def is_unchanged(part: object, *methods: str) -> bool:
    """Are these methods of `part` the library's own? With none named, are all of them?

    A dotted name, such as "head.forward", reaches into a part's own parts.
    """
    if not methods:
        attributes = (item for kind in type(part).__mro__ for item in vars(kind).items())
        methods = ("forward", *(name for name, x in attributes if isinstance(x, FunctionType)))
    for method in methods:
        *path, name = method.split(".")
        owner = functools.reduce(lambda whole, each: getattr(whole, each, None), path, part)
        names = (name, "__call__") if name == "forward" else (name,)
        if not all(is_ours(getattr(owner, each, None)) for each in names):
            return False
    return True


def is_ours(method: object) -> bool:
    # Ask the function's globals: functools.wraps would give a user's wrapper our __module__.
    module: str = getattr(method, "__globals__", {}).get("__name__", "")
    return module.startswith(("tinymatch.", "data_tools."))


def shortcut(textbook: Callable[..., Any], skips: tuple[str, ...]) -> Callable[[Method], Method]:
    """Mark a method as a cheaper `textbook`, which runs instead if any of `skips` has changed."""

    def guard(cheaper: Method) -> Method:
        @functools.wraps(cheaper)
        def method(self: object, *inputs: Any, **options: Any) -> Any:
            return (cheaper if is_unchanged(self, *skips) else textbook)(self, *inputs, **options)

        return cast(Method, method)

    return guard


def only_calls_its_encoder(model: object) -> bool:
    """Is the encoder all that reads the items, and is calling it all that is done with it?"""
    return is_unchanged(model, "forward", "condition", "embed")


def for_inference(model: AnyModel) -> AnyModel:
    """The model, or a copy whose encoder takes a batch at a time and has no backward pass."""
    if not only_calls_its_encoder(model):
        return model
    lean: Any = copy.copy(model)
    lean.encoder = functools.partial(_without_backward, lean.encoder)
    return cast(AnyModel, lean)


def _without_backward(
    encoder: Any, items: Array, training: bool = False, **conditioning: Any
) -> tuple[Array, None]:
    if any(len(film.gamma.value) > 1 for film in conditioning.get("films", ())[:1]):
        return encoder.infer(items, **conditioning), None  # FiLM finds a task by place in the batch
    return in_batches(encoder, items, backend.of(items), **conditioning), None


def in_batches(encoder: Any, items: Array, xp: ModuleType, **conditioning: Any) -> Array:
    """`encoder.infer(items)` on xp, a few items at a time, so that memory does not grow."""
    size = max(1, PIXELS_A_BATCH // math.prod(items.shape[1:3]))
    batches = (backend.move(items[k : k + size], xp) for k in range(0, len(items), size))
    return xp.concatenate([encoder.infer(as_floats(batch), **conditioning) for batch in batches])
