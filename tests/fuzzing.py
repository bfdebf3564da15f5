"""A seeded fuzzer for the binary parsers. A short run is a test, and a long one is:

    python -m tests.fuzzing MINUTES [PARSER...] [--corpus FILE...]

Each case damages some sound messages. A parser may refuse them with InputError. Anything else
that it raises is a fault, as is a warning, an impossible flow, or a flow that upsets a node.
"""

import argparse
import io
import random
import struct
import time
import traceback
import warnings
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from fogward_agent.sources.conntrack.tracker import FlowTracker
from fogward_core.base.flows import ACK, ICMP, ICMPV6, SYN, TCP, UDP, FlowBatch
from fogward_core.base.names import saved_name
from fogward_core.detectors.registry import make_detector
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.formats.files import reader_for
from fogward_core.formats.replies import ReplyMatcher
from fogward_core.node import Node
from fogward_proto.mqtt import packets as mqtt
from tests import exports, sflow_datagrams
from tests import name_packets as packets
from tests.agent.sources.conntrack import test_entries as conntrack
from tests.agent.sources.conntrack.records import Entry, read_entries
from tests.core.formats.packets.test_capture import pcap, pcapng
from tests.name_packets import DEVICE, RESOLVER, SERVER

CASES_A_NODE = 1000
EDGES = 0, 1, 2, 3, 4, 5, 8, 12, 63, 64, 127, 128, 0xC0, 0xC00C, 255, 256, 2**15, 2**31, -2, -1


def damaged(draw, message, others):
    content = bytearray(message)
    for _ in range(draw.choice((1, 1, 2, 4, 12))):
        at, size = draw.randrange(len(content) + 1), draw.choice((1, 2, 2, 4, 4, 8))
        match draw.randrange(8):
            case 0 | 1 | 2:
                at -= at % min(size, 4)
                edge = draw.choice(EDGES) % 256**size
                content[at : at + size] = edge.to_bytes(size, draw.choice(("big", "little")))
            case 3:
                content[at : at + size] = draw.randbytes(size)
            case 4:
                content[at : at + 1] = bytes(
                    byte ^ 1 << draw.randrange(8) for byte in content[at : at + 1]
                )
            case 5:
                del content[at : draw.choice((at + size, None))]
            case 6:
                content[at:at] = content[at : at + 4 * size] * draw.choice((1, 2, 40))
            case 7:
                other = draw.choice(others)
                start = draw.randrange(len(other))
                content[at : at + 8 * size] = other[start : start + 8 * size]
    return bytes(content)


def some(draw, sound, share=0.4):
    """A run of the sound messages in their order, of which about this share is damaged."""
    first = draw.randrange(len(sound))
    run = (sound * 2)[first : first + draw.choice((2, 6, 30))]
    return [damaged(draw, each, sound) if draw.random() < share else each for each in run]


def read_file(content, node):
    names, reader = [], None
    with suppress(InputError):
        if reader := reader_for(content[:64], on_names=names.extend):
            return judge(
                FlowBatch.concat([*reader(io.BytesIO(content), lambda *_: None)]), node, names
            )
    return 0


def judge(flows, node, names=()):
    """Returns how much the parser gave."""
    try:
        flows.check()
        assert all(saved_name(each.name) is not None for each in names)
        node.observe_names(names)
        node.judge(ReplyMatcher().orient(flows))
    except InputError as error:
        raise AssertionError("the parser let this through") from error
    return len(flows) + len(names)


