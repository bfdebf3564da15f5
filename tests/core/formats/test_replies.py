"""Replies that a log or a live source reports as flows of their own."""

import numpy as np
import pytest

from fogward_core.base.flows import ACK, ICMP, ICMPV6, SYN, TCP, UDP, UNKNOWN, FlowBatch, Phase
from fogward_core.formats.files import read_flows
from fogward_core.formats.replies import (
    MAX_REPLIES_PER_MINUTE,
    MAX_UNASKED_REPLIES_PER_MINUTE,
    ReplyMatcher,
)
from tests.exports import T0, picked, rows
from tests.flow_texts import json_lines
from tests.flows import flows, outside_addresses
from tests.zeek_logs import log

PHONE, LAMP, SERVER = "192.168.1.5", "192.168.1.6", "192.0.2.1"
UNANSWERED = {"src_packets": 1, "src_bytes": 80, "dst_packets": 0, "dst_bytes": 0, "handshake": 0}


def lone(src, src_port, dst, dst_port, at=0.0, size=1, **columns):
    ports = {"src_port": src_port, "dst_port": dst_port}
    return flows(size, src, dst, at, 0.01, **UNANSWERED | ports | {"protocol": UDP} | columns)


def oriented(*batches):
    """The rows of the last batch."""
    matcher = ReplyMatcher()
    return [rows(matcher.orient(batch)) for batch in batches][-1]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ((PHONE, 50000, "239.255.255.250", 1900), (LAMP, 51234, PHONE, 50000)),  # SSDP
        ((PHONE, 5353, "224.0.0.251", 5353), (LAMP, 5353, PHONE, 5353)),
        ((PHONE, 137, "192.168.1.255", 137), (LAMP, 137, PHONE, 137)),
        ((PHONE, 4100, "255.255.255.255", 9999), (LAMP, 9999, PHONE, 4100)),
        (("fe80::5", 546, "ff02::1:2", 547), ("fe80::6", 547, "fe80::5", 546)),
        (("0.0.0.0", 68, "255.255.255.255", 67), (LAMP, 67, PHONE, 68)),
        ((PHONE, 50000, SERVER, 3478), ("192.0.2.2", 3478, PHONE, 50000)),  # its other address
    ],
)
def test_an_answer_belongs_to_the_host_that_asked(question, answer):
    asked, answered = lone(*question), lone(*answer, at=1, src_mac=7)
    # A log may list the question later, as it was repeated.
    for flow in oriented(asked, answered)[0], oriented(FlowBatch.concat([answered, asked]))[0]:
        assert picked(flow, "dst dst_port src src_port") == answer
        assert picked(flow, "src_packets dst_packets dst_bytes") == (0, 1, 80)
        assert picked(flow, "handshake refused src_mac") == (UNKNOWN,) * 3
    assert picked(oriented(asked)[0], "src src_port dst dst_port") == question


@pytest.mark.parametrize(
    "stranger",
    [
        {"dst_port": 50001},
        {"at": 300},
        {"src_packets": 5000, "duration": 2.0},
        {"protocol": TCP, "tcp_flags": SYN},
    ],
)
def test_what_answers_no_question_stays_its_senders(stranger):
    asked = lone(PHONE, 50000, "239.255.255.250", 1900)
    (flow,) = oriented(asked, lone(LAMP, 51234, PHONE, **{"dst_port": 50000} | stranger))
    assert flow["src"] == LAMP


def test_a_live_answer_keeps_its_direction_until_it_proves_a_flood():
    def report(phase, packets):
        counters = {"src_packets": packets, "dst_packets": min(packets, 0)}
        return lone(LAMP, 51234, PHONE, 50000, id=[9], phase=phase, **counters)

    earlier = lone(PHONE, 50000, "239.255.255.250", 1900), report(Phase.START, UNKNOWN)
    assert picked(oriented(*earlier)[0], "src src_packets") == (PHONE, 0)
    assert oriented(*earlier, report(Phase.END, 3))[0]["src"] == PHONE
    assert oriented(*earlier, report(Phase.UPDATE, 9000))[0]["src"] == LAMP


