"""What one node is to be sent and when, with the truth that only the generator knows."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.base.verdicts import Labels

UNKNOWN_KIND = 255

_ROW_COLUMNS = ("due", "kind", "last", "unseen", "label_due")
_DUE = attrgetter("due")


class ScriptedName(NamedTuple):
    """A name for one node, and the traffic time at which it is to be sent."""

    due: float
    record: NameRecord


@dataclass(frozen=True, slots=True, eq=False)
class TrafficScript:
    """The flow reports for one node, one a row in order of time, each with its truth.

    The names are no rows, so a selection of rows has none.
    """

    records: FlowBatch
    due: Floats  # seconds of traffic time since the run began
    kind: Array  # an index into KINDS, or UNKNOWN_KIND for a real capture
    last: Mask  # a flow is scored by the verdict on its last report
    unseen: Mask  # an attack that this node can know only from its peers
    label_due: Floats  # infinite if no label follows this report
    names: Sequence[ScriptedName] = ()  # in order of time

    @classmethod
    def merge(cls, scripts: Sequence[Self]) -> Self:
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(script, name) for script in scripts])
            for name in _ROW_COLUMNS
        }
        records = FlowBatch.concat([script.records for script in scripts])
        merged = replace(scripts[0], records=records, **columns)
        names = sorted((name for script in scripts for name in script.names), key=_DUE)
        return replace(merged[np.argsort(merged.due, kind="stable")], names=names)

    @property
    def flows(self) -> int:
        return int(self.last.sum())

    def __len__(self) -> int:
        return len(self.due)

    def __getitem__(self, rows: slice | Array) -> Self:
        columns = {name: getattr(self, name)[rows] for name in ("records", *_ROW_COLUMNS)}
        return type(self)(**columns)


Episodes = Iterator[tuple[float, list[TrafficScript]]]
"""Stretches of traffic, each as the time at which it ends and a script for every node."""


class ScriptQueue:
    """Hands out one node's names, reports and labels as traffic time passes."""

    def __init__(self) -> None:
        self._waiting: TrafficScript | None = None
        self._labels = Labels(np.empty(0, np.uint64), np.empty(0, bool))
        self._labels_due = np.empty(0)
        self._names: list[ScriptedName] = []

    def extend(self, script: TrafficScript) -> None:
        self._names = sorted([*self._names, *script.names], key=_DUE)
        rows = script[:]
        self._waiting = TrafficScript.merge([self._waiting, rows]) if self._waiting else rows

    def names(self, until: float) -> list[NameRecord]:
        """Removes and returns the names that are due by `until`. Send them before the reports."""
        count = bisect_right(self._names, until, key=_DUE)
        due, self._names = self._names[:count], self._names[count:]
        return [name.record for name in due]

    def reports(self, until: float) -> TrafficScript | None:
        """Removes and returns the reports that are due by `until`, or None if there are none."""
        if not self._waiting:
            return None
        count = int(np.searchsorted(self._waiting.due, until, side="right"))
        due, self._waiting = self._waiting[:count], self._waiting[count:]
        told = np.isfinite(due.label_due)
        self._labels = Labels(
            np.append(self._labels.id, due.records.id[told]),
            np.append(self._labels.attack, due.kind[told] > 0),
        )
        self._labels_due = np.append(self._labels_due, due.label_due[told])
        return due or None

    def labels(self, until: float) -> Labels:
        """Removes and returns the labels that are due by `until`."""
        due, labels = self._labels_due <= until, self._labels
        self._labels, self._labels_due = labels[~due], self._labels_due[~due]
        return labels[due]
