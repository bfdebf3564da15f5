"""The calling end of gRPC."""

import asyncio
import math
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any, Self

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from fogward_proto.rpc.connection import CONTENT_TYPE, CallStream, Connection
from fogward_proto.rpc.limits import MAX_RPC_BYTES
from fogward_proto.rpc.status import RpcError, Status

_MAX_TIMEOUT_DIGITS = 10**8 - 1


class Channel:
    """Calls one server, within an `async with` block. Every failure is an RpcError.

    It connects at the first call, and again at the next one if the connection has broken. A method
    is named as in "Gossip.Swap". `tls_name` is the server's, if `connect` gives a TLS socket.
    """

    def __init__(
        self,
        connect: Callable[[], Awaitable[socket.socket]],
        reply_bytes: int = MAX_RPC_BYTES,
        tls_name: str | None = None,
    ) -> None:
        self._connect, self._reply_bytes, self._tls_name = connect, reply_bytes, tls_name
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()

    async def call(
        self,
        method: str,
        request: Message | Sequence[Message],
        timeout_seconds: float,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Returns the one reply. A sequence is sent as a stream. The time includes connecting."""
        milliseconds = min(math.ceil(timeout_seconds * 1000), _MAX_TIMEOUT_DIGITS)
        headers = {"grpc-timeout": f"{milliseconds}m", **(headers or {})}
        try:
            async with asyncio.timeout(timeout_seconds), self.stream(method, headers) as call:
                for each in [request] if isinstance(request, Message) else request:
                    await call.write(each)
                call.end()
                reply = await call.read()
                if reply is None or await call.read() is not None:
                    raise RpcError(Status.INTERNAL, "the answer is not one message")
                return reply
        except TimeoutError:
            problem = f"no answer in {timeout_seconds:g} s"
            raise RpcError(Status.DEADLINE_EXCEEDED, problem) from None

    @asynccontextmanager
    async def stream(
        self, method: str, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator["ClientCall"]:
        """A call that lasts as long as the block, and has no deadline."""
        rpc = descriptor_pool.Default().FindMethodByName(f"fogward.v1.{method}")
        async with self._connecting:
            if not (self._connection and self._connection.takes_calls):
                self._connection = Connection(await self._connect(), self._reply_bytes)
        number = self._connection.h2.get_next_available_stream_id()
        with closing(CallStream(self._connection, number)) as stream:
            stream.send_headers(
                {
                    ":method": "POST",
                    ":scheme": "https" if self._tls_name else "http",
                    ":path": f"/{rpc.containing_service.full_name}/{rpc.name}",
                    ":authority": self._tls_name or "localhost",
                    "te": "trailers",
                    "content-type": CONTENT_TYPE,
                    **(headers or {}),
                }
            )
            yield ClientCall(stream, rpc.output_type)


class ClientCall:
    """A call as its client sees it. `write` never fails, as `read` hears why the call ended."""

    def __init__(self, stream: CallStream, reply_type: Descriptor) -> None:
        self._stream, self._reply_type = stream, reply_type
        self.write, self.end = stream.write, stream.end

    async def read(self) -> Any:
        """Returns the next reply, or None if the call has ended well. Raises RpcError."""
        reply = await self._stream.read(self._reply_type)
        if reply is None and (error := RpcError.from_trailers(self._stream.headers)):
            raise error
        return reply