@cache
def sound_packets():
    ends6 = "2001:db8::5", "2001:db8::1"
    datagram = packets.udp(DEVICE, 40000, SERVER, 9, bytes(40))
    first_fragment = datagram[:6] + b"\x20\x00" + datagram[8:]
    extensions = bytes([44, 0, 0, 0, 0, 0, 0, 0, UDP, 0, 0, 1, 0, 0, 0, 7])
    return [
        packets.tcp(DEVICE, 40000, SERVER, 443, b"", SYN),
        packets.tcp(SERVER, 443, DEVICE, 40000, b"", SYN | ACK),
        packets.tcp(DEVICE, 40000, SERVER, 443, packets.client_hello("cloud.example.com")),
        datagram,
        packets.ip(SERVER, DEVICE, ICMP, bytes([3, 3, 0, 0, 0, 0, 0, 0]) + datagram[:28]),
        first_fragment,
        datagram[:6] + b"\x00\x06" + datagram[8:],
        packets.ip(*ends6, 0, extensions + struct.pack("!HHH2x", 40000, 123, 8)),
        packets.ip(*ends6, ICMPV6, bytes([128]) + bytes(7)),
        packets.dhcp_request(b"hall-camera"),
        packets.announcement(f"hall-camera.local. A {DEVICE}"),
    ]


def fuzz_packets(draw, node, corpus):
    run = [
        (n * draw.choice((0.01, 40)), each) for n, each in enumerate(some(draw, sound_packets()))
    ]
    tagged = b"\x81\x00\x00\x07\x88\x64" + bytes(6) + b"\x00\x21"
    content = draw.choice(
        (
            lambda: pcap(run),
            lambda: pcap(run, ">", 10**9, wrap=lambda packet: bytes(12) + tagged + packet),
            lambda: pcap(run, link_type=draw.choice((0, 101, 113, 239, 276))),
            lambda: pcapng(run, draw.choice("<>")),
        )
    )()
    if corpus and draw.random() < 0.2:
        content = draw.choice(corpus)
    return read_file(damaged(draw, content, [content]) if draw.random() < 0.5 else content, node)


@cache
def sound_look_ups():
    asked = packets.query()
    chain = "cloud.example.com. CNAME edge.cdn.example.", f"edge.cdn.example. A {SERVER} 192.0.2.1"
    answers = packets.response(asked, *chain), packets.response(asked, rcode=3)
    answers += (packets.response(asked, "cloud.example.com. AAAA 2001:db8::1"),)
    return [asked.to_wire(), *(each.to_wire(want_shuffle=False) for each in answers)]


def fuzz_dns(draw, node, corpus):
    sound, run = sound_look_ups(), []
    ends = (DEVICE, 40000), (RESOLVER, 53)
    for n, message in enumerate(some(draw, sound, 0.7)):
        asked = packets.udp(*ends[0], *ends[1], draw.choice((sound[0], message)))
        answer = draw.choice(
            (
                packets.udp(*ends[1], *ends[0], message),
                packets.tcp(*ends[1], *ends[0], len(message).to_bytes(2) + message),
                packets.udp(DEVICE, 5353, "224.0.0.251", 5353, message),
            )
        )
        run += (30 * n, asked), (30 * n + 0.5, answer)
    return read_file(pcap(run), node)


def fuzz_exports(draw, node, sound):
    run = some(draw, sound)
    return judge(exports.collected(*run, gap=draw.choice((0, 2))), node) + read_file(
        b"".join(run), node
    )


@cache
def sound_netflow():
    asked = exports.record(flags=SYN | ACK, packets=5)
    by_uptime = asked | {"first": 10, "last": 20}
    del by_uptime["start"], by_uptime["end"]
    totals = exports.record(total_size=600, total_packets=9, reason=2, reverse_packets=3)
    options = {"sampler": 1, "interval": 100}
    return [
        *(exports.export(asked, exports.reply(asked), version=version) for version in (9, 10)),
        exports.message(exports.data([asked])),
        exports.message(
            exports.template(options, 9, 257, True), exports.data([options], 257), version=9
        ),
        exports.export(by_uptime, version=9),
        exports.export(totals),
        exports.v5(by_uptime, exports.reply(by_uptime), sampling=10),
    ]


@cache
def sound_sflow():
    frames = [sflow_datagrams.ethernet(each) for each in sound_packets()]
    samples = [sflow_datagrams.sample(each, expanded=n % 2) for n, each in enumerate(frames)]
    samples += [sflow_datagrams.flow_sample(sflow_datagrams.tagged(n, b"\1" * 56)) for n in (3, 4)]
    samples.append(sflow_datagrams.counter_sample())
    return [sflow_datagrams.datagram(*samples[n : n + 3], sequence=n) for n in range(len(samples))]


