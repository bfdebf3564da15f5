"""gRPC under mutual TLS on loopback: between our own ends, and with grpcio at either end."""

import asyncio
import errno
import os
import shutil
import socket
import ssl
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import datetime

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from fogward_core.errors import InputError
from fogward_proto.pki import tls_context
from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.identity import Identity, KeyHolder, Role, read_key
from fogward_proto.rpc import server
from fogward_proto.rpc.limits import MAX_FIELDS, MAX_RPC_BYTES
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.rpc.tls import node_at, secure_channel, serving_securely
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.sockets import connect_to, first_connected
from fogward_proto.v1 import aggregation_pb2
from fogward_proto.v1 import gossip_pb2 as wire
from tests.grpcio_peer import grpcio_channel, grpcio_server
from tests.waiting import free_port, in_event_loop, until

NODE_1 = KeyHolder("node-1", Role.NODE)
LARGE = wire.IndicatorSwap(known=bytes(range(256)) * 12_000)  # three times a stream's window
REFUSAL = "100% über\nall"


class Gossip:
    def __init__(self):
        self.waiting = 0

    async def Swap(self, request, call):
        if request.basis:
            raise InputError(request.basis)
        caller = f"{KeyHolder.of(call.certificate).name} at {call.host}"
        return wire.SwapReply(basis=caller, members=[*request.members] * 2)

    async def SwapIndicators(self, request, call):
        return request

    async def Push(self, request, call):
        self.waiting += 1
        try:
            await asyncio.Event().wait()
        finally:
            self.waiting -= 1


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Two nodes and a stranger who trusts their CA. TLS must not need the files."""
    folder = tmp_path_factory.mktemp("keys")
    create_fleet(folder / "ours", 2)
    create_fleet(folder / "theirs", 1)
    one, two, other = (
        Identity.load(folder / each) for each in ("ours/node-1", "ours/node-2", "theirs/node-1")
    )
    shutil.rmtree(folder)
    return one, two, replace(other, authority=one.authority)


@asynccontextmanager
async def served(keys, **limits):
    gossip, endpoint = Gossip(), Endpoint("127.0.0.1", free_port())
    async with (
        serving_securely(lambda: keys[0], endpoint, {"Gossip": gossip}, **limits),
        secure_channel(keys[1], endpoint, NODE_1) as channel,
    ):
        yield gossip, endpoint, channel


async def failure(call):
    with pytest.raises((RpcError, grpc.aio.AioRpcError)) as caught:
        await call
    if isinstance(error := caught.value, RpcError):
        return error.status.name, str(error)
    return error.code().name, error.details()


@in_event_loop
async def test_a_grpcio_client_is_served_and_held_to_the_limits(keys):
    async with served(keys) as (gossip, endpoint, _), AsyncExitStack() as stack:

        def call(channel, method, message, timeout=30, **options):
            rpc = channel.unary_unary(f"/fogward.v1.Gossip/{method}")
            return rpc(message.SerializeToString(), timeout=timeout, **options)

        member, *outsiders = [
            await stack.enter_async_context(each)
            for each in (
                grpcio_channel(keys[1], endpoint, NODE_1),
                grpcio_channel(keys[1], endpoint, NODE_1, with_key=False),
                grpcio_channel(keys[2], endpoint, NODE_1),
                grpc.aio.insecure_channel(str(endpoint), [("grpc.enable_http_proxy", 0)]),
            )
        ]
        assert b"node-2 at 127.0.0.1" in await call(member, "Swap", wire.SwapRequest())
        assert await call(member, "SwapIndicators", LARGE) == LARGE.SerializeToString()
        refused = call(member, "Swap", wire.SwapRequest(basis=REFUSAL))
        assert await failure(refused) == ("INVALID_ARGUMENT", REFUSAL)
        assert (await failure(call(member, "Newer", LARGE)))[0] == "UNIMPLEMENTED"
        huge = call(member, "SwapIndicators", wire.IndicatorSwap(known=bytes(MAX_RPC_BYTES)))
        assert (await failure(huge))[0] == "RESOURCE_EXHAUSTED"
        packed = call(member, "SwapIndicators", LARGE, compression=grpc.Compression.Gzip)
        assert await failure(packed) == ("INTERNAL", "a message may not be compressed")
        given_up = call(member, "Push", wire.PushRequest())
        await until(lambda: gossip.waiting)
        given_up.cancel()
        await until(lambda: not gossip.waiting)
        for each in outsiders:
            assert (await failure(call(each, "Swap", wire.SwapRequest())))[0] == "UNAVAILABLE"


@in_event_loop
async def test_a_grpcio_server_is_called(keys):
    async def echo(request, context):
        assert context.auth_context()["x509_common_name"] == [b"node-2"]
        assert 0 < context.time_remaining() < 31
        return request

    async def refuse(request, context):
        await context.abort(grpc.StatusCode.PERMISSION_DENIED, REFUSAL)

    async def attend(requests, context):
        async for _ in requests:
            yield aggregation_pb2.FromAggregator(round=7).SerializeToString()

    unary, endpoint = grpc.unary_unary_rpc_method_handler, Endpoint("127.0.0.1", free_port())
    services = {
        "Gossip": {"SwapIndicators": unary(echo), "Swap": unary(refuse)},
        "Aggregation": {"Attend": grpc.stream_stream_rpc_method_handler(attend)},
    }
    async with (
        grpcio_server(keys[0], endpoint, services),
        secure_channel(keys[1], endpoint, NODE_1) as channel,
    ):
        assert await node_at(endpoint, keys[1], 30) == "node-1"
        assert await channel.call("Gossip.SwapIndicators", LARGE, 30) == LARGE
        refused = channel.call("Gossip.Swap", wire.SwapRequest(), 30)
        assert await failure(refused) == ("PERMISSION_DENIED", REFUSAL)
        assert (await failure(channel.call("Gossip.Push", LARGE, 30)))[0] == "UNIMPLEMENTED"
        async with channel.stream("Aggregation.Attend") as call:
            for _ in range(2):
                await call.write(aggregation_pb2.FromMember())
                assert (await call.read()).round == 7
            call.end()
            assert await call.read() is None


@in_event_loop
async def test_neither_end_parses_a_message_that_would_swell(keys):
    async with served(keys) as (_, endpoint, channel):

        def swap(count, name=""):
            request = wire.SwapRequest(members=[wire.Member(name=name)] * count)
            return channel.call("Gossip.Swap", request, 30)

        assert len((await swap(2000, "n" * 60)).members) == 4000
        for refused in (MAX_FIELDS, ""), (MAX_FIELDS + 1, ""), (MAX_FIELDS // 2 + 1, "n"):
            assert "over 32,768 fields" in (await failure(swap(*refused)))[1]
        async with secure_channel(keys[1], endpoint, NODE_1, reply_bytes=1000) as small:
            refused = small.call("Gossip.SwapIndicators", wire.IndicatorSwap(known=bytes(999)), 30)
            assert await failure(refused) == ("RESOURCE_EXHAUSTED", "a message is over 1,000 bytes")


async def why(identity, endpoint, expected=NODE_1):
    async with secure_channel(identity, endpoint, expected) as channel:
        status, text = await failure(channel.call("Gossip.Swap", wire.SwapRequest(), 30))
    assert status == "UNAVAILABLE"
    return text


@in_event_loop
async def test_a_failed_connection_is_explained(keys):
    async with served(keys) as (_, endpoint, _):
        for other in KeyHolder("node-2", Role.NODE), KeyHolder("node-1", Role.AGGREGATOR):
            assert f"is not the {other.role} {other.name}" in await why(keys[1], endpoint, other)
        assert "it refuses our key" in await why(keys[2], endpoint)
        with pytest.raises(InputError, match="it is taken"):
            await serving_securely(lambda: keys[0], endpoint, {}).__aenter__()
    assert await why(keys[1], endpoint) == "cannot connect: Connection refused"
    async with served(keys[::-1]) as (_, endpoint, _):
        assert await why(keys[1], endpoint) == "its key is not a valid one of this fleet"
    assert "no such interface" in await why(keys[1], Endpoint("::1%a..b", endpoint.port))
    async with await asyncio.start_server(lambda _, writer: writer.close(), *endpoint):
        assert "check the port" in await why(keys[1], endpoint)


@in_event_loop
async def test_a_process_without_a_free_descriptor_fails_only_the_call(keys, monkeypatch):
    def pipe():
        raise OSError(errno.EMFILE, "")

    monkeypatch.setattr(tls_context, "_CONTEXTS", {})
    monkeypatch.setattr(os, "pipe", pipe)
    endpoint = Endpoint("127.0.0.1", free_port())
    assert await why(keys[1], endpoint) == "cannot connect: Too many open files"


@in_event_loop
async def test_an_expired_key_is_refused_at_either_end(tmp_path):
    create_fleet(tmp_path, 2)
    one, two = (Identity.load(tmp_path / name) for name in ("node-1", "node-2"))
    signer = read_key(tmp_path / "ca" / "key.pem", one.authority)
    good = one.certificate
    lapsed = x509.CertificateBuilder(
        good.issuer,
        good.subject,
        good.public_key(),
        good.serial_number,
        datetime(2001, 1, 1),
        datetime(2002, 1, 1),
        list(good.extensions),
    )
    expired = replace(one, certificate=lapsed.sign(signer, hashes.SHA256()))
    async with served((expired, two)) as (_, endpoint, _):
        assert "its key has expired" in await why(two, endpoint)
    async with served((one, two)) as (_, endpoint, _):
        assert "it refuses our key" in await why(expired, endpoint)


@in_event_loop
async def test_a_write_to_a_peer_that_is_gone_breaks_no_other_connection(keys):
    """It did on Python 3.14, which leaves the error in OpenSSL's queue."""
    async with served(keys) as (_, _, channel):
        await channel.call("Gossip.Swap", wire.SwapRequest(), 30)
        with await channel._connect() as doomed:
            socket.socket.shutdown(doomed, socket.SHUT_WR)
            with pytest.raises(OSError):
                doomed.send(b"too late")
            with pytest.raises(ssl.SSLWantReadError):
                while channel._connection._socket.recv(4096):
                    pass


