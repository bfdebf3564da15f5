"""The table in which each connection that the agent follows has a row."""

import numpy as np

from fogward_agent.sources.conntrack.entries import ENTRY
from fogward_core.arrays import Array, Ints
from fogward_core.base.addresses import words
from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.base.flows import COUNTERS
from fogward_core.base.hashing import hash_combine

NO_ROW = 0  # which no flow ever has
FREE, UNANSWERED, ACTIVE = range(3)  # as `pool`; apart, so a SYN flood pushes out only its like
MAX_UNANSWERED = 16_384
MAX_ACTIVE = 32_768

FLOW = np.dtype(
    [
        ("entry", ENTRY),  # the latest with counters, or else the first
        ("key", "u8"),
        ("id", "u8"),
        ("mac", "i8"),  # of the first packet's sender, or UNKNOWN
        ("baseline", "i8", len(COUNTERS)),  # of a flow that began before we looked
        ("start", "f8"),
        ("active", "f8"),  # when it last showed a sign of life
        ("seen", "f8"),  # when it was last known to be in the kernel's table
        ("pooled", "f8"),  # when it last earned its place in its pool
        ("due", "f8"),  # when its counters are next worth a report
        ("lookup", "f8"),  # when they are next worth asking for, if no dump gives them first
        ("counted", "f8"),  # when the kernel last gave its counters, or NaN
        ("pool", "u1"),
        *((name, "?") for name in ("adopted", "midstream", "answered", "reversed", "reported")),
        ("unreported_packets", "?"),
        ("phase", "u1"),  # these two only in a copy that waits to be reported
        ("with_counters", "?"),
    ]
)
"""What is known of one flow. Times are monotonic, so a step of the date changes no duration."""


def keys_of(entries: Array) -> Array:
    """Tells connections apart, as the kernel's 32-bit ids alone would collide."""
    src, dst = words(entries["src"]), words(entries["dst"])
    halves = hash_combine(hash_combine(src, entries["id"][:, None]), dst)
    keys: Array = halves[:, 0] + halves[:, 1] * np.uint64(3)
    return keys


class FlowTable:
    """Rows of FLOW, which grow in number as they are needed, and the row of each key."""

    def __init__(self) -> None:
        self.flows = np.zeros(1, FLOW)
        self.index: dict[int, int] = {}
        self._room = self.flows
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self.index)

    def reserve(self, count: int) -> list[int]:
        """Takes free rows, for the caller to fill and to enter in `index`."""
        if (lacking := count - len(self._free)) > 0:
            used = len(self.flows)
            if used + lacking > len(self._room):
                self._room = np.zeros(2 * (used + lacking), FLOW)  # costs nothing until it is used
                self._room[:used] = self.flows
            self.flows = self._room[: used + lacking]
            self._free += range(used, used + lacking)
        rows = self._free[len(self._free) - count :]
        del self._free[len(self._free) - count :]
        return rows

    def release(self, rows: Ints) -> None:
        """Frees rows whose keys have left `index`."""
        self.flows["pool"][rows] = FREE
        self._free += rows.tolist()

    def remove(self, rows: Ints) -> None:
        for key in self.flows["key"][rows].tolist():
            del self.index[key]
        self.release(rows)

    def rows_before(self, column: str, time: float) -> Ints:
        """The flows whose time in a column is earlier than this."""
        return np.flatnonzero((self.flows[column] < time) & (self.flows["pool"] != FREE))

    def room_for_active(self) -> int:
        return MAX_ACTIVE - int(np.count_nonzero(self.flows["pool"] == ACTIVE))

    def evict(self) -> int:
        """Brings each pool within its limit, and returns how many flows had to go."""
        before, flows = len(self), self.flows
        for pool, limit in ((UNANSWERED, MAX_UNANSWERED), (ACTIVE, MAX_ACTIVE)):
            if len(self) > limit and len(rows := np.flatnonzero(flows["pool"] == pool)) > limit:
                rows = rows[np.lexsort((flows["id"][rows], flows["pooled"][rows]))[::-1]]
                # All that came in on an uplink counts as one sender's.
                macs, count = flows["mac"][rows].tolist(), len(rows) - limit + limit // 8
                self.remove(rows[entries_to_evict(range(len(rows)), macs.__getitem__, count)])
        return before - len(self)
