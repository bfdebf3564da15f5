import json
import random
import struct
from ipaddress import ip_address

import pytest

from fogward_core.base.flows import ACK, ICMP, PSH, SYN, TCP, UDP
from fogward_core.formats.files import read_flows
from fogward_core.formats.netflow.datagrams import Datagram
from fogward_core.formats.netflow.decoder import ExportDecoder
from tests import exports, name_packets
from tests.command import fogward
from tests.exports import DEVICE, SERVER, collected, final, picked
from tests.sflow_datagrams import (
    IPV4,
    IPV6,
    counter_sample,
    datagram,
    ethernet,
    flow_sample,
    header,
    sample,
    tagged,
)

MAC, NEIGHBOUR = name_packets.MAC, "192.168.1.6"
SYN_PACKET = name_packets.tcp(DEVICE, 40000, SERVER, 443, b"", SYN)
PROBE = ethernet(SYN_PACKET)


def parsed(src, dst, protocol, src_port, dst_port, flags=0):
    addresses = ip_address(src).packed + ip_address(dst).packed
    body = struct.pack(
        f"!II{len(addresses)}s4I", 60, protocol, addresses, src_port, dst_port, flags, 0
    )
    return tagged(4 if ":" in src else 3, body)


def fed(*payloads):
    decoder = ExportDecoder()
    for number, payload in enumerate(payloads):
        decoder.feed(Datagram(number, payload, "192.168.1.2", 1, exports.T0))
    return decoder.take(), decoder.problems


