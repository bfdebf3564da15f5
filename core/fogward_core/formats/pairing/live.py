"""Flows from records as they arrive."""

import numpy as np

from fogward_core.arrays import Ints, rows_where
from fogward_core.base.flows import FlowBatch
from fogward_core.formats.pairing.marks import HEARD
from fogward_core.formats.pairing.pieces import PAIRING_TIMEOUT as PAIRING_TIMEOUT
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.pairing.reports import flows_of, is_only_an_answer
from fogward_core.formats.pairing.table import MAX_RECORDS, MAX_STATES, ConversationTable, in_steps

_NO_FLOWS = FlowBatch.concat([])
_ROOM = MAX_STATES // 16  # that is made at once in a full table


class LivePairing:
    """Pairs live records. A flow is ready once it has both directions, or after a timeout.

    When the table is full, it forgets the conversations that have been silent longest, and reports
    them first if need be. A `secret` of 64 random bits keeps senders from making flows collide.
    """

    def __init__(self, secret: int = 0) -> None:
        self._table = ConversationTable(secret)
        self._records: list[RecordBatch] = []
        self._times: list[float] = []
        self._count = 0
        self._unreported = np.zeros(len(self._table.used), bool)
        self._ready: list[FlowBatch] = []

    def add(self, records: RecordBatch, now: float) -> None:
        """`now` is monotonic seconds. Records are gathered, as each step has a fixed cost."""
        self._records.append(records)
        self._times.append(now)
        self._count += len(records)
        if self._count >= MAX_RECORDS:
            self._pair()

    def take(self, now: float) -> FlowBatch:
        """The flows that are ready. A clock that steps back releases them too."""
        if self._records:
            self._pair()
        states = self._table.states
        if len(slots := rows_where(self._unreported & self._table.used)):
            one, other = states.marks.take(slots, 1)
            is_due = np.abs(now - states.since.take(slots)) >= PAIRING_TIMEOUT
            self._report(slots[is_due | (one & other & HEARD != 0)])
        ready, self._ready = self._ready, []
        return FlowBatch.concat(ready) if ready else _NO_FLOWS

    def _pair(self) -> None:
        times = np.array(self._times, float).repeat([len(each) for each in self._records])
        batches, self._records, self._times, self._count = self._records, [], [], 0
        table = self._table
        for records in in_steps(batches):
            self._unreported[table.add(records, times[: len(records)])] = True
            times = times[len(records) :]
            table.free(rows_where(table.used & ~table.is_last & ~self._unreported))
            if len(table) > MAX_STATES:
                self._make_room()

    def _make_room(self) -> None:
        table = self._table
        slots = rows_where(table.used)
        excess = len(slots) - MAX_STATES + _ROOM
        oldest = slots.take(table.states.number.take(slots).argpartition(excess)[:excess])
        self._report(oldest[self._unreported.take(oldest)])
        table.free(oldest)

    def _report(self, slots: Ints) -> None:
        """An answer waits for its request, however long that takes.

        Alone, it would make a source either of a scan's target, or of the victim of forged answers.
        """
        if not len(slots):
            return
        table = self._table
        states = table.states[slots.take(table.states.number.take(slots).argsort())]
        self._unreported[slots] = False
        table.states.since[slots] = np.nan  # whatever comes next begins a new report
        if np.count_nonzero(held := is_only_an_answer(states)):
            states = states[rows_where(~held)]
        self._ready.append(flows_of(states))
