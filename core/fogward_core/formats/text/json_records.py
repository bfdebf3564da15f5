"""JSON objects as rows of text cells, so that they take the same path as a table's."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fogward_core.errors import InputError
from fogward_core.formats.text.cells import LogLayout, TextCells, plain_name

JsonObject = dict[str, Any]
_Value = TypeVar("_Value")

# Numbers stay as they were written, so an id loses no digits.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def decode_record(text: str) -> JsonObject:
    """Reads one JSON object, which `text` must begin with. Raises InputError if it is damaged."""
    try:
        record, end = DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON at character {error.pos + 1}: {error.msg}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    if end < len(text) and text[end:].strip(", "):
        raise InputError(f"more follows the JSON object, at character {end + 1}")
    decoded: JsonObject = record
    return decoded


def nested_field(event: JsonObject, path: str) -> object:
    value: object = event
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def read_field(
    event: JsonObject, path: str, parse: Callable[[str], _Value], unset: _Value | None = None
) -> _Value:
    value = nested_field(event, path)
    if value is None and unset is not None:
        return unset
    if not isinstance(value, str):
        raise InputError(f"{path} is " + ("missing" if value is None else "not text or a number"))
    try:
        return parse(value)
    except InputError as error:
        raise InputError(f"{path} is {value[:40]!r}, {error}") from None


class JsonRecords:
    """The JSON objects of one layout of flows."""

    def __init__(self, layout: LogLayout, first: JsonObject) -> None:
        """Raises InputError if `first` shows that these are not records of flows."""
        spellings = {plain_name(key): key for key in first}
        if why := layout.why_unusable(spellings):
            raise InputError(why)
        self.mark = spellings[plain_name(layout.mark)]
        self.layout = layout

    def cells(self, rows: dict[int, JsonObject]) -> TextCells:
        return json_cells(rows)


def json_cells(rows: dict[int, JsonObject]) -> TextCells:
    keys = set[str]().union(*rows.values())
    spellings = {plain_name(key): key for key in sorted(keys)}
    nested: dict[str, list[JsonObject]] = {}  # the objects under a key, for all of their fields

    def pick(records: list[JsonObject], field: str) -> Sequence[str] | None:
        outer, _, inner = field.partition(".")
        if key := field if field in keys else spellings.get(plain_name(field)):
            return _cells(records, key)
        if inner and outer in keys:
            if outer not in nested:
                parts = (record.get(outer) for record in records)
                nested[outer] = [part if type(part) is dict else {} for part in parts]
            return _cells(nested[outer], inner)
        return None

    return TextCells(rows, pick)


def _cells(records: list[JsonObject], key: str) -> list[str]:
    return [v if type(v := record.get(key, "")) is str else _as_cell(v) for record in records]


def _as_cell(value: object) -> str:
    if isinstance(value, list):
        return " ".join(item if type(item) is str else "..." for item in value)
    return "{...}" if isinstance(value, dict) else "" if value is None else str(value).lower()
