"""What one node is to be sent and when, with the truth that only the generator knows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.base.flows import FlowBatch
from fogward_core.base.verdicts import Labels

UNKNOWN_KIND = 255


@dataclass(frozen=True, slots=True, eq=False)
class TrafficScript:
    """The flow reports for one node, one a row in order of time, each with its truth."""

    records: FlowBatch
    due: Floats  # seconds of traffic time since the run began
    kind: Array  # an index into KINDS, or UNKNOWN_KIND for a real capture
    last: Mask  # a flow is scored by the verdict on its last report
    unseen: Mask  # an attack that this node can know only from its peers
    label_due: Floats  # infinite if no label follows this report

    @classmethod
    def merge(cls, scripts: Sequence[Self]) -> Self:
        columns = (
            np.concatenate([getattr(script, field.name) for script in scripts])
            for field in fields(cls)[1:]
        )
        merged = cls(FlowBatch.concat([script.records for script in scripts]), *columns)
        return merged[np.argsort(merged.due, kind="stable")]

    @property
    def flows(self) -> int:
        return int(self.last.sum())

    def __len__(self) -> int:
        return len(self.due)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


Episodes = Iterator[tuple[float, list[TrafficScript]]]
"""Stretches of traffic, each as the time at which it ends and a script for every node."""


class ScriptQueue:
    """Hands out one node's reports and labels as traffic time passes."""

    def __init__(self) -> None:
        self._waiting: TrafficScript | None = None
        self._labels = Labels(np.empty(0, np.uint64), np.empty(0, bool))
        self._labels_due = np.empty(0)

    def extend(self, script: TrafficScript) -> None:
        self._waiting = TrafficScript.merge([self._waiting, script]) if self._waiting else script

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
