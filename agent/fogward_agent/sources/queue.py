"""The bounded queue between the sources and the node."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.base.addresses import words
from fogward_core.base.flows import COLUMNS, UNKNOWN, FlowBatch
from fogward_core.base.hashing import hash_combine
from fogward_core.base.names import NameRecord
from fogward_core.base.verdicts import Labels, Verdicts

# Room for the largest MQTT message. A queue with less would shed bursts on an idle agent.
MIN_FLOWS, MIN_BYTES = 16_384, 4 * 2**20
MAX_NAME_BYTES = 4 * 2**20  # of memory for each source, which is about 8,000 names
PIECE_FLOWS = 1024  # a long batch is judged, or shed, in pieces of this size
OVERLOAD_SECONDS = 1.0  # for which an overflow counts as overload
MAX_WAIT_SECONDS = 0.5  # in the longest lane, under overload
MAX_SKEW_SECONDS = 600.0  # a sensor may report a flow minutes after its last packet

_SENDER_LANES = 64  # of each source; senders share them by a hash
_REPORT_BYTES = sum(dtype.itemsize for dtype in COLUMNS.values())
_ARRAY_BYTES = 150  # what an array costs however short, so that tiny messages are bounded too
_JOINED_BYTES = 250  # of what is kept to answer each further message of a batch
_NAME_BYTES, _ADDRESS_BYTES = 350, 60  # of Python's objects, without the name's characters


@dataclass(frozen=True, slots=True)
class QueuedFlows:
    """A batch of flow reports that waits for its verdicts."""

    flows: FlowBatch
    arrived: float  # monotonic seconds
    answer: Callable[[Verdicts], None] | None = None  # of messages, which are never split
    seen_here: bool = False  # the gateway read their MACs off the packets itself
    messages: int = 1  # that were joined into it


@dataclass(frozen=True, slots=True)
class QueuedNames:
    """Names that wait for the node."""

    names: Sequence[NameRecord]


QueueItem = QueuedFlows | QueuedNames | Labels
OnShed = Callable[[QueueItem], None]


class _Lane:
    """The arrivals of one source, or of one busy sender in it, in order."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[QueueItem, OnShed]] = deque()
        self.bytes = 0


