"""The flows that a node still remembers: how far each had got, and what was decided about it."""

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.addresses import ADDRESS, words
from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.base.hashing import five_tuple_hashes
from fogward_core.base.packed_rows import PackedRows
from fogward_core.base.verdicts import Verdicts
from fogward_core.features.context import CONTEXT, PROGRESS
from fogward_core.features.host_slots import LOCAL_SLOTS

_ROW_BITS, _AGE_BITS = 15, 32
CAPACITY = 2**_ROW_BITS


class FlowMemory:
    """A table of the latest flows, in which each has a row, so that labels can find them.

    When it is full, the hosts that hold the most rows lose their oldest.
    """

    def __init__(self) -> None:
        # In order of id, a tenth of a dictionary's size. The last entry stops every search.
        self._ids, self._rows = np.array([2**64 - 1], np.uint64), np.array([-1], np.int16)
        self._free = np.arange(CAPACITY, dtype=np.int16)  # the next to be taken comes first
        self.id = np.zeros(CAPACITY, np.uint64)
        self._owner = np.full(CAPACITY, -1, np.int16)
        self.host = np.zeros(CAPACITY, ADDRESS)
        self._last_report = np.zeros(CAPACITY, np.int64)
        self.reports = 0
        self.progress = np.zeros((CAPACITY, len(PROGRESS)), np.float32)
        self.evidence_given = np.zeros(CAPACITY, np.float32)
        # As reported, before NAT and after it. Zero where the source does not know.
        self._five_tuples = np.zeros((3, CAPACITY), np.uint64)
        self.dst = np.zeros(CAPACITY, ADDRESS)
        self.protocol, self.src_port, self.dst_port = np.zeros((3, CAPACITY), np.uint16)
        self.start, self.observed = np.zeros((2, CAPACITY))
        self.running = np.zeros(CAPACITY, bool)  # its end has not been reported
        self.source = np.zeros(CAPACITY, np.uint32)  # the last bytes of its source address
        self.hampered = np.zeros(CAPACITY, bool)  # seen only under an enforced sanction
        self.teacher = np.full(CAPACITY, -1, np.int8)  # -1 until it has a label
        self.attack = np.zeros(CAPACITY, bool)
        self.receipt = np.zeros(CAPACITY)
        self.context = PackedRows(CAPACITY, len(CONTEXT))
        self.verdicts = Verdicts(np.zeros(CAPACITY, np.uint8), *np.zeros((2, CAPACITY), np.float32))

    def __len__(self) -> int:
        return len(self._ids) - 1

    def find(self, ids: Array) -> Ints:
        """The row of each flow, or -1."""
        places = self._ids.searchsorted(ids)
        return np.where(self._ids[places] == ids, self._rows[places], -1).astype(np.int64)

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
        sides, rows = (np.isin(self._five_tuples, wanted) & (self._owner >= 0)).nonzero()
        found = self._five_tuples[sides, rows]
        order = found.argsort()
        return found[order], rows[order]

    def local_rows_since(self, reports: int) -> Ints:
        local = (self._owner >= 0) & (self._owner < LOCAL_SLOTS)
        return np.flatnonzero(local & (self._last_report >= reports))

    def admit(self, flows: FlowBatch, owners: Ints, hosts: Array) -> tuple[Ints, int]:
        """The row of each report's flow, and how many of the flows are new."""
        if len(self._free) < len(flows):
            self._evict()
        ids, which = np.unique(flows.id, return_inverse=True)
        rows = self.find(ids)
        new_ids = ids[missing := rows < 0]
        rows[missing] = new_rows = self._enter(new_ids)
        rows = rows[which]
        self.progress[new_rows] = self.evidence_given[new_rows] = 0
        self.teacher[new_rows], self.hampered[new_rows] = -1, True
        ends = flows.src, flows.dst, flows.src_port, flows.dst_port, flows.protocol
        self._five_tuples[0, rows], self.dst[rows] = five_tuple_hashes(*ends), flows.dst
        self._five_tuples[1:, rows] = 0 if flows.nat_tuples is None else flows.nat_tuples.T
        self.protocol[rows], self.dst_port[rows] = flows.protocol, flows.dst_port
        self.src_port[rows] = flows.src_port
        self.start[rows], self.observed[rows] = flows.start, flows.observed
        self.running[rows], self.source[rows] = (
            flows.phase != Phase.END,
            words(flows.src)[:, 1] >> 32,
        )
        self._owner[rows], self.host[rows] = owners, hosts
        self._last_report[rows] = np.arange(self.reports, self.reports + len(rows))
        self.reports += len(rows)
        return rows, len(new_rows)

    def record(self, rows: Ints, context: Array, verdicts: Verdicts, hampered: Mask | None) -> None:
        """Stores each flow's latest context and verdict.

        A flow keeps the context that it was learned with, or that it had before a sanction.
        """
        open_rows = self.teacher[rows] < 0
        if hampered is not None:
            open_rows &= ~hampered | self.hampered[rows]
        self.hampered[rows if hampered is None else rows[~hampered]] = False
        if not open_rows.all():
            rows, context, verdicts = rows[open_rows], context[open_rows], verdicts[open_rows]
        self.context[rows] = context
        self.verdicts.action[rows] = verdicts.action
        self.verdicts.strength[rows] = verdicts.strength
        self.verdicts.score[rows] = verdicts.score

    def _enter(self, ids: Array) -> Ints:
        """Free rows for new ids, which are in order."""
        rows, self._free = self._free[: len(ids)].astype(np.int64), self._free[len(ids) :]
        places = self._ids.searchsorted(ids)
        self._ids = np.insert(self._ids, places, ids)
        self._rows = np.insert(self._rows, places, rows)
        self.id[rows] = ids
        return rows

    def _evict(self) -> None:
        local, outside = self.local_rows_since(0), np.flatnonzero(self._owner >= LOCAL_SLOTS)
        # Each side is sure of half the room, however many addresses the other brings.
        room = CAPACITY * 3 // 4
        local_room = min(len(local), max(room // 2, room - len(outside)))
        for rows, their_room in ((local, local_room), (outside, room - local_room)):
            self._owner[self._rows_to_evict(rows, their_room)] = -1
        kept = (self._owner.take(self._rows) >= 0) | (self._rows < 0)
        self._ids, self._rows = self._ids.compress(kept), self._rows.compress(kept)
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
