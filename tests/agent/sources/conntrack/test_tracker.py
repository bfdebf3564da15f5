"""Hours of conntrack's news, without a kernel or a clock."""

from collections import Counter
from functools import partialmethod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_agent.firewall.conntrack_labels import HAS_MAC_BIT, LOWEST_MAC_BIT
from fogward_agent.netlink.conntrack import CLOSE, CREATE, DELETE, ESTABLISHED, LIBERAL, TIME_WAIT
from fogward_agent.sources.conntrack.entries import ASSURED, SEEN_REPLY
from fogward_agent.sources.conntrack.schedule import EventPace, could_be_a_flood, is_dump_due
from fogward_agent.sources.conntrack.table import MAX_ACTIVE, MAX_UNANSWERED
from fogward_agent.sources.conntrack.tracker import FlowTracker
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import COLUMNS, TCP, UDP, UNKNOWN, FlowBatch, Phase
from tests.agent.sources.conntrack.records import Entry, records

DEVICE, SERVER = bytes([10, 0, 0, 1]), bytes([203, 0, 113, 1])
EPOCH = 1.7e9
SYN = Entry(1, DEVICE, SERVER, TCP, 40000, 443, tcp_state=1)
CONNECTED = SYN._replace(status=SEEN_REPLY | ASSURED, tcp_state=ESTABLISHED)
DATAGRAM = Entry(2, DEVICE, SERVER, UDP, 40000, 53)
ANSWERED = DATAGRAM._replace(status=SEEN_REPLY)

EVENTS = {"opened": (0x100, CREATE), "changed": (0x100, 0), "closed": (DELETE, 0)}


def events(*news):
    whats, entries, times = zip(*news, strict=True)
    kinds, flags = zip(*map(EVENTS.get, whats), strict=True)
    return records(entries, time=times, message_kind=kinds, message_flags=flags)


class Tracker(FlowTracker):
    """Takes one entry, or a list of them, at a time."""

    def tell(self, what, entries, now):
        entries = entries if isinstance(entries, list) else [entries]
        if what == "dumped":
            return self.count(records(entries, time=now))
        return self.follow(events(*((what, entry, now) for entry in entries)))

    opens, changed = partialmethod(tell, "opened"), partialmethod(tell, "changed")
    closed, dumped = partialmethod(tell, "closed"), partialmethod(tell, "dumped")


def counted(entry, sent, received=0):
    return Entry(*entry[:-4], sent, 100 * sent, received, 100 * received)


def reports(tracker, now=0.0):
    return tracker.take(now, EPOCH + now) or []


@pytest.fixture
def tracker():
    return Tracker(first_id=100)


def connect(tracker):
    tracker.opens(SYN, 0)
    tracker.changed(CONNECTED, 0.02)
    assert reports(tracker).handshake.tolist() == [1]


def test_an_answer_has_a_report_of_its_own_only_if_the_start_has_gone(tracker):
    tracker.opens([SYN, DATAGRAM], 0)
    tracker.changed(ANSWERED, 0.01)
    flows = reports(tracker)
    assert (flows.phase.tolist(), flows.handshake.tolist()) == ([Phase.START] * 2, [UNKNOWN, 1])
    tracker.changed(CONNECTED, 0.02)
    flows = reports(tracker)
    assert (flows.phase.tolist(), flows.handshake.tolist()) == ([Phase.UPDATE], [1])


@pytest.mark.parametrize(
    ("last", "packets_a_second", "asked", "reported"),
    [
        (ANSWERED, 0, [2], []),
        (ANSWERED, 50, [2, 3, 11, 31], [3, 11, 31]),
        (DATAGRAM, 5000, list(range(2, 40)), list(range(2, 40))),
        (CONNECTED, 0, [2, 11], [2]),
        (CONNECTED, 5000, [2, 11, 31], [2, 11, 31]),
        (CONNECTED._replace(tcp_state=TIME_WAIT), 0, [1], [1]),
    ],
)
def test_lookups_alone_give_a_new_flows_reports(tracker, last, packets_a_second, asked, reported):
    tracker.opens(SYN if last.protocol == TCP else DATAGRAM, 0)
    tracker.changed(last, 0)
    reports(tracker)
    lookups = []
    for second in range(1, 40):
        if len(tracker.due_lookups(second)):
            lookups.append(second)
            tracker.dumped(counted(last, 1 + packets_a_second * second, 1), second)
    flows = reports(tracker)
    assert (lookups, flows and (flows.observed - EPOCH).tolist()) == (asked, reported)


