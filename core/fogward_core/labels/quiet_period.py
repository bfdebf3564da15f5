"""A quiet period, in which the operator says that all that the local devices do is benign."""

import math

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.behaviours.flood import FLOOD_PACKET_RATE
from fogward_core.errors import InputError
from fogward_core.features.context import CONTEXT
from fogward_core.features.flow_memory import FlowMemory

MAX_QUIET_SECONDS = 7 * 86_400.0
ROUND_SECONDS = 15.0
MAX_LABELS_PER_ROUND = 32

# Nobody means to vouch for a scan or a flood.
_SCAN_OR_FLOOD_FROM = {
    "host_failed": 60,
    "connection_rate": 300,
    "host_open": 50,
    "host_ports": 100,
}


def is_scan_or_flood(context: Array) -> Mask:
    def column(name: str) -> Array:
        return context[:, CONTEXT.index(name)]

    flood = (column("src_packet_rate") >= FLOOD_PACKET_RATE) & (column("unanswered") > 0)
    failing = (column("error_rate") > 0.5) & (column("host_failed") >= 5)
    excessive = np.any([column(name) >= limit for name, limit in _SCAN_OR_FLOOD_FROM.items()], 0)
    hostile: Mask = flood | failing | excessive
    return hostile


class QuietPeriod:
    """Picks the flows to label as benign while a quiet period lasts. `now` is monotonic seconds."""

    def __init__(self, memory: FlowMemory) -> None:
        self._memory = memory
        self._ends = self._next_round = -math.inf
        self._reports_seen = 0

    def declare(self, seconds: float, now: float) -> None:
        """Starts or changes the quiet period. 0 seconds ends it."""
        if not 0 <= seconds <= MAX_QUIET_SECONDS:
            raise InputError(f"a quiet period lasts {MAX_QUIET_SECONDS / 86_400:g} days at most")
        if not self.seconds_left(now):
            self._reports_seen, self._next_round = self._memory.reports, now + ROUND_SECONDS
        self._ends = now + seconds

    def seconds_left(self, now: float) -> float:
        return max(self._ends - now, 0.0)

    def due(self, now: float) -> Ints:
        """Now and then, the rows of the new flows that the model is most wrong about."""
        if not self.seconds_left(now) or now < self._next_round:
            return np.empty(0, np.int64)
        memory = self._memory
        rows = memory.local_rows_since(self._reports_seen)
        self._reports_seen, self._next_round = memory.reports, now + ROUND_SECONDS
        # A scan does not show in its first flows, so those go by what their host did next.
        hostile_hosts = set(memory.host[rows[is_scan_or_flood(memory.context[rows])]].tolist())
        rows = rows.compress([host not in hostile_hosts for host in memory.host[rows].tolist()])
        rows = rows[memory.teacher[rows] < 0]
        return rows[np.argsort(-memory.verdicts.score[rows], kind="stable")[:MAX_LABELS_PER_ROUND]]
