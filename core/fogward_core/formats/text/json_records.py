"""JSON objects as rows of cells, so that they take the same path as a table's."""

import json
from collections.abc import Callable
from itertools import repeat
from typing import Any, TypeVar

import orjson

from fogward_core.errors import InputError
from fogward_core.formats.text.cells import (
    MAX_LINE_LENGTH,
    FieldSet,
    NumberedLines,
    TextCells,
    plain_name,
)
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

    def __init__(self, layout: FieldSet, usual_key: str = "") -> None:
        """`usual_key` is one that shows an object to be of this layout, if there is such a key."""
        self.layout = layout
        self._usual_key = usual_key
        self.lines: list[int] = []
        self._records: list[JsonObject] = []

    def add_usual(self, lines: NumberedLines) -> tuple[int, str] | None:
        """Adds objects while they have the usual key. Returns the first line that has not."""
        key, loads = self._usual_key, orjson.loads
        add, note = self._records.append, self.lines.append
        if not key:
            return next(lines, None)
        is_eve = key == "event_type"
        sign = '"flow",' if is_eve else key  # which spares most other lines the decoding
        for index, line in lines:
            if sign not in line or len(line) > MAX_LINE_LENGTH:
                return index, line
            try:
                record = loads(line)
                if record[key] != "flow" and is_eve:
                    return index, line
            except (orjson.JSONDecodeError, KeyError, TypeError):
                return index, line
            add(record)
            note(index)
        return None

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
    key = next((own for own in records[0] if own == key), key)  # found by identity, not by letters
    return list(map(dict.get, records, repeat(key)))
