"""Exports of routers that translate addresses, and of firewalls that report events."""

from ipaddress import ip_address

import pytest

from fogward_core.base.flows import ACK, ICMP, PSH, SYN, UDP, UNKNOWN, FlowBatch, Phase
from fogward_core.features.context import is_answered
from fogward_core.formats.files import read_flows
from fogward_core.formats.pairing.recorded import recorded_flows
from tests.exports import (
    DEVICE,
    SERVER,
    T0,
    collected,
    decoded,
    described,
    export,
    final,
    picked,
    record,
)

WAN, ROUTER, CAMERA = "198.51.100.7", "192.168.1.1", "192.168.1.9"
CREATED, DELETED, DENIED, UPDATED = 1, 2, 3, 5
ENDS, COUNTERS = "src src_port dst dst_port", "src_packets src_bytes dst_packets dst_bytes"


def translated(before, after, **fields):
    """A UDP record, from its source, its destination and their ports before NAT and after."""
    src, src_port, dst, dst_port = after
    fields |= {"nat_src": int(ip_address(src)), "nat_dst": int(ip_address(dst))}
    return record(*before, protocol=UDP, nat_src_port=src_port, nat_dst_port=dst_port, **fields)


def back(ends):
    return *ends[2:], *ends[:2]


@pytest.mark.parametrize("zero_filled", [False, True])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((DEVICE, 40000, SERVER, 443), (WAN, 1024, SERVER, 443)),
        ((SERVER, 40000, WAN, 8554), (SERVER, 40000, CAMERA, 554)),
        ((DEVICE, 40000, WAN, 8554), (ROUTER, 1024, CAMERA, 554)),
        ((DEVICE, 40000, ROUTER, 53), (WAN, 40000, SERVER, 53)),
        ((DEVICE, 40000, SERVER, 53), (DEVICE, 40000, ROUTER, 53)),
    ],
    ids=["masquerade", "port forward", "hairpin", "DNS sent outside", "DNS kept inside"],
)
def test_both_directions_join_across_nat_under_the_hosts_own_addresses(before, after, zero_filled):
    def one_way(before, after, at):
        if zero_filled:
            blanks = "0.0.0.0", 0, "0.0.0.0", 0
            after = [z if a == b else a for a, b, z in zip(after, before, blanks, strict=True)]
        return translated(before, after, at=at)

    datagram = export(one_way(before, after, 0), one_way(back(after), back(before), 0.1))
    (flow,) = final(collected(datagram, datagram))
    assert picked(flow, f"{ENDS} src_packets dst_packets") == (*before[:2], *after[2:], 2, 2)


def test_a_reply_that_repeats_its_requests_translation_keeps_its_destination():
    before, after = (DEVICE, 40000, SERVER, 443), (WAN, 1024, "0.0.0.0", 0)
    request, answer = translated(before, after), translated(back(before), back(after), at=0.1)
    (flow,) = final(collected(export(request), export(answer)))
    assert picked(flow, f"{ENDS} dst_packets") == (*before, 1)


def test_ipv6_and_an_old_asas_fields_are_translated_too():
    one, other, real = (int(ip_address(f"2001:db8::{n}")) for n in (1, 2, 3))
    six = record(src="0.0.0.0", dst="0.0.0.0", src6=one, dst6=other, nat_dst=0, nat_dst6=real)
    four = record(src6=0, dst6=0, nat_dst=0, nat_dst6=0)
    old = record(old_nat_dst=int(ip_address(CAMERA)), old_nat_dst_port=22)
    records = decoded(export(six, four), export(old, version=9))
    assert [picked(each, ENDS) for each in described(records)] == [
        ("2001:db8::1", 40000, "2001:db8::3", 443),
        (DEVICE, 40000, SERVER, 443),
        (DEVICE, 40000, CAMERA, 22),
    ]


def test_a_real_mikrotiks_connections_are_joined_and_answered(shared_data, tmp_path):
    folder = shared_data / "formats/netflow/datagrams"
    names = "ipfix_test_mikrotik_tpl", "ipfix_test_mikrotik_data258", "netflow5_test_microtik"
    (tmp_path / "all").write_bytes(b"".join((folder / f"{n}.dat").read_bytes() for n in names))
    flows = FlowBatch.concat(list(read_flows(tmp_path / "all", pytest.fail, progress=False)))
    answered = {picked(flow, ENDS) for flow in final(flows[is_answered(flows)])}
    assert answered >= {
        ("10.10.8.197", 123, "192.168.128.17", 123),  # masqueraded
        ("192.168.35.143", 46518, "10.10.6.11", 82),  # forwarded to a port that is not exported
        ("172.20.4.30", 59571, "10.10.8.105", 22),  # its flags say only SYN
        ("192.168.0.81", 55322, "10.0.10.1", 80),  # so do these, and the reply comes later
    }


@pytest.mark.parametrize(
    ("packets", "size", "flags"),
    [(3, 180, SYN), (3, 152, SYN), (2, 148, SYN), (50, 50_000, SYN), (8, 433, SYN | ACK | PSH)],
    ids=["retries", "fewer options", "with link headers", "flood with a payload", "data"],
)
def test_only_data_shows_that_a_syn_was_not_all(packets, size, flags):
    assert decoded(export(record(flags=SYN, packets=packets, size=size))).flags.tolist() == [flags]


