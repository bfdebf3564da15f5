import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_agent.firewall.conntrack_labels import are_forged
from fogward_agent.netlink.messages import messages, request
from fogward_agent.sources.conntrack.entries import parse_entries
from fogward_core.base.flows import ICMP, ICMPV6, TCP, UDP, UNKNOWN
from fogward_core.errors import InputError
from tests.agent.sources.conntrack.records import Entry, read_entries, records

A4, B4, A6, B6 = bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2]), b"\xfd" * 16, b"\x20" * 16


def attribute(kind, value):
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def nest(kind, *parts):
    return attribute(kind | 0x8000, b"".join(parts))


def number(kind, value, size):
    return attribute(kind, value.to_bytes(size))


def translated(entry):
    """What the message from `encode` holds."""
    other, port = b"\x07" * len(entry.src), 777 if entry.protocol in (TCP, UDP) else 0
    return entry._replace(asked_dst=other, asked_dst_port=port, nat_src=other, nat_src_port=port)


def encode(entry, extra=b""):
    """With NAT both ways: the other two addresses and ports differ from the entry's."""

    def direction(kind, src, src_port):
        first = 1 if len(src) == 4 else 3
        hosts = nest(1, attribute(first, src), attribute(first + 1, b"\x07" * len(src)))
        ports = [number(2, src_port, 2), number(3, 777, 2)]
        if base := {ICMP: 4, ICMPV6: 7}.get(entry.protocol):
            kind_and_code = (entry.src_port, entry.dst_port) if kind == 1 else (0, 9)
            ports = [number(base, 777, 2)]
            ports += [number(base + n, each, 1) for n, each in enumerate(kind_and_code, 1)]
        return nest(kind, hosts, nest(2, number(1, entry.protocol, 1), *ports))

    parts = [direction(1, entry.src, entry.src_port), direction(2, entry.dst, entry.dst_port)]
    parts += [extra, number(12, entry.id, 4), number(3, entry.status, 4)]
    if entry.tcp_state or entry.tcp_tracking:
        tcp = number(1, entry.tcp_state, 1), number(4, entry.tcp_tracking << 8, 2)
        parts.append(nest(4, nest(1, *tcp)))
    if entry.labels:
        parts.append(attribute(22, struct.pack("=QQ", *divmod(entry.labels, 2**64)[::-1])))
    for kind, (packets, size) in ((9, entry[-4:-2]), (10, entry[-2:])):
        if packets != UNKNOWN:
            parts.append(nest(kind, number(1, packets, 8), number(2, size, 8)))
    return request(0x100, bytes(4) + b"".join(parts))


def holds(found, entries):
    return all((found[name] == records(entries)[name]).all() for name in Entry._fields)


@st.composite
def entries(draw):
    size, protocol = draw(st.sampled_from([4, 16])), draw(st.sampled_from([ICMP, ICMPV6, TCP, UDP]))
    host, byte = st.binary(min_size=size, max_size=size), st.integers(0, 255)
    port, word = (
        byte if protocol in (ICMP, ICMPV6) else st.integers(0, 65535),
        st.integers(0, 2**32 - 1),
    )
    fields = draw(st.tuples(word, host, host, st.just(protocol), port, port, word, byte, byte))
    labels = draw(st.just(0) | st.integers(0, 2**128 - 1))
    counters = draw(st.just(()) | st.tuples(*[st.integers(0, 2**53)] * 4))
    return translated(Entry(*fields, labels, b"", 0, b"", 0, *counters))


@pytest.mark.parametrize(
    "entry",
    [
        Entry(1, A4, B4, TCP, 40000, 443, 0xE, 3, 8, 0, b"", 0, b"", 0, 10, 900, 12, 2**40),
        Entry(2, A6, B6, UDP, 5353, 53, 0x8),
        Entry(3, A4, B4, ICMP, 8, 0),
        Entry(4, A6, B6, ICMPV6, 128, 1),
    ],
)
def test_an_entry_holds_the_initiator_and_whoever_answers(entry):
    assert holds(read_entries(encode(entry)), [translated(entry)])


@pytest.mark.parametrize(
    ("bits", "forged"), [(2**127, True), (2**128 - 1, True), (2**127 - 1, False)]
)
def test_only_our_label_means_forged(bits, forged):
    entry = Entry(1, A4, B4, UDP, labels=bits)
    assert are_forged(read_entries(encode(entry))["labels"]).tolist() == [forged]


@settings(deadline=None, max_examples=40)
@given(st.lists(st.tuples(entries(), st.integers(13, 17), st.binary(max_size=9)), min_size=1))
def test_any_entries_are_read_in_order_whatever_else_their_messages_hold(sent):
    data = b"".join(encode(entry, attribute(kind, value)) for entry, kind, value in sent)
    assert holds(read_entries(data), [entry for entry, _, _ in sent])


def test_messages_of_one_length_may_differ_in_layout_or_be_damaged():
    ping, query = (translated(Entry(1, A4, B4, kind, 8, 0)) for kind in (ICMP, UDP))
    sent = [encode(ping), encode(query, attribute(13, bytes(12))), encode(ping)]
    sent.insert(1, sent[0][:20] + bytes(len(sent[0]) - 20))
    assert len(set(map(len, sent))) == 1
    found, errors = parse_entries(sent, [1, 2, 3, 4])
    assert holds(found, [ping, query, ping])
    assert (found["time"].tolist(), len(errors)) == ([1, 3, 4], 1)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (bytes(4), "lacks its id and src and dst and protocol"),
        (bytes(4) + number(12, 1, 2), "id takes 2 bytes"),
        (bytes(4) + number(12, 1, 4)[:-1], "claims 8 bytes of 7"),
        (bytes(8), "claims 0 bytes"),
    ],
)
def test_damage_is_refused_with_its_cause(payload, cause):
    with pytest.raises(InputError, match=cause):
        read_entries(request(0x100, payload))


@settings(deadline=None)
@given(entries(), st.integers(0, 300), st.binary(min_size=1, max_size=4))
def test_a_damaged_message_does_not_affect_the_next(entry, at, damage):
    whole = encode(entry)
    with suppress(InputError):
        read_entries((whole[:at] + damage + whole[at + len(damage) :])[: len(whole)])
    assert holds(read_entries(whole), [entry])


@given(st.lists(st.tuples(st.integers(0, 65535), st.integers(0, 65535), st.binary(max_size=9))))
def test_a_datagram_splits_into_its_messages(sent):
    datagram = b"".join(
        struct.pack("=IHH8x", 16 + len(payload), kind, flags) + payload + bytes(-len(payload) % 4)
        for kind, flags, payload in sent
    )
    assert list(messages(datagram)) == sent
    with pytest.raises(InputError, match="claims 0 bytes"):
        list(messages(datagram + bytes(16)))
