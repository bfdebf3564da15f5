from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fogward_core.base.clock import TrafficClock
from fogward_core.base.flows import UDP, FlowBatch
from fogward_core.base.growth import growth
from fogward_core.features.context import CONTEXT, LONG_WINDOW, SHORT_WINDOW
from fogward_core.features.counter_slots import TableShape
from fogward_core.features.decaying_counters import (
    GAP_DECAY,
    MIN_GAP,
    CallIntervals,
    CounterTable,
    DecayingCounters,
)
from fogward_core.features.habits import PERIOD
from fogward_core.features.host_slots import LOCAL_SLOTS
from fogward_core.features.id_index import IdIndex
from fogward_core.features.scaling import CEILING, scale
from fogward_generator.scenario import Scenario
from fogward_generator.traffic.reporting import as_conntrack
from tests.flows import T0, flows, outside_addresses
from tests.sensors import new_pipeline
from tests.untimed import untimed


def describe(*batches, pipeline=None):
    pipeline = pipeline or new_pipeline()
    return np.concatenate([part.context for each in batches for part in pipeline.describe(each)])


def last(*batches):
    return dict(zip(CONTEXT, describe(*batches)[-1], strict=True))


@untimed
@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 9)), min_size=1))
def test_growth_agrees_with_a_loop(rows):
    cells, amounts = (np.array(column) for column in zip(*rows, strict=True))
    highest, expected, table = [1.0] * 4, [], np.ones(4)
    for cell, amount in rows:
        expected.append(max(amount - highest[cell], 0))
        highest[cell] = max(highest[cell], amount)
    assert_allclose(growth(table, cells, amounts), expected, atol=1e-9)
    assert table.tolist() == highest


@untimed
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(1, 2), st.floats(0, 99), st.booleans()), min_size=1
    )
)
def test_call_intervals_agree_with_a_loop(rows):
    slots, keys, starts, opened = (np.array(column) for column in zip(*rows, strict=True))
    shape, held = TableShape(1, 1), {}
    counters = DecayingCounters([CounterTable(shape, [LONG_WINDOW])], others=[shape])
    intervals = CallIntervals(1, shape, counters.first_places[1])
    for _ in range(2):
        expected = []
        for slot, key, start, is_call in rows:
            owner, then, gaps, total = held.get(slot, (None, 0, 0, 0))
            if owner != key:
                then, gaps, total = start, 0, 0
            elif is_call:
                gap = np.log(max(abs(start - then), MIN_GAP))
                then, gaps, total = start, GAP_DECAY * gaps + 1, GAP_DECAY * total + gap
            held[slot] = key, then, gaps, total
            expected.append(np.exp(total / gaps) if gaps else 0)
        lookup = counters.look_up(slots, np.array([keys, keys], np.uint64), np.zeros(len(rows)))
        assert_allclose(intervals.add(lookup.runs, starts, opened)[0], expected, rtol=1e-5)


def test_ids_are_found_whether_they_came_few_or_many_at_a_time():
    ids, index = np.random.default_rng(0).integers(2**64, size=2000, dtype=np.uint64), IdIndex()
    ids[:2] = 0, 2**64 - 1
    for rows in np.split(np.arange(1500), [1, 200, 400, 600, 610, 1400]):
        in_order = rows[ids[rows].argsort()]
        index.add(ids[in_order], in_order)
    assert index.find(ids).tolist() == [*range(1500), *[-1] * 500]
    index.keep(np.arange(2000) >= 1000)
    assert index.find(ids).tolist() == [*[-1] * 1000, *range(1000, 1500), *[-1] * 500]


@untimed
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(1, 2), st.floats(0, PERIOD), st.floats(0, 9)),
        min_size=1,
    )
)
def test_counters_agree_with_a_loop_over_two_whole_periods(rows):
    slots, keys, times, amounts = (np.array(column) for column in zip(*rows, strict=True))
    table = CounterTable(TableShape(1, 1), [SHORT_WINDOW, LONG_WINDOW])
    counters, held = DecayingCounters([table]), {}
    for moments in (T0 + np.sort(times), T0 + PERIOD + np.sort(times)):
        expected = []
        for slot, key, time, amount in zip(slots, keys, moments, amounts, strict=True):
            owner, then, sums = held.get(slot, (None, 0, 0))
            idle = time - then if owner == key else np.inf
            held[slot] = (
                key,
                time,
                sums * np.exp(-idle / np.array([SHORT_WINDOW, LONG_WINDOW])) + amount,
            )
            expected.append([idle, *held[slot][2]])
        visits = counters.look_up(slots, keys.astype(np.uint64)[None], moments)
        found = [*visits.idle, *counters.add(visits, 0, [amounts, amounts])]
        assert_allclose(np.transpose(found), expected, rtol=1e-6, atol=1e-5)


def test_the_size_of_the_batches_makes_no_difference_to_hosts_with_room_for_their_peers():
    ((_, (script,)),) = Scenario(1, seed=3).episodes(900)
    records = script.records[:3000]
    in_sevens = [records[start : start + 7] for start in range(0, len(records), 7)]
    at_once = describe(records)
    breadth = at_once[:, [CONTEXT.index("host_peers"), CONTEXT.index("host_ports")]].max(axis=1)
    room = np.where(at_once[:, CONTEXT.index("from_local")] > 0, 10, 1.5)  # outsiders get less
    crowded = set(records.src[breadth > room].tolist())
    rows = [row for row, src in enumerate(records.src.tolist()) if src not in crowded]
    assert len(rows) > 500
    assert_allclose(scale(describe(*in_sevens))[rows], scale(at_once)[rows], atol=2e-3)


