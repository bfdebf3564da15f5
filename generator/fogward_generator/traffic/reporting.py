"""Whole flows as a sensor would report them: Zeek once, conntrack several times."""

from dataclasses import dataclass, replace

import numpy as np

from fogward_core.arrays import Array, Floats, Ints
from fogward_core.base.flows import COUNTERS, TCP, UNKNOWN, FlowBatch, Phase
from fogward_core.behaviours.flood import FLOOD_PACKET_RATE

FIRST_DUMPS = np.array([2.0, 10.0, 30.0])
DUMP_EVERY = 60.0
# A flood is dumped each second. These are the ages at which that can change a verdict.
FLOOD_DUMPS = np.array([0.5, 1.0, 3.0, 4.0, 6.0])


@dataclass(frozen=True, slots=True, eq=False)
class SensorReports:
    """A sensor's reports about flows, in the order in which they reach the node."""

    records: FlowBatch
    due: Floats
    flow: Ints  # the row of the flow that each is about


def as_zeek(flows: FlowBatch) -> SensorReports:
    """Reports each flow once, after it has been quiet for a while, with the flow's own times."""
    due = flows.observed + np.where(flows.protocol == TCP, 5.0, 60.0)
    return _in_order(flows, due, np.arange(len(flows)))


def as_conntrack(flows: FlowBatch) -> SensorReports:
    """Reports each flow as it starts, is answered, is dumped with the table, and ends.

    Only the dumps and the end carry counters.
    """
    every = np.arange(len(flows))
    started = _uncounted(flows, Phase.START, np.zeros(len(flows)), UNKNOWN)

    answered = np.flatnonzero(flows.handshake == 1)
    round_trip = np.minimum(flows.duration[answered], 0.02)
    confirmed = _uncounted(flows[answered], Phase.UPDATE, round_trip, 1)

    longest = flows.duration.max(initial=0)
    usual = np.append(FIRST_DUMPS, np.arange(DUMP_EVERY, longest, DUMP_EVERY))
    ages = np.union1d(usual, FLOOD_DUMPS)
    fast = (flows.protocol != TCP) & (flows.src_packets > FLOOD_PACKET_RATE * flows.duration)
    dumps = (flows.duration[:, None] > ages) & (fast[:, None] | np.isin(ages, usual))
    running, which_dump = np.nonzero(dumps)
    dumped = _so_far(flows[running], ages[which_dump])

    # A closed connection ends at the next reading of the table, and the rest when they time out.
    outcomes = [flows.protocol != TCP, flows.refused == 1, flows.handshake == 1]
    linger = np.select(outcomes, [30.0, 0.1, 1.0], 120.0)
    ended = replace(flows, observed=flows.observed + linger)

    records = FlowBatch.concat([started, confirmed, dumped, ended])
    return _in_order(records, records.observed, np.concatenate([every, answered, running, every]))


def sensor_reports(site: int, flows: FlowBatch, ids: Array | None = None) -> SensorReports:
    """Reports the flows as a site's sensor does: conntrack at even sites, and Zeek at odd ones.

    The flows get `ids`, or else their row numbers.
    """
    ids = np.arange(len(flows), dtype=np.uint64) if ids is None else ids
    sensor = as_zeek if site % 2 else as_conntrack
    return sensor(replace(flows, id=ids))


def _uncounted(flows: FlowBatch, phase: Phase, age: Floats, handshake: int) -> FlowBatch:
    known = ("id", "start", "src", "dst", "src_port", "dst_port", "protocol")
    columns = {name: getattr(flows, name) for name in known}
    return FlowBatch.of(**columns, phase=phase, duration=age, handshake=handshake)


def _so_far(flows: FlowBatch, age: Floats) -> FlowBatch:
    share = age / flows.duration
    counters: dict[str, Array] = {}
    for packets, size in (COUNTERS[:2], COUNTERS[2:]):
        total = getattr(flows, packets)
        counters[packets] = np.ceil(total * share).astype(np.int64)
        counters[size] = getattr(flows, size) * counters[packets] // np.maximum(total, 1)
    phase = np.full(len(flows), Phase.UPDATE, np.uint8)
    return replace(flows, phase=phase, observed=flows.start + age, duration=age, **counters)


def _in_order(records: FlowBatch, due: Floats, flow: Ints) -> SensorReports:
    order = np.argsort(due, kind="stable")
    return SensorReports(records[order], due[order], flow[order])
