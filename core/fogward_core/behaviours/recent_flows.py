"""One host's flows of the last ten minutes, from which a loud behaviour takes true counts."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, distinct
from fogward_core.base.addresses import format_address, pack_address, words
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.hashing import service_keys, split_service_key
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.features.context import COLUMN, PROGRESS
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.pipeline import FeatureBatch, has_worked

WINDOW = 600.0
MIN_SESSION_PACKETS = 5  # a check that the port is open takes four
MIN_AGREEMENT = 0.5  # the share of the later flows that the model must have flagged

_ODD = np.uint64(0x9E3779B97F4A7C15)


class RecentFlows:
    """The flows that a host opened lately, as columns with a row for each flow.

    They are those up to one report, `batch.flows[report]`, which made the host a suspect. A flow
    that was reported several times has one row, with its latest state.
    """

    def __init__(
        self,
        memory: FlowMemory,
        rows: Ints,
        batch: FeatureBatch,
        report: int,
        name_of: Callable[[bytes], str | None],
    ) -> None:
        self.batch, self.report = batch, report
        self.now: float = batch.flows.observed.item(report)
        self.name_of = name_of  # the domain under which the host looked an address up
        self.rows = rows
        self.start: Floats = memory.start.take(rows)
        self.protocol, self.port = memory.protocol.take(rows), memory.dst_port.take(rows)
        self._memory = memory

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Array:
        """A column of PROGRESS, or else of the context."""
        if column in PROGRESS:
            totals: Array = self._progress[PROGRESS.index(column)]
            return totals
        return self._memory.context.column(self.rows, COLUMN[column])

    def where(self, chosen: Mask | Ints) -> "RecentFlows":
        rows = self.rows[chosen]
        if len(rows) == len(self.rows) and chosen.dtype == bool:
            return self  # with the columns that it has gathered
        return RecentFlows(self._memory, rows, self.batch, self.report, self.name_of)

    def with_reported_flow(self, chosen: Mask) -> "RecentFlows":
        """As `where`, with the report's own flow. That may be older than a sanction that ended."""
        rows = distinct(np.append(self.rows[chosen], self.batch.rows[self.report]))
        return RecentFlows(self._memory, rows, self.batch, self.report, self.name_of)

    @cached_property
    def dst(self) -> Array:
        return self._memory.dst.take(self.rows)

    @cached_property
    def peer(self) -> Array:
        """A hash of `dst`, which sorts faster."""
        high, low = words(self.dst).T
        hashes: Array = high * _ODD + low
        return hashes

    @property
    def target(self) -> Array:
        """A hash of `dst` and the service."""
        hashes: Array = self.peer * _ODD + self.service
        return hashes

    @cached_property
    def service(self) -> Array:
        has_ports = (self.protocol == TCP) | (self.protocol == UDP)
        return service_keys(self.protocol, self.port * has_ports)

    @cached_property
    def answered(self) -> Mask:
        answered: Mask = self["answered"] > 0
        return answered

    @cached_property
    def has_worked(self) -> Mask:
        return has_worked(self.__getitem__)

    @property
    def running(self) -> Mask:
        return self._memory.running.take(self.rows)

    @property
    def source(self) -> Array:
        """A number for each source address."""
        return self._memory.source[self.rows]

    @property
    def src_port(self) -> Array:
        ports: Array = self._memory.src_port[self.rows]
        return ports

    @property
    def flagged(self) -> Mask:
        return self._memory.verdicts.action[self.rows] > 0

    @property
    def taught(self) -> Mask:
        """Which were flagged because of labels."""
        return self._memory.evidence_given[self.rows] > 0

    @property
    def seconds(self) -> float:
        """From the first start to the last."""
        return float(self.start.max() - self.start.min()) if len(self) else 0.0

    @property
    def model_agrees(self) -> bool:
        """Whether the model flags most of the later half. No attack shows in its first flows."""
        later = self.start.argsort()[len(self) // 2 :]
        return bool(np.count_nonzero(self.flagged[later]) >= MIN_AGREEMENT * len(later) > 0)

    def most_within(self, seconds: float) -> int:
        """The most flows that began within so many seconds of each other."""
        starts = np.sort(self.start)
        counts = starts.searchsorted(starts + seconds, "right") - np.arange(len(starts))
        return int(counts.max(initial=0))

    def to_reported_peer(self) -> Mask:
        """Which go to the same address as the report."""
        same: Mask = self.dst.view("S16") == self.batch.flows.dst.item(self.report)
        return same

    def match(self, matches: Iterable[TrafficMatch]) -> Mask:
        found = np.zeros(len(self), bool)
        for address, protocol, port in matches:
            meets = self.dst == np.void(pack_address(address)) if address else np.True_
            meets = meets & (protocol is None or self.protocol == protocol)
            found |= meets & (port is None or self.port == port)
        return found

    def addresses(self) -> list[bytes]:
        """The destinations, the most called first."""
        return [address for address, _ in Counter(self.dst.tolist()).most_common()]

    def services(self) -> list[TrafficMatch]:
        """The services, the most called first."""
        counts = Counter(self.service.tolist()).most_common()
        return [service_match(*split_service_key(key)) for key, _ in counts]

    def calls(self) -> list[TrafficMatch]:
        """Each address with each of its services, the most called first."""
        counts = Counter(zip(self.dst.tolist(), self.service.tolist(), strict=True)).most_common()
        return [
            service_match(*split_service_key(key))._replace(address=format_address(address))
            for (address, key), _ in counts
        ]

    def peers(self, most: int) -> tuple[str, ...]:
        """The most called destinations, by name and address."""
        addresses = self.addresses()[:most]
        texts = (t for a in addresses for t in (self.name_of(a), format_address(a)) if t)
        return tuple(dict.fromkeys(texts))[:most]

    def targets(self, addresses: Sequence[bytes]) -> tuple[TrafficMatch, ...]:
        """These addresses, each with the service if all the flows share one."""
        is_one = (self.service == self.service[0]).all()
        shared = service_match(self.protocol[0], self.port[0]) if is_one else TrafficMatch()
        return tuple(shared._replace(address=format_address(each)) for each in addresses)

    @cached_property
    def _progress(self) -> Array:
        return self._memory.progress.take(self.rows, axis=0).T


def service_match(protocol: int, port: int) -> TrafficMatch:
    return TrafficMatch(None, int(protocol), int(port) if protocol in (TCP, UDP) else None)
