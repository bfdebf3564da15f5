"""One connection to an MQTT broker, driven by the asyncio event loop."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

from fogward_proto.mqtt import packets
from fogward_proto.mqtt.packets import CONNACK, PINGRESP, PUBACK, SUBACK, Message, Reply, Will
from fogward_proto.mqtt.read_pacer import ReadPacer
from fogward_proto.runtime.sockets import open_socket

if TYPE_CHECKING:  # a link without TLS never loads it
    import ssl

_MAX_UNACKNOWLEDGED = packets.MAX_PACKET_ID  # a broker has no more packet ids than this
_READ_BYTES = 2**16  # before the loop's other work gets a turn; more than a TLS record holds
_CONNECT_TIMEOUT = 8.0
_CLOSED = "the connection closed"
# By CONNACK's return code, with the number and the words that MQTT 5 has for each.
_REFUSALS = {
    1: "[code:132] Unsupported protocol version",
    2: "[code:133] Client identifier not valid",
    3: "[code:136] Server unavailable",
    4: "[code:134] Bad user name or password",
    5: "[code:135] Not authorized",
}
_BAD_LOGIN = 4, 5

Deliver = Callable[[str, bytes | None, bool], None]


class MqttError(Exception):
    """A connection that could not be made, or that has ended."""


class MqttRefusal(MqttError):
    """A failure that trying again will not mend, as one end does not accept the other."""


class LoginRefused(MqttRefusal):
    """The broker's answer to a wrong or missing login."""


class CertificateRefused(MqttRefusal):
    """Our answer to a certificate that does not prove who the broker is."""


