"""Flows, names, verdicts and labels to and from the messages of v1/batches.proto.

Decoders take bytes from anyone and raise only InputError. Their arrays are read-only.
"""

import math
import secrets
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from fogward_core.arrays import Array
from fogward_core.base.flows import COLUMNS, LIMITS, MAX_TIME, OPTIONAL, UNKNOWN, FlowBatch, Phase
from fogward_core.base.names import MAX_ANSWER_ADDRESSES, LookupResult, NameKind, NameRecord
from fogward_core.base.verdicts import Action, Labels, Verdicts
from fogward_core.errors import InputError
from fogward_core.formats.text.spellings import parse_name
from fogward_proto.v1 import batches_pb2 as wire

MAX_BATCH_FLOWS = 16_384  # rows in a message of flows, verdicts or labels
MAX_BATCH_NAMES = 4096  # so many fit a message, however long they are
MAX_MESSAGE_BYTES = 4 * 2**20

_Layout = Mapping[str, np.dtype[np.generic]]
_Table = TypeVar("_Table", wire.FlowBatch, wire.VerdictBatch, wire.LabelBatch, wire.NameBatch)

_VERDICT_COLUMNS: _Layout = {
    "id": np.dtype("<u8"),
    "action": np.dtype("u1"),
    "strength": np.dtype("<f8"),
    "score": np.dtype("<f8"),
}
_FLOW_DEFAULTS = {  # as one packed value
    name: np.array(value, COLUMNS[name]).tobytes()
    for name, value in (dict.fromkeys(OPTIONAL, UNKNOWN) | {"phase": Phase.END}).items()
}
_OPTIONAL_FLOW_COLUMNS = {*_FLOW_DEFAULTS, "observed"}
_LABEL_COLUMNS: _Layout = {"id": np.dtype("<u8"), "attack": np.dtype("u1")}
_ADDRESS = np.dtype("V16")
_NO_ADDRESS = bytes(_ADDRESS.itemsize)
_NAME_COLUMNS: _Layout = {
    "at": np.dtype("<f8"),
    "kind": np.dtype("u1"),
    "device": _ADDRESS,
    "name_length": np.dtype("u1"),
    "address_count": np.dtype("u1"),
    "result": np.dtype("u1"),
    "query_type": np.dtype("<u2"),
    "resolver": _ADDRESS,
    "mac": np.dtype("<i8"),
}
_NAME_DEFAULTS = {
    "address_count": 0,
    "result": 0,
    "query_type": 0,
    "resolver": _NO_ADDRESS,
    "mac": UNKNOWN,
}
_NAME_KINDS, _LOOKUP_RESULTS = tuple(NameKind), tuple(LookupResult)
_NAME_RANGES = {
    "at": (0, MAX_TIME),
    "kind": (0, max(NameKind)),
    "address_count": (0, MAX_ANSWER_ADDRESSES),
    "result": (0, max(LookupResult)),
    "mac": (UNKNOWN, LIMITS["src_mac"][1]),
}


class BatchNumber(NamedTuple):
    """A batch's place in its sender's stream, by which a receiver finds losses and repeats."""

    stream: int  # 64 random bits for each run of a sender
    sequence: int  # from 0 on each topic


class PackedFlows(NamedTuple):
    """A message of flows whose columns have the right lengths, and are still bytes."""

    numbered: BatchNumber
    rows: int
    columns: dict[str, bytes]


class BadBatchError(InputError):
    """A message that arrived with a readable number, so is no gap, but cannot be used."""

    def __init__(self, numbered: BatchNumber, problem: str) -> None:
        super().__init__(f"batch {numbered.sequence}: {problem}")
        self.numbered = numbered


def new_stream() -> int:
    """Returns a random stream id, which a sender draws once as it starts."""
    return secrets.randbits(64)


def encode_flows(batch: FlowBatch, numbered: BatchNumber) -> bytes:
    columns = {name: getattr(batch, name) for name in COLUMNS}
    for name in OPTIONAL:
        if (columns[name] == UNKNOWN).all():
            del columns[name]
    return _pack(wire.FlowBatch(), numbered, columns, COLUMNS)


