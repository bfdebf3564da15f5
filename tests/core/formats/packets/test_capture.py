import io
import json
import lzma
import re
import shutil
import struct
import subprocess
from contextlib import suppress
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_core.base.flows import ACK, ICMP, PSH, RST, SYN, TCP, UDP, UNKNOWN, FlowBatch, Phase
from fogward_core.errors import InputError
from fogward_core.formats.files import read_flows, reader_for
from fogward_core.formats.pairing import recorded, table
from tests.captures import pcap_file, pcapng_file
from tests.command import fogward
from tests.exports import DEVICE, SERVER, T0, final, picked, rows

MAC = 0x020000000005
TWO_TAGS = bytes.fromhex("88a8 0001 8100 0002 0800")


def ip(src, dst, protocol, segment, fragment=0):
    addresses = ip_address(src).packed + ip_address(dst).packed
    header = struct.pack("!BxHHHxB2x", 0x45, 20 + len(segment), 7, fragment, protocol)
    return header + addresses + segment


def tcp(flags, port=443, back=False):
    hosts, ports = ((SERVER, DEVICE), (port, 40000)) if back else ((DEVICE, SERVER), (40000, port))
    return ip(*hosts, TCP, struct.pack("!HH8xBB6x", *ports, 0x50, flags))


def udp(port=9):
    return ip(DEVICE, SERVER, UDP, struct.pack("!HHH2x", 40000, port, 108) + bytes(100))


def ethernet(packet, kind=b"\x08\x00"):
    return bytes(6) + MAC.to_bytes(6) + kind + packet


def pcap(packets, order="<", ticks=10**6, link_type=1, wrap=ethernet):
    return pcap_file(((T0 + at, wrap(packet)) for at, packet in packets), order, ticks, link_type)


def pcapng(packets, order="<"):
    """On two interfaces in turn: Ethernet in microseconds, and raw IP in nanoseconds."""
    frames = ((T0 + at, each if n % 2 else ethernet(each)) for n, (at, each) in enumerate(packets))
    return pcapng_file(frames, order, interfaces=[(1, 6), (101, 9)])


def read(content):
    skipped = []
    batches = reader_for(content[:64])(io.BytesIO(content), lambda *skip: skipped.append(skip))
    return FlowBatch.concat(list(batches)), skipped


def total(flows, what):
    return sum(max(flow[f"{side}_{what}"], 0) for flow in flows for side in ("src", "dst"))


