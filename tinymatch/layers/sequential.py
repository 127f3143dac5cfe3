"""The chain rule: run the forwards in order, then their backwards in reverse."""

from collections.abc import Callable

from tinymatch.backend import Array
from tinymatch.layers.base import Backward, Layer


class Sequential(Layer):
    """y = f_n(... f_2(f_1(x))). A step is a layer, or a function such as `relu`."""

    def __init__(self, *steps: Callable[[Array], tuple[Array, Backward]]) -> None:
        self.steps = list(steps)

    def forward(self, x: Array, training: bool = False) -> tuple[Array, Backward]:
        backwards = []
        for step in self.steps:
            x, step_backward = step(x, training=training) if isinstance(step, Layer) else step(x)
            backwards.append(step_backward)

        def backward(dy: Array) -> Array:
            for step_backward in reversed(backwards):
                dy = step_backward(dy)
            return dy

        return x, backward

    def infer(self, x: Array) -> Array:
        for step in self.steps:
            x = step.infer(x) if isinstance(step, Layer) else step(x)[0]
        return x
