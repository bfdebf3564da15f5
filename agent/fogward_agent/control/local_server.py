"""A gRPC server on a Unix socket.

It runs on grpclib, as grpcio, which a fleet needs for its TLS, takes 12 MB and ten threads that
a node on its own can do without.
"""

import asyncio
import os
import socket
import struct
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpclib.const import Cardinality, Handler, Status
from grpclib.exceptions import GRPCError
from grpclib.protocol import H2Protocol
from grpclib.server import Server, Stream

from fogward_core.errors import InputError

MAX_CONNECTIONS = 128  # so that idle callers take only so many descriptors
MAX_REQUEST_BYTES = 4 * 2**20
_BACKLOG, _ACCEPTED_AT_ONCE = 1024, 32
_PREFIX = struct.Struct("!?I")  # of each message: whether it is compressed, and its length


class LocalService:
    """A service of a .proto file, and the object that has its methods, as grpcio would call them.

    A method refuses a request by raising InputError.
    """

    def __init__(self, descriptor: ServiceDescriptor, servicer: object) -> None:
        self._descriptor, self._servicer = descriptor, servicer

    def __mapping__(self) -> dict[str, Handler]:
        return {
            f"/{self._descriptor.full_name}/{each.name}": Handler(
                _serve_with(getattr(self._servicer, each.name), each),
                Cardinality.STREAM_UNARY if each.client_streaming else Cardinality.UNARY_UNARY,
                GetMessageClass(each.input_type),
                GetMessageClass(each.output_type),
            )
            for each in self._descriptor.methods
        }


def bind_private(path: Path) -> socket.socket:
    """Binds a socket for this user alone, in place of a stale one. Raises OSError."""
    if path.is_socket():
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    usual = os.umask(0o177)  # a chmod after the bind would leave a moment in which others connect
    try:
        listener.bind(bytes(path))
    except OSError:
        listener.close()
        raise
    finally:
        os.umask(usual)
    return listener


@asynccontextmanager
async def serving_locally(listener: socket.socket, *services: LocalService) -> AsyncIterator[None]:
    """Serves until the block ends, and then closes the socket and removes its file."""
    server, path = _Server(services), listener.getsockname()
    with listener:
        await server.start(sock=listener, backlog=_ACCEPTED_AT_ONCE)
        listener.listen(_BACKLOG)  # asyncio has one number for both
        try:
            yield
        finally:
            with suppress(OSError):
                os.unlink(path)  # noqa: PTH108
            server.close()
            await asyncio.sleep(0)  # a connection that was just accepted gets its transport
            server.hang_up()
            await server.wait_closed()


class _Server(Server):
    """When there are too many connections, the oldest that has no call makes room."""

    def __init__(self, services: Iterable[LocalService]) -> None:
        super().__init__(list(services))
        self._connections: list[H2Protocol] = []

    def hang_up(self) -> None:
        for each in filter(_is_made, self._connections):
            each.processor.close()

    def _protocol_factory(self) -> H2Protocol:  # grpclib has no public hook for a connection
        self._connections = [each for each in self._connections if not _is_closed(each)]
        if len(self._connections) >= MAX_CONNECTIONS:  # more than are accepted at once
            made = filter(_is_made, self._connections)
            min(made, key=lambda each: bool(each.processor.streams)).processor.close()
        self._connections.append(protocol := super()._protocol_factory())
        return protocol


class _Context:
    """What the services use of grpcio's `ServicerContext`."""

    def __init__(self, stream: Stream[Any, Any]) -> None:
        self._stream = stream

    def invocation_metadata(self) -> Iterable[tuple[str, str | bytes]]:
        return self._stream.metadata.items() if self._stream.metadata else ()

    async def abort(self, code: Any, details: str) -> NoReturn:
        raise GRPCError(Status[code.name], details)


def _is_made(protocol: H2Protocol) -> bool:
    return hasattr(protocol, "processor")


def _is_closed(protocol: H2Protocol) -> bool:
    return _is_made(protocol) and protocol.connection.is_closing()


async def _requests(stream: Stream[Any, Any], kind: type[Message]) -> AsyncIterator[Message]:
    """A call's messages. grpclib has no limit, and would first take in one of up to 4 GiB."""
    read = stream._stream.recv_data
    while prefix := await read(_PREFIX.size):
        is_compressed, length = _PREFIX.unpack(prefix)
        if length > MAX_REQUEST_BYTES:
            raise GRPCError(Status.RESOURCE_EXHAUSTED, f"over {MAX_REQUEST_BYTES:,} bytes")
        if is_compressed:
            raise GRPCError(Status.INTERNAL, "a request may not be compressed")
        if len(body := await read(length)) < length:
            raise GRPCError(Status.INTERNAL, "the request is cut short")
        try:
            yield kind.FromString(body)
        except DecodeError:
            raise GRPCError(Status.INTERNAL, "the request is not in protobuf") from None


def _serve_with(
    method: Callable[[Any, _Context], Any], rpc: MethodDescriptor
) -> Callable[[Any], Any]:
    async def serve(stream: Stream[Message, Message]) -> None:
        requests = _requests(stream, GetMessageClass(rpc.input_type))
        if (request := requests if rpc.client_streaming else await anext(requests, None)) is None:
            raise GRPCError(Status.INTERNAL, "the call has no request")
        try:
            reply = await method(request, _Context(stream))
        except InputError as error:
            raise GRPCError(Status.INVALID_ARGUMENT, str(error)) from None
        await stream.send_message(reply)

    return serve
