from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_core.base.addresses import address_column, words
from fogward_core.base.flows import (
    ACK,
    FIN,
    ICMP,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    UNKNOWN,
    FlowBatch,
    Phase,
)
from fogward_core.detectors.registry import make_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.formats.pairing import conversations
from fogward_core.formats.pairing.live import LivePairing
from fogward_core.formats.pairing.recorded import recorded_flows
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.pairing.table import MAX_STATES
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from tests.exports import (
    DEVICE,
    SERVER,
    T0,
    collected,
    collected_at,
    decoded,
    export,
    final,
    picked,
    record,
    reply,
    rows,
)
from tests.untimed import untimed

WHOLE = SYN | ACK | PSH | FIN
COUNTERS = "src_packets src_bytes dst_packets dst_bytes"
SCANNER, FLOODER = "192.168.1.66", "192.168.1.67"
PING = record(protocol=ICMP, src_port=0, dst_port=8 << 8)
FLOOD = record(src_port=2000, dst_port=9000, protocol=UDP, packets=9)
UPHILL = {"src_port": 53, "dst_port": 40000}  # the ports suggest the opposite of the truth


def pair(sent, **answer):
    return sent, reply(sent, **answer)


# The two records, then handshake and refused. Their times are equal unless stated.
OPENINGS = {
    "closed port": (*pair(record(flags=SYN, **UPHILL), flags=RST | ACK), 0, 1),
    "half-open scan": (*pair(record(flags=SYN | RST, **UPHILL), flags=SYN | ACK), 0, 0),
    "SYN flood": (*pair(record(flags=SYN, **UPHILL), flags=SYN | ACK, packets=5), 0, 0),
    "Xmas scan": (*pair(record(flags=FIN | PSH, **UPHILL), flags=RST | ACK), 0, 1),
    "null scan": (*pair(record(**UPHILL), flags=RST | ACK), 0, 1),
    "ACK scan": (*pair(record(flags=ACK, **UPHILL), flags=RST), UNKNOWN, 1),
    "connect scan": (*pair(record(flags=SYN | ACK | RST, dst_port=50000), flags=SYN | ACK), 1, 0),
    "request": (*pair(record(flags=WHOLE)), 1, 0),
    "later reply": (*pair(record(flags=WHOLE, **UPHILL), start=T0 * 1000 + 5), 1, 0),
    "midway": (*pair(record(flags=ACK, dst_port=1883), start=T0 * 1000 - 5), 1, 0),
    "no flags": (*pair(record()), UNKNOWN, UNKNOWN),
    "DNS": (*pair(record(protocol=UDP, dst_port=53)), 1, 0),
    "UDP flood": (*pair(FLOOD, packets=1), 1, 0),
    "ping": (PING, reply(PING, src_port=0, dst_port=0), 1, 0),
}


@pytest.mark.parametrize("gap", [0.0, 0.5, 5.0])
@pytest.mark.parametrize("step", [1, -1], ids=["request first", "reply first"])
@pytest.mark.parametrize("name", OPENINGS)
def test_two_records_make_one_flow_from_the_initiator(name, step, gap):
    request, answer, handshake, refused = OPENINGS[name]
    reports = collected(*map(export, (request, answer)[::step]), gap=gap)
    (flow,) = final(reports)
    assert picked(flow, "src dst handshake refused") == (DEVICE, SERVER, handshake, refused)
    assert picked(flow, "src_packets dst_packets") == (request["packets"], answer["packets"])
    assert flow["tcp_flags"] == (request["flags"] or UNKNOWN)
    # Alone, these replies look like requests, until theirs comes.
    if (step, gap) != (-1, 5.0) or name not in ("UDP flood", "DNS", "later reply"):
        assert {row["src"] for row in rows(reports)} == {DEVICE}


def test_a_pair_is_reported_at_once_and_a_lone_record_after_a_second():
    lone, answered = record(flags=SYN, dst_port=23), record(flags=SYN)
    pairing = LivePairing()
    datagram = export(lone, answered, reply(answered, flags=RST | ACK))
    pairing.add(decoded(datagram), 0)
    assert [pairing.take(now).dst_port.tolist() for now in (0, 0.9, 1, 9)] == [[443], [], [23], []]


