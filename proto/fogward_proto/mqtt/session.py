"""One connection to a broker: aiomqtt's client, with what it lacks for unattended use."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import aiomqtt

from fogward_proto.mqtt.packet_limit import PacketLimit

_MAX_UNACKNOWLEDGED = 65_535  # a broker has no more packet ids than this


class MqttSession(aiomqtt.Client):
    """Hands messages over as they are read, tells when the socket closed, and can be closed.

    aiomqtt's own queue either grows without bound or drops what it has acknowledged, a connection
    that it gave up on stays open, and it takes packets of any size. It has no public hook for any
    of these. `deliver` gets a topic, a payload and whether the broker had retained it.
    """

    def __init__(self, deliver: Callable[[str, bytes, bool], None], **options: Any) -> None:
        super().__init__(**options)
        self.closed = asyncio.Event()
        self.on_progress: Callable[[], None] = lambda: None  # called as bytes arrive
        self._deliver = deliver
        self._unacknowledged = 0
        self._limit = PacketLimit(self._client._sock_recv)
        self._client._sock_recv = self._receive  # type: ignore[method-assign, assignment]
        self._abandoned = False
        self._dial_outcome: SimpleQueue[Exception | None] = SimpleQueue()
        # `closed` reports the end, so asyncio need not warn of an exception that nobody took.
        self._disconnected.add_done_callback(lambda end: end.cancelled() or end.exception())

    async def close(self) -> None:
        """End the connection without a goodbye, even one that is still being made."""
        self._abandoned = True
        self._dial_outcome.put(None)
        if self._client.socket():
            self._cut()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self.closed.wait()

    def _receive(self, size: int) -> bytes:
        part = self._limit.recv(size)
        self.on_progress()
        return part

    def _cut(self) -> None:
        if isinstance(connection := self._client.socket(), socket.socket):
            with suppress(OSError):
                # paho reads the end of the stream, and then cleans up after itself.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _client_connect(self) -> None:
        # Nothing interrupts a name lookup, and asyncio waits for its own threads at the exit.
        threading.Thread(target=self._dial, name="mqtt-dial", daemon=True).start()
        if error := self._dial_outcome.get():
            raise error

    def _dial(self) -> None:
        try:
            super()._client_connect()
        except Exception as error:  # noqa: BLE001 (raised again in the thread that waits)
            self._dial_outcome.put(error)
        else:
            if self._abandoned:
                self._cut()
            self._dial_outcome.put(None)

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        # Acknowledgements pile up in paho for as long as the broker does not read them.
        self._unacknowledged = self._unacknowledged + message.qos if client.want_write() else 0
        if self._unacknowledged > _MAX_UNACKNOWLEDGED:
            self._cut()
        try:
            topic = message.topic
        except UnicodeDecodeError:
            return
        self._deliver(topic, bytes(message.payload), bool(message.retain))

    def _on_disconnect(self, *arguments: Any, **options: Any) -> None:
        if not self._connected.cancelled():
            super()._on_disconnect(*arguments, **options)
        self.closed.set()
        if not self._connected.done():
            # Under TLS 1.3, this is all that a client sees of a refused certificate.
            refusal = aiomqtt.MqttError("the broker hung up; does it expect TLS or another key?")
            self._connected.set_exception(refusal)
            self._connected.exception()

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        def watch() -> None:
            if sock.fileno() >= 0:  # aiomqtt would watch a socket that has closed meanwhile
                self._loop.add_writer(sock.fileno(), client.loop_write)

        self._loop.call_soon_threadsafe(watch)
