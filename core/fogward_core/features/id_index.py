"""Finds a flow's row by its id, in a tenth of a dictionary's memory."""

import numpy as np

from fogward_core.arrays import Array, Ints, Mask, constant, find_sorted, inserted

MAX_RECENT = 512

_NO_ROW = constant(-1, np.int64)


class IdIndex:
    """Ids in a sorted array, with the row of each.

    An insertion copies the whole array. So the latest few ids wait in a dictionary, and are
    inserted together.
    """

    def __init__(self) -> None:
        # The last entry stops every search.
        self._ids, self._rows = np.array([2**64 - 1], np.uint64), np.array([-1], np.int16)
        self._recent: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._ids) - 1 + len(self._recent)

    def find(self, ids: Array) -> Ints:
        """The row of each id, or -1."""
        places = find_sorted(self._ids, ids)
        rows: Ints = self._rows[places].astype(np.int64)
        rows[self._ids[places] != ids] = _NO_ROW
        if self._recent:
            rows = np.fromiter(map(self._recent.get, ids.tolist(), rows.tolist()), np.int64)
        return rows

    def add(self, ids: Array, rows: Array) -> None:
        """Enters new ids, which are in order."""
        if len(ids) > MAX_RECENT // 2:
            self._settle()
            self._insert(ids, rows)
            return
        self._recent.update(zip(ids.tolist(), rows.tolist(), strict=True))
        if len(self._recent) > MAX_RECENT:
            self._settle()

    def keep(self, is_kept: Mask) -> None:
        """Forgets the ids of all rows but these."""
        self._settle()
        kept = is_kept.take(self._rows) | (self._rows < 0)
        self._ids, self._rows = self._ids.compress(kept), self._rows.compress(kept)

    def _settle(self) -> None:
        if recent := self._recent:
            ids, rows = np.fromiter(recent, np.uint64), np.fromiter(recent.values(), np.int16)
            order, self._recent = ids.argsort(), {}
            self._insert(ids[order], rows[order])

    def _insert(self, ids: Array, rows: Array) -> None:
        places = self._ids.searchsorted(ids)
        self._ids, self._rows = inserted(places, (self._ids, ids), (self._rows, rows))
