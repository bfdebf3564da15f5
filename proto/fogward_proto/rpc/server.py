"""The answering end of gRPC."""

import asyncio
import logging
import re
import socket
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from fogward_core.errors import InputError
from fogward_proto.pki.crypto import x509
from fogward_proto.rpc.connection import CONTENT_TYPE, CallStream, Connection
from fogward_proto.rpc.limits import MAX_RPC_BYTES
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.runtime.sockets import accepted
from fogward_proto.runtime.tasks import background

log = logging.getLogger(__name__)

MAX_CALLS = 64
MAX_WAITING_CONNECTIONS = 192  # beyond those with a call; a process may have 1,024 descriptors
HANDSHAKE_TIMEOUT = 10.0
IDLE_TIMEOUT = 60.0  # for a connection without a call

_TIMEOUT = re.compile(r"([0-9]{1,8})([HMSmun])")
_UNIT_SECONDS = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}
_REPLY_HEADERS = {":status": "200", "content-type": CONTENT_TYPE}


@dataclass(eq=False)
class _Client:
    host: str
    connection: Connection | None = None  # once the handshake is over
    certificate: bytes = field(default=b"", repr=False)


class ServerCall:
    """A call as its method sees it. To iterate over it reads the requests."""

    def __init__(self, stream: CallStream, rpc: MethodDescriptor | None, client: _Client) -> None:
        self.headers, self.host = stream.headers, client.host
        self._stream, self._rpc, self._client = stream, rpc, client
        self._unsent_headers = _REPLY_HEADERS

    @property
    def certificate(self) -> "x509.Certificate":
        """What the caller showed to TLS. It is of this fleet, but may be revoked."""
        return x509.load_der_x509_certificate(self._client.certificate)

    async def read(self) -> Any:
        """Returns the next request, or None after the last. Raises RpcError."""
        assert self._rpc
        return await self._stream.read(self._rpc.input_type)

    async def write(self, reply: Message) -> None:
        if self._unsent_headers:
            self._stream.send_headers(self._unsent_headers)
            self._unsent_headers = {}
        await self._stream.write(reply)

    def finish(self, error: RpcError | None) -> None:
        trailers = error.trailers() if error else {"grpc-status": "0"}
        self._stream.send_headers(self._unsent_headers | trailers, last=True)
        self._stream.close()

    def __aiter__(self) -> "ServerCall":
        return self

    async def __anext__(self) -> Any:
        if (request := await self.read()) is None:
            raise StopAsyncIteration
        return request


