"""A bounded table of the most that a device has done about each subject, such as a peer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Mask, find_sorted, isin_sorted
from fogward_core.base.hashing import hash_pair


@dataclass(frozen=True, slots=True, eq=False)
class PeakTable:
    """An immutable table with a row for each device and subject.

    `values` has the number of periods in which the subject came up, and then its peaks.
    """

    key: Array  # sorted
    device: Array
    subject: Array
    values: Array

    @classmethod
    def empty(cls, peaks: int) -> Self:
        nothing = np.empty(0, np.uint64)
        return cls(nothing, nothing, nothing, np.empty((0, 1 + peaks), np.float32))

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, kept: Mask) -> Self:
        columns = self.key, self.device, self.subject, self.values
        return type(self)(*(each.compress(kept, axis=0) for each in columns))

    def find(self, keys: Array) -> Array:
        """One row for each column of `values`, with zeros for a key that is not there.

        A key is the `hash_pair` of a device and a subject.
        """
        if not len(self.key):
            return np.zeros((self.values.shape[1], len(keys)), np.float32)
        rows = find_sorted(self.key, keys)
        found: Array = self.values.take(rows, axis=0)
        if np.count_nonzero(absent := self.key[rows] != keys):
            found[absent] = 0
        return found.T

    def plus(self, device: Array, subject: Array, values: Array) -> Self:
        """The table with these rows merged in. Periods add up, and peaks take the greater."""
        if not len(device):
            return self
        key = np.concatenate([self.key, hash_pair(device, subject)])
        order = np.argsort(key)
        firsts = np.flatnonzero(np.append(True, np.diff(key[order]) != 0))
        periods, *peaks = np.concatenate([self.values, values], dtype=np.float32).T.take(order, 1)
        merged = np.column_stack(
            [np.add.reduceat(periods, firsts), *(np.maximum.reduceat(p, firsts) for p in peaks)]
        )
        rows = order[firsts]
        device, subject = np.append(self.device, device), np.append(self.subject, subject)
        return type(self)(key[rows], device[rows], subject[rows], merged)

    def without(self, device: Array, subject: Array) -> Self:
        return self[~isin_sorted(np.sort(hash_pair(device, subject)), self.key)]

    def faded(self, factor: float, forget_below: float) -> Self:
        faded = type(self)(self.key, self.device, self.subject, self.values * np.float32(factor))
        remembered: Mask = faded.values[:, 0] >= forget_below
        return faded if remembered.all() else faded[remembered]

    def trimmed(self, max_per_device: int, max_rows: int) -> Self:
        """The table within its limits. Each device keeps one subject before any keeps two."""
        grouped = np.sort(self.device)
        if len(self) <= max_rows and (grouped[max_per_device:] != grouped[:-max_per_device]).all():
            return self
        order = np.lexsort((-self.values[:, 0], self.device))
        rank = np.arange(len(self)) - grouped.searchsorted(grouped)
        best = np.lexsort((-self.values[order, 0], rank))[:max_rows]
        kept = np.zeros(len(self), bool)
        kept[order[best]] = rank[best] < max_per_device
        return self[kept]