def event(kind, at, counters=(), **fields):
    """As an ASA sends it, about a connection that began at 0."""
    names = "sent", "received", "sent_packets", "received_packets"
    fields |= dict(zip(names, counters, strict=False)) | {"event_time": (T0 + at) * 1000}
    usual = {"flags": None, "packets": None, "size": None, "end": None, "asa_event": 0}
    return export(record(event=kind, **usual | fields), version=9, at=at)


def live(*datagrams):
    return collected(*datagrams, gap=60)


def replayed(*datagrams):
    return FlowBatch.concat(list(recorded_flows([decoded(*datagrams)])))


@pytest.mark.parametrize("read", [live, replayed])
@pytest.mark.parametrize("lost", [None, 0, 2])
@pytest.mark.parametrize("restarts", [False, True], ids=["one start", "a start for each update"])
@pytest.mark.parametrize(
    ("sent", "expected"), [(4, (6, 540, 8, 9320)), (2, (UNKNOWN, 300, UNKNOWN, 9000))]
)
def test_updates_and_the_teardown_count_once(read, lost, restarts, sent, expected):
    events = [
        event(CREATED, 0),
        event(UPDATED, 60, (100, 0, 3, 1)[:sent]),
        event(UPDATED, 120, (200, 4000, 2, 3)[:sent], start=(T0 + 60 * restarts) * 1000),
        event(UPDATED, 150, (0, 5000, 1, 4)[:sent], start=(T0 + 120 * restarts) * 1000),
        event(DELETED, 150, (300, 9000, 6, 8)[:sent]),
    ]
    (flow,) = final(read(*(each for place, each in enumerate(events) if place != lost)))
    assert picked(flow, f"src duration phase {COUNTERS}") == (DEVICE, 150, Phase.END, *expected)


@pytest.mark.parametrize("read", [live, replayed])
def test_a_connection_from_before_the_first_export_counts_once_too(read):
    update = event(UPDATED, 150, (0, 5000, 1, 4), start=(T0 + 120) * 1000)
    (flow,) = final(read(update, event(DELETED, 150, (300, 9000, 6, 8))))
    assert picked(flow, f"duration {COUNTERS}") == (150, 6, 540, 8, 9320)


@pytest.mark.parametrize(
    "datagram",
    [
        event(CREATED, 0),
        event(CREATED, 0, (0, 0, 0, 0)),
        event(DELETED, 0),
        event(DELETED, 0, (500, 0)),
        event(DELETED, 0, total_size=90_000),
        event(DENIED, 0, asa_event=1004),
        export(record(flags=None, packets=None, size=None, nat_event=4)),
    ],
    ids=["new", "zeros", "ended", "only bytes", "one sum", "a late packet", "a NAT's"],
)
def test_what_was_not_counted_is_unknown_and_no_failure(datagram):
    flows = collected(datagram)
    assert is_answered(flows).tolist() == [True]
    assert flows.src_packets[0] == flows.dst_packets[0] == UNKNOWN
    assert flows.src_bytes[0] < 90_000


def test_a_firewall_that_counts_packets_is_waited_for():
    earlier = event(DELETED, 0, (300, 9000, 6, 8), src_port=1)
    for read in (live, replayed):
        flows = read(earlier, event(CREATED, 0), event(DELETED, 30, (0, 0, 2, 0)))
        assert is_answered(flows).tolist() == [True, False]


@pytest.mark.parametrize("read", [live, replayed])
@pytest.mark.parametrize(
    ("seconds", "counters", "refused"),
    [(0, (0, 0, 1, 1), 1), (0, (0, 0, 4, 3), UNKNOWN), (90, (0, 0, 1, 1), UNKNOWN)],
)
def test_a_teardown_after_one_empty_packet_each_way_is_a_refusal(read, seconds, counters, refused):
    (flow,) = final(read(event(DELETED, seconds, counters)))
    assert picked(flow, "src refused") == (DEVICE, refused)


def test_a_running_flow_with_only_bytes_back_is_answered():
    assert is_answered(collected(event(UPDATED, 60, (300, 9000)))).tolist() == [True]


@pytest.mark.parametrize("datagram", [event(DENIED, 0), event(DELETED, 30, (0, 0, 2, 0))])
def test_a_denied_or_unanswered_attempt_has_failed(datagram):
    flows = collected(datagram)
    assert not is_answered(flows).any()
    assert picked(*final(flows), "src dst_packets phase") == (DEVICE, 0, Phase.END)


@pytest.mark.parametrize(("out", "replies"), [((1, 60), 0), ((0, 0), 0), ((2, 900), 900)], ids=str)
def test_out_bytes_are_replies_unless_they_repeat_what_came_in(out, replies):
    datagram = export(record(protocol=ICMP, dst_port=8 << 8, out_packets=out[0], out_size=out[1]))
    assert picked(*final(collected(datagram)), "src_bytes dst_bytes") == (60, replies)