def test_a_download_is_reported_at_growing_ages_however_fast(tracker):
    connect(tracker)
    for second in range(200):
        tracker.dumped(counted(CONNECTED, 9000 * second + 3, 9000 * second + 2), second + 0.5)
    assert reports(tracker).duration.tolist() == [1.5, 10.5, 30.5, 60.5, 120.5, 180.5]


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
    tracker.opens(first, 0)
    tracker.changed(last, 0.25)
    for second in range(30):
        tracker.dumped(counted(last, 5, 4), second + 0.5)
    tracker.closed(counted(last, 5, 4), 30)
    flows = reports(tracker)
    assert flows.phase.tolist() == [Phase.START, Phase.END]
    assert (flows.duration[-1], flows.observed[-1] - EPOCH, flows.dst_bytes[-1]) == (
        0.25,
        told,
        400,
    )
    assert len(tracker) == 0


def test_a_quiet_flow_that_turns_to_a_flood_is_reported_at_every_dump(tracker):
    tracker.opens(DATAGRAM, 0)
    for second in range(1, 20):
        tracker.dumped(counted(DATAGRAM, 1 + 5000 * max(second - 15, 0)), second)
    assert reports(tracker).duration.tolist() == [0, 16, 17, 18, 19]
    assert len(tracker.due_lookups(20)) == 1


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
    tracker.opens(SYN, 0)
    tracker.closed(last, 1)
    flows = reports(tracker)
    assert (flows.handshake[-1], flows.refused[-1]) == (0, refused)


def test_old_flows_come_in_over_a_minute_without_their_past_and_idle_ones_never(tracker):
    for second in range(70):
        old = [counted(CONNECTED._replace(id=n), 10**9 + second * (n < 300)) for n in range(600)]
        tracker.dumped(old, second)
    tracker.closed(old[300:], 70)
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
    met = Entry(1, SERVER, DEVICE, TCP, src_port, dst_port, 0, ESTABLISHED, LIBERAL)
    tracker.opens(met, 0)
    tracker.changed(met._replace(status=SEEN_REPLY), 0.1)
    assert not reports(tracker, 1)
    tracker.closed(counted(met._replace(status=SEEN_REPLY), 7, 3), 2)
    flows = reports(tracker)
    assert (format_address(flows.src[0].tobytes()), flows.src_port[0], flows.src_packets[0]) == (
        ("10.0.0.1", dst_port, 3) if turned else ("203.0.113.1", src_port, 7)
    )


def test_a_kernel_id_that_comes_again_is_another_flow(tracker):
    tracker.opens(SYN, 0)
    tracker.opens(SYN, 1)
    flows = reports(tracker)
    assert flows.id.tolist() == [100, 100, 101]
    assert flows.phase.tolist() == [Phase.START, Phase.END, Phase.START]


def test_a_flow_that_left_the_table_unannounced_is_ended(tracker):
    tracker.opens(SYN, 0)
    tracker.opens(DATAGRAM, 0)
    tracker.dumped(counted(DATAGRAM, 1), 2)
    tracker.sweep(unseen_since=1, now=3)
    flows = reports(tracker)
    assert (flows.protocol[flows.phase == Phase.END].tolist(), len(tracker)) == ([TCP], 1)


def test_a_syn_flood_is_bounded_and_hides_neither_a_connection_nor_another_flood(tracker):
    connect(tracker)
    tracker.opens(DATAGRAM, 0)
    flood = [SYN._replace(id=10 + number) for number in range(2 * MAX_UNANSWERED)]
    tracker.opens(flood, 0)
    tracker.dumped([counted(entry, 1) for entry in flood], 1)
    assert len(tracker) <= MAX_UNANSWERED + 1
    assert len(tracker) + tracker.forgotten == len(flood) + 2
    assert len(reports(tracker)) == len(flood) + 1

    for second in (1, 2):
        tracker.dumped(counted(DATAGRAM, 5000 * second), second)
    tracker.closed(counted(CONNECTED, 5, 5), 3)
    assert reports(tracker).src_packets.tolist() == [5000, 5]


def test_a_flood_displaces_no_flow_of_another_sender(tracker):
    def from_mac(mac):
        return 1 << HAS_MAC_BIT | mac << LOWEST_MAC_BIT

    tracker.opens(DATAGRAM._replace(labels=from_mac(0x020000000010)), 0)
    probe = SYN._replace(labels=from_mac(0x020000000020))
    tracker.opens([probe._replace(id=10 + number) for number in range(2 * MAX_UNANSWERED)], 0)
    reports(tracker)
    tracker.closed(counted(DATAGRAM, 1), 1)
    assert reports(tracker).src_mac.tolist() == [0x020000000010]


