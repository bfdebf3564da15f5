"""The flows that a node still remembers: how far each had got, and what was decided about it."""

import numpy as np

from fogward_core.arrays import Array, Ints, Mask, constant, distinct, find_sorted
from fogward_core.base.addresses import ADDRESS
from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.base.hashing import five_tuple_hashes
from fogward_core.base.packed_rows import PackedRows
from fogward_core.base.verdicts import Verdicts
from fogward_core.features.context import CONTEXT, PROGRESS
from fogward_core.features.host_slots import LOCAL_SLOTS
from fogward_core.features.id_index import IdIndex

_ROW_BITS, _AGE_BITS = 15, 32
CAPACITY = 2**_ROW_BITS

_SOURCE_PARTS = np.dtype([("prefix", "V12"), ("last", "<u4")])
_HASHED_AT_ONCE = 4096
_END, _NO_ROW = constant(Phase.END, np.uint8), constant(-1, np.int64)
_NO_TEACHER, _NOTHING = constant(-1, np.int8), constant(0, np.float32)


class FlowMemory:
    """A table of the latest flows, in which each has a row, so that labels can find them.

    When it is full, the hosts that hold the most rows lose their oldest.
    """

    def __init__(self) -> None:
        self._index = IdIndex()
        self._free = np.arange(CAPACITY, dtype=np.int16)  # the next to be taken comes first
        self.id = np.zeros(CAPACITY, np.uint64)
        self._owner = np.full(CAPACITY, -1, np.int16)
        self.host = np.zeros(CAPACITY, ADDRESS)
        self._last_report = np.zeros(CAPACITY, np.int64)
        self.reports = 0
        self.progress = np.zeros((CAPACITY, len(PROGRESS)), np.float32)
        self.evidence_given = np.zeros(CAPACITY, np.float32)
        # The five-tuples before NAT and after it, once a source tells of any. Zero if not known.
        self._nat_tuples: Array | None = None
        self.dst = np.zeros(CAPACITY, ADDRESS)
        self.protocol, self.src_port, self.dst_port = np.zeros((3, CAPACITY), np.uint16)
        self.start, self.observed = np.zeros((2, CAPACITY))
        self.running = np.zeros(CAPACITY, bool)  # its end has not been reported
        self.source = np.zeros(CAPACITY, np.uint32)  # the last bytes of its source address
        self._source_prefix = np.zeros(CAPACITY, _SOURCE_PARTS["prefix"])  # and the others
        self.hampered = np.zeros(CAPACITY, bool)  # seen only under an enforced sanction
        self.teacher = np.full(CAPACITY, -1, np.int8)  # -1 until it has a label
        self.attack = np.zeros(CAPACITY, bool)
        self.receipt = np.zeros(CAPACITY)
        self.context = PackedRows(CAPACITY, len(CONTEXT))
        self.verdicts = Verdicts(np.zeros(CAPACITY, np.uint8), *np.zeros((2, CAPACITY), np.float32))

    def __len__(self) -> int:
        return len(self._index)

    def find(self, ids: Array) -> Ints:
        """The row of each flow, or -1."""
        return self._index.find(ids)

    def rows_of(self, addresses: list[bytes]) -> Ints:
        """One host's flows, by their latest report, oldest first."""
        its = np.any([self.host == np.void(address) for address in addresses], axis=0)
        rows = np.flatnonzero(its & (self._owner >= 0))
        return rows[np.argsort(self._last_report[rows])]

    def rows_between(self, slot: int, since: float, until: float) -> Ints:
        """The flows of the host in a slot that were under way between two dates."""
        rows = np.flatnonzero(self._owner == slot)
        return rows.compress((self.observed[rows] >= since) & (self.start[rows] <= until))

    def with_tuples(self, wanted: Array) -> tuple[Array, Ints]:
        """Each match of a `wanted` five-tuple, on any side of NAT, and its row. In their order."""
        five_tuples = np.zeros((3, CAPACITY), np.uint64)
        for first in range(0, CAPACITY, _HASHED_AT_ONCE):
            part = slice(first, first + _HASHED_AT_ONCE)
            five_tuples[0, part] = self._five_tuples(part)
        if self._nat_tuples is not None:
            five_tuples[1:] = self._nat_tuples.T
        sides, rows = (np.isin(five_tuples, wanted) & (self._owner >= 0)).nonzero()
        found = five_tuples[sides, rows]
        order = found.argsort()
        return found[order], rows[order]

    def local_rows_since(self, reports: int) -> Ints:
        local = (self._owner >= 0) & (self._owner < LOCAL_SLOTS)
        return np.flatnonzero(local & (self._last_report >= reports))

    def admit(self, flows: FlowBatch, owners: Ints, hosts: Array) -> tuple[Ints, int]:
        """The row of each report's flow, and how many of the flows are new."""
        if len(self._free) < len(flows):
            self._evict()
        rows, new_flows = self._index.find(flows.id), 0
        if len(missing := (rows == _NO_ROW).nonzero()[0]):
            rows[missing], new_flows = self._enter(flows.id[missing])
        source = flows.src.view(_SOURCE_PARTS)
        self._source_prefix[rows], self.source[rows] = source["prefix"], source["last"]
        self.dst[rows], self.protocol[rows] = flows.dst, flows.protocol
        self.src_port[rows], self.dst_port[rows] = flows.src_port, flows.dst_port
        self.start[rows], self.observed[rows] = flows.start, flows.observed
        self.running[rows] = flows.phase != _END
        self._owner[rows], self.host[rows] = owners, hosts
        if self._nat_tuples is None and flows.nat_tuples is not None:
            self._nat_tuples = np.zeros((CAPACITY, 2), np.uint64)
        if self._nat_tuples is not None:
            self._nat_tuples[rows] = 0 if flows.nat_tuples is None else flows.nat_tuples
        self._last_report[rows] = np.arange(self.reports, self.reports + len(rows))
        self.reports += len(rows)
        return rows, new_flows

    def record(self, rows: Ints, context: Array, verdicts: Verdicts, hampered: Mask | None) -> None:
        """Stores each flow's latest context and verdict.

        A flow keeps the context that it was learned with, or that it had before a sanction.
        """
        open_rows = self.teacher[rows] == _NO_TEACHER
        if hampered is not None:
            open_rows &= ~hampered | self.hampered[rows]
        self.hampered[rows if hampered is None else rows[~hampered]] = False
        if np.count_nonzero(open_rows) < len(rows):
            rows, context, verdicts = rows[open_rows], context[open_rows], verdicts[open_rows]
        self.context[rows] = context
        self.verdicts.action[rows] = verdicts.action
        self.verdicts.strength[rows] = verdicts.strength
        self.verdicts.score[rows] = verdicts.score

    def _enter(self, ids: Array) -> tuple[Ints, int]:
        """Free rows for the reports of new flows, and how many flows they are."""
        new = distinct(ids)
        rows, self._free = self._free[: len(new)].astype(np.int64), self._free[len(new) :]
        self._index.add(new, rows)
        self.id[rows] = new
        self.progress[rows] = self.evidence_given[rows] = _NOTHING
        self.teacher[rows], self.hampered[rows] = _NO_TEACHER, True
        return rows[find_sorted(new, ids)], len(new)

    def _five_tuples(self, rows: slice) -> Array:
        """The hashes of flows as they were reported. Few nodes ever ask, so none are kept."""
        src = np.empty(len(self.source[rows]), _SOURCE_PARTS)
        src["prefix"], src["last"] = self._source_prefix[rows], self.source[rows]
        ports = self.src_port[rows], self.dst_port[rows]
        return five_tuple_hashes(src.view(ADDRESS), self.dst[rows], *ports, self.protocol[rows])

    def _evict(self) -> None:
        local, outside = self.local_rows_since(0), np.flatnonzero(self._owner >= LOCAL_SLOTS)
        # Each side is sure of half the room, however many addresses the other brings.
        room = CAPACITY * 3 // 4
        local_room = min(len(local), max(room // 2, room - len(outside)))
        for rows, their_room in ((local, local_room), (outside, room - local_room)):
            self._owner[self._rows_to_evict(rows, their_room)] = -1
        self._index.keep(self._owner >= 0)
        self._free = np.flatnonzero(self._owner < 0).astype(np.int16)

    def _rows_to_evict(self, rows: Ints, room: int) -> Ints:
        """Keeps every host's newest flow, then every host's second newest, until `room` is full."""
        if len(rows) <= room:
            return rows[:0]
        # Numbers sort much faster than their indices do, so age and row travel in the low bits.
        above, counts = _AGE_BITS + _ROW_BITS, np.bincount(self._owner[rows])
        keys: Ints = np.minimum(self.reports - self._last_report[rows], 2**_AGE_BITS - 1)
        keys <<= _ROW_BITS
        keys |= rows
        keys |= self._owner[rows].astype(np.int64) << above
        keys.sort()
        # From here on, the high bits are a flow's rank among its owner's.
        keys &= 2**above - 1
        keys |= np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts) << above
        keys.partition(room)
        keys &= CAPACITY - 1
        return keys[room:]
