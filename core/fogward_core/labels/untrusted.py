"""Labels that name a flow by its five-tuple and time, and may come before the flow does."""

from collections import Counter, OrderedDict, defaultdict
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Ints, distinct
from fogward_core.base.addresses import address_column
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.hashing import five_tuple_hashes
from fogward_core.base.teachers import Teacher, UntrustedLabel
from fogward_core.features.flow_memory import FlowMemory

MAX_WAITING, MAX_WAITING_PER_SOURCE = 4096, 256
MATCH_TIMEOUT = 3600.0  # Suricata reports a flow only when it has timed out
MAX_CLOCK_SKEW = 60.0  # between two sensors' clocks
MAX_HOURLY_PER_SIDE, MAX_HOURLY_PER_HOST = 60, 20  # the sides are local devices and outside hosts


class _Waiting(NamedTuple):
    five_tuples: tuple[int, int]  # in each direction that the flow may have
    deadline: float


class UntrustedLabelQueue:
    """Holds the labels of Suricata and of decoys until their flows arrive.

    Anyone who can send a packet can cause one, so each teacher and host has an hourly quota.
    """

    def __init__(self, memory: FlowMemory) -> None:
        self._memory = memory
        self._waiting: OrderedDict[UntrustedLabel, _Waiting] = OrderedDict()
        self._sources = Counter[str]()
        self._given_up = Counter[Teacher]()
        self._hour = 0.0
        self._used = Counter[tuple[Teacher, bytes | bool]]()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, claim: UntrustedLabel, now: float) -> None:
        if claim in self._waiting:
            return
        if self._sources[claim.src] >= MAX_WAITING_PER_SOURCE:
            self._given_up[claim.teacher] += 1
            return
        hosts = address_column([claim.src, claim.dst])
        ports, protocol = np.array([claim.src_port, claim.dst_port]), np.full(2, claim.protocol)
        forth, back = five_tuple_hashes(hosts, hosts[::-1], ports, ports[::-1], protocol).tolist()
        five_tuples = forth, forth if claim.one_way else back
        self._waiting[claim] = _Waiting(five_tuples, now + MATCH_TIMEOUT)
        self._sources[claim.src] += 1
        if len(self._waiting) > MAX_WAITING:
            self._give_up_oldest()

    def settle(self, now: float) -> dict[Teacher, Ints]:
        """The rows of the flows that have come, by teacher, and -1 for each claim given up."""
        if now // 3600 != self._hour:
            self._hour, self._used = now // 3600, Counter()
        joined = self._join()
        while self._waiting and next(iter(self._waiting.values())).deadline <= now:
            self._give_up_oldest()
        settled = {}
        for teacher in sorted({*joined, *self._given_up}, reverse=True):
            given_up = [-1] * self._given_up.pop(teacher, 0)
            if rows := self._within_quota(teacher, joined[teacher]) + given_up:
                settled[teacher] = np.array(rows)
        return settled

    def _join(self) -> defaultdict[Teacher, list[int]]:
        memory, joined = self._memory, defaultdict[Teacher, list[int]](list)
        wanted = np.array([each.five_tuples for each in self._waiting.values()], np.uint64)
        tuples, rows = memory.with_tuples(wanted)
        firsts, ends = tuples.searchsorted(wanted, "left"), tuples.searchsorted(wanted, "right")
        claims = list(self._waiting)
        for index in distinct((firsts < ends).nonzero()[0]).tolist():
            claim, spans = claims[index], map(slice, firsts[index], ends[index])
            if (row := self._nearest(claim, np.concatenate([rows[s] for s in spans]))) is not None:
                self._remove(claim)
                joined[claim.teacher].append(row)
        return joined

    def _nearest(self, claim: UntrustedLabel, rows: Ints) -> int | None:
        """The row nearest in time. A five-tuple is used again, by a scanner within seconds."""
        start, end = self._memory.start[rows], self._memory.observed[rows]
        fits = (start - MAX_CLOCK_SKEW <= claim.at) & (claim.at - claim.age <= end + MAX_CLOCK_SKEW)
        if not fits.any():
            return None
        if (
            claim.protocol not in (TCP, UDP)
            and len(set(self._memory.host[rows[fits]].tolist())) > 1
        ):
            return None  # with no ports, the devices behind a masquerade look alike
        distance = np.maximum(start - claim.at, claim.at - end)
        return int(rows[fits][distance[fits].argmin()])

    def _within_quota(self, teacher: Teacher, rows: list[int]) -> list[int]:
        """The rows within the quota. Those that will teach nothing use none of it."""
        memory, granted, paid = self._memory, [], set()
        are_local = np.isin(rows, memory.local_rows_since(0)).tolist()
        for row, is_local in zip(rows, are_local, strict=True):
            if not (row in paid or memory.teacher[row] >= teacher or memory.hampered[row]):
                side, host = (teacher, is_local), (teacher, memory.host[row].tobytes())
                side_is_spent = self._used[side] >= MAX_HOURLY_PER_SIDE
                if side_is_spent or self._used[host] >= MAX_HOURLY_PER_HOST:
                    continue
                self._used.update((side, host))
                paid.add(row)
            granted.append(row)
        return granted

    def _give_up_oldest(self) -> None:
        claim = next(iter(self._waiting))
        self._remove(claim)
        self._given_up[claim.teacher] += 1

    def _remove(self, claim: UntrustedLabel) -> None:
        del self._waiting[claim]
        self._sources[claim.src] -= 1
        if not self._sources[claim.src]:
            del self._sources[claim.src]
