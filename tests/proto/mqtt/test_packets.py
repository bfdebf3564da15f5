import asyncio
import socket
import tracemalloc
from contextlib import asynccontextmanager, suppress
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogward_proto.mqtt import session
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.codec import MAX_MESSAGE_BYTES
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.mqtt.packets import Message, PacketReader, topic_matches
from tests.waiting import in_event_loop, until

CONNACK, SUBACK = b"\x20\x02\0\0", b"\x90\x03\0\x01\x01"


@pytest.fixture(autouse=True)
def no_keepalive_timeout(monkeypatch):
    """The scripted brokers answer no ping, which would end a connection that a limit did not."""
    monkeypatch.setattr("fogward_proto.mqtt.link._KEEPALIVE_SECONDS", 3600)


def header(kind, size):
    field = bytearray([kind])
    while size >= 128:
        size, digit = divmod(size, 128)
        field.append(digit | 128)
    return bytes(field) + bytes([size])


def opening(size, topic=b"t", number=1, flags=0b010):
    """Of a PUBLISH packet, up to its payload."""
    start = len(topic).to_bytes(2) + topic + number.to_bytes(2)
    return header(0x30 | flags, len(start) + size) + start


@asynccontextmanager
async def linked(script, **options):
    """A link to a broker that follows `script` once the link has subscribed."""
    heard, tasks = [], []

    async def serve(reader, writer):
        tasks.append(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            for answer in (CONNACK, SUBACK):
                await reader.read(1000)
                writer.write(answer)
            await script(reader, writer)
            await asyncio.Event().wait()
        writer.transport.abort()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        broker = Broker(*server.sockets[0].getsockname())
        options |= {"on_oversized": heard.append, "flush_seconds": 0}
        async with BrokerLink(broker, ["t"], lambda *both: heard.append(both), **options) as link:
            yield link, heard
        for task in tasks:
            task.cancel()


@in_event_loop
async def test_huge_messages_are_acknowledged_without_being_held():
    acknowledged = []

    async def script(reader, writer):
        for number, flags in ((1, 0b011), (2, 0b010)):  # the first is retained
            writer.write(opening(60 * 2**20, b"huge", number, flags))
            for _ in range(60):
                writer.write(bytes(2**20))
                await writer.drain()
        writer.write(opening(1, b"\xff", 3) + b"?" + opening(5, number=4) + b"small")
        acknowledged.append(await reader.readexactly(16))

    tracemalloc.start()
    try:
        async with linked(script) as (link, heard):
            await until(lambda: acknowledged)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (heard, link.connections) == (["huge", "huge", ("t", b"small")], 1)
    assert acknowledged == [b"".join(b"\x40\x02\0" + bytes([n]) for n in (1, 2, 3, 4))]
    assert peak < 6 * MAX_MESSAGE_BYTES


@in_event_loop
async def test_a_retained_message_may_take_longer_than_a_connection_may(monkeypatch):
    monkeypatch.setattr("fogward_proto.mqtt.link._CONNECT_TIMEOUT", 1.5)

    async def script(reader, writer):
        await reader.read(1000)  # the link's status, whose acknowledgement has to wait
        writer.write(opening(40 * 2**18, flags=0b011))
        for _ in range(40):
            writer.write(bytes(2**18))
            await asyncio.sleep(0.05)
        writer.write(b"\x40\x02\0\x02")

    async with linked(script, status_topic="status") as (link, heard):
        await until(lambda: link.connected)
    assert heard == ["t"]


@pytest.mark.parametrize(
    "packet", [header(0x90, 2**27), opening(0, flags=0b100), b"\x32\x03\0\x01t"]
)
@in_event_loop
async def test_a_packet_that_would_pile_up_ends_the_connection(packet):
    async def script(reader, writer):
        writer.write(packet)

    problems = []
    async with linked(script, on_problem=problems.append) as (_, heard):
        await until(lambda: any(problems))
    assert heard == []


@in_event_loop
async def test_a_broker_that_reads_no_acknowledgements_is_left(monkeypatch):
    monkeypatch.setattr(session, "_MAX_UNACKNOWLEDGED", 100)
    send = session.MqttSession._write
    monkeypatch.setattr(  # as if the socket were full from the first acknowledgement on
        session.MqttSession, "_write", lambda it: it._unsent.startswith(b"\x40") or send(it)
    )

    async def script(reader, writer):
        writer.write(opening(0) * 102)

    problems = []
    async with linked(script, on_problem=problems.append):
        await until(lambda: any(problems))


@settings(max_examples=15, deadline=None)
@given(
    st.sampled_from([0, 200, MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES + 1, 3 * MAX_MESSAGE_BYTES]),
    st.sampled_from([1, 65_535]),
    st.lists(st.integers(0, 3), max_size=9),
)
def test_the_limit_does_not_depend_on_how_the_bytes_arrive(size, topic_size, small_pieces):
    topic, reader, seen = b"t" * topic_size, PacketReader(), []
    stream = memoryview(opening(size, topic) + b"x" * size + opening(2, number=2) + b"ok")
    for length in cycle([*small_pieces, 2**16]):
        seen += reader.read(bytes(stream[:length]))
        if not (stream := stream[length:]):
            break
    payload = b"x" * size if size <= MAX_MESSAGE_BYTES else None
    assert bool(seen == [Message(topic, payload, False, 1), Message(b"t", b"ok", False, 2)])


@given(st.lists(st.binary(max_size=12), max_size=6))
def test_any_bytes_give_packets_or_end_the_connection(pieces):
    reader = PacketReader()
    with suppress(ConnectionError):
        count = sum(len(list(reader.read(piece))) for piece in pieces)
        assert 2 * count <= sum(map(len, pieces))


@pytest.mark.parametrize(
    ("wanted", "matched"),
    [("a/b", ["a/b"]), ("a/+", ["a/", "a/b"]), ("a/b/#", ["a/b", "a/b/c"]), ("+", ["a"])],
)
def test_a_filter_matches_as_the_standard_says(wanted, matched):
    topics = "a", "a/", "a/b", "a/b/c", "b/b"
    assert [each for each in topics if topic_matches(wanted, each)] == matched


@in_event_loop
async def test_the_embedded_broker_hangs_up_on_a_huge_packet_and_serves_on():
    def announce(broker):
        with socket.create_connection((broker.host, broker.port), timeout=30) as client:
            client.sendall(b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01a")
            assert client.recv(4) == CONNACK
            client.sendall(opening(130_000_000))
            with suppress(ConnectionResetError):
                assert client.recv(1) == b""

    heard = []
    async with embedded_broker() as broker:
        await asyncio.to_thread(announce, broker)
        async with BrokerLink(broker, ["t"], lambda _, payload: heard.append(len(payload))) as link:
            link.publish("t", bytes(MAX_MESSAGE_BYTES))
            await until(lambda: heard)
    assert heard == [MAX_MESSAGE_BYTES]
