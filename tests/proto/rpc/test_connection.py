"""A connection whose other end is written by hand, to do what other libraries of HTTP/2 may do."""

import asyncio
import socket
from contextlib import asynccontextmanager

import pytest
from hpack import Encoder
from hyperframe.frame import (
    ContinuationFrame,
    DataFrame,
    GoAwayFrame,
    HeadersFrame,
    PingFrame,
    SettingsFrame,
)

from fogward_proto.rpc import connection
from fogward_proto.rpc.client import Channel
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.v1 import gossip_pb2 as wire
from tests.waiting import in_event_loop

EMPTY_MESSAGE = bytes(5)


def headers(fields, *flags):
    return HeadersFrame(1, Encoder().encode(fields), flags=["END_HEADERS", *flags]).serialize()


BEGUN = SettingsFrame().serialize() + headers({":status": "200"})
ANSWER = DataFrame(1, EMPTY_MESSAGE).serialize() + headers({"grpc-status": "0"}, "END_STREAM")
PING = PingFrame().serialize()


@asynccontextmanager
async def begun_call():
    """A channel, its first call, and the server's end of each connection that it has made."""
    servers = []

    async def connect():
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**17)
        theirs.settimeout(30)
        servers.append(theirs)
        return ours

    async with Channel(connect) as channel, channel.stream("Gossip.Push") as call:
        servers[0].sendall(BEGUN)
        yield channel, call, servers
    for each in servers:
        each.close()


async def failure(call):
    with pytest.raises(RpcError) as caught:
        await asyncio.wait_for(call.read(), 10)
    return caught.value.status, str(caught.value)


@in_event_loop
async def test_a_server_that_is_leaving_finishes_the_calls_that_it_has_taken():
    async with begun_call() as (channel, call, servers):
        async with channel.stream("Gossip.Push") as too_late:
            servers[0].sendall(GoAwayFrame(last_stream_id=1).serialize() + PING)
            assert await failure(too_late) == (Status.UNAVAILABLE, "the other end hung up")
        async with channel.stream("Gossip.Push"):
            assert len(servers) == 2
        servers[0].sendall(ANSWER)
        assert [await call.read(), await call.read()] == [wire.PushReply(), None]
        call._stream.close()
        while servers[0].recv(4096):  # until the client hangs up
            pass


@in_event_loop
async def test_a_refusal_may_end_in_a_space_and_may_cut_a_reply_short():
    async with begun_call() as (_, call, servers):
        trailers = headers({"grpc-status": "4", "grpc-message": "too "}, "END_STREAM")
        servers[0].sendall(DataFrame(1, EMPTY_MESSAGE[:3]).serialize() + trailers)
        assert await failure(call) == (Status.DEADLINE_EXCEEDED, "too ")


@pytest.mark.parametrize(
    "excess",
    [
        DataFrame(1, bytes(2**20)).serialize()[:100],
        HeadersFrame(1, bytes(9000)).serialize() + ContinuationFrame(1, bytes(9000)).serialize(),
        SettingsFrame(settings=dict.fromkeys(range(100, 200), 1)).serialize(),
    ],
    ids=["frame", "headers", "settings"],
)
@in_event_loop
async def test_what_is_too_large_is_refused_as_soon_as_that_shows(excess):
    async with begun_call() as (_, call, servers):
        servers[0].sendall(excess)
        assert await failure(call) == (Status.UNAVAILABLE, "the other end does not follow HTTP/2")


@in_event_loop
async def test_other_tasks_run_between_messages_that_came_together():
    async with begun_call() as (_, call, servers):
        servers[0].sendall(DataFrame(1, EMPTY_MESSAGE * 3).serialize())
        await call.read()
        other = asyncio.create_task(asyncio.Event().wait())
        other.cancel()
        await call.read()
        assert other.done()


@in_event_loop
async def test_other_tasks_run_between_the_reads_of_a_busy_connection(monkeypatch):
    monkeypatch.setattr(connection, "READ_SECONDS", 0)
    async with begun_call() as (_, call, servers):
        servers[0].recv(4096)
        servers[0].sendall(PING * 1500 + ANSWER)
        await call._stream._connection.change()
        assert not call._stream.has_ended
        assert await call.read() == wire.PushReply()