@in_event_loop
async def test_calls_are_limited_and_end_with_their_deadline_or_their_caller(keys):
    async with served(keys, max_calls=2) as (gossip, endpoint, channel):
        async with secure_channel(keys[1], endpoint, NODE_1) as other:
            pushes = [other.call("Gossip.Push", wire.PushRequest(), 60) for _ in range(2)]
            held = asyncio.gather(*map(failure, pushes))
            await until(lambda: gossip.waiting == 2)
            third = channel.call("Gossip.Swap", wire.SwapRequest(), 30)
            assert (await failure(third))[0] == "RESOURCE_EXHAUSTED"
        assert [status for status, _ in await held] == ["UNAVAILABLE"] * 2
        await until(lambda: not gossip.waiting)
        async with channel.stream("Gossip.Push", {"grpc-timeout": "20m"}) as call:
            await call.write(wire.PushRequest())
            assert (await failure(call.read()))[0] == "DEADLINE_EXCEEDED"
    with socket.create_server(endpoint):  # a frozen peer
        async with secure_channel(keys[1], endpoint, NODE_1) as channel:
            with pytest.raises(RpcError) as late:
                await channel.call("Gossip.Swap", wire.SwapRequest(), 0.02)
    assert late.value.status is Status.DEADLINE_EXCEEDED


