"""The feature pipeline, which turns a batch of flow reports into their context."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask
from fogward_core.base.clock import TrafficClock
from fogward_core.base.flows import UNKNOWN, FlowBatch, Phase
from fogward_core.base.macs import are_device_keys
from fogward_core.base.row_groups import RowGroups
from fogward_core.features.context import (
    COLUMN,
    CONTEXT,
    LONG_WINDOW,
    ContextTracker,
    is_answered,
    progress,
)
from fogward_core.features.flow_keys import FlowKeys
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.habits import MEASURES, PERIOD, DeviceHabits
from fogward_core.features.host_slots import MAX_BATCH_ROWS, SLOTS, HostSlots
from fogward_core.features.sampling import unsampled

MIN_WARMTH = 0.3
MIN_ROUTINE_GAP, MAX_RISE = 0.3, 30

_MEASURE_COLUMNS = np.array([COLUMN[name] for name in MEASURES])
_FOR_PROFILES = "conversation", "to_local", "to_group", "acquaintance", "peer_trust"
_RISING = ~np.isin(MEASURES, ("host_peers", "host_ports"))


@dataclass(frozen=True, slots=True, eq=False)
class FeatureBatch:
    """Flow reports with their context, which is their features before scaling.

    `batch["host_peers"]` gives one column of the context. `scaling.py` lists them all.
    """

    flows: FlowBatch
    context: Array  # float32
    answered: Mask
    hosts: Array  # each sender's key
    slots: Ints  # and its number
    keys: FlowKeys
    local: Mask  # whether the source is a local device
    as_usual: Mask  # whether the source is doing no more of anything than it has before
    warmth: Floats  # from 0 for a new source to 1 once its fading counts have levelled off
    unix_time: Floats  # the clock's, or the report's own stamp if that is later
    traffic_time: Floats  # never goes back
    rows: Ints  # where the flow memory keeps each flow
    by_flow: RowGroups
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
        spoke: Mask = (self.flows.src_packets != 0) | (self.flows.dst_packets <= 0)
        return spoke

    def __getitem__(self, column: str) -> Array:
        return self.context[:, COLUMN[column]]

    def sources_where(self, hold: Callable[[bytes], bool], among: Mask | bool = True) -> Mask:
        """Which rows have a source for which `hold` is true. It asks once about each source."""
        rows, row_of = np.arange(len(self.slots)), np.empty(SLOTS, np.int64)
        row_of[self.slots] = rows
        representative, answers = row_of[self.slots], np.zeros(len(rows), bool)
        asked = (representative == rows) & among
        answers[asked] = list(map(hold, self.hosts[asked].tolist()))
        return answers[representative]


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
    hosts: Array
    slots: Ints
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
        for rows in parts(traffic_time, at_once):
            period = traffic_time[rows.start] // PERIOD
            self._periods_begun += self._periods[clock] not in (None, period)
            self._periods[clock], self.traffic_times[clock] = period, traffic_time[rows.stop - 1]
            self.habits.enter(self._periods_begun)
            last = float(traffic_time[rows.stop - 1]), float(unix_time[rows.stop - 1])
            self._profiles.enter(self._periods_begun, *last)
            yield self._describe(flows[rows], unix_time[rows], traffic_time[rows])

    def update_habits(self, batch: FeatureBatch, benign: Mask, suspected: Mask) -> None:
        """Lets the benign flows become habit, unless their device is or becomes a suspect.

        Calls that mostly fail never do, or endless retries would come to look normal.
        """
        self.habits.suspect(batch.keys.device[suspected & batch.local])
        works = 2 * batch["repeats_failed"] <= batch["repeats"]
        warm = batch.warmth >= MIN_WARMTH
        rows = np.flatnonzero(benign & works & warm & batch.local & ~suspected)
        measures = batch.context.T[_MEASURE_COLUMNS].take(rows, axis=1)
        # A new device's counts are still rising. Its habit is where they will level off.
        measures[_RISING] /= batch.warmth[rows]
        self.habits.note(batch.keys[rows], measures.T)

    def accept_as_habit(self, keys: FlowKeys, context: Array) -> None:
        """Makes remembered flows habit at once, at the level that their pace leads to."""
        repeats, beat = (context[:, COLUMN[name]] for name in ("repeats", "beat"))
        level = np.where(beat >= MIN_ROUTINE_GAP, LONG_WINDOW / beat.clip(MIN_ROUTINE_GAP), 0)
        measures = context[:, _MEASURE_COLUMNS]
        measures[:, _RISING] *= np.maximum(level / repeats.clip(1), 1).clip(max=MAX_RISE)[:, None]
        # Without a habit to add to, these few flows would make all its others look new.
        rows = np.flatnonzero(self.habits.usual(keys)["acquaintance"] > 0)
        self.habits.accept(keys[rows], measures[rows])

    def _describe(self, flows: FlowBatch, unix_time: Floats, traffic_time: Floats) -> FeatureBatch:
        senders = self._senders
        answered, to_local = is_answered(flows), senders.are_local(flows.dst)
        hosts, local = senders.attribute(flows, answered)
        if senders.knows_devices:
            hosts = self._as_first_reported(flows, hosts, local)
        slots = self._slots.assign(hosts, local)
        rows, new_flows = self.memory.admit(flows, slots, hosts)
        by_flow = RowGroups(rows)
        totals = by_flow.group(progress(flows, answered))
        grown = by_flow.ungroup(by_flow.growth(self.memory.progress, totals))
        addresses = np.where(local, flows.src, hosts) if senders.knows_devices else hosts
        keys = FlowKeys.of(hosts, addresses, flows.dst, to_local, flows.protocol, flows.dst_port)
        columns = self._tracker.describe(
            flows, hosts, to_local, answered, slots, traffic_time, grown
        )
        columns |= {"from_local": local, **self.habits.compare(keys, columns)}
        known = (columns[name] for name in _FOR_PROFILES)
        contacts, from_profiles = self._profiles.describe(
            DestinationQuery(flows, hosts, slots, local, answered, *known)
        )
        columns |= {"forged_source": senders.are_forged(flows, hosts), **from_profiles}
        context = np.array([columns[name] for name in CONTEXT], np.float32).T
        times = unix_time, traffic_time
        source = hosts, slots, keys, local, columns["as_usual"], columns["warmth"]
        peaks = dict(zip(CONTEXT, np.maximum.reduce(context).tolist(), strict=True))
        first = flows, context, answered, *source, *times
        return FeatureBatch(*first, rows, by_flow, grown, new_flows, contacts, peaks)

    def _as_first_reported(self, flows: FlowBatch, hosts: Array, local: Mask) -> Array:
        """A flow stays with one host, or its opening would count as a failure of another."""
        rows = np.flatnonzero(local & (flows.src_mac != UNKNOWN) & (flows.phase != Phase.START))
        if not len(rows):
            return hosts
        earlier = self.memory.find(flows.id[rows])
        rows, earlier = rows[earlier >= 0], self.memory.host[earlier[earlier >= 0]]
        hosts, by_mac = hosts.copy(), are_device_keys(earlier)
        hosts[rows[by_mac]] = earlier[by_mac]
        return hosts