class Server:
    """Serves the objects in `services`, each under its service's name, such as "Gossip".

    An object has an async method for each rpc, which takes the request and the `ServerCall`, and
    returns the reply. Where the requests are a stream, it gets the call in their place, and it
    writes a stream of replies itself. It refuses by raising RpcError or InputError, and is
    cancelled when its caller hangs up or the deadline passes.

    `secure` does the TLS handshake on a new socket. With too many connections, one without a call
    makes room, so strangers and idle callers only displace each other.
    """

    def __init__(
        self,
        services: Mapping[str, object],
        secure: Callable[[socket.socket], Awaitable[ssl.SSLSocket]] | None = None,
        max_calls: int = MAX_CALLS,
        max_waiting: int = MAX_WAITING_CONNECTIONS,
        message_bytes: int = MAX_RPC_BYTES,
    ) -> None:
        find = descriptor_pool.Default().FindServiceByName
        self._methods = {
            f"/fogward.v1.{name}/{rpc.name}": (rpc, getattr(servicer, rpc.name))
            for name, servicer in services.items()
            for rpc in find(f"fogward.v1.{name}").methods
        }
        self._secure, self._message_bytes = secure, message_bytes
        self._max_calls, self._max_connections = max_calls, max_calls + max_waiting
        self._clients: dict[_Client, asyncio.Task[None]] = {}  # the oldest first
        self._calls: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self, listeners: Sequence[socket.socket]) -> AsyncIterator[None]:
        """Serves during the block, and then breaks off every call. The listeners stay open."""
        try:
            async with background(*map(self._accept, listeners)):
                yield
        finally:
            for task in (tasks := [*self._clients.values(), *self._calls]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            connected, host = await accepted(listener)
            if len(self._clients) >= self._max_connections:
                self._drop_one()
            client = _Client(host)
            self._clients[client] = task = asyncio.create_task(self._attend(client, connected))
            task.add_done_callback(partial(self._forget, client, connected))

    def _drop_one(self) -> None:
        held = Counter(each.host for each in self._clients)

        def claim(client: _Client) -> tuple[bool, int, bool]:
            connection = client.connection
            return bool(connection and connection.streams), -held[client.host], bool(connection)

        self._clients.pop(min(self._clients, key=claim)).cancel()

    def _forget(self, client: _Client, connected: socket.socket, _: object) -> None:
        self._clients.pop(client, None)
        connected.close()  # even if its task never began

    async def _attend(self, client: _Client, connected: socket.socket) -> None:
        with suppress(OSError):  # which includes a timeout
            if self._secure:
                async with asyncio.timeout(HANDSHAKE_TIMEOUT):
                    connected = await self._secure(connected)
                client.certificate = connected.getpeercert(binary_form=True) or b""
            begin = partial(self._begin, client)
            client.connection = connection = Connection(connected, self._message_bytes, begin)
            try:
                await _until_idle(connection)
            finally:
                connection.close()
                client.connection = None  # or the two would wait for the garbage collector

    def _begin(self, client: _Client, stream: CallStream) -> None:
        rpc, method = self._methods.get(stream.headers.get(":path", ""), (None, None))
        call = ServerCall(stream, rpc, client)
        if not (rpc and method and call.headers.get("content-type", "").startswith(CONTENT_TYPE)):
            call.finish(RpcError(Status.UNIMPLEMENTED, "there is no such method of gRPC"))
        elif len(self._calls) >= self._max_calls:
            call.finish(RpcError(Status.RESOURCE_EXHAUSTED, "there are too many calls at once"))
        else:
            self._calls.add(task := asyncio.create_task(_answer(call, rpc, method)))
            task.add_done_callback(self._calls.discard)
            stream.on_break = task.cancel


async def _until_idle(connection: Connection) -> None:
    """Returns once the connection is closed, and raises TimeoutError if it has no use."""
    while not connection.is_closed:
        latest = connection.h2.highest_inbound_stream_id
        async with asyncio.timeout(IDLE_TIMEOUT):
            while latest == connection.h2.highest_inbound_stream_id and not connection.is_closed:
                await connection.change()
        while connection.streams:
            await connection.change()


async def _answer(
    call: ServerCall, rpc: MethodDescriptor, method: Callable[..., Coroutine[Any, Any, Any]]
) -> None:
    found = _TIMEOUT.fullmatch(call.headers.get("grpc-timeout", ""))
    deadline = asyncio.timeout(int(found[1]) * _UNIT_SECONDS[found[2]] if found else None)
    failure: RpcError | None = RpcError(Status.UNAVAILABLE, "the server is stopping")
    try:
        async with deadline:
            if (request := call if rpc.client_streaming else await call.read()) is None:
                raise RpcError(Status.INTERNAL, "the call has no request")
            if (reply := await method(request, call)) is not None:
                await call.write(reply)
        failure = None
    except RpcError as error:
        failure = RpcError(error.status, str(error))  # whose traceback would hold on to the call
    except InputError as error:
        failure = RpcError(Status.INVALID_ARGUMENT, str(error))
    except Exception:
        if deadline.expired():
            failure = RpcError(Status.DEADLINE_EXCEEDED, "the deadline has passed")
        else:
            log.exception("the call %s failed", rpc.name)
            failure = RpcError(Status.UNKNOWN, "an internal error")
    finally:
        call.finish(failure)
