"""A bounded numbering of source addresses, so that per-host state can live in arrays."""

from array import array
from collections.abc import Callable, Hashable
from itertools import repeat
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.fair_eviction import entries_to_evict

LOCAL_SLOTS = 2048
OUTSIDE_SLOTS = 8192
SLOTS = LOCAL_SLOTS + OUTSIDE_SLOTS
MAX_BATCH_ROWS = LOCAL_SLOTS  # so that a batch never has to evict a host of its own


class BatchHosts(NamedTuple):
    """The senders of a batch, each once, so that work can be done by host and not by flow."""

    keys: list[bytes]
    first_rows: list[int]
    of_row: Ints  # each row's place among them

    @classmethod
    def of(cls, hosts: Array, slots: Ints) -> "BatchHosts":
        first_row = dict(zip(slots[::-1].tolist(), range(len(slots) - 1, -1, -1), strict=True))
        present = sorted(first_row)
        rows = [first_row[slot] for slot in present]
        return cls(list(map(hosts.item, rows)), rows, np.array(present).searchsorted(slots))

    def rows_where(self, holds: Callable[[bytes], object]) -> Mask:
        """Which rows have a sender for which something holds."""
        return np.fromiter(map(holds, self.keys), bool, len(self.keys))[self.of_row]


class HostSlots:
    """Gives each host a slot number. Local and outside hosts have separate pools.

    In the local pool, the sender with the most addresses loses its own first.
    """

    def __init__(self, sender_of: Callable[[bytes], Hashable]) -> None:
        self._sender_of = sender_of
        self._slot_of: dict[bytes, int] = {}
        self._address_in = [b""] * SLOTS
        self._last_batch = np.zeros(SLOTS + 1, np.int64)
        self._batches = 0
        self._pools = {True: range(LOCAL_SLOTS), False: range(LOCAL_SLOTS, SLOTS)}
        self._free = {local: array("H", reversed(pool)) for local, pool in self._pools.items()}

    def assign(self, addresses: Array, local: Mask) -> Ints:
        """The slot of each of at most MAX_BATCH_ROWS addresses."""
        self._batches += 1
        keys: list[bytes] = addresses.tolist()
        slots = np.fromiter(map(self._slot_of.get, keys, repeat(-1)), np.int64, len(keys))
        # The spare last entry takes the misses.
        self._last_batch[slots] = self._batches
        if slots[slots.argmin()] < 0:
            missing = (slots < 0).nonzero()[0]
            slots[missing] = [
                self._admit(keys[row], is_local)
                for row, is_local in zip(missing.tolist(), local[missing].tolist(), strict=True)
            ]
        return slots

    def _admit(self, address: bytes, local: bool) -> int:
        if address not in self._slot_of:
            if not self._free[local]:
                self._evict_idlest_quarter(local)
            slot = self._slot_of[address] = self._free[local].pop()
            self._address_in[slot] = address
            self._last_batch[slot] = self._batches
        return self._slot_of[address]

    def _evict_idlest_quarter(self, local: bool) -> None:
        pool = self._pools[local]
        last_batch = self._last_batch[pool.start : pool.stop]
        idlest = np.argsort(last_batch, kind="stable")
        slots = (idlest[last_batch[idlest] < self._batches] + pool.start).tolist()
        if local:
            senders = list(map(self._sender_of, self._address_in[:LOCAL_SLOTS]))
            slots = entries_to_evict(slots[::-1], senders.__getitem__, len(pool) // 4)
        self._free[local].extend(slots[: len(pool) // 4])
        for slot in self._free[local]:
            del self._slot_of[self._address_in[slot]]
