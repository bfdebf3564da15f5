"""A JSON message as rows: one object, an array of objects, or one object after another."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from fogward_core.errors import InputError

LARGEST_MESSAGE = 1 << 20  # bytes
# More than fit a message of valid rows. Each takes up to 200 bytes once decoded.
MAX_BRACKETS = LARGEST_MESSAGE // 10

# Turns a JSON value into ours, or raises an InputError that says what it should have been.
ValueReader = Callable[[object], Any]

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


def read_rows(
    payload: bytes, readers: Mapping[str, ValueReader], required: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Each row with its values read. A key whose value is null counts as missing."""
    for number, row in enumerate(_rows(payload), 1):
        try:
            yield _read_row(row, readers, required)
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None


def read_id(value: object) -> int:
    # A float is refused even if whole, because it has been rounded to some other flow's id.
    if isinstance(value, str) and re.fullmatch("[0-9]{1,20}", value):
        value = int(value)
    if type(value) is not int or not 0 <= value < 2**64:
        raise InputError("not an integer from 0 to 2**64 - 1 or a string of its digits")
    return value


def read_boolean(value: object) -> bool:
    if not isinstance(value, int) or value not in (0, 1):
        raise InputError("not true or false")
    return bool(value)


def _rows(payload: bytes) -> Iterator[object]:
    if len(payload) > LARGEST_MESSAGE:
        raise InputError(f"the message has {len(payload):,} bytes; at most {LARGEST_MESSAGE:,} fit")
    if payload.count(b"[") + payload.count(b"{") > MAX_BRACKETS:
        raise InputError("the message is nested too deeply, or holds too many objects")
    text = payload.decode("utf-8-sig", errors="replace")
    position = 0
    while value_start := _NOT_SPACE.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, value_start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"the message is not JSON: {error}") from None
        except RecursionError:
            raise InputError("the message is nested too deeply") from None
        except ValueError:
            raise InputError("the message holds a number with too many digits") from None
        yield from value if isinstance(value, list) else [value]
    if position == 0:
        raise InputError("the message is empty")


def _read_row(
    row: object, readers: Mapping[str, ValueReader], required: Sequence[str]
) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise InputError(f"expected an object, found {_shown(row)}")
    values = {}
    for key, value in row.items():
        if key not in readers:
            alike = get_close_matches(key[:40], readers, n=1)
            advice = f'did you mean "{alike[0]}"?' if alike else f"known: {', '.join(readers)}"
            raise InputError(f"unknown key {_shown(key)}; {advice}")
        if value is not None:
            try:
                values[key] = readers[key](value)
            except InputError as error:
                raise InputError(f"{key} is {_shown(value)}, {error}") from None
    for key in required:
        if key not in values:
            raise InputError(f"{key} is missing")
    return values


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "an array" if isinstance(value, list) else "an object"
    text = json.dumps(value)
    return text if len(text) <= 50 else f"{text[:47]}..."
