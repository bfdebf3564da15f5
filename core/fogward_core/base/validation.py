"""Checks stored JSON against its types.

It uses msgspec, as pydantic would take a tenth of an agent's memory.
"""

import sys
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec

from fogward_core.errors import InputError

MAX_FLOAT = sys.float_info.max
FiniteFloat = Annotated[float, msgspec.Meta(ge=-MAX_FLOAT, le=MAX_FLOAT)]

_Value = TypeVar("_Value")


def from_plain(plain: object, kind: type[_Value]) -> _Value:
    """Turns lists, dicts and numbers into a `kind`. Raises InputError, which names the place."""
    try:
        return msgspec.convert(plain, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _place_first(error) from None


def from_json(
    text: bytes, kind: type[_Value], read_own: Callable[..., Any] | None = None
) -> _Value:
    """The same for JSON. `read_own` makes the types that msgspec does not know."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False, dec_hook=read_own)
    except msgspec.ValidationError as error:
        raise _place_first(error) from None
    except (ValueError, RecursionError) as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        raise InputError(f"Invalid JSON: {cause}") from None


def _place_first(error: msgspec.ValidationError) -> InputError:
    """As in "members[0]: Expected `str`". A long text is cut at its end."""
    cause, _, place = str(error).partition(" - at `$")
    return InputError(f"{place.strip('.`')}: {cause}" if place else cause)
