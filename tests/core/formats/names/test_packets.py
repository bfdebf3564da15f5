import math
import random
import struct

import dns.name
import numpy as np
import pytest

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.names import (
    MAX_ANSWER_ADDRESSES,
    MAX_NAME_LENGTH,
    LookupResult,
    NameKind,
    NameRecord,
)
from fogward_core.formats.names import lookups
from fogward_core.formats.names.packets import PacketNameReader
from fogward_core.formats.names.spelling import name_of_text
from fogward_core.formats.packets.frames import Frames
from fogward_core.formats.packets.headers import Dissector
from fogward_core.formats.packets.links import RAW_IP
from tests.name_packets import (
    DEVICE,
    MAC,
    RESOLVER,
    SERVER,
    announcement,
    client_hello,
    dhcp_request,
    query,
    question,
    reply,
    response,
    tcp,
    udp,
)

ANSWERED, NO_SUCH_NAME, FAILED = LookupResult
NAME = "cloud.example.com"
ASKED = query(NAME)
ANSWER = response(ASKED, f"{NAME}. A {SERVER}")
HELLO = tcp(DEVICE, 40001, SERVER, 8883, client_hello(NAME))


def dissected(packets, times):
    frames = Frames.of(packets, times, RAW_IP)
    return Dissector().dissect(frames, np.full(len(packets), MAC))[0]


def read(*packets, gap=0.01):
    reader = PacketNameReader()
    found = reader.read(dissected(packets, 100 + gap * np.arange(len(packets))))
    return found + reader.expire(math.inf)


def outcomes(*packets, **options):
    return [(r.result, *map(format_address, r.addresses)) for r in read(*packets, **options)]


@pytest.mark.parametrize(
    ("device", "resolver", "kind", "number", "server"),
    [(DEVICE, RESOLVER, "A", 1, SERVER), ("fd00::5", "fd00::1", "AAAA", 28, "2001:db8::7")],
)
def test_a_lookup_has_the_addresses_at_the_end_of_its_chain(device, resolver, kind, number, server):
    asked = query("Cloud.EXAMPLE.com", kind)
    answer = response(
        asked,
        f"edge.cdn.net. {kind} {server}",
        "bank.example. A 198.51.100.1",
        f"{NAME}. CNAME alias.cdn.net.",
        "alias.cdn.net. CNAME EDGE.cdn.net.",
    )
    ends = {"device": device, "resolver": resolver}
    device, resolver, server = map(pack_address, (device, resolver, server))
    assert read(question(asked, **ends), reply(answer, **ends)) == [
        NameRecord(100, NameKind.LOOKUP, device, NAME, (server,), ANSWERED, number, resolver, MAC)
    ]


@pytest.mark.parametrize(("rcode", "result"), [(0, ANSWERED), (3, NO_SUCH_NAME), (2, FAILED)])
def test_a_reply_without_an_address_gives_its_result(rcode, result):
    assert outcomes(question(ASKED), reply(response(ASKED, rcode=rcode))) == [(result,)]


@pytest.mark.parametrize(
    "forged",
    [
        reply(ANSWER, resolver="192.168.1.66"),
        reply(ANSWER, port=40001),
        reply(ANSWER, device="192.168.1.6"),
        udp(RESOLVER, 54, DEVICE, 40000, ANSWER.to_wire()),
        reply(response(query(NAME, number=8), f"{NAME}. A {SERVER}")),
        reply(response(query(NAME, "AAAA"), f"{NAME}. A {SERVER}")),
        reply(response(query("other.example"), f"{NAME}. A {SERVER}")),
    ],
    ids=["server", "port", "device", "server's port", "id", "type", "name"],
)
def test_a_reply_that_differs_from_the_question_counts_for_nothing(forged):
    assert read(forged) == []
    assert outcomes(question(ASKED), forged) == [(FAILED,)]
    assert outcomes(question(ASKED), forged, reply(ANSWER)) == [(ANSWERED, SERVER)]


def test_a_second_reply_counts_only_if_the_device_asked_again():
    other = reply(response(ASKED, f"{NAME}. A 198.51.100.1"))
    first = question(ASKED), reply(ANSWER)
    assert outcomes(*first, other) == [(ANSWERED, SERVER)]
    assert outcomes(*first, question(ASKED), other)[1] == (ANSWERED, "198.51.100.1")


def test_retransmissions_and_packets_seen_twice_count_once():
    asked, answer = question(ASKED), reply(ANSWER)
    assert outcomes(asked, asked, answer, answer, asked, answer, asked) == [(ANSWERED, SERVER)]
    assert outcomes(asked, asked, asked, gap=5) == [(FAILED,)]
    assert len(read(HELLO, HELLO)) == 1
    assert len(read(*[asked, answer] * 3, gap=5.5)) == 2


def test_a_question_fails_after_some_seconds_and_a_late_reply_still_gives_its_address():
    reader = PacketNameReader()
    assert reader.read(dissected([question(ASKED)], 100)) == reader.expire(104) == []
    assert [(each.at, each.result) for each in reader.expire(107)] == [(100, FAILED)]
    assert reader.read(dissected([reply(ANSWER)], 108))[0].addresses == (pack_address(SERVER),)