@cache
def sound_entries():
    four, six = (conntrack.A4, conntrack.B4), (conntrack.A6, conntrack.B6)
    entries = (
        Entry(1, *four, TCP, 40000, 443, 0x8, 1),
        Entry(1, *four, TCP, 40000, 443, 0xE, 3, 8, 2**100, b"", 0, b"", 0, 10, 900, 12, 9000),
        Entry(2, *six, UDP, 5353, 53, 0xA),
        Entry(3, *four, ICMP, 8, 0),
        Entry(4, *six, ICMPV6, 128, 0),
    )
    # The kinds and flags of events that open, change and end a connection.
    steps = [struct.pack("=HH", *each) for each in ((0x100, 0x600), (0x100, 0), (0x102, 0))]
    return [each[:4] + step + each[8:] for each in map(conntrack.encode, entries) for step in steps]


def fuzz_conntrack(draw, node, corpus):
    tracker = FlowTracker(draw.getrandbits(60))
    for message in some(draw, sound_entries()):
        with suppress(InputError):
            draw.choice((tracker.follow, tracker.follow, tracker.count))(read_entries(message))
    tracker.sweep(100, 100)
    return judge(tracker.take(100, exports.T0) or FlowBatch.concat([]), node)


def fuzz_mqtt(draw, node, corpus):
    sound = [mqtt.publish(1, "a/b", bytes(size), retain=False) for size in (0, 5, 200)]
    sound += b"\x20\x02\0\0", mqtt.acknowledge(7), b"\xd0\0"
    stream, reader, read = b"".join(some(draw, sound)), mqtt.PacketReader(), 0
    with suppress(ConnectionError):
        for first in range(0, len(stream), size := draw.choice((1, 7, 4096))):
            read += sum(1 for _ in reader.read(stream[first : first + size]))
    return read


PARSERS = {
    "packets": fuzz_packets,
    "dns": fuzz_dns,
    "netflow": lambda draw, node, corpus: fuzz_exports(draw, node, sound_netflow() + corpus),
    "sflow": lambda draw, node, corpus: fuzz_exports(draw, node, sound_sflow() + corpus),
    "conntrack": fuzz_conntrack,
    "mqtt": fuzz_mqtt,
}


def new_node():
    return Node("fuzzed", make_detector("pooled", DIMENSION))


def run_case(parser, seed, node, corpus=()):
    with warnings.catch_warnings(action="error"):
        return PARSERS[parser](random.Random(seed), node, list(corpus))


def run_long(parser, minutes, corpus):
    """Prints each fault once, with the seed that first showed it."""
    faults, slowest, until = set(), 0.0, time.monotonic() + 60 * minutes
    for seed in count():
        if seed % CASES_A_NODE == 0:
            node = new_node()
        began = time.process_time()
        try:
            run_case(parser, seed, node, corpus)
        except Exception as error:  # noqa: BLE001
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (fault := (place.filename, place.lineno)) not in faults:
                print(f"{parser}, seed {seed}: {traceback.format_exc()}", flush=True)
            faults.add(fault)
        slowest = max(slowest, time.process_time() - began)
        if time.monotonic() > until:
            break
    print(f"{parser}: {seed + 1:,} cases, {len(faults)} faults, the slowest in {slowest:.2f} s")
    return faults


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options.add_argument("minutes", type=float, help="for each parser")
    options.add_argument("parsers", nargs="*", default=PARSERS, help=", ".join(PARSERS))
    options.add_argument("--corpus", nargs="+", type=Path, default=[], help="more sound messages")
    given = options.parse_args()
    more = [path.read_bytes()[:8192] for path in given.corpus]
    faults = sum(len(run_long(each, given.minutes, more)) for each in given.parsers)
    raise SystemExit(faults > 0)