HANDSHAKE = [(0, tcp(SYN)), (0.25, tcp(SYN | ACK, back=True)), (0.5, tcp(ACK))]
FORMS = {
    "pcap": pcap(HANDSHAKE),
    "big-endian, nanoseconds": pcap(HANDSHAKE, ">", 10**9),
    "two VLAN tags": pcap(HANDSHAKE, wrap=lambda p: ethernet(p, TWO_TAGS)),
    "pcapng": pcapng(HANDSHAKE),
    "big-endian pcapng": pcapng(HANDSHAKE, ">"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_capture_gives_the_same_flow(form):
    flows, skipped = read(FORMS[form])
    (flow,) = rows(flows)
    assert picked(flow, "start duration src src_mac dst_port") == (T0, 0.5, DEVICE, MAC, 443)
    assert picked(flow, "src_bytes dst_bytes handshake tcp_flags") == (80, 40, 1, SYN | ACK)
    assert (flow, skipped) == (*rows(read(FORMS["pcap"])[0]), [])


def test_every_public_capture_has_the_packets_and_bytes_that_tcpdump_counts(shared_data):
    if not shutil.which("tcpdump"):
        pytest.skip("needs tcpdump")
    paths = [*shared_data.glob("formats/pcap/*"), *shared_data.glob("iot-sentinel/*.pcap")]
    paths.append(shared_data / "iot23/honeypot-4-1.pcap.xz")
    assert len(paths) == 28
    outer_header = re.compile(
        r"^\d+\.\d+ (?:\S+ +\w+ +)?IP(?: \(.*?, length (\d+)|6 \(.*?payload length: (\d+))", re.M
    )
    for path in paths:
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        dump = subprocess.run(["tcpdump", "-nqttvr-"], input=content, capture_output=True).stdout
        sizes = [int(v4) if v4 else int(v6) + 40 for v4, v6 in outer_header.findall(dump.decode())]
        reports = FlowBatch.concat(list(read_flows(path, pytest.fail)))
        flows = [row for row in rows(reports) if row["phase"] == Phase.END]
        assert (total(flows, "packets"), total(flows, "bytes")) == (len(sizes), sum(sizes)), path
        assert sorted(flow["id"] for flow in flows) == sorted(set(reports.id.tolist())), path
        assert reports.observed.tolist() == sorted(reports.observed.tolist()), path


def test_connections_have_the_initiators_that_zeek_found_in_the_same_packets(shared_data):
    def connections(name):
        flows = final(FlowBatch.concat(list(read_flows(shared_data / name, pytest.fail))))
        opened = [flow for flow in flows if flow["protocol"] == TCP and flow["handshake"] == 1]
        return {picked(flow, "src src_port dst dst_port") for flow in opened}

    by_zeek = connections("iot23/honeypot-4-1.conn.log.labeled")
    assert len(by_zeek) > 50 and by_zeek <= connections("iot23/honeypot-4-1.pcap.xz")


def test_the_target_of_a_scan_is_never_a_source(tmp_path):
    unreachable = ip(SERVER, DEVICE, ICMP, b"\x03\x03" + bytes(6) + udp()[:28])
    packets = [(0, tcp(RST | ACK, 5000, back=True)), (0, udp()), (0, unreachable)]
    for port in range(1, 501):
        packets += (port / 100, tcp(SYN, port)), (port / 100, tcp(RST | ACK, port, back=True))
    flows = rows(read(pcap(packets))[0])
    assert (len(flows), {flow["src"] for flow in flows}) == (502, {DEVICE})
    assert sum(flow["refused"] == 1 for flow in flows) == 501
    (tmp_path / "scan").write_bytes(pcap(packets))
    first, *_ = json.loads(fogward("replay", tmp_path / "scan", "--json").stdout)["sanctions"]
    assert first["host"] == DEVICE and first["at"] < T0 + 2


def test_a_flood_is_reported_each_second_and_a_slow_flow_now_and_then():
    flood = rows(read(pcap((n / 2048, udp()) for n in range(3 * 2048)))[0])
    assert [picked(row, "phase src_packets") for row in flood] == [
        (Phase.UPDATE, 2048),
        (Phase.UPDATE, 4096),
        (Phase.END, 6144),
    ]
    slow, _ = read(pcap([*HANDSHAKE, *((at, tcp(ACK)) for at in range(5, 31, 5))]))
    assert (slow.duration.tolist(), len(set(slow.id.tolist()))) == ([0.5, 15, 25, 30], 1)


def test_later_fragments_count_for_their_flow():
    first = ip(DEVICE, SERVER, UDP, udp()[20:], fragment=0x2000)
    (flow,) = rows(read(pcap([(0, first), (0, ip(DEVICE, SERVER, UDP, bytes(8), 14))]))[0])
    assert picked(flow, "dst_port src_packets src_bytes") == (9, 2, 156)


@pytest.mark.parametrize("form", ["pcap", "pcapng"])
@pytest.mark.parametrize("cut", [1, 60])
def test_a_truncated_capture_keeps_what_was_readable_and_says_so(form, cut):
    flows, ((number, reason),) = read(FORMS[form][:-cut])
    assert (total(rows(flows), "packets"), number) == (2, 3)
    assert "cut short" in reason and "the rest is lost" in reason


def test_what_cannot_be_read_is_named():
    with pytest.raises(InputError, match="claims 4294967295 bytes"):
        read(pcap([]) + b"\xff" * 16)
    with pytest.raises(InputError, match="link type 127 is Wi-Fi"):
        read(pcap(HANDSHAKE, link_type=127))
    flows, skipped = read(pcap([(0, tcp(SYN)[:21]), *HANDSHAKE]))
    assert (len(flows), skipped) == (1, [(1, "a packet ends within its headers")])


@settings(max_examples=200, deadline=None)
@given(st.sampled_from(list(FORMS.values())), st.data())
def test_damage_raises_only_input_errors_and_makes_no_impossible_flow(whole, data):
    content = bytearray(whole)
    for _ in range(data.draw(st.integers(1, 8))):
        content[data.draw(st.integers(12, len(content) - 1))] = data.draw(st.integers(0, 255))
    flows = FlowBatch.concat([])
    with suppress(InputError):
        flows, _ = read(bytes(content))
    assert total(final(flows), "packets") <= len(HANDSHAKE)


def datagram(src, src_port, dst, dst_port):
    return ip(src, dst, UDP, struct.pack("!HHH2x", src_port, dst_port, 8))


def icmp_error(sender, kind, code, about):
    return ip(sender, DEVICE, ICMP, bytes([kind, code]) + bytes(6) + about[:28])


def test_a_capture_that_begins_with_a_reply_gives_the_flow_to_the_client():
    ask, answer = datagram(DEVICE, 40000, SERVER, 53), datagram(SERVER, 53, DEVICE, 40000)
    packets = [(n / 4, ask if n % 2 else answer) for n in range(100)]
    assert {picked(row, "src dst_port") for row in rows(read(pcap(packets))[0])} == {(DEVICE, 53)}


@pytest.mark.parametrize(
    ("probe", "error", "outcome"),
    [
        (udp(), (SERVER, 3, 3), (0, 1)),
        (udp(), ("10.0.0.1", 11, 0), (UNKNOWN, 0)),  # a traceroute
        (tcp(SYN), ("10.0.0.1", 3, 1), (0, 1)),
        (tcp(SYN), ("10.0.0.1", 5, 1), (0, 0)),  # a redirect says nothing of the target
        (ip(DEVICE, SERVER, ICMP, b"\x08" + bytes(7)), ("10.0.0.1", 11, 0), (UNKNOWN, 0)),
    ],
)
def test_an_icmp_error_belongs_to_the_flow_that_it_quotes(probe, error, outcome):
    (flow,) = rows(read(pcap([(0, probe), (3, icmp_error(*error, probe))]))[0])
    assert picked(flow, "src dst src_packets dst_packets") == (DEVICE, SERVER, 1, 1)
    assert picked(flow, "handshake refused") == outcome


def test_a_reset_after_the_handshake_is_no_refusal(tmp_path):
    reset = tcp(RST, back=True)
    late = [(600, tcp(ACK)), (600, reset), (1200, reset), (1800, tcp(RST))]
    (tmp_path / "late").write_bytes(pcap([*HANDSHAKE, (1, reset), *late]))
    flows = rows(FlowBatch.concat(list(read_flows(tmp_path / "late", pytest.fail))))
    assert [picked(flow, "src handshake refused") for flow in flows] == [(DEVICE, 1, 0)] * 4
    (older,) = rows(read(pcap([(0, tcp(PSH | ACK)), (0, reset)]))[0])
    assert picked(older, "src refused") == (DEVICE, UNKNOWN)


def test_an_ack_scan_from_a_servers_port_is_its_senders():
    probes = (struct.pack("!HH8xBB6x", 80, port, 0x50, ACK) for port in range(2000, 2100))
    flows = rows(read(pcap((0, ip(DEVICE, SERVER, TCP, probe)) for probe in probes))[0])
    assert [picked(flow, "src src_packets") for flow in flows] == [(DEVICE, 1)] * 100


@pytest.mark.parametrize(("gap", "others"), [(7200, 0), (300, 200)], ids=["idle", "busy capture"])
def test_a_long_connection_keeps_its_id_and_its_start(monkeypatch, gap, others):
    monkeypatch.setattr(recorded, "MAX_STATES", 50)
    monkeypatch.setattr(table, "MAX_RECORDS", 16)
    packets = [*HANDSHAKE, (2, tcp(SYN | ACK, back=True))]  # as if the ACK had been lost
    for at in range(gap, 5 * gap, gap):
        packets += [(at, tcp(ACK, back=True)), (at, tcp(ACK))]
        packets += [(at + (n + 1) * gap / (others + 3), udp(n + 1)) for n in range(others + 2)]
    reports, _ = read(pcap(packets))
    its = reports[reports.protocol == TCP]
    assert len({picked(row, "id start src") for row in rows(its)}) == 1
    assert its.phase.tolist() == [Phase.UPDATE] * (len(its) - 1) + [Phase.END]
    assert set(its.duration.tolist()) >= {gap, 2 * gap, 3 * gap, 4 * gap}
    assert reports.observed.tolist() == sorted(reports.observed.tolist())


def cooked(packet_type):
    return struct.pack("!HHH6s2xH", packet_type, 1, 6, MAC.to_bytes(6), 0x0800)


def cooked_v2(interface):
    return struct.pack("!H2xIHBB6s2x", 0x0800, interface, 1, 0, 6, MAC.to_bytes(6))


def with_ttl(packet, ttl):
    return packet[:8] + bytes([ttl]) + packet[9:]


@pytest.mark.parametrize("gap", [0.0001, 1.0], ids=["flood", "retransmissions"])
@pytest.mark.parametrize(
    ("link_type", "way_out", "way_back"),
    [
        (113, [(cooked(0), 64)], [(cooked(4), 64)]),
        (113, [(cooked(3), 64), (cooked(0), 64)], [(cooked(4), 50)] * 2),
        (113, [(cooked(0), 64), (cooked(4), 63)], [(cooked(0), 50), (cooked(4), 49)]),
        (276, [(cooked_v2(2), 64), (cooked_v2(3), 64)], [(cooked_v2(3), 9), (cooked_v2(2), 9)]),
    ],
    ids=["one interface", "bridge", "router", "named interfaces"],
)
def test_a_packet_counts_once_in_a_cooked_capture(link_type, way_out, way_back, gap):
    exchange = [header + with_ttl(tcp(SYN), ttl) for header, ttl in way_out]
    exchange += [header + with_ttl(tcp(RST | ACK, back=True), ttl) for header, ttl in way_back]
    frames = [(n * gap, frame) for n in range(25) for frame in exchange]
    flows = final(read(pcap(frames, link_type=link_type, wrap=bytes))[0])
    assert [picked(flow, "src_packets dst_packets") for flow in flows] == [(25, 25)]