def unpack_flows(payload: bytes) -> PackedFlows:
    """The cheap half of decoding. `join_flows` does the rest, for many messages at once."""
    table = wire.FlowBatch()
    numbered, columns = _packed_columns(table, payload, COLUMNS, _OPTIONAL_FLOW_COLUMNS)
    for name in _FLOW_DEFAULTS.keys() - columns.keys():
        columns[name] = _FLOW_DEFAULTS[name] * table.count
    if "observed" not in columns:
        start, duration = (np.frombuffer(columns[k], COLUMNS[k]) for k in ("start", "duration"))
        with np.errstate(all="ignore"):  # wild times overflow when added; the check refuses them
            columns["observed"] = (start + duration).astype(COLUMNS["observed"]).tobytes()
    return PackedFlows(numbered, table.count, columns)


def join_flows(messages: Sequence[PackedFlows]) -> FlowBatch:
    """All their flows, in order. If one is bad, the error names the first message's number."""
    columns = {
        name: np.frombuffer(b"".join([each.columns[name] for each in messages]), dtype)
        for name, dtype in COLUMNS.items()
    }
    batch = FlowBatch(**columns)
    try:
        batch.check()
    except InputError as error:
        raise BadBatchError(messages[0].numbered, str(error)) from None
    return batch


def encode_verdicts(ids: Array, verdicts: Verdicts, numbered: BatchNumber) -> bytes:
    columns = {name: ids if name == "id" else getattr(verdicts, name) for name in _VERDICT_COLUMNS}
    return _pack(wire.VerdictBatch(), numbered, columns, _VERDICT_COLUMNS)


def decode_verdicts(payload: bytes) -> tuple[BatchNumber, Array, Verdicts]:
    numbered, columns = _unpack(wire.VerdictBatch(), payload, _VERDICT_COLUMNS)
    action, strength, score = columns["action"], columns["strength"], columns["score"]
    if not (
        (action <= Action.BLOCK.value) & (strength >= 0) & (strength <= 1) & ~np.isnan(score)
    ).all():
        raise BadBatchError(numbered, "an action, strength or score is out of range")
    return numbered, columns["id"], Verdicts(action, strength, score)


def encode_labels(labels: Labels, numbered: BatchNumber) -> bytes:
    columns = {"id": labels.id, "attack": labels.attack}
    return _pack(wire.LabelBatch(), numbered, columns, _LABEL_COLUMNS)


def decode_labels(payload: bytes) -> tuple[BatchNumber, Labels]:
    numbered, columns = _unpack(wire.LabelBatch(), payload, _LABEL_COLUMNS)
    if (columns["attack"] > 1).any():
        raise BadBatchError(numbered, "attack must be 0 or 1")
    return numbered, Labels(columns["id"], columns["attack"].view(np.bool_))


def encode_names(names: Sequence[NameRecord], numbered: BatchNumber) -> bytes:
    """Raises ValueError if they do not fit a message. MAX_BATCH_NAMES of them always do."""
    if len(names) > MAX_BATCH_NAMES:
        raise ValueError(f"{len(names):,} names do not fit a message of {MAX_BATCH_NAMES:,}")
    table = wire.NameBatch(
        names="".join(each.name for each in names).encode("ascii"),
        addresses=b"".join(address for each in names for address in each.addresses),
    )
    derived: dict[str, list[object]] = {
        "name_length": [len(each.name) for each in names],
        "address_count": [len(each.addresses) for each in names],
        "resolver": [each.resolver or _NO_ADDRESS for each in names],
    }
    columns = {
        key: np.array(derived[key] if key in derived else [getattr(n, key) for n in names], dtype)
        for key, dtype in _NAME_COLUMNS.items()
    }
    return _pack(table, numbered, columns, _NAME_COLUMNS)


def decode_names(payload: bytes) -> tuple[BatchNumber, list[NameRecord]]:
    table = wire.NameBatch()
    numbered, given = _unpack(table, payload, _NAME_COLUMNS, _NAME_DEFAULTS, MAX_BATCH_NAMES)
    columns = {
        key: given[key].tolist() if key in given else [_NAME_DEFAULTS[key]] * table.count
        for key in _NAME_COLUMNS
    }
    try:
        return numbered, _name_records(columns, table.names, table.addresses)
    except InputError as error:
        raise BadBatchError(numbered, str(error)) from None


