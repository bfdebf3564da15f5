import asyncio
import socket
from contextlib import asynccontextmanager

import pytest

from fogward_proto.mqtt.session import MqttError, MqttSession
from tests.waiting import in_event_loop, until

CONNACK = b"\x20\x02\0\0"


@asynccontextmanager
async def connected(*answers, deliver=None, keepalive=60):
    """A session to a broker that answers its packets in turn, and then says nothing more."""

    async def serve(reader, writer):
        for answer in answers:
            await reader.read(1000)
            writer.write(answer)
        await reader.read()
        writer.close()

    session = MqttSession(deliver, None)
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        try:
            await session.connect(*server.sockets[0].getsockname(), keepalive)
            yield session
        finally:
            session.close()


@in_event_loop
async def test_a_message_at_qos_0_is_delivered():
    heard = []
    async with connected(CONNACK + b"\x30\x05\0\x01tok", deliver=lambda *it: heard.append(it)):
        await until(lambda: heard)
    assert heard == [("t", b"ok", False)]


@in_event_loop
async def test_small_packets_are_not_delayed():
    async with connected(CONNACK) as session:
        assert session._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.parametrize(
    ("answers", "problem"),
    [
        ([b"\x20\x02\0\x05"], r"\[code:135\] Not authorized"),
        ([b"HTTP/1.1 400 Bad Request\r\n" * 9], "does it expect TLS"),
        ([CONNACK, b"\x90\x03\0\x01\x80"], "refused a subscription"),
        ([CONNACK, b"\x90\x01\0"], "the connection closed"),
    ],
)
@in_event_loop
async def test_a_refusal_or_a_malformed_answer_gives_its_reason(answers, problem):
    with pytest.raises(MqttError, match=problem):
        async with connected(*answers) as session:
            await session.subscribe(["t"])


@in_event_loop
async def test_a_broker_that_answers_no_ping_is_left():
    async with connected(CONNACK, keepalive=1) as session:
        with pytest.raises(MqttError, match="the connection closed"):
            await session.publish_retained("t", b"")


@in_event_loop
async def test_an_optional_subscription_may_be_refused():
    async with connected(CONNACK, b"\x90\x04\0\x01\x01\x80") as session:
        assert await session.subscribe(["flows", "names"], optional=["names"]) == ["names"]