class MqttSession:
    """A single connection to a broker, at QoS 1. It cannot be used again once it is `closed`.

    `deliver` gets each message's topic, its payload or None if that is over the limit, and whether
    the broker had retained it, as the message is read. A queue between the two would either grow
    without bound or drop messages that were already acknowledged.

    All that is sent in one turn of the event loop goes out in one write.
    """

    def __init__(self, deliver: Deliver, client_id: str | None, will: Will | None = None) -> None:
        self.closed = asyncio.Event()
        self.on_progress: Callable[[], None] = lambda: None  # called as bytes arrive
        self.gathers = False  # whether a stream of small messages may wait a moment, to save CPU
        self._deliver, self._client_id, self._will = deliver, client_id or "", will
        self._loop = asyncio.get_running_loop()
        self._socket: socket.socket | None = None
        self._reader, self._pacer = packets.PacketReader(), ReadPacer()
        self._unsent = bytearray()
        self._is_blocked = False  # the socket has no room for what is unsent
        self._would_block: tuple[type[OSError], ...] = (BlockingIOError,)
        self._is_leaving = False
        self._numbers = count()
        self._answers: dict[tuple[int, int], Callable[[bytes], None]] = {}  # by kind and packet id
        self._unacknowledged = 0
        self._seconds_since_read = self._seconds_since_write = 0

    async def connect(
        self,
        host: str,
        port: int,
        keepalive_seconds: int,
        tls: "ssl.SSLContext | None" = None,
        username: str | None = None,
        password: str | None = None,
    ) -> None:
        """Returns once the broker has accepted the session, or raises MqttError."""
        try:
            hello = packets.connect(
                self._client_id, keepalive_seconds, self._will, username, password
            )
        except (OverflowError, UnicodeError):
            raise MqttRefusal("the login is not UTF-8 text of at most 65,535 bytes") from None
        try:
            if tls:
                self._socket = await self._open_with_tls(host, port, tls)
            else:
                self._socket = await open_socket(host, port, None, _CONNECT_TIMEOUT)
        except OSError as error:
            raise MqttError(error.strerror or str(error)) from None
        self._loop.add_reader(self._socket, self._read)
        self._send(hello)
        self._loop.call_later(1, self._keep_alive, keepalive_seconds)
        # Under TLS 1.3, a hang-up is all that a client sees of a refused certificate.
        hung_up = "the broker hung up; does it expect TLS or another key?"
        if code := (await self._answer(CONNACK, 0, hung_up))[0]:
            kind = LoginRefused if code in _BAD_LOGIN else MqttError
            raise kind(_REFUSALS.get(code, "[code:128] Unspecified error"))

    async def subscribe(self, topics: Sequence[str], optional: Sequence[str] = ()) -> list[str]:
        """Returns the topics that were refused. Raises MqttError unless they are all `optional`."""
        self._send(packets.subscribe(packet_id := self._new_packet_id(), topics))
        granted = zip(topics, await self._answer(SUBACK, packet_id), strict=False)
        refused = [topic for topic, code in granted if code >= packets.SUBSCRIPTION_REFUSED]
        if needed := [topic for topic in refused if topic not in optional]:
            raise MqttRefusal(
                f"the broker refused a subscription. Let this client read {', '.join(needed)}"
            )
        return refused

    def publish(
        self, topic: str, payload: bytes, on_acknowledged: Callable[[], None], retain: bool = False
    ) -> None:
        """Sends a message without waiting. If the session ends first, nothing is called."""
        self._send(packets.publish(packet_id := self._new_packet_id(), topic, payload, retain))
        self._answers[PUBACK, packet_id] = lambda _: on_acknowledged()

    async def publish_retained(self, topic: str, payload: bytes) -> None:
        """Sends a message for the broker to retain, and waits for the acknowledgement."""
        self._send(packets.publish(packet_id := self._new_packet_id(), topic, payload, True))
        await self._answer(PUBACK, packet_id)

    async def disconnect(self) -> None:
        """Ends the session in order, so that the broker does not publish the will."""
        self._send(packets.DISCONNECT_PACKET)
        self._is_leaving = True
        await self.closed.wait()

    def close(self) -> None:
        """Ends the session at once."""
        self.closed.set()
        self._answers.clear()
        self._unsent.clear()
        if connection := self._socket:
            self._socket = None
            self._loop.remove_reader(connection)
            self._loop.remove_writer(connection)
            connection.close()

    async def _open_with_tls(self, host: str, port: int, tls: "ssl.SSLContext") -> socket.socket:
        import ssl

        self._would_block += ssl.SSLWantReadError, ssl.SSLWantWriteError
        try:
            return await open_socket(host, port, tls, _CONNECT_TIMEOUT)
        except ssl.SSLCertVerificationError as error:
            cause = error.verify_message.removesuffix(".")
            raise CertificateRefused(f"certificate verify failed: {cause}") from None
        except (ssl.SSLError, ConnectionResetError) as error:
            cause = getattr(error, "reason", None) or "it hung up"
            raise MqttError(
                f"the TLS handshake failed ({cause}); does this port speak TLS?"
            ) from None

    async def _answer(self, kind: int, packet_id: int, problem: str = _CLOSED) -> bytes:
        """The codes in the broker's answer. Raises MqttError with `problem` if none can come."""
        answer: asyncio.Future[Any] = self._loop.create_future()
        self._answers[kind, packet_id] = answer.set_result
        closed = asyncio.create_task(self.closed.wait())
        try:
            await asyncio.wait([answer, closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            closed.cancel()
        if not answer.done():
            raise MqttError(problem)
        return bytes(answer.result())

    def _new_packet_id(self) -> int:
        packet_id = next(self._numbers) % packets.MAX_PACKET_ID + 1
        if (PUBACK, packet_id) in self._answers:  # the broker has left it unanswered all this time
            self.close()
        return packet_id

    def _read(self) -> None:
        """Takes what waits in the socket, up to about _READ_BYTES."""
        began, size, messages = self._loop.time(), 0, 0
        try:
            while self._socket and size < _READ_BYTES:
                if not (received := self._socket.recv(_READ_BYTES)):
                    raise ConnectionError(_CLOSED)
                size += len(received)
                self._seconds_since_read = 0
                self.on_progress()
                for packet in self._reader.read(received):
                    if isinstance(packet, Message):
                        messages += 1
                        self._take_message(packet)
                    else:
                        self._take_reply(packet)
            self._pacer.catch_up(began)
        except self._would_block:
            seconds = self._pacer.pause_after(messages, began) if self.gathers else 0
            if self._socket and seconds:
                self._loop.remove_reader(self._socket)
                self._loop.call_at(began + seconds, self._resume_reading)
        except OSError:
            self.close()

    def _resume_reading(self) -> None:
        if self._socket:
            self._loop.add_reader(self._socket, self._read)
            self._read()

    def _take_message(self, message: Message) -> None:
        if message.packet_id is not None:
            # Acknowledgements pile up for as long as the broker does not read them.
            self._unacknowledged = self._unacknowledged + 1 if self._unsent else 0
            if self._unacknowledged > _MAX_UNACKNOWLEDGED:
                raise ConnectionError("the broker reads no acknowledgements")
            self._send(packets.acknowledge(message.packet_id))
        try:
            topic = message.topic.decode()
        except UnicodeDecodeError:
            return
        self._deliver(topic, message.payload, message.retained)

    def _take_reply(self, reply: Reply) -> None:
        kind, body = reply
        if kind == PINGRESP:
            return
        if kind == CONNACK and len(body) == 2:
            packet_id, codes = 0, body[1:]
        elif (kind == PUBACK and len(body) == 2) or (kind == SUBACK and len(body) > 2):
            packet_id, codes = int.from_bytes(body[:2]), body[2:]
        else:
            raise ConnectionError("the broker sent a packet that was not asked for")
        if handle := self._answers.pop((kind, packet_id), None):
            handle(codes)

    def _send(self, packet: bytes) -> None:
        if self._socket and not self._is_leaving:
            if not self._unsent:
                self._loop.call_soon(self._write)
            self._unsent += packet

    def _write(self) -> None:
        if not self._socket:
            return
        try:
            while self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
                self._seconds_since_write = 0
        except self._would_block:
            self._is_blocked = True
            self._loop.add_writer(self._socket, self._write)
            return
        except OSError:
            self.close()
            return
        if self._is_leaving:
            self.close()
        elif self._is_blocked:
            self._is_blocked = False
            self._loop.remove_writer(self._socket)

    def _keep_alive(self, interval: int) -> None:
        """Runs every second. It counts its runs, as a stall of ours is not the broker's silence."""
        self._seconds_since_read += 1
        self._seconds_since_write += 1
        if self._seconds_since_read >= 2 * interval:
            self.close()
        elif interval in (self._seconds_since_read, self._seconds_since_write):
            self._send(packets.PING_PACKET)
        if self._socket:
            self._loop.call_later(1, self._keep_alive, interval)