def _name_records(column: dict[str, list[Any]], text: bytes, packed: bytes) -> list[NameRecord]:
    for key, (low, high) in _NAME_RANGES.items():
        if (values := column[key]) and not low <= min(values) <= max(values) <= high:
            raise InputError(f"{key} is not between {low} and {high:.0f}")
    if math.isnan(sum(column["at"])):  # which `min` and `max` may pass over
        raise InputError(f"at is not between 0 and {MAX_TIME:.0f}")
    if len(text) != (expected := sum(column["name_length"])):
        raise InputError(f"names has {len(text)} bytes, not {expected}")
    if len(packed) != (expected := sum(column["address_count"]) * _ADDRESS.itemsize):
        raise InputError(f"addresses has {len(packed)} bytes, not {expected}")
    try:
        ends = pairwise(accumulate(column["name_length"], initial=0))
        names = [_name_of(text[start:end]) for start, end in ends]
    except InputError as error:
        raise InputError(f"one of the names is {error}") from None
    addresses = tuple(np.frombuffer(packed, _ADDRESS).tolist())
    spans = pairwise(accumulate(column["address_count"], initial=0))
    fields = (
        column["at"],
        map(_NAME_KINDS.__getitem__, column["kind"]),
        column["device"],
        names,
        [addresses[start:end] for start, end in spans],
        map(_LOOKUP_RESULTS.__getitem__, column["result"]),
        column["query_type"],
        [None if each == _NO_ADDRESS else each for each in column["resolver"]],
        column["mac"],
    )
    return list(map(NameRecord._make, zip(*fields, strict=True)))


@lru_cache(maxsize=512)  # devices ask for the same names again and again
def _name_of(text: bytes) -> str:
    return parse_name(text.decode("latin-1"))


def check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise InputError(f"{len(payload):,} bytes are over the limit of {MAX_MESSAGE_BYTES:,}")


def _pack(
    table: _Table, numbered: BatchNumber, columns: dict[str, Array], layout: _Layout
) -> bytes:
    table.stream, table.sequence = numbered
    table.count = len(next(iter(columns.values())))
    if table.count > MAX_BATCH_FLOWS:
        raise ValueError(f"{table.count:,} rows do not fit a message of {MAX_BATCH_FLOWS:,}")
    for name, column in columns.items():
        setattr(table, name, np.asarray(column, layout[name]).tobytes())
    return table.SerializeToString()


def _unpack(
    table: _Table,
    payload: bytes,
    layout: _Layout,
    optional: Collection[str] = (),
    max_rows: int = MAX_BATCH_FLOWS,
) -> tuple[BatchNumber, dict[str, Array]]:
    numbered, columns = _packed_columns(table, payload, layout, optional, max_rows)
    return numbered, {name: np.frombuffer(each, layout[name]) for name, each in columns.items()}


def _packed_columns(
    table: _Table,
    payload: bytes,
    layout: _Layout,
    optional: Collection[str],
    max_rows: int = MAX_BATCH_FLOWS,
) -> tuple[BatchNumber, dict[str, bytes]]:
    check_size(payload)
    try:
        table.ParseFromString(payload)
    except DecodeError:
        raise InputError(f"not a {table.DESCRIPTOR.full_name} in protobuf") from None
    if not table.HasField("stream"):
        raise InputError(f"the {table.DESCRIPTOR.full_name} names no stream")
    numbered = BatchNumber(table.stream, table.sequence)
    if (rows := table.count) > max_rows:
        raise BadBatchError(numbered, f"{rows:,} rows are over the limit of {max_rows:,}")
    columns = {}
    for name, dtype in layout.items():
        packed: bytes = getattr(table, name)
        if not packed and name in optional:
            continue
        if len(packed) != (expected := rows * dtype.itemsize):
            raise BadBatchError(numbered, f"{name} has {len(packed)} bytes, not {expected}")
        columns[name] = packed
    return numbered, columns
