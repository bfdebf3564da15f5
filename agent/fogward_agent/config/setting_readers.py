"""Reads a setting's value by its type, from text or from what TOML gives.

A type is a plain one, a choice, or `Annotated` with a function that reads it. Each reader raises
ValueError, and those here never quote the value, which may be a secret.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

Reader = Callable[[Any], Any]

_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False),
}


def read_value(kind: Any, value: object) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # which is always with None
        return None if value is None else read_value(parts[0], value)
    if origin is Annotated:
        return parts[1](value)
    if origin is Literal:
        return _choice(parts, value)
    if issubclass(kind, StrEnum):
        return _choice(tuple(kind), value)
    return _PLAIN[kind](value)


def text(parse: Reader = str, min_length: int = 0, max_length: float = math.inf) -> Reader:
    def read(value: object) -> Any:
        if not isinstance(value, str):
            raise ValueError("should be text")
        if len(value) < min_length:
            raise ValueError("should not be empty")
        if len(value) > max_length:
            raise ValueError(f"should have at most {max_length} characters")
        return parse(value)

    return read


def number(at_least: float = -math.inf, above: float = -math.inf) -> Reader:
    def read(value: Any) -> float:
        try:
            found = float(value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError("should be a number") from None
        if not math.isfinite(found):
            raise ValueError("should be a finite number")
        if found < at_least:
            raise ValueError(f"should be at least {at_least:g}")
        if found <= above:
            raise ValueError(f"should be greater than {above:g}")
        return found

    return read


def whole_number(at_least: int, at_most: float = math.inf) -> Reader:
    def read(value: Any) -> int:
        found = None
        with suppress(TypeError, ValueError, OverflowError):
            found = int(float(value)) if float(value).is_integer() else None
            found = int(value) if found is not None else None  # exactly, unless it is "3.0"
        if found is None:
            raise ValueError("should be a whole number")
        if found < at_least:
            raise ValueError(f"should be at least {at_least}")
        if found > at_most:
            raise ValueError(f"should be at most {at_most}")
        return found

    return read


def items(split: Reader, read_item: Reader, check: Reader = tuple) -> Reader:
    """`split` makes a list of text, and `check` sees all the items together."""

    def read(value: object) -> Any:
        if not isinstance(parts := split(value), list | tuple):
            raise ValueError("should be a list")
        return check(tuple(map(read_item, parts)))

    return read


def path(value: object) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError("should be a path")
    return Path(value)


def _truth(value: object) -> bool:
    if (truth := _TRUTHS.get(str(value).lower())) is None:
        raise ValueError("should be true or false")
    return truth


def _choice(choices: tuple[str, ...], value: object) -> str:
    for each in choices:
        if isinstance(value, str) and each == value.lower():
            return each
    raise ValueError(f"should be {', '.join(choices[:-1])} or {choices[-1]}")


_PLAIN: dict[type, Reader] = {bool: _truth, str: text(), Path: path}
