"""A bounded table of the most that a device has done about each subject, such as a peer."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Mask, find_sorted, isin_sorted, run_starts
from fogward_core.base.hashing import hash_pair


@dataclass(frozen=True, slots=True, eq=False)
class PeakTable:
    """An immutable table with a row for each device and subject.

    `values` has the number of periods in which the subject came up, and then its peaks.
    """

    key: Array  # the `hash_pair` of the device and the subject, sorted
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
        """One row for each column of `values`, with zeros for a key that is not there."""
        if not len(self.key):
            return np.zeros((self.values.shape[1], len(keys)), np.float32)
        rows = find_sorted(self.key, keys)
        found: Array = self.values.take(rows, axis=0)
        if np.count_nonzero(absent := self.key[rows] != keys):
            found[absent] = 0
        return found.T

    def plus(self, key: Array, device: Array, subject: Array, values: Array) -> Self:
        """The table with these rows merged in. Periods add up, and peaks take the greater."""
        if not len(device):
            return self
        key = np.concatenate([self.key, key])
        # The stable sort merges what is in order already, and is the slower one for all else.
        order = key.argsort(kind="stable" if len(self) > len(device) else None)
        firsts = run_starts(key[order]).nonzero()[0]
        columns = np.concatenate([self.values, values], dtype=np.float32).take(order, axis=0).T
        merged = np.empty((len(firsts), len(columns)), np.float32)
        merged[:, 0] = np.add.reduceat(columns[0], firsts)
        for peak in range(1, len(columns)):
            merged[:, peak] = np.maximum.reduceat(columns[peak], firsts)
        rows = order[firsts]
        device = np.concatenate([self.device, device])
        subject = np.concatenate([self.subject, subject])
        return type(self)(key[rows], device[rows], subject[rows], merged)

    def without(self, device: Array, subject: Array) -> Self:
        if not len(self):
            return self
        return self[~isin_sorted(np.sort(hash_pair(device, subject)), self.key)]

    def faded(self, factor: float, forget_below: float) -> Self:
        faded = type(self)(self.key, self.device, self.subject, self.values * np.float32(factor))
        remembered: Mask = faded.values[:, 0] >= forget_below
        return faded if remembered.all() else faded[remembered]

    def trimmed(self, max_per_device: int, max_rows: int) -> Self:
        """The table within its limits. Each device keeps one subject before any keeps two."""
        if len(self) <= min(max_per_device, max_rows):
            return self
        grouped = np.sort(self.device)
        if len(self) <= max_rows and (grouped[max_per_device:] != grouped[:-max_per_device]).all():
            return self
        order = np.lexsort((-self.values[:, 0], self.device))
        rank = np.arange(len(self)) - grouped.searchsorted(grouped)
        best = np.lexsort((-self.values[order, 0], rank))[:max_rows]
        kept = np.zeros(len(self), bool)
        kept[order[best]] = rank[best] < max_per_device
        return self[kept]
