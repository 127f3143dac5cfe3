"""Markers for lesson 19."""

import gc
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinymatch import layers

from ..marking import Answer, Wrong, expect, expect_gradients, marker, normal


@marker
def divide(answer: Answer) -> str:
    hint = "The slope in b is −a / b². Either input may have been broadcast: use `summed_to`."
    for shapes in ((3, 4), (3, 4)), ((3, 4), (4,)), ((3, 1), (2, 3, 4)):
        a, b = normal(*shapes)
        b = 0.5 + np.abs(b)
        expect_gradients(answer, [a, b], a / b, hint)
    return "Give Tensor a `__truediv__` that runs it, and the tape can divide."


class _Step:
    """A node that knows its inputs and nothing else, not even its age."""

    def __init__(self, *inputs: "_Step") -> None:
        self._inputs, self.meter = inputs, inputs[0].meter if inputs else SimpleNamespace(reads=0)

    @property
    def inputs(self) -> tuple["_Step", ...]:
        self.meter.reads += 1
        if self.meter.reads > 50_000:
            raise Wrong("Your answer visits some nodes over and over. Remember which it has seen.")
        return self._inputs


@marker
def tape_of(answer: Answer) -> str:
    for seed in range(5):
        rng, steps = np.random.default_rng(seed), [_Step()]
        for _ in range(60):  # each uses the last and an earlier one, so just one order is right
            pair = [steps[-1], steps[rng.integers(max(len(steps) - 4, 0), len(steps))]]
            steps.append(_Step(*pair[:: rng.choice([-1, 1])]))
        got = answer(steps[-1])
        if not isinstance(got, list | tuple):
            raise Wrong("Return a list of nodes.")
        if sorted(map(id, got)) != sorted(map(id, steps)):
            raise Wrong(f"There are {len(steps)} nodes, and each must be in the list once.")
        if list(got) != steps:
            raise Wrong(
                "Some node comes before one of its own inputs. Add a node to the list only when "
                "all of its inputs are there."
            )
    return "This is a topological sort. With it, a node need only remember its inputs."


@marker
def recomputed(answer: Answer) -> str:
    x, dy = normal((3, 4), (3, 4))
    kept: list[Any] = []

    def layer(x: Any) -> Any:
        y, backward = layers.swish(x)
        kept.append(weakref.ref(backward))
        return y, backward

    result = answer(layer, x.copy())
    if not (isinstance(result, tuple) and len(result) == 2):
        raise Wrong("Return a pair: the output, and the backward function.")
    y, wanted_backward = layers.swish(x)
    expect(result[0], y, "The output")
    gc.collect()
    if any(backward() for backward in kept):
        raise Wrong("The layer's own closure is still alive, and with it all that it remembers.")
    expect(result[1](dy.copy()), wanted_backward(dy), "The gradient", "Run the layer again, on x.")
    if len(kept) != 2:
        raise Wrong(
            f"The layer ran {len(kept)} times. Once forward, and once going back, is right."
        )
    return "Mind layers with a memory: batch norm would update its running statistics twice."
