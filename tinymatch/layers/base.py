"""What a layer is: named arrays, and a `forward` that returns its output and its own backward pass.

    y, backward = layer(x)
    dx = backward(dy)        # and each parameter's .grad has grown by dL/dparameter

The closure holds what the backward pass needs, so a layer may run many times in one step.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from tinymatch import backend
from tinymatch.backend import Array
from tinymatch.errors import TinymatchError

Backward: TypeAlias = Callable[..., Any]  # one gradient per output -> one per float input


class Buffer:
    """An array that a layer keeps but does not learn by gradient, such as a running mean."""

    def __init__(self, value: Array) -> None:
        self.value = value


class Parameter(Buffer):
    """A learned array, and the gradient that backward passes add to."""

    def __init__(self, value: Array) -> None:
        super().__init__(value)
        self.grad = backend.of(value).zeros_like(value)


def normal(rng: np.random.Generator, shape: tuple[int, ...], variance: float) -> Parameter:
    return Parameter((rng.standard_normal(shape) * variance**0.5).astype(np.float32))


def constant(shape: int | tuple[int, ...], value: float) -> Parameter:
    return Parameter(np.full(shape, value, np.float32))


class Layer:
    """Finds the parameters among a layer's attributes, and names them by their path."""

    forward: Callable[..., tuple[Any, Backward]]
    # Methods that give more cheaply what these others would.
    shortcuts: ClassVar[dict[str, tuple[str, ...]]] = {"infer": ("forward",)}
    textbook_only = False  # if true, no engine swaps anything inside this layer

    def __init_subclass__(cls, **options: Any) -> None:
        """What a subclass overrides is what runs: an inherited shortcut round it is dropped."""
        super().__init_subclass__(**options)
        for name, skipped in cls.shortcuts.items():
            owners = [base for base in cls.__mro__ if name in vars(base)]
            if len(owners) > 1 and overrides(cls, owners[0], *skipped):
                setattr(cls, name, vars(owners[-1])[name])

    def __call__(self, *inputs: Any, **options: Any) -> tuple[Any, Backward]:
        """Run `forward`. Any layer may be told `training=`; one that cannot take it is not."""
        return in_mode(self.forward, *inputs, **options)

    def infer(self, *inputs: Any, **options: Any) -> Array:
        """The output alone, in evaluation mode. Nothing is kept for a backward pass."""
        return self(*inputs, **options)[0]

    def state(self) -> dict[str, Buffer]:
        """Every parameter and buffer by dotted name. One that is shared keeps its first name."""
        first_seen: dict[Buffer, str] = {}
        for name, node in _walk("", self):
            if isinstance(node, Buffer):
                first_seen.setdefault(node, name)
        return {name: buffer for buffer, name in first_seen.items()}

    def parameters(self) -> dict[str, Parameter]:
        return {name: p for name, p in self.state().items() if isinstance(p, Parameter)}

    def zero_grad(self) -> None:
        for parameter in self.parameters().values():
            parameter.grad.fill(0)

    def to(self, xp: ModuleType | None = None, dtype: Any = None) -> Self:
        """Move every array to the module xp, or change its dtype. Works in place."""
        for buffer in self.state().values():
            value = buffer.value if xp is None else backend.move(buffer.value, xp)
            buffer.value = value if dtype is None else value.astype(dtype)
            if isinstance(buffer, Parameter):
                buffer.grad = backend.of(value).zeros_like(buffer.value)
        return self

    def arrays(self) -> dict[str, Array]:
        """A NumPy copy of the state."""
        return {name: backend.to_host(b.value).copy() for name, b in self.state().items()}

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        """Overwrite the state with what `arrays()` gave. Checks everything before it writes."""
        state = self.state()
        for name, buffer in state.items():
            if name not in arrays or arrays[name].shape != buffer.value.shape:
                found = f"shape {arrays[name].shape}" if name in arrays else "none"
                raise TinymatchError(
                    f"The weights do not fit this model: it needs {name} of shape "
                    f"{buffer.value.shape}, and they have {found}."
                )
        for name, buffer in state.items():
            buffer.value[...] = backend.move(arrays[name], backend.of(buffer.value))


def layers_in(layer: Layer) -> list[Layer]:
    """The layer, and every layer inside it."""
    return [node for _, node in _walk("", layer) if isinstance(node, Layer)]


def buffers_in(layer: Layer) -> Iterator[Buffer]:
    """Its parameters and buffers one by one, for a caller that needs only the first."""
    return (node for _, node in _walk("", layer) if isinstance(node, Buffer))


def overrides(cls: type, base: type, *names: str) -> bool:
    """Does `cls` replace any of these methods of `base`?"""
    nearer = cls.__mro__[: cls.__mro__.index(base)]
    return any(name in vars(each) for each in nearer for name in names)


def in_mode(
    forward: Callable[..., tuple[Any, Backward]], *inputs: Any, **options: Any
) -> tuple[Any, Backward]:
    """Call a layer, a method or a function, without `training` if it has no such argument."""
    if not (isinstance(forward, Layer) or _has_modes(getattr(forward, "__func__", forward))):
        options.pop("training", None)
    return forward(*inputs, **options)


@functools.lru_cache(maxsize=1024)
def _has_modes(forward: Callable[..., Any]) -> bool:
    arguments = inspect.signature(forward).parameters.values()
    return any(a.name == "training" or a.kind is a.VAR_KEYWORD for a in arguments)


def _walk(path: str, node: object) -> Iterator[tuple[str, Buffer | Layer]]:
    if isinstance(node, Buffer | Layer):
        yield path.removeprefix("."), node
    if isinstance(node, Layer | dict):
        for name, child in (vars(node) if isinstance(node, Layer) else node).items():
            yield from _walk(f"{path}.{name}", child)
    elif isinstance(node, list | tuple):
        for index, child in enumerate(node):
            yield from _walk(f"{path}.{index}", child)
