"""JSON objects as rows of cells, so that they take the same path as a table's."""

import json
from collections.abc import Callable
from itertools import repeat
from typing import Any, TypeVar

import orjson

from fogward_core.errors import InputError
from fogward_core.formats.text.cells import FieldSet, TextCells, plain_name
from fogward_core.formats.text.conventions import FileConventions

JsonObject = dict[str, Any]
_Value = TypeVar("_Value")

# Numbers stay as they were written, so that none is too long to decode.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def decode_record(text: str) -> JsonObject:
    """Reads one JSON object, which `text` must begin with. Raises InputError if it is damaged."""
    try:
        record: JsonObject = orjson.loads(text)
    except orjson.JSONDecodeError:
        # Python's own decoder also takes NaN, half a surrogate pair and a comma after the object.
        return _decode_leniently(text)
    return record


def _decode_leniently(text: str) -> JsonObject:
    try:
        record, end = DECODER.raw_decode(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON at character {error.pos + 1}: {error.msg}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    if end < len(text) and text[end:].strip(", \t"):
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
    value = nested_field(event, path) if "." in path else event.get(path)
    if value is None and unset is not None:
        return unset
    if type(value) in (int, float):
        value = str(value)
    if not isinstance(value, str):
        raise InputError(f"{path} is " + ("missing" if value is None else "not text or a number"))
    try:
        return parse(value)
    except InputError as error:
        raise InputError(f"{path} is {value[:40]!r}, {error}") from None


class JsonRecords:
    """Keeps the JSON objects of one layout until they are taken."""

    def __init__(self, layout: FieldSet) -> None:
        self.layout = layout
        self.lines: list[int] = []
        self._records: list[JsonObject] = []

    def add(self, index: int, record: JsonObject) -> None:
        self.lines.append(index)
        self._records.append(record)

    def take(self, file: FileConventions) -> TextCells:
        lines, records, self.lines, self._records = self.lines, self._records, [], []
        keys = set[str]().union(*records)
        spellings = {plain_name(key): key for key in sorted(keys)}
        nested: dict[str, list[JsonObject]] = {}  # the objects under a key, for all of their fields

        def pick(field: str) -> list[object] | None:
            outer, _, inner = field.partition(".")
            if key := field if field in keys else spellings.get(plain_name(field)):
                return _values(records, key)
            if inner and outer in keys:
                if outer not in nested:
                    nested[outer] = [v if type(v) is dict else {} for v in _values(records, outer)]
                return _values(nested[outer], inner)
            return None

        return TextCells(lines, pick, file)


def _values(records: list[JsonObject], key: str) -> list[Any]:
    return list(map(dict.get, records, repeat(key)))
