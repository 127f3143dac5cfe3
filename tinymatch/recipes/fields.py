"""How one setting is declared, checked and read from text."""

import math
from dataclasses import Field, field
from numbers import Integral, Real
from typing import Any

from tinymatch.errors import TinymatchError

_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def setting(
    default: Any, help: str, *choices: str, least: float = 0, below: float = math.inf
) -> Any:
    """A dataclass field of its default's type: one of `choices`, or in [least, below)."""
    return field(
        default=default, metadata={"help": help, "choices": choices, "range": (least, below)}
    )


def checked(declared: Field[Any], value: Any) -> Any:
    """The value as the setting's own type. It may be given as text, as on a command line."""
    kind, choices = type(declared.default), declared.metadata["choices"]
    least, below = declared.metadata["range"]
    try:
        result = _convert(kind, value)
    except (KeyError, TypeError, ValueError):
        raise TinymatchError(f"{declared.name} must be {_KINDS[kind]}, not {value!r}.") from None
    if choices and result not in choices:
        raise TinymatchError(f"{declared.name} must be one of {', '.join(choices)}, not {value!r}.")
    if kind in (int, float) and not least <= result < below:
        upper = f" and under {below:g}" if below < math.inf else ""
        raise TinymatchError(f"{declared.name} must be {least:g} or more{upper}, not {value}.")
    return result


def _convert(kind: type, value: Any) -> Any:
    if kind is bool:
        return _TRUTHS[str(value).lower()]
    if kind is str:
        return "" if value is None else str(value)
    if not isinstance(value, str | (Integral if kind is int else Real)):
        raise TypeError  # int(2.5) would quietly be 2
    return kind(value)
