"""Hours of conntrack's news, without a kernel or a clock."""

import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_agent.firewall.conntrack_labels import HAS_MAC_BIT, LOWEST_MAC_BIT
from fogward_agent.sources.conntrack.entries import (
    ASSURED,
    CLOSE,
    ESTABLISHED,
    LIBERAL,
    SEEN_REPLY,
    TIME_WAIT,
    ConntrackEntry,
)
from fogward_agent.sources.conntrack.schedule import is_dump_due
from fogward_agent.sources.conntrack.tracker import MAX_ACTIVE, MAX_UNANSWERED, FlowTracker
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import TCP, UDP, UNKNOWN, Phase

DEVICE, SERVER = bytes([10, 0, 0, 1]), bytes([203, 0, 113, 1])
EPOCH = 1.7e9
SYN = ConntrackEntry(1, DEVICE, SERVER, TCP, 40000, 443, tcp_state=1)
CONNECTED = SYN._replace(status=SEEN_REPLY | ASSURED, tcp_state=ESTABLISHED)
DATAGRAM = ConntrackEntry(2, DEVICE, SERVER, UDP, 40000, 53)
ANSWERED = DATAGRAM._replace(status=SEEN_REPLY)


def counted(entry, sent, received=0):
    return ConntrackEntry(*entry[:-4], sent, 100 * sent, received, 100 * received)


def reports(tracker, now=0.0):
    return tracker.take(now, EPOCH + now) or []


@pytest.fixture
def tracker():
    return FlowTracker(first_id=100)


def connect(tracker):
    tracker.opened(SYN, 0)
    tracker.changed(CONNECTED, 0.02)
    assert reports(tracker).handshake.tolist() == [UNKNOWN, 1]


def test_a_download_is_reported_at_growing_ages_however_fast(tracker):
    connect(tracker)
    for second in range(200):
        tracker.dumped(counted(CONNECTED, 9000 * second + 3, 9000 * second + 2), second + 0.5)
    assert reports(tracker).duration.tolist() == [1.5, 10.5, 30.5, 60.5, 120.5, 180.5]
    assert tracker.frequent_dumps_until < 5


def test_a_connection_held_open_is_reported_once_and_then_when_it_stirs(tracker):
    connect(tracker)
    for second in range(100):
        tracker.dumped(counted(CONNECTED, 3 + (second >= 45), 2), second + 0.5)
    assert reports(tracker).duration.tolist() == [1.5, 45.5]


@pytest.mark.parametrize(
    ("first", "last", "told"),
    [
        (DATAGRAM, ANSWERED, 30),
        (SYN, CONNECTED._replace(tcp_state=TIME_WAIT), 0.5),
        (SYN, CONNECTED._replace(tcp_state=CLOSE), 0.5),
    ],
)
def test_a_short_flow_ends_with_its_last_event_and_not_its_entry(tracker, first, last, told):
    tracker.opened(first, 0)
    tracker.changed(last, 0.25)
    for second in range(30):
        tracker.dumped(counted(last, 5, 4), second + 0.5)
    tracker.closed(counted(last, 5, 4), 30)
    flows = reports(tracker)
    assert flows.phase.tolist() == [Phase.START, Phase.UPDATE, Phase.END]
    assert (flows.duration[-1], flows.observed[-1] - EPOCH, flows.dst_bytes[-1]) == (
        0.25,
        told,
        400,
    )
    assert len(tracker) == 0


def test_a_quiet_flow_that_turns_to_a_flood_is_reported_at_every_dump(tracker):
    tracker.opened(DATAGRAM, 0)
    for second in range(1, 20):
        tracker.dumped(counted(DATAGRAM, 1 + 5000 * max(second - 15, 0)), second)
    assert reports(tracker).duration.tolist() == [0, 16, 17, 18, 19]
    assert tracker.frequent_dumps_until > 20


@pytest.mark.parametrize(
    ("last", "refused"),
    [
        (counted(SYN._replace(tcp_state=CLOSE), 1, 1), 1),
        (counted(SYN._replace(tcp_state=0), 1, 1), 1),  # a kernel that leaves out the last state
        (SYN._replace(tcp_state=CLOSE), 1),  # without accounting
        (counted(SYN._replace(tcp_state=CLOSE), 2), 0),  # the client gave up
        (counted(SYN._replace(tcp_state=CLOSE, status=SEEN_REPLY), 2, 1), 0),  # a half-open scan
        (counted(SYN, 3), 0),
    ],
)
def test_only_a_reset_in_answer_to_a_syn_is_a_refusal(tracker, last, refused):
    tracker.opened(SYN, 0)
    tracker.closed(last, 1)
    flows = reports(tracker)
    assert (flows.handshake[-1], flows.refused[-1]) == (0, refused)


def test_old_flows_come_in_over_a_minute_without_their_past_and_idle_ones_never(tracker):
    for second in range(70):
        for number in range(600):
            packets = 10**9 + second * (number < 300)
            tracker.dumped(counted(CONNECTED._replace(id=number), packets), second)
    for number in range(300, 600):
        tracker.closed(counted(CONNECTED._replace(id=number), 10**9), 70)
    flows = reports(tracker)
    ids, first = np.unique(flows.id, return_index=True)
    assert len(ids) == 300
    assert max(Counter(flows.observed[first]).values()) == 5
    assert (flows.src_packets == flows.duration).all()


