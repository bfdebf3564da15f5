"""One connection to an MQTT broker: paho's client, driven by the asyncio event loop."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from fogward_proto.mqtt.packet_limit import PacketLimit

_MAX_UNACKNOWLEDGED = 65_535  # a broker has no more packet ids than this
_CLOSED = "the connection closed"
_BAD_LOGIN = 134, 135  # "Bad user name or password" and "Not authorized"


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

    `deliver` gets each message's topic and payload, and whether the broker had retained it, as the
    message is read. A queue between the two would either grow without bound or drop messages that
    were already acknowledged. Configure `client` (TLS, a will) before `connect`.

    paho has no public hook for the size of a packet, so `PacketLimit` wraps its `_sock_recv`.
    That is the only private name in use, and a test guards it.
    """

    def __init__(self, deliver: Callable[[str, bytes, bool], None], client_id: str | None) -> None:
        self.closed = asyncio.Event()
        self.on_progress: Callable[[], None] = lambda: None  # called as bytes arrive
        self.client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False
        )
        self._deliver = deliver
        self._loop = asyncio.get_running_loop()
        self._socket: Any = None
        self._answers: dict[tuple[str, int | None], Callable[[Any], None]] = {}  # by kind and id
        self._unacknowledged = 0
        self._limit = PacketLimit(client._sock_recv)
        client._sock_recv = self._receive  # type: ignore[method-assign, assignment]
        client.on_connect = lambda _, __, flags, code, *rest: self._on_answer("connack", 0, code)
        client.on_subscribe = lambda _, __, mid, codes, *rest: self._on_answer("suback", mid, codes)
        client.on_publish = lambda _, __, mid, *rest: self._on_answer("puback", mid, None)
        client.on_message = self._on_message
        # With this set, paho only queues what it sends, so an abandoned attempt sends nothing.
        client.on_socket_register_write = lambda *_: self._watch_for_writing(True)
        client.on_socket_unregister_write = lambda *_: self._watch_for_writing(False)

    async def connect(self, host: str, port: int, keepalive_seconds: int) -> None:
        """Returns once the broker has accepted the session, or raises MqttError."""
        try:
            self._socket = await self._open_socket(host, port, keepalive_seconds)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except ssl.SSLCertVerificationError as error:
            cause = error.verify_message.removesuffix(".")
            raise CertificateRefused(f"certificate verify failed: {cause}") from None
        except (ssl.SSLError, ConnectionResetError) as error:
            cause = getattr(error, "reason", None) or "it hung up"
            raise MqttError(
                f"the TLS handshake failed ({cause}); does this port speak TLS?"
            ) from None
        except OSError as error:
            raise MqttError(error.strerror or str(error)) from None
        self.client.on_socket_close = lambda *_: self.close()
        self._loop.add_reader(self._socket, self._read)
        self._watch_for_writing(True)
        self._keep_alive()
        # Under TLS 1.3, a hang-up is all that a client sees of a refused certificate.
        hung_up = "the broker hung up; does it expect TLS or another key?"
        code = await self._answer("connack", 0, hung_up)
        if code.is_failure:
            kind = LoginRefused if code.value in _BAD_LOGIN else MqttError
            raise kind(f"[code:{code.value}] {code}")

    async def subscribe(self, topics: Sequence[str], optional: Sequence[str] = ()) -> list[str]:
        """Returns the topics that were refused. Raises MqttError unless they are all `optional`."""
        _, packet_id = self.client.subscribe([(topic, 1) for topic in topics])
        granted: list[ReasonCode] = await self._answer("suback", packet_id)
        refused = [topic for topic, code in zip(topics, granted, strict=False) if code.is_failure]
        if needed := [topic for topic in refused if topic not in optional]:
            raise MqttRefusal(
                f"the broker refused a subscription. Let this client read {', '.join(needed)}"
            )
        return refused

    def publish(
        self, topic: str, payload: bytes, on_acknowledged: Callable[[], None], retain: bool = False
    ) -> None:
        """Sends a message without waiting. If the session ends first, nothing is called."""
        packet_id = self._publish(topic, payload, retain)
        self._answers["puback", packet_id] = lambda _: on_acknowledged()

    async def publish_retained(self, topic: str, payload: bytes) -> None:
        """Sends a message for the broker to retain, and waits for the acknowledgement."""
        await self._answer("puback", self._publish(topic, payload, retain=True))

    async def disconnect(self) -> None:
        """Ends the session in order, so that the broker does not publish the will."""
        self.client.disconnect()
        await self.closed.wait()

    def close(self) -> None:
        """Ends the session at once."""
        self.closed.set()
        self._answers.clear()
        if connection := self._socket:
            self._socket = None
            self._loop.remove_reader(connection)
            self._loop.remove_writer(connection)
            connection.close()

    async def _open_socket(self, host: str, port: int, keepalive_seconds: int) -> Any:
        """Connects in a daemon thread: nothing interrupts a name lookup, and asyncio would wait
        for one of its own threads at the exit.
        """
        opened = Future[Any]()
        opened.set_running_or_notify_cancel()

        def open_socket() -> None:
            try:
                self.client.connect(host, port, keepalive_seconds)
                opened.set_result(self.client.socket())
            except Exception as error:  # noqa: BLE001 (raised again in the task that waits)
                opened.set_exception(error)

        threading.Thread(target=open_socket, name="mqtt-connect", daemon=True).start()
        try:
            return await asyncio.wrap_future(opened)
        except asyncio.CancelledError:
            opened.add_done_callback(lambda _: opened.exception() or opened.result().close())
            raise

    async def _answer(self, kind: str, packet_id: int | None, problem: str = _CLOSED) -> Any:
        """The broker's answer to a packet. Raises MqttError with `problem` if none can come."""
        answer = self._loop.create_future()
        self._answers[kind, packet_id] = answer.set_result
        closed = asyncio.create_task(self.closed.wait())
        try:
            await asyncio.wait([answer, closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            closed.cancel()
        if not answer.done():
            raise MqttError(problem)
        return answer.result()

    def _publish(self, topic: str, payload: bytes, retain: bool) -> int:
        sent = self.client.publish(topic, payload, qos=1, retain=retain)
        if sent.rc:  # the socket is gone, or the broker never freed this packet id
            self.close()
        return sent.mid

    def _on_answer(self, kind: str, packet_id: int, answer: object) -> None:
        if handle := self._answers.pop((kind, packet_id), None):
            handle(answer)

    def _on_message(self, client: Client, _: object, message: MQTTMessage) -> None:
        # Acknowledgements pile up in paho for as long as the broker does not read them.
        self._unacknowledged = self._unacknowledged + message.qos if client.want_write() else 0
        if self._unacknowledged > _MAX_UNACKNOWLEDGED:
            self.close()
        try:
            topic = message.topic
        except UnicodeDecodeError:
            return
        self._deliver(topic, bytes(message.payload), bool(message.retain))

    def _receive(self, size: int) -> bytes:
        part = self._limit.recv(size)
        self.on_progress()
        return part

    def _read(self) -> None:
        try:
            self.client.loop_read()
            # TLS may hold decrypted bytes, of which the socket gives no sign.
            while isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
                self.client.loop_read()
        except Exception:  # noqa: BLE001 (paho raises all kinds of errors on a malformed packet)
            self.close()

    def _watch_for_writing(self, wanted: bool) -> None:
        if self._socket and wanted:
            self._loop.add_writer(self._socket, self.client.loop_write)
        elif self._socket:
            self._loop.remove_writer(self._socket)

    def _keep_alive(self) -> None:
        if self._socket:
            self._loop.call_later(1, self._keep_alive)
            self.client.loop_misc()
