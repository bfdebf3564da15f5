"""Captures as tcpdump, Wireshark, routers and mirror ports write them."""

import struct

import pytest

from fogward_core.base.flows import ACK, SYN, TCP, UDP, UNKNOWN
from fogward_core.formats.packets import capture
from fogward_core.formats.packets.frames import Frames
from fogward_core.formats.packets.headers import Dissector
from fogward_core.formats.packets.links import COOKED, ETHERNET, NFLOG, RAW_IP
from tests.core.formats.packets.test_capture import (
    FORMS,
    HANDSHAKE,
    MAC,
    TWO_TAGS,
    cooked,
    ethernet,
    icmp_error,
    ip,
    pcap,
    pcapng,
    read,
    tcp,
    total,
    udp,
    with_ttl,
)
from tests.exports import DEVICE, SERVER, T0, final, picked, rows

ARP = ethernet(bytes(28), b"\x08\x06")
(FLOW,) = rows(read(FORMS["pcap"])[0])


def nflog(order):
    def attribute(kind, value):
        return struct.pack(f"{order}HH", len(value) + 4, kind) + value + bytes(-len(value) % 4)

    head = b"\x02\0\0\x05" + attribute(1, b"\x08\0\x01\0") + attribute(10, b"lan: \0")
    head += attribute(8, b"\0\x06\0\0" + MAC.to_bytes(6) + bytes(2))
    return pcap(HANDSHAKE, order, link_type=NFLOG, wrap=lambda each: head + attribute(9, each))


def fritz_box():
    content = pcap(HANDSHAKE)
    header, *records = content[4:24], *(content[at : at + 70] for at in range(24, 234, 70))
    return b"\x34\xcd\xb2\xa1" + header + b"".join(r[:16] + bytes(8) + r[16:] for r in records)


def block(order, kind, layout, *values, rest=b""):
    body = struct.pack(order + layout, *values) + rest + bytes(-len(rest) % 4)
    return struct.pack(f"{order}II{len(body)}sI", kind, len(body) + 12, body, len(body) + 12)


def wireshark():
    """Sections in both byte orders, with comments, names, statistics and each kind of packet."""
    (_, syn), (_, answer), (_, ack) = HANDSHAKE
    comment = struct.pack("<HH4s4x", 1, 3, b"odd")
    stamp = divmod(T0 * 10**6, 2**32)
    return b"".join(
        [
            pcapng([]),
            block("<", 4, "HH4s4s4x", 1, 8, bytes(4), b"cam"),
            block("<", 6, "5I", 0, *stamp, len(ARP), len(ARP), rest=ARP),
            block("<", 6, "5I", 0, *stamp, 54, 54, rest=ethernet(syn) + bytes(2) + comment),
            block("<", 5, "III", 0, *stamp),
            pcapng([], ">"),
            block(">", 3, "I", 54, rest=ethernet(answer)),
            block(">", 1, "H6xHHB3xHHq", RAW_IP, 9, 1, 0x81, 14, 8, T0),  # half seconds from T0
            block(">", 2, "HH4I", 2, 7, 0, 1, 40, 40, rest=ack),
        ]
    )