def replayed(path, samples_a_second, seconds, packet, rate):
    """`packet` makes a sampled packet from a random generator."""
    draw = random.Random(0)
    path.write_bytes(
        b"".join(
            datagram(sample(ethernet(packet(draw)), rate), uptime=1000 * n // samples_a_second)
            for n in range(samples_a_second * seconds)
        )
    )
    return json.loads(fogward("replay", path, "--json").stdout)


def test_samples_of_both_directions_make_one_flow_with_the_sizes_of_whole_packets():
    request = name_packets.tcp(DEVICE, 40000, NEIGHBOUR, 554, bytes(100))
    video = name_packets.tcp(NEIGHBOUR, 554, DEVICE, 40000, bytes(1400))
    samples = (sample(ethernet(each), 512) for each in (video, request, video))
    (flow,) = final(collected(datagram(counter_sample(), *samples)))
    assert picked(flow, "src dst dst_port sampling src_mac") == (DEVICE, NEIGHBOUR, 554, 512, MAC)
    assert picked(flow, "src_packets src_bytes dst_packets dst_bytes") == (1, 140, 2, 2880)


@pytest.mark.parametrize(
    "payload",
    [
        datagram(sample(PROBE, expanded=True)),
        datagram(sample(PROBE), agent="2001:db8::2"),
        datagram(sample(PROBE[:12] + b"\x81\x00\x00\x07" + PROBE[12:])),
        datagram(flow_sample(tagged(1001, bytes(16)), tagged(4413 << 12 | 1, b"x"), header(PROBE))),
        datagram(tagged(4413 << 12 | 1, bytes(40)), sample(PROBE)),
        datagram(flow_sample(header(SYN_PACKET, IPV4))),
        datagram(flow_sample(parsed(DEVICE, SERVER, TCP, 40000, 443, SYN))),
        datagram(flow_sample(parsed(SERVER, DEVICE, UDP, 1, 2), header(PROBE))),
    ],
)
def test_each_form_of_a_sample_gives_its_one_packet(payload):
    (flow,) = final(collected(payload))
    found = picked(flow, "src dst protocol dst_port tcp_flags src_packets sampling")
    assert found == (DEVICE, SERVER, TCP, 443, SYN, 1, 100)


def test_ipv6_and_icmp_are_read_from_headers_and_from_parsed_fields():
    ends = "2001:db8::5", "2001:db8::1"
    raw = header(name_packets.udp(ends[0], 40000, ends[1], 123, bytes(12)), IPV6)
    records = raw, parsed(*ends, UDP, 40001, 123), parsed(DEVICE, SERVER, ICMP, 8, 0)
    flows = final(collected(datagram(*map(flow_sample, records))))
    assert {picked(flow, "src protocol src_port src_bytes") for flow in flows} == {
        (ends[0], UDP, 40000, 60),
        (ends[0], UDP, 40001, 60),
        (DEVICE, ICMP, 8, 60),
    }


def test_a_damaged_sample_costs_only_itself():
    bad = flow_sample(header(PROBE, begins_with=7)), tagged(1, bytes(8)), sample(PROBE[:20])
    records, problems = fed(datagram(*bad, sample(PROBE), sample(PROBE))[:-8], b"\0\0\0\4" * 9)
    assert len(records) == 1
    assert {reason for _, _, reason in problems.skipped} == {
        "an sFlow sample holds no Ethernet or IP header",
        "an sFlow sample is too short",
        "an sFlow datagram ends within its samples",
        "a packet ends within its headers",
        "a datagram is not version 5 of sFlow, or is cut short",
    }


def test_each_sub_agent_has_its_own_numbering():
    numbers = (0, 7), (1, 900), (0, 8), (1, 901), (0, 12)
    _, problems = fed(*(datagram(sample(PROBE), sub_agent=a, sequence=n) for a, n in numbers))
    assert [count for _, count in problems.lost] == [3]


def test_bare_datagrams_of_two_switches_share_one_clock(tmp_path):
    def sent(port, agent, uptime):
        probe = ethernet(name_packets.tcp(DEVICE, 40000, SERVER, port, b"", SYN))
        return datagram(sample(probe), agent=agent, uptime=uptime)

    arrivals = (1, "10.0.0.1", 9_000_000), (2, "10.0.0.1", 9_004_000), (3, "10.0.0.2", 500)
    (path := tmp_path / "sflow").write_bytes(b"".join(sent(*each) for each in arrivals))
    flows = [row for batch in read_flows(path, pytest.fail) for row in final(batch)]
    assert sorted(picked(flow, "dst_port start") for flow in flows) == [(1, 0), (2, 4), (3, 4)]


def test_a_flood_from_ever_new_ports_is_stopped_though_few_packets_are_sampled(tmp_path):
    def flood(draw):
        return name_packets.udp(DEVICE, draw.randrange(1024, 2**16), NEIGHBOUR, 80, bytes(20))

    (found,) = replayed(tmp_path / "sflow", 8, 20, flood, rate=2048)["sanctions"]
    assert (found["host"], found["kind"]) == (DEVICE, "flood")


def test_sampled_long_sessions_at_many_shells_are_no_guessing(tmp_path):
    def keystroke(draw):
        host = draw.randrange(1, 200)
        ends = [(DEVICE, 40000 + host), (f"192.168.2.{host}", 22)]
        draw.shuffle(ends)
        return name_packets.tcp(*ends[0], *ends[1], bytes(80), ACK | PSH)

    found = replayed(tmp_path / "sflow", 10, 120, keystroke, rate=16)
    assert (found["sanctions"], found["alerts"]) == ([], [])


def test_sampled_parallel_downloads_are_no_flood(tmp_path):
    def download(draw):
        ends = [(DEVICE, draw.randrange(40000, 40100)), (SERVER, 443)]
        draw.shuffle(ends)
        return name_packets.tcp(*ends[0], *ends[1], bytes(1400 * (ends[0][1] == 443)), ACK | PSH)

    found = replayed(tmp_path / "sflow", 20, 40, download, rate=2048)
    assert (found["flows"], found["sanctions"], found["alerts"]) == (100, [], [])


@pytest.mark.parametrize(("packets_a_second", "is_flood"), [(500, False), (20_000, True)])
def test_one_stream_is_judged_by_its_pace_and_not_by_samples_that_fall_close(
    tmp_path, packets_a_second, is_flood
):
    draw, rate = random.Random(0), 2048
    stream = sample(ethernet(name_packets.udp(DEVICE, 5004, SERVER, 5004, bytes(200))), rate)
    times = sorted(draw.uniform(0, 300 * rate / packets_a_second) for _ in range(300))
    path = tmp_path / "sflow"
    path.write_bytes(b"".join(datagram(stream, uptime=round(1000 * at)) for at in times))
    found = json.loads(fogward("replay", path, "--json").stdout)
    assert (bool(found["sanctions"]), found["alerts"]) == (is_flood, [])
