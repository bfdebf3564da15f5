"""Flows, names and labels as JSON: what `fogward flows` prints, and what the JSON topics take.

A message is one object, an array of objects, or one object after another.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fogward_core.base.addresses import format_address, is_ipv4_address
from fogward_core.base.flows import (
    COLUMNS,
    COUNTERS,
    ICMP,
    ICMPV6,
    LIMITS,
    MAX_TIME,
    OPTIONAL,
    UNKNOWN,
    FlowBatch,
    Phase,
)
from fogward_core.base.macs import format_mac
from fogward_core.base.names import MAX_ANSWER_ADDRESSES, LookupResult, NameKind, NameRecord
from fogward_core.base.verdicts import Labels
from fogward_core.errors import InputError
from fogward_core.formats.names.spelling import name_of_text
from fogward_core.formats.text.spellings import (
    PROTOCOL_NUMBERS,
    parse_address,
    parse_mac,
    parse_name,
)
from fogward_core.formats.text.times import checked_seconds

MAX_MESSAGE_BYTES = 1 << 20
# More than fit a message of valid rows. Each takes up to 200 bytes once decoded.
MAX_BRACKETS = MAX_MESSAGE_BYTES // 10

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
    if isinstance(value, str) and len(value) <= 20 and value.isascii() and value.isdecimal():
        value = int(value)
    if type(value) is not int or not 0 <= value < 2**64:
        raise InputError("not an integer from 0 to 2**64 - 1 or a string of its digits")
    return value


def read_boolean(value: object) -> bool:
    if not isinstance(value, int) or value not in (0, 1):
        raise InputError("not true or false")
    return bool(value)


def _rows(payload: bytes) -> Iterator[object]:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise InputError(
            f"the message has {len(payload):,} bytes; at most {MAX_MESSAGE_BYTES:,} fit"
        )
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


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError("not a number of seconds")
    return float(checked_seconds(value))


def _whole_number(largest: float) -> Callable[[object], int]:
    def read(value: object) -> int:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int or not 0 <= value <= largest:
            raise InputError(f"not a whole number from 0 to {largest:.0f}")
        return value

    return read


def _as_text(parse: Callable[[str], object]) -> ValueReader:
    return lambda value: parse(value if isinstance(value, str) else "")


def _protocol(value: object) -> int | str:
    """A name stays a name until the addresses tell which ICMP is meant."""
    if not isinstance(value, str):
        return _whole_number(255)(value)
    if value.lower() not in PROTOCOL_NUMBERS:
        raise InputError('not a number, "tcp", "udp" or "icmp"')
    return value.lower()


def _one_of(choices: type[Enum]) -> ValueReader:
    by_name = {choice.name.lower(): choice for choice in choices}
    *others, last = (f'"{name}"' for name in by_name)

    def read(value: object) -> Enum:
        if not isinstance(value, str) or value not in by_name:
            raise InputError(f"not {', '.join(others)} or {last}")
        return by_name[value]

    return read


def _name(text: str) -> str:
    """A device may call itself anything. What is not ASCII is spelled as it is for a packet."""
    return parse_name(name_of_text(text) if text.isprintable() and not text.isascii() else text)


def _addresses(value: object) -> tuple[bytes, ...]:
    if not isinstance(value, list) or len(value) > MAX_ANSWER_ADDRESSES:
        raise InputError(f"not a list of at most {MAX_ANSWER_ADDRESSES} addresses")
    try:
        return tuple(map(_as_text(parse_address), value))
    except InputError as error:
        raise InputError(f"and one item is {error}") from None


_READERS: dict[str, ValueReader] = {
    "start": _seconds,
    "duration": _seconds,
    "src": _as_text(parse_address),
    "dst": _as_text(parse_address),
    "src_port": _whole_number(65535),
    "dst_port": _whole_number(65535),
    "protocol": _protocol,
    **{name: _whole_number(LIMITS[name][1]) for name in COUNTERS},
    "id": read_id,
    "phase": _one_of(Phase),
    "observed": _seconds,
    "handshake": read_boolean,
    "refused": read_boolean,
    "tcp_flags": _whole_number(LIMITS["tcp_flags"][1]),
    "src_mac": _as_text(parse_mac),
    "sampling": _whole_number(LIMITS["sampling"][1]),
}
_WRITERS: dict[str, Callable[[Any], object]] = {
    "src": format_address,
    "dst": format_address,
    "id": str,  # jq and JavaScript round integers above 2**53
    "phase": lambda phase: Phase(phase).name.lower(),
    "handshake": bool,
    "refused": bool,
    "src_mac": format_mac,
}
_LABEL_READERS: dict[str, ValueReader] = {"id": read_id, "attack": read_boolean}
_NAME_READERS: dict[str, ValueReader] = {
    "at": _seconds,
    "kind": _one_of(NameKind),
    "device": _as_text(parse_address),
    "name": _as_text(_name),
    "addresses": _addresses,
    "result": _one_of(LookupResult),
    "query_type": _whole_number(65535),
    "resolver": _as_text(parse_address),
    "mac": _as_text(parse_mac),
}
_DEFAULTS = {"duration": 0.0, "src_port": 0, "dst_port": 0, "phase": Phase.END}
_DEFAULTS |= dict.fromkeys(OPTIONAL, UNKNOWN)
_IN_COLUMN_ORDER = itemgetter(*COLUMNS)
_ENCODER = json.JSONEncoder(separators=(",", ":"))


class JsonFlows(NamedTuple):
    """A message's flows, checked, and not yet in arrays."""

    rows: int
    values: list[Any]  # row after row, in the order of COLUMNS; a fifth of the size of dicts