@in_event_loop
async def test_silent_callers_displace_only_each_other_and_are_dropped_in_time(keys, monkeypatch):
    loop = asyncio.get_running_loop()
    async with served(keys, max_calls=1) as (_, endpoint, channel), AsyncExitStack() as stack:
        await channel.call("Gossip.Swap", wire.SwapRequest(), 30)
        first = channel._connection
        silent = [
            stack.enter_context(await connect_to(*endpoint))
            for _ in range(server.MAX_WAITING_CONNECTIONS + 1)
        ]
        assert await loop.sock_recv(silent[0], 1) == b""
        assert await node_at(endpoint, keys[1], 30) == "node-1"
        assert not first.is_closed

        monkeypatch.setattr(server, "IDLE_TIMEOUT", 0.02)
        await channel.call("Gossip.Swap", wire.SwapRequest(), 30)
        await until(lambda: first.is_closed)
        monkeypatch.undo()
        await channel.call("Gossip.Swap", wire.SwapRequest(), 30)
        monkeypatch.setattr(server, "HANDSHAKE_TIMEOUT", 0.02)
        assert await loop.sock_recv(stack.enter_context(await connect_to(*endpoint)), 1) == b""


@in_event_loop
async def test_an_address_that_fails_or_hangs_gives_way_to_the_next():
    async def attempt(host):
        if host == "hangs":
            await asyncio.Event().wait()
        if host == "fails":
            raise ConnectionRefusedError
        return host

    assert await first_connected(["fails", "hangs", "answers", "unused"], attempt) == "answers"
    with pytest.raises(ConnectionRefusedError):
        await first_connected(["fails", "fails"], attempt)
