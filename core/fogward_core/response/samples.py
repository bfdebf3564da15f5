"""Samples of the calls that findings rest on, packed so that many fit in little room."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Ints
from fogward_core.base.addresses import ADDRESS
from fogward_core.base.kinds import Kind
from fogward_core.features.context import PROGRESS
from fogward_core.features.flow_memory import FlowMemory

MAX_CALLS, MAX_LOOKUPS = 200, 12  # of one sample
FORGOTTEN = 2**64 - 1  # the id of a call from before a restart, which no flow has

CALL = np.dtype(
    [
        ("id", "<u8"),  # the flow's
        ("at", "<f8"),  # Unix seconds
        ("address", ADDRESS),
        ("protocol", "u1"),
        ("port", "<u2"),
        ("answered", "?"),
        ("sent", "<f4"),
        ("received", "<f4"),
        ("seconds", "<f4"),
    ]
)
_FROM_PROGRESS = {
    "answered": "answered",
    "sent": "src_bytes",
    "received": "dst_bytes",
    "seconds": "duration",
}


@dataclass(slots=True, eq=False)
class Sample:
    """The latest calls that a finding rests on, or for a finding about DNS some of its names."""

    packed: bytes = b""  # rows of CALL, in which a flow that was reported again comes again
    total: int = 0  # of which the calls are a sample
    lookups: tuple[str, ...] = ()
    room: int = MAX_CALLS

    def calls(self) -> Array:
        """Each call in its latest state, in order of time."""
        reports = np.frombuffer(self.packed, CALL)
        ids = reports["id"].tolist()
        last_reports = dict(zip(ids, range(len(ids)), strict=True))
        has_old = last_reports.pop(FORGOTTEN, None) is not None
        rows = np.array([last_reports[each] for each in sorted(last_reports)], np.int64)
        dates = reports["at"]
        if has_old:  # a connection that outlasts a restart is reported again
            old = (reports["id"] == FORGOTTEN).nonzero()[0]
            is_again = (dates[old, None] == dates[rows]).any(axis=1)
            rows = np.concatenate([old[~is_again], rows])
        rows = rows[dates[rows].argsort(kind="stable")]
        return reports.take(rows[max(len(rows) - self.room, 0) :])

    def add(self, packed: bytes) -> None:
        self.packed += packed
        if len(self.packed) > self.room * CALL.itemsize * 5 // 4:  # sorting each time is too slow
            self.packed = self.calls().tobytes()

    def resize(self, room: int) -> None:
        self.room = room
        self.add(b"")


class FindingEvidence(NamedTuple):
    """What one finding or sanction rests on."""

    kind: Kind
    destination: str | None
    calls: Array  # rows of CALL, in order of time
    total_calls: int
    lookups: tuple[str, ...]


def calls_in(memory: FlowMemory, rows: Ints) -> Array:
    """Some remembered flows, as rows of CALL."""
    calls, progress = np.empty(len(rows), CALL), memory.progress.take(rows, axis=0)
    calls["id"], calls["at"] = memory.id[rows], memory.start[rows]
    calls["address"] = memory.dst.take(rows)
    calls["protocol"], calls["port"] = memory.protocol[rows], memory.dst_port[rows]
    for name, column in _FROM_PROGRESS.items():
        calls[name] = progress[:, PROGRESS.index(column)]
    return calls