@pytest.mark.parametrize(
    "answer",
    [
        reply(record(dst_port=50000), flags=RST | ACK),
        reply(record(dst_port=50000), flags=SYN | ACK),
        reply(record(), flags=ACK | PSH),
        reply(PING, src_port=0, dst_port=0),
        reply(PING, src_port=0, dst_port=3 << 8 | 3),
        reply(record(protocol=UDP, dst_port=53), interval=100),
    ],
)
def test_an_answer_alone_makes_nobody_a_source(answer):
    assert len(collected(export(answer))) == 0


def test_silence_is_zero_only_where_a_reply_would_have_been_exported():
    def outcome(**fields):
        (flow,) = rows(collected(export(record(**fields))))
        return picked(flow, "dst_packets dst_bytes handshake")

    assert outcome(flags=SYN) == outcome(protocol=UDP, **UPHILL) == (0, 0, 0)
    unknown = (UNKNOWN,) * 3
    assert outcome(flags=SYN, interval=100) == outcome(flags=WHOLE) == unknown
    assert outcome(protocol=UDP, packets=None, size=None) == unknown


def test_a_biflow_that_names_the_target_first_is_turned_round():
    biflow = reply(record(), flags=RST | ACK, size=40)
    biflow |= {"reverse_packets": 2, "reverse_size": 120, "reverse_flags": SYN}
    (flow,) = rows(collected(export(biflow)))
    assert picked(flow, f"src dst_port {COUNTERS} refused") == (DEVICE, 443, 2, 120, 1, 40, 1)


def test_running_totals_are_not_added_up():
    def totals(packets):
        counters = {"total_packets": packets, "total_size": packets * 100}
        return export(record(protocol=UDP, packets=None, size=None, reason=2, **counters))

    reports = collected(totals(5), totals(12), gap=5)
    assert reports.src_packets.tolist() == [5, 12]
    assert reports.phase.tolist() == [Phase.UPDATE] * 2


@pytest.mark.parametrize(
    ("first", "second", "pause", "flows"),
    [
        (SYN | ACK, ACK, 600, 1),
        (SYN | ACK, ACK, 365 * 86400, 2),
        (WHOLE, WHOLE, 5, 2),
        (SYN | ACK, SYN | ACK, 5, 2),
        (0, 0, 30, 1),
        (0, 0, 64, 2),
    ],
)
def test_the_same_ends_again_continue_a_flow_or_start_another(first, second, pause, flows):
    datagrams = export(*pair(record(flags=first))), export(*pair(record(flags=second, at=pause)))
    assert len(final(collected(*datagrams, gap=pause))) == flows


def probes(count):
    """Each from an address of its own."""
    src = address_column([DEVICE]).repeat(count)
    words(src)[:, 1] ^= np.arange(count, dtype=np.uint64) << np.uint64(40)
    ends = {"src": src, "dst": address_column([SERVER]), "src_port": 40000, "dst_port": 23}
    return RecordBatch.of(**ends, protocol=TCP, start=T0, packets=1, size=60, flags=SYN)


def test_a_flood_of_strangers_leaves_the_table_bounded_and_loses_no_record():
    pairing, count = LivePairing(), 2 * MAX_STATES + 500
    pairing.add(probes(count), 0)
    early, late = pairing.take(0), pairing.take(2)
    assert len(late) <= MAX_STATES
    assert len({*early.src.tolist(), *late.src.tolist()}) == len(early) + len(late) == count
    assert sum(map(len, recorded_flows([probes(count)]))) == count


@settings(untimed, max_examples=40)
@given(st.data())
def test_no_packet_is_lost_or_counted_twice_however_the_records_arrive(data):
    steps = st.tuples(
        st.integers(1, 3),
        st.booleans(),
        st.sampled_from([SYN, SYN | ACK, ACK, FIN | ACK, RST]),
        st.sampled_from([0, 0.4, 3, 100, 9000]),
    )
    now, sent = 0, []
    for port, is_reply, flags, pause in data.draw(st.lists(steps, min_size=1, max_size=30)):
        now += pause
        each = record(dst_port=port, flags=flags, at=now)
        sent.append(decoded(export(reply(each) if is_reply else each), captured=T0 + now))
    together = rows(FlowBatch.concat([*recorded_flows([RecordBatch.concat(sent)])]))
    assert together == rows(FlowBatch.concat([*recorded_flows(sent)]))
    ends = [flow for flow in together if flow["phase"] == Phase.END]
    assert len(ends) == len({flow["id"] for flow in together})
    counts = (max(flow[side], 0) for flow in ends for side in ("src_packets", "dst_packets"))
    assert sum(counts) == len(sent)


