"""Joins the netflow events of Suricata's EVE log into flows."""

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.flows import FlowBatch
from fogward_core.formats.text.cells import Columns
from fogward_core.formats.text.suricata import completed

# A thread logs all events of a flow in a row, but those of other threads may come between.
MAX_EVENTS_APART = 256


class NetflowJoiner:
    """Holds netflow events until all events of their flow must have come.

    Suricata logs the opener's direction, and then the other if that had packets. Both have the
    flow's `flow_id`, so nothing has to be inferred from times and ports as it must for NetFlow. A
    flow that also has a `flow` event is left to that one.
    """

    def __init__(self) -> None:
        self._waiting: Columns = {}
        self._logged_ids = np.empty(0, np.uint64)  # of the latest flow events
        self._overdue = 0  # how many of those that wait did so at the last `take_overdue`

    def add(self, directions: Columns | None, logged_ids: Array) -> FlowBatch | None:
        """Takes the netflow events of some lines, and the ids of their flow events."""
        logged_ids = np.concatenate([self._logged_ids, logged_ids])
        self._logged_ids = logged_ids[-MAX_EVENTS_APART:]
        if directions:
            self._waiting = {
                name: np.concatenate([self._waiting.get(name, column[:0]), column])
                for name, column in directions.items()
            }
        if not self._waiting:
            return None
        self._keep(~np.isin(self._waiting["id"], logged_ids))
        return self._take(self._count() - MAX_EVENTS_APART)

    def take_overdue(self) -> FlowBatch | None:
        """The flows that were already waiting at the last call."""
        flows = self._take(self._overdue)
        self._overdue = self._count()
        return flows

    def take_all(self) -> FlowBatch | None:
        return self._take(self._count())

    def _count(self) -> int:
        return len(self._waiting.get("id", ()))

    def _keep(self, kept: Array) -> None:
        self._overdue = int(kept[: self._overdue].sum())
        self._waiting = {name: rows[kept] for name, rows in self._waiting.items() if kept.any()}

    def _take(self, count: int) -> FlowBatch | None:
        """The flows whose first event is among the oldest `count`."""
        if count <= 0:
            return None
        events = self._waiting
        answers = _answer_rows(events)
        is_first = np.ones(len(answers), np.bool_)
        is_first[answers[answers >= 0]] = False
        firsts = np.flatnonzero(is_first[:count])
        answers, kept = answers[firsts], np.arange(len(is_first)) >= count
        answered = answers >= 0
        kept[answers[answered]] = False
        self._keep(kept)
        columns = {name: rows[firsts] for name, rows in events.items()}
        for unit in ("packets", "bytes"):
            columns[f"dst_{unit}"] = events[f"src_{unit}"][answers] * answered
        ends = np.where(answered, events["observed"][answers], 0)
        columns["observed"] = np.maximum(columns["observed"], ends)
        columns["duration"] = np.round(columns["observed"] - columns["start"], 6)
        flags = columns["tcp_flags"], events["tcp_flags"][answers] * answered
        return FlowBatch.of(**completed(columns, *flags))


def _answer_rows(events: Columns) -> Array:
    """For each event that opens a flow, the row of the other direction, or else -1."""
    order = np.argsort(events["id"], kind="stable")
    earlier, later = order[:-1], order[1:]
    matches = events["id"][earlier] == events["id"][later]
    matches &= events["src"][earlier] == events["dst"][later]
    # A repeated flow makes a run of matches, of which every second is an answer before a request.
    places = np.arange(len(matches))
    matches &= (places - np.maximum.accumulate(np.where(matches, -1, places))) % 2 == 1
    answers = np.full(len(order), -1)
    answers[earlier[matches]] = later[matches]
    return answers
