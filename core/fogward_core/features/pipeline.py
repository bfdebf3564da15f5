"""The feature pipeline, which turns a batch of flow reports into their context."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask, constant
from fogward_core.base.clock import TrafficClock
from fogward_core.base.flows import UNKNOWN, FlowBatch, Phase
from fogward_core.base.growth import growth
from fogward_core.base.macs import are_device_keys
from fogward_core.features.context import (
    COLUMN,
    CONTEXT,
    LONG_WINDOW,
    ContextTracker,
    are_groups,
    describe_flows,
    is_answered,
    progress,
)
from fogward_core.features.flow_keys import FlowKeys
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.habits import MEASURE_COLUMNS, MEASURES, PERIOD, DeviceHabits
from fogward_core.features.host_slots import MAX_BATCH_ROWS, BatchHosts, HostSlots
from fogward_core.features.sampling import unsampled

MIN_WARMTH = 0.3
MIN_ROUTINE_GAP, MAX_RISE = 0.3, 30

_NO_MAC, _START = constant(UNKNOWN, np.int64), constant(Phase.START, np.uint8)
_WARM, _NO_PACKETS = constant(MIN_WARMTH), constant(0, np.int64)
_RISING = ~np.isin(MEASURES, ("host_peers", "host_ports"))
_RISING_ROWS = _RISING[:, None]


@dataclass(slots=True, eq=False)
class FeatureBatch:
    """Flow reports with their context, which is their features before scaling.

    `batch["host_peers"]` gives one column of the context. `scaling.py` lists them all.
    """

    flows: FlowBatch
    context: Array  # float32
    answered: Mask
    hosts: Array  # each sender's key
    slots: Ints  # and its number
    senders: BatchHosts
    keys: FlowKeys
    local: Mask  # whether the source is a local device
    as_usual: Mask  # whether the source is doing no more of anything than it has before
    warmth: Floats  # from 0 for a new source to 1 once its fading counts have levelled off
    unix_time: Floats  # the clock's, or the report's own stamp if that is later
    traffic_time: Floats  # never goes back
    rows: Ints  # where the flow memory keeps each flow
    grown: Array  # for each of PROGRESS, how much each report adds to its flow
    new_flows: int
    contacts: Ints  # each flow's row among the profiles' contacts
    peaks: dict[str, float]  # each column's greatest value, by which ordinary batches skip work

    @property
    def has_worked(self) -> Mask:
        return has_worked(self.__getitem__)

    @property
    def spoke(self) -> Mask:
        """False for an answer to a request that nobody saw, which may be meant for a forger."""
        spoke: Mask = (self.flows.src_packets != _NO_PACKETS) | (
            self.flows.dst_packets <= _NO_PACKETS
        )
        return spoke

    def __getitem__(self, column: str) -> Array:
        return self.context[:, COLUMN[column]]


def has_worked(column: Callable[[str], Array]) -> Mask:
    """Which flows go to a service that has answered their device in an earlier period."""
    worked: Mask = (column("contact_periods") > 0) & (column("contact_failed") < 1)
    return worked


def parts(traffic_time: Floats, at_once: int = MAX_BATCH_ROWS) -> Iterator[slice]:
    """Bounded runs of rows, each within one period, so that no habit changes during it."""
    periods = np.floor(traffic_time / PERIOD)
    new_periods = ((periods[1:] != periods[:-1]).nonzero()[0] + 1).tolist()
    for first, end in pairwise([0, *new_periods, len(traffic_time)]):
        for start in range(first, end, at_once):
            yield slice(start, min(start + at_once, end))


class SenderLookup(Protocol):
    """What the pipeline needs to know about the site. `devices.senders` provides it."""

    @property
    def knows_devices(self) -> bool:
        """Whether any MAC is known. If not, every host is an address."""

    def are_local(self, addresses: Array) -> Mask: ...

    def attribute(self, flows: FlowBatch, answered: Mask) -> tuple[Array, Mask]:
        """Each flow's host key, and whether that host is a local one."""

    def are_forged(self, flows: FlowBatch, hosts: Array) -> Mask:
        """Which flows a device sent from an address that it does not hold."""

    def sender_of(self, host: bytes) -> Hashable:
        """Whose share of a full table a host key counts towards."""