class FlowQueue:
    """A fair queue: each source has a lane, the lanes take turns, and the longest sheds.

    So a flood from one source costs another neither time nor flows. Under overload a sender that
    makes up most of a batch gets a lane of its own too, and the oldest arrivals are shed, so that
    what is judged is fresh. Short of overload, a label never overtakes its flow.

    Names have room of their own, so they never push a flow out. All that wait are taken at once,
    so no flow overtakes a name, whichever source brought it. A source that lets its names gather
    elsewhere adds a function to `before_take`, which offers them.
    """

    def __init__(self, max_flows: int, max_bytes: int) -> None:
        self.flows = 0
        self.bytes = 0
        self.filled = asyncio.Event()
        self.before_take: list[Callable[[], object]] = []
        self.names_are_urgent: Callable[[], bool] = lambda: False  # if so, they must not gather
        self._max_flows = max_flows
        self._max_bytes = max_bytes
        self._lanes: dict[tuple[str, int | None], _Lane] = {}  # the next to be served comes first
        self._names: dict[str, _Lane] = {}  # by source
        self._overloaded_until = -math.inf

    def __len__(self) -> int:
        return sum(len(lane.waiting) for lane in (*self._lanes.values(), *self._names.values()))

    @property
    def is_overloaded(self) -> bool:
        return time.monotonic() < self._overloaded_until

    def has_waiting(self, source: str) -> bool:
        return source in self._names or any(name == source for name, _ in self._lanes)

    def offer(self, source: str, arrival: QueueItem, on_shed: OnShed) -> None:
        """However small the limits, there is room for the latest arrival."""
        if isinstance(arrival, QueuedNames):
            self._offer_names(source, arrival, on_shed)
            return
        flows, size = _cost(arrival)
        if isinstance(arrival, QueuedFlows) and arrival.arrived < self._overloaded_until and flows:
            for sender, part in _by_sender(arrival):
                self._push((source, sender), part, on_shed)
            size += len(COLUMNS) * _ARRAY_BYTES
        else:
            self._push((source, None), arrival, on_shed)
        while self.flows > max(self._max_flows, flows) or self.bytes > max(self._max_bytes, size):
            self._overloaded_until = time.monotonic() + OVERLOAD_SECONDS
            self._shed(self._longest())

    def take(self, enough_bytes: int) -> list[QueueItem]:
        """All names, then each lane's oldest arrivals in equal shares, up to `enough_bytes`."""
        for offer_names in self.before_take:
            offer_names()
        if self.is_overloaded:
            self._shed_older_than(time.monotonic() - MAX_WAIT_SECONDS)
        taken = [arrival for lane in self._names.values() for arrival, _ in lane.waiting]
        self._names.clear()
        had = Counter[object]()  # bytes, by source and by lane
        while self._lanes and enough_bytes > 0:
            key = min(self._lanes, key=lambda key: (had[key[0]], had[key]))
            taken.append(self._pop(key)[0])
            enough_bytes -= (size := _cost(taken[-1])[1])
            had[key[0]] += size
            had[key] += size
            if key in self._lanes:
                self._lanes[key] = self._lanes.pop(key)
        if not self._lanes:
            self.filled.clear()
        return taken

    def _offer_names(self, source: str, arrival: QueuedNames, on_shed: OnShed) -> None:
        """Each source has its own room, and sheds its oldest."""
        lane = self._names.setdefault(source, _Lane())
        lane.waiting.append((arrival, on_shed))
        lane.bytes += _cost(arrival)[1]
        while lane.bytes > MAX_NAME_BYTES and len(lane.waiting) > 1:
            oldest, on_shed = lane.waiting.popleft()
            lane.bytes -= _cost(oldest)[1]
            on_shed(oldest)
        self.filled.set()

    def _longest(self) -> tuple[str, int | None]:
        """The longest lane of the source that has most waiting."""
        totals = Counter[str]()
        for (source, _), lane in self._lanes.items():
            totals[source] += lane.bytes
        return max(self._lanes, key=lambda key: (totals[key[0]], self._lanes[key].bytes))

    def _shed(self, key: tuple[str, int | None]) -> None:
        arrival, on_shed = self._pop(key)
        on_shed(arrival)

    def _shed_older_than(self, oldest: float) -> None:
        key = self._longest() if self._lanes else None
        while key and key in self._lanes and len(waiting := self._lanes[key].waiting) > 1:
            if not (isinstance(first := waiting[0][0], QueuedFlows) and first.arrived < oldest):
                return
            self._shed(key)

    def _push(self, key: tuple[str, int | None], arrival: QueueItem, on_shed: OnShed) -> None:
        lane = self._lanes.setdefault(key, _Lane())
        lane.waiting.append((arrival, on_shed))
        self._count(lane, arrival, 1)
        self.filled.set()

    def _pop(self, key: tuple[str, int | None]) -> tuple[QueueItem, OnShed]:
        lane = self._lanes[key]
        arrival, on_shed = lane.waiting.popleft()
        self._count(lane, arrival, -1)
        if (
            isinstance(arrival, QueuedFlows)
            and not arrival.answer
            and len(arrival.flows) > PIECE_FLOWS
        ):
            rest = replace(arrival, flows=arrival.flows[PIECE_FLOWS:])
            arrival = replace(arrival, flows=arrival.flows[:PIECE_FLOWS])
            lane.waiting.appendleft((rest, on_shed))
            self._count(lane, rest, 1)
        if not lane.waiting:
            del self._lanes[key]
        return arrival, on_shed

    def _count(self, lane: _Lane, arrival: QueueItem, sign: int) -> None:
        flows, size = _cost(arrival)
        self.flows += sign * flows
        self.bytes += sign * size
        lane.bytes += sign * size


def is_out_of_step(observed: Floats, now: float) -> bool:
    """Whether the latest of these times is far from this host's clock."""
    return bool(len(observed) and abs(observed.max() - now) > MAX_SKEW_SECONDS)


def _cost(arrival: QueueItem) -> tuple[int, int]:
    if isinstance(arrival, QueuedNames):
        sizes = [len(each.name) + len(each.addresses) * _ADDRESS_BYTES for each in arrival.names]
        return 0, sum(sizes) + len(arrival.names) * _NAME_BYTES + _ARRAY_BYTES
    if isinstance(arrival, Labels):
        return 0, arrival.id.nbytes + arrival.attack.nbytes + 2 * _ARRAY_BYTES
    fixed = len(COLUMNS) * _ARRAY_BYTES + (arrival.messages - 1) * _JOINED_BYTES
    return len(arrival.flows), len(arrival.flows) * _REPORT_BYTES + fixed


def _by_sender(reports: QueuedFlows) -> list[tuple[int | None, QueuedFlows]]:
    """The flows of a sender that has most of them under its lane's number, the rest under None."""
    flows, halves = reports.flows, words(reports.flows.src)
    senders = np.where(flows.src_mac == UNKNOWN, halves[:, 1], flows.src_mac.astype(np.uint64))
    median = np.partition(senders, len(senders) // 2)[len(senders) // 2 :][:1]
    its: Mask = senders == median
    if 2 * its.sum() <= len(flows):
        return [(None, reports)]
    lane = int(hash_combine(median, median >> 1)[0] % _SENDER_LANES)
    if reports.answer or its.all():
        return [(lane, reports)]
    return [(lane, replace(reports, flows=flows[its])), (None, replace(reports, flows=flows[~its]))]