@pytest.mark.parametrize("block_bytes", [25, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [nflog("<"), nflog(">"), fritz_box(), wireshark(), *FORMS.values()],
    ids=["NFLOG", "big-endian NFLOG", "FRITZ!Box", "Wireshark", *FORMS],
)
def test_each_form_gives_the_same_flow_wherever_the_blocks_end(monkeypatch, content, block_bytes):
    monkeypatch.setattr(capture, "FIRST_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(capture, "MAX_BLOCK_BYTES", block_bytes)
    flows, skipped = read(content)
    assert (rows(flows), skipped) == ([FLOW], [])


def ipv6(protocol, rest):
    return struct.pack("!IHBB", 6 << 28, len(rest), protocol, 64) + bytes(range(32)) + rest


def test_a_frame_may_be_cut_anywhere_after_its_ports():
    options = bytes([60, 1, *[0] * 14, TCP, 0, *[0] * 6])
    pppoe = b"\x88\x64" + bytes(6) + b"\0\x57"
    for frame, size in [
        (ethernet(tcp(SYN), TWO_TAGS), 40),
        (ethernet(ipv6(0, options + tcp(SYN)[20:]), pppoe), 84),
    ]:
        cuts = [frame[:length] for length in range(len(frame) + 1)]
        packets, damaged = Dissector().dissect(Frames.of(cuts, T0, ETHERNET))
        enough = len(frame) - 16
        assert damaged == dict.fromkeys(range(enough), "a packet ends within its headers")
        assert packets.rows.tolist() == list(range(enough, len(cuts)))
        assert {*packets.records.dst_port.tolist(), *packets.records.size.tolist()} == {443, size}
        assert packets.records.flags.tolist() == [UNKNOWN] * 10 + [SYN] * 7


def test_ipv6_fragments_share_their_ports_and_endless_headers_are_refused():
    first = ipv6(44, struct.pack("!BxHI", UDP, 1, 77) + udp()[20:])
    later = ipv6(44, struct.pack("!BxHI", UDP, 14 << 3, 77) + b"\xff" * 8)
    frames = Frames.of([first, ipv6(0, bytes(4000)), b"\x15" + bytes(39), later], T0, RAW_IP)
    packets, damaged = Dissector().dissect(frames)
    assert packets.records.dst_port.tolist() == [9, 9]
    assert damaged == {
        1: "a packet has over 32 IPv6 extension headers",
        2: "a packet has a damaged IP header",
    }


@pytest.mark.parametrize(
    "copies",
    [
        [ethernet],
        [lambda packet: ethernet(packet, b"\x81\0\0\x05\x08\0")],
        [ethernet, lambda packet: ethernet(with_ttl(packet, 63))],
    ],
    ids=["in and out", "tagged", "bridged and routed"],
)
def test_a_mirror_ports_copies_count_once_and_a_flood_counts_whole(copies):
    calls = [tcp(flags, port) for port in range(1, 21) for flags in (SYN, ACK)]
    sent = calls + [udp()] * 50
    mirrored = [wrap(packet) for packet in sent for wrap in (ethernet, *copies)]
    flows = final(read(pcap(((0, frame) for frame in mirrored), wrap=bytes))[0])
    assert flows == final(read(pcap((0, packet) for packet in sent))[0])
    assert total(flows, "packets") == len(sent)


@pytest.mark.parametrize("at_port", [0, 3], ids=["the MAC of its port", "its own MAC"])
def test_a_packet_counts_once_on_any_whichever_mac_a_bridge_has(at_port):
    sent = [tcp(SYN, port) for port in range(1, 21)] + [udp()] * 50
    places = [(cooked(at_port), 64), (cooked(0), 64), (cooked(4), 63)]
    frames = [(0, header + with_ttl(packet, ttl)) for packet in sent for header, ttl in places]
    frames += [(0, cooked(4) + tcp(ACK, port, back=True)) for port in range(1, 21)] * 2
    flows = final(read(pcap(frames, link_type=COOKED, wrap=bytes))[0])
    assert total(flows, "packets") == len(sent) + 20


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (pcap([]), "holds no packet"),
        (pcapng([]), "holds no packet"),
        (pcap([(0, ARP)], wrap=bytes), "no IP packet, only frames of other kinds, such as ARP"),
    ],
    ids=["pcap", "pcapng", "ARP"],
)
def test_a_capture_without_flows_says_why(content, reason):
    flows, ((_, said),) = read(content)
    assert len(flows) == 0 and reason in said


def test_joined_pcap_files_are_named_as_such():
    flows, ((number, reason),) = read(FORMS["pcap"] * 2)
    assert (rows(flows), number) == ([FLOW], 4) and "another pcap file begins here" in reason


def test_arp_and_icmp_do_not_hide_a_capture_of_exports():
    header = struct.pack("!HHIII8x", 5, 1, 0, T0, 0)
    record = struct.pack("!4s4s8xII8xHH2xB9x", b"\x0a\0\0\7", b"\x0a\0\0\x08", 1, 60, 4000, 53, UDP)
    export = ip(DEVICE, SERVER, UDP, struct.pack("!HHH2x", 40000, 2055, 80) + header + record)
    frames = [ARP, ethernet(export), ethernet(icmp_error(SERVER, 3, 3, export))]
    flows, skipped = read(pcap(((0, frame) for frame in frames), wrap=bytes))
    assert ([picked(flow, "src dst_port") for flow in rows(flows)], skipped) == (
        [("10.0.0.7", 53)],
        [],
    )