@pytest.mark.parametrize("length_apart", [False, True])
def test_a_lookup_over_tcp(length_apart):
    def segments(message, *ends):
        parts = [len(message.to_wire()).to_bytes(2), message.to_wire()]
        return [tcp(*ends, part) for part in (parts if length_apart else [b"".join(parts)])]

    asked = segments(ASKED, DEVICE, 40000, RESOLVER, 53)
    assert outcomes(*asked, *segments(ANSWER, RESOLVER, 53, DEVICE, 40000)) == [(ANSWERED, SERVER)]


def test_a_reply_that_is_cut_short_gives_the_addresses_before_the_cut():
    many = [f"198.51.100.{host}" for host in range(50)]
    answer = reply(response(ASKED, f"{NAME}. A {' '.join(many)}"))
    assert outcomes(question(ASKED), answer) == [(ANSWERED, *many[:MAX_ANSWER_ADDRESSES])]
    assert outcomes(question(ASKED), answer[: -47 * 16 - 1]) == [(ANSWERED, *many[:2])]


def test_names_with_any_bytes_are_kept_apart_and_keep_their_domain():
    def name_of(*labels):
        return read(question(query(dns.name.Name([*labels, b"tunnel", b"org", b""]))))[0].name

    assert name_of(b"A.\x00\xe9\\") == r"a\x2e\x00\xe9\x5c.tunnel.org"
    assert name_of(b"A.\x00\xe9\\") == name_of_text(r"A\x2e\x00\xE9\\.tunnel.org.")
    long = {name_of(first, *[b"\xff" * 63] * 3) for first in (b"a", b"b")}
    assert [(len(name), name[-11:]) for name in long] == [(MAX_NAME_LENGTH, ".tunnel.org")] * 2


def test_loops_of_pointers_and_of_aliases_end():
    header = struct.pack("!6H", 7, 0, 1, 0, 0, 0)
    for name in (b"\xc0\x0c", b"\x01a\xc0\x0c", b"\xc0\x0e\xc0\x0c"):
        assert read(udp(DEVICE, 40000, RESOLVER, 53, header + name + b"\0\1\0\1")) == []
    circle = response(ASKED, f"{NAME}. CNAME a.example.", f"a.example. CNAME {NAME}.")
    assert outcomes(question(ASKED), reply(circle)) == [(ANSWERED,)]


@pytest.mark.parametrize("senders", [1, 20])
def test_a_flood_of_questions_is_bounded_and_displaces_no_other_device(senders):
    table = lookups.LookupTable()
    own = lookups.Question(pack_address(DEVICE), 1, pack_address(RESOLVER), 7, NAME, 1)
    failed = table.ask(own, 100, MAC)
    for number in range(10_000):
        failed += table.ask(own._replace(device=number.to_bytes(16)), 100, number % senders)
    waiting = min(senders * lookups.MAX_WAITING_PER_DEVICE + 1, lookups.MAX_WAITING)
    assert len(table) <= waiting + lookups.MAX_ENDED
    assert [each.result for each in table.answer(own, 101, ANSWERED, ())] == [ANSWERED]
    assert len(failed + table.expire(math.inf)) == 10_000


def test_a_client_hello_states_its_server_on_any_port():
    device, server = pack_address(DEVICE), pack_address(SERVER)
    assert read(HELLO) == [NameRecord(100, NameKind.SERVER_NAME, device, NAME, (server,), mac=MAC)]
    end = HELLO.index(NAME.encode()) + len(NAME)
    assert (len(read(HELLO[:end])), read(HELLO[: end - 1])) == (1, [])
    assert read(HELLO.replace(NAME.encode(), b"203.000.113.00007")) == []


def test_a_device_states_its_own_host_name_and_no_other():
    named = [NameRecord(100, NameKind.HOST_NAME, pack_address(DEVICE), "hall-cam", mac=MAC)]
    assert read(dhcp_request(b"Hall-Cam\0")) == named
    assert read(announcement("tv.local. A 192.168.1.9", f"Hall-Cam.local. A {DEVICE}")) == named
    assert read(dhcp_request(b"tv", mac=MAC + 1), dhcp_request(b"tv", kind=1)) == []
    assert read(announcement(f"1f0e8a52-7c1d-4b7e-9a55-0c2f6e1d9b33.local. A {DEVICE}")) == []


def test_damaged_packets_raise_nothing_and_give_only_well_formed_names():
    chance, reader = random.Random(1), PacketNameReader()
    chain = response(ASKED, f"{NAME}. CNAME a.{NAME}.", f"a.{NAME}. A {SERVER}")
    whole = [question(ASKED), reply(chain), HELLO[:300], dhcp_request(b"cam")]
    whole += [announcement(f"cam.local. A {DEVICE}"), tcp(DEVICE, 1, RESOLVER, 53, ASKED.to_wire())]
    damaged = []
    for _ in range(20_000):
        packet = bytearray(chance.choice(whole))
        for _ in range(chance.randrange(4)):
            byte = chance.choice([0, 12, 0xC0, 0xFF, chance.randrange(256)])
            packet[chance.randrange(len(packet))] = byte
        damaged.append(bytes(packet[: chance.randrange(3 * len(packet))]))
    found = reader.read(dissected(damaged, np.arange(len(damaged))))
    assert {each.kind for each in found} == set(NameKind)
    for each in found:
        assert each.name.isascii() and each.name.isprintable() and each.name == each.name.lower()
        assert 0 < len(each.name) <= MAX_NAME_LENGTH and not each.name.endswith(".")
        assert {len(address) for address in (each.device, *each.addresses)} == {16}