def test_sampled_datagrams_from_a_servers_port_are_answers_unless_they_are_a_flood():
    def sources(packets):
        sampled = record(protocol=UDP, interval=1000, packets=packets, **UPHILL)
        return [row["src"] for row in rows(collected(export(sampled)))]

    assert (sources(3), sources(100)) == ([], [DEVICE])


def site_traffic(active_timeout, sampling=1):
    """Five minutes of a download, a video call and telemetry, with a scan and a flood."""
    random = np.random.default_rng(0)
    timed = []

    def run(base, seconds, rates, sizes, at=0.0):
        for begin in range(0, seconds, active_timeout):
            lasts = min(active_timeout, seconds - begin)
            flags = ACK | SYN * (begin == 0) | FIN * (begin + lasts == seconds)
            piece = record(**base, flags=flags, at=at + begin, lasts=lasts, interval=sampling)
            for side, rate, size in zip(pair(piece), rates, sizes, strict=True):
                if seen := int(random.binomial(rate * lasts, 1 / sampling)):
                    timed.append(
                        (at + begin + lasts, side | {"packets": seen, "size": seen * size})
                    )

    run({"src": "192.168.1.20"}, 300, (2000, 4000), (52, 1500))
    run({"src": "192.168.1.21", "protocol": UDP, "dst_port": 3478}, 300, (200, 200), (900, 900))
    run({"src": "192.168.1.22", "dst_port": 1883}, 300, (1, 1), (120, 52))
    run({"src": FLOODER, "protocol": UDP, "dst_port": 80}, 120, (20_000, 0), (540, 0), at=30)
    for port in range(1, 10_001):
        probe = record(SCANNER, dst_port=port, flags=SYN, at=port / 100, interval=sampling)
        seen = [each for each in pair(probe, flags=RST | ACK) if random.random() * sampling < 1]
        timed += [(port / 100, each) for each in seen if sampling > 1 or port <= 500]
    return collected_at((at, export(each, at=at)) for at, each in sorted(timed, key=lambda t: t[0]))


def sanctioned(reports):
    node = Node("n", make_detector("pooled", DIMENSION, prior=read_prior("starter")))
    return {event.sanction.host for event in node.judge(reports).events}


def test_export_timeouts_change_neither_the_flows_nor_who_is_sanctioned():
    outcomes = []
    for active_timeout in (5, 60, 1800):
        reports = site_traffic(active_timeout)
        assert sanctioned(reports) == {SCANNER, FLOODER}
        outcomes.append({row["id"]: row | {"observed": 0} for row in final(reports)})
    assert outcomes[0] == outcomes[1] == outcomes[2]
    (download,) = (row for row in outcomes[0].values() if row["src"] == "192.168.1.20")
    assert picked(download, "duration dst_packets phase") == (300, 1_200_000, Phase.END)


@pytest.mark.parametrize("sampling", [10, 100])
def test_sampling_does_not_change_who_is_sanctioned(sampling):
    reports = site_traffic(60, sampling)
    assert set(reports.sampling.tolist()) == {sampling}
    assert sanctioned(reports) == {SCANNER, FLOODER}


@pytest.mark.parametrize("order", [1, -1])
def test_the_private_address_has_asked_where_nothing_else_tells(order):
    ntp = pair(record(protocol=UDP, src_port=123, dst_port=123))
    (flow,) = final(collected(export(*ntp[::order])))
    assert picked(flow, "src dst") == (DEVICE, SERVER)


def test_addresses_that_are_chosen_to_collide_do_not_hide_a_live_scan():
    probes = decoded(export(*(record(src_port=port, flags=SYN) for port in range(2000, 2100))))
    # Each address cancels out its port, if the hash is known.
    halves = np.stack([np.zeros(100, np.uint64), probes.src_port * conversations._ODD], axis=1)
    probes = replace(probes, src=halves.view(probes.src.dtype)[:, 0])
    counts = []
    for pairing in (LivePairing(), LivePairing(secret=0x1234_5678_9ABC_DEF0)):
        pairing.add(probes, 0.0)
        counts.append(len(pairing.take(2.0)))
    assert counts == [1, 100]