def flows_from_json(payload: bytes, now: float, first_id: int) -> FlowBatch:
    """Reads flows. One bad row refuses the message, with an InputError that names row and key.

    A flow without times has just been observed, at `now`. One without an id gets `first_id` plus
    its place in the message, counted from 0.
    """
    return join_json_flows([read_json_flows(payload, now, first_id)])


def read_json_flows(payload: bytes, now: float, first_id: int) -> JsonFlows:
    """As `flows_from_json`, but it leaves the arrays to `join_json_flows`, for many messages."""
    values: list[Any] = []
    for index, given in enumerate(read_rows(payload, _READERS, ("src", "dst", "protocol"))):
        row: dict[str, Any] = {**_DEFAULTS, "id": (first_id + index) % 2**64, **given}
        if "start" in row:
            row.setdefault("observed", row["start"] + row["duration"])
        else:
            row["start"] = row.setdefault("observed", now) - row["duration"]
        if row["start"] < 0 or row["observed"] > MAX_TIME:
            raise InputError(f"row {index + 1}: duration is {row['duration']}, which is too long")
        if row["protocol"] == "icmp":
            row["protocol"] = ICMP if is_ipv4_address(row["src"]) else ICMPV6
        row["protocol"] = PROTOCOL_NUMBERS.get(row["protocol"], row["protocol"])
        values += _IN_COLUMN_ORDER(row)
    return JsonFlows(len(values) // len(COLUMNS), values)


def join_json_flows(messages: Sequence[JsonFlows]) -> FlowBatch:
    values = list(chain.from_iterable(each.values for each in messages))
    columns = {
        name: np.array(values[place :: len(COLUMNS)], dtype)
        for place, (name, dtype) in enumerate(COLUMNS.items())
    }
    return FlowBatch(**columns)


def flows_to_json_lines(batch: FlowBatch) -> str:
    """A line for each flow, with every key; what is unknown is null."""
    columns = [_json_values(batch, name) for name in _READERS]
    rows = (dict(zip(_READERS, row, strict=True)) for row in zip(*columns, strict=True))
    return "".join(_ENCODER.encode(row) + "\n" for row in rows)


def _json_values(batch: FlowBatch, name: str) -> list[object]:
    values = getattr(batch, name).tolist()
    write: Callable[[Any], object] = _WRITERS.get(name, lambda value: value)
    written = {value: None if value == UNKNOWN else write(value) for value in set(values)}
    return [written[value] for value in values]


def names_from_json(payload: bytes, now: float) -> list[NameRecord]:
    """Reads names. One bad row refuses the message, with an InputError that names row and key.

    Unless a row says otherwise, it is a look-up that was answered at `now`.
    """
    defaults: dict[str, Any] = {"at": now, "kind": NameKind.LOOKUP}
    rows = read_rows(payload, _NAME_READERS, required=("device", "name"))
    return [NameRecord(**defaults | row) for row in rows]


def labels_from_json(payload: bytes) -> Labels:
    """Reads labels. One bad row refuses the message, with an InputError that names row and key."""
    rows = list(read_rows(payload, _LABEL_READERS, required=("id", "attack")))
    return Labels(
        id=np.array([row["id"] for row in rows], np.uint64),
        attack=np.array([row["attack"] for row in rows], np.bool_),
    )
