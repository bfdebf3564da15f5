"""Flows, verdicts and labels to and from the messages of v1/batches.proto.

Decoders take bytes from anyone and raise only InputError. Their arrays are read-only.
"""

import secrets
from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from fogward_core.arrays import Array
from fogward_core.base.flows import COLUMNS, OPTIONAL, UNKNOWN, FlowBatch
from fogward_core.base.verdicts import Action, Labels, Verdicts
from fogward_core.errors import InputError
from fogward_proto.v1 import batches_pb2 as wire

MAX_BATCH_FLOWS = 16_384  # rows in any one message
MAX_MESSAGE_BYTES = 4 * 2**20

_Layout = Mapping[str, np.dtype[np.generic]]
_Table = TypeVar("_Table", wire.FlowBatch, wire.VerdictBatch, wire.LabelBatch)

_VERDICT_COLUMNS: _Layout = {
    "id": np.dtype("<u8"),
    "action": np.dtype("u1"),
    "strength": np.dtype("<f8"),
    "score": np.dtype("<f8"),
}
_LABEL_COLUMNS: _Layout = {"id": np.dtype("<u8"), "attack": np.dtype("u1")}


class BatchNumber(NamedTuple):
    """A batch's place in its sender's stream, by which a receiver finds losses and repeats."""

    stream: int  # 64 random bits for each run of a sender
    sequence: int  # from 0 on each topic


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


def decode_flows(payload: bytes) -> tuple[BatchNumber, FlowBatch]:
    optional = (*OPTIONAL, "phase", "observed")
    numbered, columns = _unpack(wire.FlowBatch(), payload, COLUMNS, optional)
    with np.errstate(all="ignore"):  # wild times overflow when added; the check refuses them
        batch = FlowBatch.of(**columns)
    try:
        batch.check()
    except InputError as error:
        raise BadBatchError(numbered, str(error)) from None
    return numbered, batch


def encode_verdicts(ids: Array, verdicts: Verdicts, numbered: BatchNumber) -> bytes:
    columns = {name: ids if name == "id" else getattr(verdicts, name) for name in _VERDICT_COLUMNS}
    return _pack(wire.VerdictBatch(), numbered, columns, _VERDICT_COLUMNS)


def decode_verdicts(payload: bytes) -> tuple[BatchNumber, Array, Verdicts]:
    numbered, columns = _unpack(wire.VerdictBatch(), payload, _VERDICT_COLUMNS)
    action, strength, score = columns["action"], columns["strength"], columns["score"]
    if not ((action <= Action.BLOCK) & (strength >= 0) & (strength <= 1) & ~np.isnan(score)).all():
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


def check_size(payload: bytes) -> None:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise InputError(f"{len(payload):,} bytes are over the limit of {MAX_MESSAGE_BYTES:,}")


def _pack(
    table: _Table, numbered: BatchNumber, columns: dict[str, Array], layout: _Layout
) -> bytes:
    table.stream, table.sequence = numbered
    table.count = len(columns["id"])
    if table.count > MAX_BATCH_FLOWS:
        raise ValueError(f"{table.count:,} rows do not fit a message of {MAX_BATCH_FLOWS:,}")
    for name, column in columns.items():
        setattr(table, name, np.asarray(column, layout[name]).tobytes())
    return table.SerializeToString()


def _unpack(
    table: _Table, payload: bytes, layout: _Layout, optional: Collection[str] = ()
) -> tuple[BatchNumber, dict[str, Array]]:
    check_size(payload)
    try:
        table.ParseFromString(payload)
    except DecodeError:
        raise InputError(f"not a {table.DESCRIPTOR.full_name} in protobuf") from None
    if not table.HasField("stream"):
        raise InputError(f"the {table.DESCRIPTOR.full_name} names no stream")
    numbered = BatchNumber(table.stream, table.sequence)
    if table.count > MAX_BATCH_FLOWS:
        raise BadBatchError(
            numbered, f"{table.count:,} rows are over the limit of {MAX_BATCH_FLOWS:,}"
        )
    columns = {}
    for name, dtype in layout.items():
        packed: bytes = getattr(table, name)
        if not packed and name in optional:
            continue
        if len(packed) != (expected := table.count * dtype.itemsize):
            raise BadBatchError(numbered, f"{name} has {len(packed)} bytes, not {expected}")
        columns[name] = np.frombuffer(packed, dtype)
    return numbered, columns