@pytest.mark.parametrize(
    ("src_port", "dst_port", "turned"),
    [(443, 40000, True), (1883, 2000, True), (7000, 50000, True), (40000, 443, False)],
)
def test_a_connection_met_midstream_is_the_clients(tracker, src_port, dst_port, turned):
    met = ConntrackEntry(1, SERVER, DEVICE, TCP, src_port, dst_port, 0, ESTABLISHED, LIBERAL)
    tracker.opened(met, 0)
    tracker.changed(met._replace(status=SEEN_REPLY), 0.1)
    assert not reports(tracker, 1)
    tracker.closed(counted(met._replace(status=SEEN_REPLY), 7, 3), 2)
    flows = reports(tracker)
    assert (format_address(flows.src[0].tobytes()), flows.src_port[0], flows.src_packets[0]) == (
        ("10.0.0.1", dst_port, 3) if turned else ("203.0.113.1", src_port, 7)
    )


def test_a_kernel_id_that_comes_again_is_another_flow(tracker):
    tracker.opened(SYN, 0)
    tracker.opened(SYN, 1)
    flows = reports(tracker)
    assert flows.id.tolist() == [100, 100, 101]
    assert flows.phase.tolist() == [Phase.START, Phase.END, Phase.START]


def test_a_flow_that_left_the_table_unannounced_is_ended(tracker):
    tracker.opened(SYN, 0)
    tracker.opened(DATAGRAM, 0)
    tracker.dumped(counted(DATAGRAM, 1), 2)
    tracker.sweep(unseen_since=1, now=3)
    flows = reports(tracker)
    assert (flows.protocol[flows.phase == Phase.END].tolist(), len(tracker)) == ([TCP], 1)


def test_a_syn_flood_is_bounded_and_hides_neither_a_connection_nor_another_flood(tracker):
    connect(tracker)
    tracker.opened(DATAGRAM, 0)
    flood = [SYN._replace(id=10 + number) for number in range(2 * MAX_UNANSWERED)]
    for entry in flood:
        tracker.opened(entry, 0)
    for entry in flood:
        tracker.dumped(counted(entry, 1), 1)
    assert len(tracker) <= MAX_UNANSWERED + 1
    assert len(tracker) + tracker.forgotten == len(flood) + 2
    assert len(reports(tracker)) == len(flood) + 1

    for second in (1, 2):
        tracker.dumped(counted(DATAGRAM, 5000 * second), second)
    tracker.closed(counted(CONNECTED, 5, 5), 3)
    assert reports(tracker).src_packets.tolist() == [5000, 5]


def test_a_flood_displaces_no_flow_of_another_sender(tracker):
    def from_mac(mac):
        return (1 << HAS_MAC_BIT | mac << LOWEST_MAC_BIT).to_bytes(16, sys.byteorder)

    tracker.opened(DATAGRAM._replace(labels=from_mac(0x020000000010)), 0)
    for number in range(2 * MAX_UNANSWERED):
        tracker.opened(SYN._replace(id=10 + number, labels=from_mac(0x020000000020)), 0)
    reports(tracker)
    tracker.closed(counted(DATAGRAM, 1), 1)
    assert reports(tracker).src_mac.tolist() == [0x020000000010]


@pytest.mark.parametrize(
    ("cost", "waited", "packets", "is_urgent", "due"),
    [
        (0.01, 1, 0, True, True),
        (0.01, 4, 0, False, False),
        (0.01, 5, 0, False, True),
        (0.3, 3600, 100, True, False),  # 50,000 entries on an idle gateway
        (0.3, 2, 10**6, True, False),
        (0.3, 3, 3000, True, True),  # one flow among them has turned into a flood
    ],
)
def test_a_large_table_is_read_at_the_pace_of_the_traffic(cost, waited, packets, is_urgent, due):
    assert is_dump_due(cost, waited, packets, is_urgent) == due


def test_a_table_larger_than_the_tracker_pushes_nothing_out(tracker):
    for number in range(MAX_ACTIVE + 100):
        tracker.dumped(counted(CONNECTED._replace(id=number), 5, 5), 0)
    assert (len(tracker), tracker.forgotten) == (MAX_ACTIVE, 0)


NEWS = st.tuples(
    st.sampled_from(["opened", "changed", "dumped", "closed"]),
    st.sampled_from([SYN, CONNECTED, CONNECTED._replace(tcp_tracking=LIBERAL), DATAGRAM, ANSWERED]),
    st.integers(0, 10**5),
    st.floats(0, 70),
    st.sampled_from([0, EPOCH, EPOCH - 14 * 86400, EPOCH + 365 * 86400]),
)


@settings(deadline=None)
@given(st.lists(NEWS, max_size=30))
def test_any_news_and_any_steps_of_the_date_make_valid_reports(news):
    tracker, now, lasted, ended = FlowTracker(first_id=0), 0.0, {}, set()
    for what, entry, packets, pause, date in news:
        now += pause
        getattr(tracker, what)(counted(entry, packets), now)
        if flows := tracker.take(now, date):
            flows.check()
            for flow, phase, duration in zip(flows.id, flows.phase, flows.duration, strict=True):
                assert flow not in ended
                assert phase != Phase.START or flow not in lasted
                assert lasted.get(flow, 0) <= duration <= now
                lasted[flow] = duration
                if phase == Phase.END:
                    ended.add(flow)
