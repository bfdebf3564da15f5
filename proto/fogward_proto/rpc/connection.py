"""An HTTP/2 connection and its streams of gRPC messages, which are the same at both ends."""

import asyncio
import socket
import ssl
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from fogward_proto.rpc.frames import GOAWAY, MAX_FRAME_BYTES, FrameSplitter, last_stream_taken
from fogward_proto.rpc.limits import MAX_RPC_BYTES, parse_message
from fogward_proto.rpc.status import RpcError, Status

CONTENT_TYPE = "application/grpc"
WINDOW_BYTES = 2**20  # how far a sender may be ahead of a stream's reader
MAX_UNSENT_BYTES = 2**18  # messages wait for room, so only unread answers to pings can pile up
READ_SECONDS = 0.005  # after reading for so long, a connection leaves as long to other work

_CHUNK_BYTES = 2**14  # a whole TLS record, so no part of one is left where the loop cannot see it
_MAX_SETTINGS = 32  # HTTP/2 and gRPC have a dozen, and h2 would keep 65,536
_HUNG_UP, _NOT_HTTP2 = "the other end hung up", "the other end does not follow HTTP/2"
_PREFIX = struct.Struct("!?I")  # of each message: whether it is compressed, and its length
_WOULD_BLOCK = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class _H2Connection(H2Connection):
    MAX_CLOSED_STREAMS = 256  # by default it remembers 65,536 calls that are over


class Connection:
    """One end of an HTTP/2 connection, on a socket that is connected and does not block.

    A server passes `on_request`, which gets each new stream. It uses no transport of asyncio, as
    that takes 256 KB for each TLS connection, even for one that has yet to show a key.
    """

    def __init__(
        self,
        connected: socket.socket,
        message_bytes: int,
        on_request: Callable[["CallStream"], None] | None = None,
    ) -> None:
        self.message_bytes = message_bytes
        self.streams: dict[int, CallStream] = {}
        self.is_closed, self.takes_calls = False, True
        # h2's own checks would refuse a `grpc-message` that ends in a space, which grpcio sends.
        self.h2 = _H2Connection(
            H2Configuration(on_request is None, "latin-1", validate_inbound_headers=False)
        )
        self._socket, self._on_request = connected, on_request
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()
        self._frames, self._unsent = FrameSplitter(on_request is not None), bytearray()
        self.h2.initiate_connection()
        self.h2.update_settings(
            {SettingCodes.INITIAL_WINDOW_SIZE: WINDOW_BYTES, SettingCodes.ENABLE_PUSH: 0}
        )
        self.h2.increment_flow_control_window(WINDOW_BYTES)
        self._listen()
        self.flush()

    @property
    def has_room(self) -> bool:
        return len(self._unsent) < _CHUNK_BYTES

    async def change(self) -> None:
        """Waits until something was received or sent, or a stream has ended."""
        self._changed.clear()
        await self._changed.wait()

    def flush(self) -> None:
        """Sends what h2 has to say, as far as the socket takes it."""
        self._changed.set()
        if self.is_closed:
            return
        self._unsent += self.h2.data_to_send()
        try:
            while self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
        except _WOULD_BLOCK:
            self._loop.add_writer(self._socket.fileno(), self.flush)
            if len(self._unsent) > MAX_UNSENT_BYTES:
                self.close("the other end does not read")
            return
        except OSError:  # reading finds the cause, after any last words of the other end
            self._unsent.clear()
        self._loop.remove_writer(self._socket.fileno())

    def close(self, why: str = "the connection is closed") -> None:
        if self.is_closed:
            return
        self.is_closed, self.takes_calls = True, False
        with suppress(H2Error, OSError):
            self.h2.close_connection()
            self._socket.send(self._unsent + self.h2.data_to_send())
        self._loop.remove_reader(self._socket.fileno())
        self._loop.remove_writer(self._socket.fileno())
        self._socket.close()
        for stream in list(self.streams.values()):
            stream.break_off(why)
        self._changed.set()

    def close_if_drained(self) -> None:
        """Hangs up on a server that is leaving, once no call is left."""
        if not (self.takes_calls or self.streams):
            self.close()

    def _listen(self) -> None:
        if not self.is_closed:
            self._loop.add_reader(self._socket.fileno(), self._receive)

    def _receive(self) -> None:
        deadline = self._loop.time() + READ_SECONDS
        try:
            while received := self._socket.recv(_CHUNK_BYTES):
                for kind, frame in self._frames.split(received):
                    self._take(kind, frame)
                    if self.is_closed:
                        return
                if self._loop.time() >= deadline:
                    self._loop.remove_reader(self._socket.fileno())
                    self._loop.call_later(READ_SECONDS, self._listen)
                    break
            else:
                self.close(_HUNG_UP)
        except _WOULD_BLOCK:
            pass
        except OSError as error:
            self.close(why_broken(error))
        except (H2Error, KeyError):  # h2 has no entry for some frames that gRPC never uses
            self.close(_NOT_HTTP2)
        self.flush()

    def _take(self, kind: int | None, frame: bytes) -> None:
        if kind != GOAWAY:  # after which h2 would refuse the answers that are still to come
            for event in self.h2.receive_data(frame):
                self._handle(event)
        elif not self._on_request:
            self.takes_calls, last = False, last_stream_taken(frame)
            for stream in [each for number, each in self.streams.items() if number > last]:
                stream.break_off(_HUNG_UP)
            self.close_if_drained()

    def _handle(self, event: events.Event) -> None:
        stream = self.streams.get(getattr(event, "stream_id", 0))
        match event:
            case events.RequestReceived() if self._on_request:
                stream = CallStream(self, event.stream_id)
                stream.take_headers(event.headers)
                self._on_request(stream)
            case events.ResponseReceived() | events.TrailersReceived() if stream:
                stream.take_headers(event.headers)
            case events.DataReceived() if size := event.flow_controlled_length:
                self.h2.increment_flow_control_window(size)  # each stream has its own limit
                if stream:
                    stream.take_data(event.data, size)
            case events.StreamEnded() if stream:
                stream.has_ended = True
            case events.StreamReset() if stream:
                stream.break_off("the other end broke the call off")
            case events.RemoteSettingsChanged() if len(self.h2.remote_settings) > _MAX_SETTINGS:
                self.close(_NOT_HTTP2)


