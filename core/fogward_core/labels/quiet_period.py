"""A time in which the operator vouches for all that the local devices do."""

import math

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.behaviours.evidence import FLOOD_PACKET_RATE
from fogward_core.errors import InputError
from fogward_core.features.context import CONTEXT
from fogward_core.features.flow_memory import FlowMemory

LONGEST = 7 * 86_400.0
ROUND_SECONDS = 15.0
MOST_A_ROUND = 32

# Nobody means to vouch for a scan or a flood.
_LOUD = {"host_failed": 60, "connection_rate": 300, "host_open": 50, "host_ports": 100}


def is_loud(context: Array) -> Mask:
    def column(name: str) -> Array:
        return context[:, CONTEXT.index(name)]

    flood = (column("src_packet_rate") >= FLOOD_PACKET_RATE) & (column("unanswered") > 0)
    failing = (column("error_rate") > 0.5) & (column("host_failed") >= 5)
    loud: Mask = (
        flood | failing | np.any([column(name) >= limit for name, limit in _LOUD.items()], axis=0)
    )
    return loud


class QuietPeriod:
    def __init__(self, memory: FlowMemory) -> None:
        self._memory = memory
        self._ends = self._next_round = -math.inf
        self._reports_seen = 0

    def declare(self, seconds: float, now: float) -> None:
        """0 ends it."""
        if not 0 <= seconds <= LONGEST:
            raise InputError(f"a quiet period lasts {LONGEST / 86_400:g} days at most")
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
        # A scan is not loud in its first flows, so those go by what their host did next.
        loud_hosts = set(memory.host[rows[is_loud(memory.context[rows])]].tolist())
        rows = rows.compress([host not in loud_hosts for host in memory.host[rows].tolist()])
        rows = rows[memory.teacher[rows] < 0]
        return rows[np.argsort(-memory.verdicts.score[rows], kind="stable")[:MOST_A_ROUND]]
