"""Describe all the code that a function can reach, so that a cache knows when it is stale.

The walk follows each name that the function uses to the function, class or constant behind it,
and so on from those. Nobody keeps a list, and an edit to other code changes nothing.
"""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (str, bytes, int, float, complex, range, slice, re.Pattern, np.generic, type(None))


def code_behind(function: Callable[..., Any]) -> Iterator[bytes]:
    """The bytecode and constants behind `function`, and the version of each library that it uses.

    Of the variables that it has closed over, only the code counts: their data is the caller's.
    """
    handed = [value for value in _closed_over(function) if inspect.isfunction(value)]
    ours = {"data_tools", *map(_package, [function, *handed])}
    seen: set[Any] = set()

    def walk(value: Any) -> Iterator[Any]:
        if isinstance(value, _PLAIN):
            yield value
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.shape, value.tobytes()
        elif isinstance(value, set | frozenset):
            yield from walk(sorted(value, key=repr))
        elif isinstance(value, list | tuple | dict):
            yield len(value)
            for item in value.items() if isinstance(value, dict) else value:
                yield from walk(item)
        elif isinstance(value, CodeType):
            yield from walk((value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, property):
            yield from walk(value.fget)
        elif callable(value) and hasattr(value, "__wrapped__"):  # a decorated function
            yield from walk(value.__wrapped__)
        elif isinstance(value, classmethod):
            yield from walk(value.__func__)
        elif _package(value) not in ours:
            yield getattr(sys.modules.get(_package(value)), "__version__", None)
        elif not isinstance(value, FunctionType | type | ModuleType):
            yield from walk((type(value), getattr(value, "__dict__", None)))
        elif value not in seen:
            seen.add(value)
            yield from walk(_parts(value, ours))

    return (repr(part).encode(errors="backslashreplace") for part in walk(function))


def _parts(value: FunctionType | type | ModuleType, ours: set[str]) -> list[Any]:
    """What a class or a function is made of. A module counts by the names taken from it."""
    if isinstance(value, ModuleType):
        return []
    if isinstance(value, type):
        members = vars(value).items()
        return [*value.__bases__, *(m for name, m in members if callable(m) or name[:2] != "__")]
    names = sorted(_names_in(value.__code__))
    used = [value.__globals__[name] for name in names if name in value.__globals__]
    for module in used:  # the list grows, for package.module.name
        if isinstance(module, ModuleType) and _package(module) in ours:
            found = (vars(module)[name] for name in names if name in vars(module))
            used += [each for each in found if not any(each is known for known in used)]
    enclosed = [each if inspect.isroutine(each) else type(each) for each in _closed_over(value)]
    return [value.__code__, value.__defaults__, value.__kwdefaults__, *used, *enclosed]


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _closed_over(function: Callable[..., Any]) -> list[Any]:
    return [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).partition(".")[0]