class CallStream:
    """The headers and messages of one call. One task may read while another writes.

    Writing to a stream that is broken does nothing, and `read` tells why it broke.
    """

    def __init__(self, connection: Connection, number: int) -> None:
        self.headers: dict[str, str] = {}  # the other end's, and later its trailers too
        self.has_ended = False  # the other end has sent all that it meant to
        self.on_break: Callable[[], object] = lambda: None
        self._connection, self._h2, self._number = connection, connection.h2, number
        self._received, self._unacknowledged = bytearray(), 0
        self._why_broken, self._has_read = "", False
        connection.streams[number] = self

    @property
    def _is_answered(self) -> bool:
        """Whether a server has ended the call, after which it reads no more."""
        return self.has_ended and self._h2.config.client_side

    def take_headers(self, headers: Any) -> None:
        self.headers.update(headers)

    def take_data(self, received: bytes, window_bytes: int) -> None:
        self._received += received
        self._unacknowledged += window_bytes

    def break_off(self, why: str) -> None:
        self._why_broken = why
        del self._connection.streams[self._number]
        self.on_break()
        self._connection.close_if_drained()

    def close(self) -> None:
        """Ends the stream, and tells the other end if that is still at it."""
        code = ErrorCodes.CANCEL if self._h2.config.client_side else ErrorCodes.NO_ERROR
        self._send(self._h2.reset_stream, code)
        self.on_break = lambda: None
        if not self._why_broken:
            self.break_off("the call is over")

    async def read(self, kind: Descriptor) -> Any:
        """Returns the next message, or None after the last. Raises RpcError."""
        if not await self._has(1):
            return None
        if self._has_read:  # a window holds 200,000 empty messages, and verdicts must not wait
            await asyncio.sleep(0)
        self._has_read = True
        is_compressed, length = _PREFIX.unpack(await self._take(_PREFIX.size))
        if length > (limit := self._connection.message_bytes):
            raise RpcError(Status.RESOURCE_EXHAUSTED, f"a message is over {limit:,} bytes")
        if is_compressed:  # nothing of ours is, so it can only be meant to swell
            raise RpcError(Status.INTERNAL, "a message may not be compressed")
        encoded = await self._take(length)
        try:  # only an operator's command allows more bytes, for long lists
            return parse_message(encoded, kind, count_fields=limit <= MAX_RPC_BYTES)
        except DecodeError as error:
            raise RpcError(Status.INTERNAL, f"a message is not of this protocol: {error}") from None

    async def write(self, message: Message) -> None:
        encoded = message.SerializeToString()
        rest = memoryview(_PREFIX.pack(False, len(encoded)) + encoded)
        while rest and not self._why_broken and not self._is_answered:
            try:
                room = min(self._h2.local_flow_control_window(self._number), MAX_FRAME_BYTES)
            except H2Error:  # h2 never opened the stream
                self.break_off("the other end allows no further call")
                return
            if room > 0 and self._connection.has_room:
                self._send(self._h2.send_data, bytes(rest[:room]))
                rest = rest[room:]
            else:
                await self._connection.change()

    def send_headers(self, headers: Mapping[str, str], last: bool = False) -> None:
        self._send(self._h2.send_headers, list(headers.items()), last)

    def end(self) -> None:
        """Tells the server that no more requests come."""
        self._send(self._h2.end_stream)

    async def _has(self, size: int) -> bool:
        while len(self._received) < size:
            if self.has_ended:
                return False
            if self._why_broken:
                raise RpcError(Status.UNAVAILABLE, self._why_broken)
            if self._unacknowledged:
                self._send(partial(self._h2.increment_flow_control_window, self._unacknowledged))
                self._unacknowledged = 0
            else:
                await self._connection.change()
        return True

    async def _take(self, size: int) -> bytes:
        if not await self._has(size):
            why = self._is_answered and RpcError.from_trailers(self.headers)
            raise why or RpcError(Status.INTERNAL, "a message is cut short")
        taken = bytes(memoryview(self._received)[:size])
        del self._received[:size]
        return taken

    def _send(self, action: Callable[..., None], *arguments: object) -> None:
        if not self._why_broken:
            with suppress(H2Error):  # the stream has ended at the other end
                action(self._number, *arguments)
            self._connection.flush()


def why_broken(error: OSError) -> str:
    """Words a socket's error, without OpenSSL's codes and line numbers."""
    if isinstance(error, ssl.SSLError) and getattr(error, "reason", None):
        reason = error.reason.lower().replace("_", " ")
        is_refusal = "alert" in reason and ("certificate" in reason or reason.endswith(" ca"))
        return f"{'it refuses our key' if is_refusal else 'TLS failed'}: {reason}"
    return f"the connection broke: {error.strerror or error}"