@pytest.mark.parametrize("kind", [{"protocol": UDP}, {"protocol": TCP, "tcp_flags": ACK}])
def test_a_scan_or_flood_from_a_servers_port_stays_visible(kind):
    def attempts(batch):
        return sum(flow["src_packets"] > 0 for flow in oriented(batch))

    ports, many = np.arange(40000, 41000), outside_addresses(1000)
    seen = 1000 - MAX_UNASKED_REPLIES_PER_MINUTE
    assert attempts(lone(LAMP, 53, SERVER, ports, size=1000, **kind)) == seen
    assert attempts(lone(LAMP, 53, many, 40000, size=1000, **kind)) == seen
    assert attempts(lone(many, 53, SERVER, 40000, size=1000, src_mac=7, **kind)) == seen
    assert (
        attempts(lone(many, 53, SERVER, 40000, size=1000, **kind)) == 1000 - MAX_REPLIES_PER_MINUTE
    )
    assert attempts(lone(LAMP, 53, SERVER, 40000, src_packets=5000, **kind)) == 1


@pytest.mark.parametrize(
    ("protocol", "kind", "ends", "turned_kind"),
    [
        (ICMP, 3, (SERVER, PHONE), 3),
        (ICMP, 5, (SERVER, PHONE), 5),
        (ICMP, 11, (SERVER, PHONE), 11),
        (ICMPV6, 1, ("fd00::1", "fd00::5"), 1),
        (ICMPV6, 136, ("fd00::1", "fd00::5"), 135),
    ],
)
def test_an_icmp_reply_is_nobodys_attempt(protocol, kind, ends, turned_kind):
    reply = lone(ends[0], kind, ends[1], 0, protocol=protocol)
    assert picked(oriented(reply)[0], "dst src src_port src_packets") == (*ends, turned_kind, 0)
    once = ReplyMatcher().orient(reply)
    assert oriented(once) == rows(once)


def zeek_flows(tmp_path, *connections):
    names = [
        "ts",
        "id.orig_h",
        "id.orig_p",
        "id.resp_h",
        "id.resp_p",
        "history",
        "orig_pkts",
        "resp_pkts",
    ]
    records = (dict(zip(names, each, strict=True)) for each in connections)
    path = tmp_path / "conn.log"
    path.write_text(json_lines(each | {"proto": "tcp", "ts": T0 + each["ts"]} for each in records))
    return rows(FlowBatch.concat(list(read_flows(path, pytest.fail))))


@pytest.mark.parametrize(
    ("history", "answers"), [("DR", 0), ("Ar", 1), ("F", 0), ("R", 0), ("Da", 1)]
)
@pytest.mark.parametrize("step", [1, -1], ids=["from the client", "from the server"])
def test_a_late_segment_goes_on_with_its_connection(tmp_path, history, answers, step):
    client, server = (PHONE, 2000), (SERVER, 50000)
    sender, receiver = (client, server)[::step]
    late = [(hours * 3600, *sender, *receiver, history, 1, answers) for hours in (2, 4)]
    for flow in zeek_flows(tmp_path, (0, *client, *server, "ShADa", 3, 2), *late):
        assert picked(flow, "src src_port handshake refused") == (*client, 1, 0)


@pytest.mark.parametrize(("proto", "history"), [("udp", "^d"), ("tcp", "^a"), ("tcp", "^aR")])
def test_what_zeek_flipped_by_its_port_is_a_reply_only_in_small_numbers(tmp_path, proto, history):
    def sources(count):
        ends = {"id.orig_h": SERVER, "id.resp_h": LAMP, "id.resp_p": "53", "proto": proto}
        ends |= {"history": history, "orig_pkts": str(history.count("R")), "resp_pkts": "1"}
        ends |= {"orig_ip_bytes": str(40 * history.count("R")), "conn_state": "OTH"}
        path = tmp_path / "conn.log"
        path.write_text(log(*(ends | {"id.orig_p": str(2000 + n)} for n in range(count))))
        found = rows(FlowBatch.concat(list(read_flows(path, pytest.fail))))
        return sum(flow["src"] == LAMP for flow in found)

    excused = 0 if history == "^aR" else MAX_UNASKED_REPLIES_PER_MINUTE
    assert (sources(excused), sources(500)) == (0, 500 - excused)


@pytest.mark.parametrize(
    ("history", "answers", "src", "refused"),
    [
        ("Dar", 2, PHONE, UNKNOWN),
        ("DadA", 2, PHONE, UNKNOWN),
        ("H", 0, PHONE, UNKNOWN),
        ("R", 0, PHONE, UNKNOWN),
        ("Ar", 1, SERVER, 1),  # an ACK scan
        ("Sr", 1, SERVER, 1),
    ],
)
def test_a_server_that_spoke_first_did_not_open_the_connection(
    tmp_path, history, answers, src, refused
):
    (flow,) = zeek_flows(tmp_path, (0, SERVER, 102, PHONE, 50000, history, 1, answers))
    assert picked(flow, "src refused") == (src, refused)