@pytest.mark.parametrize(
    ("cost", "waited", "packets", "is_urgent", "due"),
    [
        (0.01, 1, 0, True, True),
        (0.01, 4, 0, False, False),
        (0.01, 5, 0, False, True),
        (0.1, 10, 10**6, False, False),  # a busy site, whose packets are those of new flows
        (0.1, 20, 10**6, False, True),
        (0.3, 3600, 100, True, False),  # 50,000 entries on an idle gateway
        (0.3, 2, 10**6, True, False),
        (0.3, 3, 3000, True, True),  # one flow among them has turned into a flood
    ],
)
def test_a_large_table_is_read_at_the_pace_of_the_traffic(cost, waited, packets, is_urgent, due):
    assert is_dump_due(cost, waited, packets, is_urgent) == due


def test_only_packets_beyond_those_of_new_flows_could_be_a_flood():
    assert could_be_a_flood(3000, 10, 1)
    assert not could_be_a_flood(15_000, 1000, 1)


def test_reports_gather_until_one_senders_openings_fail(tracker):
    pace, probes = EventPace(has_room=True), [SYN._replace(id=n) for n in range(16)]
    pace.note_offer(0)
    pace.last_read = 0
    others = [each._replace(src=bytes([10, 0, 1, each.id])) for each in probes]
    pace.note_failures(tracker.opens(others, 0), 0)
    assert (pace.is_offer_due(0.01), pace.pause(0)) == (False, 0.1)
    pace.note_failures(tracker.opens(probes, 0), 0)
    assert (pace.is_offer_due(0.01), pace.pause(0)) == (True, 0.004)
    # A scan that goes on is offered at every read, but reading is back at its usual pace.
    pace.note_offer(1)
    pace.last_read = 1
    pace.note_failures(tracker.opens(probes, 1), 1)
    assert (pace.is_offer_due(1.01), pace.pause(1)) == (True, pytest.approx(0.1))


def test_a_table_larger_than_the_tracker_pushes_nothing_out(tracker):
    entry = counted(CONNECTED, 5, 5)
    tracker.dumped([entry._replace(id=number) for number in range(MAX_ACTIVE + 100)], 0)
    assert (len(tracker), tracker.forgotten) == (MAX_ACTIVE, 0)


NEWS = st.tuples(
    st.sampled_from(["opened", "changed", "dumped", "closed"]),
    st.sampled_from([SYN, CONNECTED, CONNECTED._replace(tcp_tracking=LIBERAL), DATAGRAM, ANSWERED]),
    st.integers(0, 10**5),
    st.floats(0, 70),
    st.sampled_from([0, EPOCH, EPOCH - 14 * 86400, EPOCH + 365 * 86400]),
)


@settings(deadline=None, max_examples=50)
@given(st.lists(NEWS, max_size=30))
def test_any_news_and_any_steps_of_the_date_make_valid_reports(news):
    tracker, now, lasted, ended = Tracker(first_id=0), 0.0, {}, set()
    for what, entry, packets, pause, date in news:
        now += pause
        tracker.tell(what, counted(entry, packets), now)
        if flows := tracker.take(now, date):
            flows.check()
            for flow, phase, duration in zip(flows.id, flows.phase, flows.duration, strict=True):
                assert flow not in ended
                assert phase != Phase.START or flow not in lasted
                assert lasted.get(flow, 0) <= duration <= now
                lasted[flow] = duration
                if phase == Phase.END:
                    ended.add(flow)


@settings(deadline=None, max_examples=50)
@given(st.lists(NEWS.filter(lambda news: news[0] != "dumped"), min_size=1, max_size=30))
def test_flows_end_the_same_whether_their_events_come_together_or_singly(news):
    told = [(what, counted(entry, n), now) for now, (what, entry, n, _, _) in enumerate(news)]
    together, singly = Tracker(first_id=0), Tracker(first_id=0)
    together.follow(events(*told))
    for each in told:
        singly.tell(*each)
    ends = []
    for tracker in (together, singly):
        tracker.sweep(100, 100)
        flows = reports(tracker) or FlowBatch.concat([])
        flows = flows[flows.phase == Phase.END]
        ends.append([getattr(flows, name).tolist() for name in COLUMNS])
    assert ends[0] == ends[1]


@pytest.mark.parametrize(("size", "reported"), [(2**60, 2**53), (-(2**60), UNKNOWN)])
def test_a_counter_that_no_flow_can_have_is_capped_or_unknown(tracker, size, reported):
    tracker.opens(DATAGRAM, 0)
    tracker.closed(counted(DATAGRAM, 1)._replace(src_bytes=size), 1)
    assert reports(tracker, 1).src_bytes[-1] == reported
