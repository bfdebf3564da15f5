"""Who is under a sanction or has served one, and until when."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from fogward_core.base.fair_eviction import entries_to_evict
from fogward_core.devices.hosts import RecordKey, sender_of
from fogward_core.devices.site import Site
from fogward_core.response.sanctions import ActiveSanction, Sanction

# Of outside hosts, and as many again of local ones. An operator's blocks may exceed it.
MAX_RECORDS = 10_000
OFFENCE_LIFETIME = 86_400.0


@dataclass(slots=True)
class Offender:
    """One host's record: its sanction, if it has one, and how many it has served."""

    local: bool
    offences: int = 0  # sanctions served in full
    ends: float = 0.0
    sanction: Sanction | None = None
    remembered: bool = True  # a record against an address that may be forged only fills the table
    blocks: int = 0  # of the offences; only these lengthen a block

    @property
    def due(self) -> float:
        return self.ends if self.sanction else self.ends + OFFENCE_LIFETIME

    @property
    def is_blocked(self) -> bool:
        """Whether it is blocked whole."""
        return self.sanction is not None and self.sanction.is_whole_block

    @property
    def by_operator(self) -> bool:
        return self.sanction is not None and self.sanction.by_operator

    def standing(self, now: float) -> ActiveSanction | None:
        if self.sanction is None:
            return None
        # An outside address may have been forged, so only an operator cuts devices off from one.
        isolates = self.by_operator or (self.local and self.is_blocked)
        return ActiveSanction(self.sanction, self.ends - now, self.local, isolates)


class SanctionTable:
    """The table of sanctions and earlier offences. No sender can crowd another out of it."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._sender_of = partial(sender_of, site=site)
        self._records: dict[RecordKey, Offender] = {}
        self._deadlines: list[tuple[float, int, RecordKey]] = []
        self._counts = {True: 0, False: 0}
        self._blocked_devices: dict[RecordKey, None] = {}  # the earliest first
        self._local_sanctions: dict[RecordKey, Offender] = {}
        self.get = self._records.get
        self.revision = 0  # rises with every change

    def __iter__(self) -> Iterator[tuple[RecordKey, Offender]]:
        return iter(list(self._records.items()))

    @property
    def blocked_devices(self) -> int:
        return len(self._blocked_devices)

    def local_sanctions(self) -> list[tuple[RecordKey, Offender]]:
        return list(self._local_sanctions.items())

    def records(self, local: bool) -> int:
        return self._counts[local]

    def to_evict(self, key: RecordKey, local: bool) -> list[RecordKey]:
        """The records that must go before this one is put. A full table makes room in bulk."""
        if key in self._records or self._counts[local] < MAX_RECORDS:
            return []

        def worth(each: RecordKey) -> tuple[bool, int, float]:
            record = self._records[each]
            return record.remembered, record.sanction.action if record.sanction else 0, record.ends

        keys = [k for k, each in self if each.local == local and not each.by_operator]
        excess = self._counts[local] - MAX_RECORDS * 9 // 10
        return entries_to_evict(sorted(keys, key=worth, reverse=True), self._sender_of, excess)

    def block_to_yield(self, key: RecordKey) -> RecordKey | None:
        """With the cap on blocked devices reached: a block of a sender that has over its share."""
        blocks = [each for each in self._blocked_devices if not self._records[each].by_operator]
        (yielding,) = entries_to_evict([*blocks, key], self._sender_of, 1)
        return None if yielding == key else yielding

    def put(self, key: RecordKey, offender: Offender) -> None:
        self.remove(key)
        self._records[key] = offender
        self._counts[offender.local] += 1
        if offender.local and offender.sanction:
            self._local_sanctions[key] = offender
        if offender.local and offender.is_blocked:
            self._blocked_devices[key] = None
        if isinstance(key, str) and offender.sanction:
            self._site.bindings.set_sanctioned(key, offender.sanction.scope.later_macs)
        self.revision += 1
        heapq.heappush(self._deadlines, (offender.due, self.revision, key))
        if len(self._deadlines) > 2 * len(self._records) + 100:
            self._deadlines = [(each.due, -n, key) for n, (key, each) in enumerate(self)]
            heapq.heapify(self._deadlines)

    def remove(self, key: RecordKey) -> Offender | None:
        if offender := self._records.pop(key, None):
            self._counts[offender.local] -= 1
            self._blocked_devices.pop(key, None)
            self._local_sanctions.pop(key, None)
            if isinstance(key, str) and offender.sanction:
                self._site.bindings.set_sanctioned(key, None)
            self.revision += 1
        return offender

    def due(self, now: float) -> Iterator[tuple[RecordKey, Offender]]:
        """Those whose sanction has run out, or whose record is old enough to forget."""
        while self._deadlines and self._deadlines[0][0] <= now:
            *_, key = heapq.heappop(self._deadlines)
            if (offender := self._records.get(key)) and offender.due <= now:
                yield key, offender