@pytest.mark.parametrize("network", range(8))
def test_a_hubs_thirty_peers_never_displace_each_other(network):
    peers = [f"192.168.{network}.{number}" for number in range(1, 31)]
    seen = last(*(flows(30, dst=peers, at=turn, gap=0) for turn in range(10)))
    assert 29 < seen["host_peers"] <= 32


def test_counts_fade_with_traffic_time():
    later = last(flows(10, gap=0), flows(2, at=LONG_WINDOW, gap=0))
    assert later["host_flows"] == pytest.approx(
        11 / np.e + 1
    )  # a leap counts from its second stamp


def test_a_scan_shows_in_ports_entropy_and_failures():
    scan = last(flows(64, gap=0, dst_port=np.arange(1, 65), handshake=0, dst_packets=0))
    assert (scan["host_ports"], scan["host_peers"], scan["host_failed"]) == (64, 1, 64)
    assert (scan["port_entropy"], scan["syn_ratio"], scan["error_rate"]) == (6, 1, 1)


def test_refusals_and_empty_flows_are_failures_but_announcements_are_not():
    assert last(flows(handshake=0, refused=1, dst_packets=1))["host_failed"] == 1
    assert last(flows(handshake=-1, src_packets=0, dst_packets=0))["host_failed"] == 1
    assert last(flows(handshake=-1, dst_packets=-1))["host_failed"] == 0  # unknown is not zero
    for group in ("239.255.255.250", "ff02::fb", "192.168.1.255"):
        assert last(flows(dst=group, protocol=UDP, handshake=0, dst_packets=0))["host_failed"] == 0


def test_a_flow_counts_once_however_often_it_is_reported():
    records = as_conntrack(flows(5, gap=0, duration=3.0)).records
    at_once = replace(records, observed=np.full(len(records), T0))
    seen = last(at_once, at_once)
    assert len(records) == 20
    assert (seen["host_flows"], seen["host_sent"], seen["host_failed"]) == (5, 4500, 0)


def test_no_address_is_a_feature():
    here = describe(flows(20, src="192.168.1.5", dst="192.0.2.1"))
    assert_allclose(describe(flows(20, src="fd00::7", dst="2001:db8::9")), here)


def test_a_flood_of_strangers_never_evicts_a_local_device():
    flood = flows(30_000, src=outside_addresses(30_000), gap=0)
    assert last(flows(10, gap=0), flood, flows())["host_flows"] == 11


def test_an_evicted_stranger_leaves_nothing_to_the_next():
    first, second = (flows(20_000, src=outside_addresses(20_000, n), gap=0) for n in (0, 20_000))
    assert (describe(first, second)[:, CONTEXT.index("host_flows")] == 1).all()


def test_a_batch_of_as_many_devices_as_there_is_room_for_evicts_none_of_its_own():
    def devices(first):
        numbers = range(first, first + LOCAL_SLOTS)
        return flows(LOCAL_SLOTS, src=[f"10.0.{n // 256}.{n % 256}" for n in numbers], gap=0)

    seen = describe(devices(0), devices(100), devices(100))[-LOCAL_SLOTS:]
    assert seen[:, CONTEXT.index("host_flows")].tolist() == [3] * (LOCAL_SLOTS - 100) + [2] * 100


def test_one_hosts_absurd_counters_leave_anothers_sums_alone():
    wild, modest = flows(900, src="10.0.0.1", src_bytes=2**53, gap=0), flows(9, gap=0)
    assert last(FlowBatch.concat([wild, modest]))["host_sent"] == last(modest)["host_sent"]


def test_the_wildest_flows_give_bounded_features():
    most = dict.fromkeys(("src_packets", "src_bytes", "dst_packets", "dst_bytes"), 2**53)
    wild = FlowBatch.concat([flows(900, duration=1e10, **most), flows(9, src_packets=-1)])
    features = scale(describe(wild, wild))
    assert ((features >= 0) & (features <= CEILING)).all()


@pytest.mark.parametrize(
    ("stamps", "unix", "steady"),
    [
        pytest.param([0, 5, 3, 9], [0, 5, 5, 9], [0, 5, 5, 9], id="a late record"),
        pytest.param([0, 1e8, 2, 3], [0, 0, 2, 3], [0, 0, 2, 3], id="a stray future stamp"),
        pytest.param([0, 900, 901, 902], [0, 0, 900, 902], [0, 0, 900, 902], id="a quiet spell"),
        pytest.param(
            [1e6, *range(34)],
            [1e6] * 32 + [31, 32, 33],
            [1e6] * 33 + [1e6 + 1, 1e6 + 2],
            id="set back",
        ),
    ],
)
def test_the_traffic_clock(stamps, unix, steady):
    assert [each.tolist() for each in TrafficClock().advance(np.array(stamps, float))] == [
        unix,
        steady,
    ]
    clock = TrafficClock()
    assert [clock.advance(np.array([stamp], float))[1][0] for stamp in stamps] == steady
