"""Which remembered flows an operator's label means."""

import math
from dataclasses import dataclass

import numpy as np

from fogward_core.arrays import Ints, Mask, distinct
from fogward_core.base.addresses import Networks
from fogward_core.devices.hosts import identify, networks_of
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.context import CONTEXT
from fogward_core.features.flow_memory import FlowMemory

MAX_FLOWS = 300  # of one order, spread over all that it means


def rows_to_teach(rows: Ints, memory: FlowMemory) -> Ints:
    """As many of these flows as one order teaches, without those that a sanction distorted."""
    if not memory.hampered[rows].all():
        rows = rows[~memory.hampered[rows]]
    spread: Ints = rows[distinct(np.linspace(0, len(rows) - 1, MAX_FLOWS).astype(int))]
    return spread


@dataclass(frozen=True, slots=True)
class FlowSelection:
    """The flows that `host` opened and that were under way between two dates."""

    host: str
    since: float = -math.inf
    until: float = math.inf
    peer: str | None = None  # an address, a network or a local device's MAC
    port: int | None = None
    flagged_only: bool = False

    @property
    def is_narrowed(self) -> bool:
        return self.peer is not None or self.port is not None

    def rows(self, memory: FlowMemory, site: Site, attack: bool) -> Ints:
        rows = self.rows_in_interval(memory, site)
        meant, flagged = self.to_its_service(memory, site, rows), memory.verdicts.action[rows] > 0
        if self.flagged_only:
            meant &= flagged
        elif attack and not self.is_narrowed:
            # An infected device goes on with its usual work.
            columns = [CONTEXT.index(name) for name in ("usual_to_peer", "excess_to_peer")]
            usual, excess = memory.context[rows].T[columns]
            meant &= flagged | (usual == 0) | (excess > 1)
        if not meant.any():
            which = "flagged flow" if self.flagged_only else "such flow"
            raise InputError(
                f"the node remembers no {which} of {self.host}; it forgets flows at a restart"
            )
        return rows_to_teach(rows[meant], memory)

    def rows_in_interval(self, memory: FlowMemory, site: Site) -> Ints:
        rows = memory.rows_of(site.keys_of(identify(self.host, site).address))
        found: Ints = rows[
            (memory.observed[rows] >= self.since) & (memory.start[rows] <= self.until)
        ]
        return found

    def to_its_service(self, memory: FlowMemory, site: Site, rows: Ints) -> Mask:
        """Which of the flows go to `peer` and `port`, where those are given."""
        meant = np.ones(len(rows), bool)
        if self.peer:
            meant &= Networks(networks_of(self.peer, site)).contains(memory.dst[rows])
        if self.port is not None:
            meant &= memory.dst_port[rows] == self.port
        return meant