class DestinationQuery(NamedTuple):
    """What is known of each flow by the time that its device's profile is asked about it."""

    flows: FlowBatch
    senders: BatchHosts
    local: Mask
    answered: Mask
    conversations: Array  # a hash of the host, the destination's address and the service
    to_local: Mask
    to_group: Mask
    acquaintance: Floats  # as in the context
    peer_trust: Floats


class ProfileLookup(Protocol):
    """What the pipeline needs of the devices' profiles. `devices.profiles` provides it."""

    def enter(self, period: float, time: float, unix_time: float) -> None: ...

    def describe(self, query: DestinationQuery) -> tuple[Ints, dict[str, Array]]: ...


class FeaturePipeline:
    """Computes the features of flows, and holds all the state that they need.

    For each report it advances the traffic clock, finds the sender, gives the flow a row in
    `memory`, updates the sender's decaying counters and compares them with `habits`. Its memory is
    bounded, whatever the traffic. `scaling.scale` turns the result into what a detector sees.
    """

    def __init__(self, senders: SenderLookup, profiles: ProfileLookup) -> None:
        self._senders, self._profiles = senders, profiles
        self._clocks = TrafficClock(), TrafficClock()
        self._periods: list[float | None] = [None, None]  # the present one on each clock
        self._periods_begun = 0
        self._slots = HostSlots(senders.sender_of)
        self._tracker = ContextTracker()
        self.memory = FlowMemory()
        self.habits = DeviceHabits()
        self.traffic_times = [0.0, 0.0]

    def describe(
        self, flows: FlowBatch, at_once: int = MAX_BATCH_ROWS, *, out_of_step: bool = False
    ) -> Iterator[FeatureBatch]:
        """The batch in bounded parts. A part's rows hold only until the next part is taken.

        Flows that are `out_of_step` with the others, as a backlog is, keep a clock of their own.
        """
        if not len(flows):
            return
        flows, clock = unsampled(flows), int(out_of_step)
        unix_time, traffic_time = self._clocks[clock].advance(flows.observed)
        unix_time = np.maximum(unix_time, flows.observed)
        first, last = traffic_time.item(0) // PERIOD, traffic_time.item(-1) // PERIOD
        if first == last and len(flows) <= at_once:
            yield self._describe(flows, clock, unix_time, traffic_time)
            return
        for rows in parts(traffic_time, at_once):
            yield self._describe(flows[rows], clock, unix_time[rows], traffic_time[rows])

    def update_habits(self, batch: FeatureBatch, benign: Mask, suspected: Mask) -> None:
        """Lets the benign flows become habit, unless their device is or becomes a suspect.

        Calls that mostly fail never do, or endless retries would come to look normal.
        """
        if np.count_nonzero(suspects := suspected & batch.local):
            self.habits.suspect(batch.keys.device[suspects])
        failed = batch["repeats_failed"]
        works, warm = failed + failed <= batch["repeats"], batch.warmth >= _WARM
        if len(rows := (benign & works & warm & (batch.local ^ suspects)).nonzero()[0]):
            measures = batch.context.T.take(MEASURE_COLUMNS, axis=0).take(rows, axis=1)
            # A new device's counts are still rising. Its habit is where they will level off.
            warmth = batch.warmth[rows].astype(np.float32)
            np.divide(measures, warmth, out=measures, where=_RISING_ROWS)
            self.habits.note(batch.keys, rows, measures.T)

    def accept_as_habit(self, keys: FlowKeys, context: Array) -> None:
        """Makes remembered flows habit at once, at the level that their pace leads to."""
        repeats, beat = (context[:, COLUMN[name]] for name in ("repeats", "beat"))
        level = np.where(beat >= MIN_ROUTINE_GAP, LONG_WINDOW / beat.clip(MIN_ROUTINE_GAP), 0)
        measures = context[:, MEASURE_COLUMNS]
        measures[:, _RISING] *= np.maximum(level / repeats.clip(1), 1).clip(max=MAX_RISE)[:, None]
        # Without a habit to add to, these few flows would make all its others look new.
        rows = np.flatnonzero(self.habits.usual(keys)["acquaintance"] > 0)
        self.habits.accept(keys, rows, measures[rows])

    def _enter(self, clock: int, unix_time: Floats, traffic_time: Floats) -> None:
        period, time = traffic_time.item(0) // PERIOD, traffic_time.item(-1)
        self._periods_begun += self._periods[clock] not in (None, period)
        self._periods[clock], self.traffic_times[clock] = period, time
        self.habits.enter(self._periods_begun)
        self._profiles.enter(self._periods_begun, time, unix_time.item(-1))

    def _describe(
        self, flows: FlowBatch, clock: int, unix_time: Floats, traffic_time: Floats
    ) -> FeatureBatch:
        self._enter(clock, unix_time, traffic_time)
        senders = self._senders
        answered, to_local = is_answered(flows), senders.are_local(flows.dst)
        to_group = are_groups(flows.dst, to_local)
        hosts, local = senders.attribute(flows, answered)
        addresses = hosts
        if senders.knows_devices:
            hosts = self._as_first_reported(flows, hosts, local)
            addresses = np.where(local, flows.src, hosts)
        slots = self._slots.assign(hosts, local)
        rows, new_flows = self.memory.admit(flows, slots, hosts)
        grown = growth(self.memory.progress, rows, progress(flows, answered))
        keys = FlowKeys.of(hosts, addresses, flows.dst, to_local, flows.protocol, flows.dst_port)

        context = np.empty((len(CONTEXT), len(rows)), np.float32)
        context[COLUMN["from_local"]], context[COLUMN["to_local"]] = local, to_local
        context[COLUMN["to_group"]] = to_group
        context[COLUMN["forged_source"]] = senders.are_forged(flows, hosts)
        describe_flows(context, flows, answered | to_group)
        warmth = self._tracker.describe(context, flows.start, keys, slots, traffic_time, grown)
        as_usual = self.habits.compare(context, keys)
        habit = context[COLUMN["acquaintance"]], context[COLUMN["peer_trust"]]
        known = answered, keys.conversation, to_local, to_group, *habit
        grouped = BatchHosts.of(hosts, slots)
        query = DestinationQuery(flows, grouped, local, *known)
        contacts, from_profiles = self._profiles.describe(query)
        for name, column in from_profiles.items():
            context[COLUMN[name]] = column
        peaks = dict(zip(CONTEXT, np.maximum.reduce(context, axis=1).tolist(), strict=True))
        source = hosts, slots, grouped, keys, local, as_usual, warmth
        times = unix_time, traffic_time
        return FeatureBatch(
            flows, context.T, answered, *source, *times, rows, grown, new_flows, contacts, peaks
        )

    def _as_first_reported(self, flows: FlowBatch, hosts: Array, local: Mask) -> Array:
        """A flow stays with one host, or its opening would count as a failure of another."""
        rows = (local & (flows.src_mac != _NO_MAC) & (flows.phase != _START)).nonzero()[0]
        if not len(rows):
            return hosts
        earlier = self.memory.find(flows.id[rows])
        rows, earlier = rows[earlier >= 0], self.memory.host[earlier[earlier >= 0]]
        hosts, by_mac = hosts.copy(), are_device_keys(earlier)
        hosts[rows[by_mac]] = earlier[by_mac]
        return hosts
