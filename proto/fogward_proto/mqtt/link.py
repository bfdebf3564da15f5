"""A link to an MQTT broker that reconnects unaided."""

import asyncio
import logging
import math
import random
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

import aiomqtt

from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.codec import MAX_MESSAGE_BYTES
from fogward_proto.mqtt.outbox import Outbox, OutgoingMessage
from fogward_proto.mqtt.session import MqttSession
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.topics import OFFLINE, ONLINE

log = logging.getLogger(__name__)
_client_log = logging.getLogger(f"{__name__}.client")
_client_log.setLevel(logging.CRITICAL)  # it repeats, at every attempt, what the link says once

# Unacknowledged messages. Under overload each acknowledgement waits for seconds behind the flows
# that the broker has queued for us, and the verdicts must not wait for it.
_MAX_IN_FLIGHT = 512
_KEEPALIVE_SECONDS = 10
_CONNECT_TIMEOUT = 10.0
_RETRY_SECONDS = (0.1, 2.0)

OnMessage = Callable[[str, bytes], None]


class BrokerLink:
    """Subscriptions and an outbox that outlive connections. Use it with `async with`.

    Everything travels at QoS 1: in order, and after a reconnection perhaps twice. What the broker
    retained from before a subscription goes to `on_retained` if there is one, else to `on_message`.
    Of a message over MAX_MESSAGE_BYTES, only the topic is passed on, to `on_oversized`.
    `on_problem` hears why there is no link, and an empty text once there is one.
    With a `status_topic`, the link keeps ONLINE or OFFLINE retained there.
    """

    def __init__(
        self,
        broker: Broker,
        subscriptions: Sequence[str] = (),
        on_message: OnMessage = lambda topic, payload: None,
        *,
        on_retained: OnMessage | None = None,
        on_oversized: Callable[[str], None] = lambda topic: None,
        on_reconnect: Callable[[], None] = lambda: None,
        on_problem: Callable[[str], None] = lambda problem: None,
        client_id: str | None = None,
        status_topic: str | None = None,
        outbox_bytes: int = 16 * 2**20,
        flush_seconds: float = 3.0,
    ) -> None:
        self.broker = broker
        self.connections = 0
        self._subscriptions = subscriptions
        self._on_message = on_message
        self._on_retained = on_retained or on_message
        self._on_oversized = on_oversized
        self._on_reconnect = on_reconnect
        self._on_problem = on_problem
        self._client_id = client_id
        self._status_topic = status_topic
        self._flush_seconds = flush_seconds
        self._tls = broker.tls_context()
        self._outbox = Outbox(outbox_bytes)
        self._faults: asyncio.Queue[Exception] = asyncio.Queue()
        self._session: MqttSession | None = None
        self._subscribed = asyncio.Event()
        self._leaving = False
        self._stack = AsyncExitStack()

    @property
    def connected(self) -> bool:
        """Whether the link is connected and subscribed."""
        return self._subscribed.is_set()

    @property
    def pending(self) -> int:
        """Messages that the broker has yet to acknowledge."""
        return len(self._outbox)

    @property
    def lost(self) -> int:
        """Messages that found the outbox full, or were still in it at the stop."""
        return self._outbox.lost

    async def wait_connected(self) -> None:
        await self._subscribed.wait()

    def publish(self, topic: str, payload: bytes) -> bool:
        """Never waits. False if the outbox is full, and the message is lost."""
        return self._outbox.put(OutgoingMessage(topic, payload))

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(
            background(self._stay_connected(), self._raise_fault())
        )
        self._stack.push_async_callback(self._flush_and_disconnect)
        return self

    async def __aexit__(self, *failure: Any) -> None:
        await self._stack.__aexit__(*failure)
        if self.pending:
            log.warning("%d messages never reached %s", self.pending, self.broker.url)
            self._outbox.lost += self.pending

    def _dispatch(self, topic: str, payload: bytes, retained: bool) -> None:
        """At once, as one read can bring a message for each that is unacknowledged."""
        handle = self._on_retained if retained else self._on_message
        try:
            if len(payload) > MAX_MESSAGE_BYTES:
                self._on_oversized(topic)
            else:
                handle(topic, payload)
        except Exception as fault:  # noqa: BLE001 (aiomqtt would take it for a broken connection)
            self._faults.put_nowait(fault)

    async def _raise_fault(self) -> None:
        raise await self._faults.get()

    async def _stay_connected(self) -> None:
        delay, reported = _RETRY_SECONDS[0], ""
        while True:
            connections = self.connections
            try:
                async with (
                    self._connection() as session,
                    background(self._repeat_status(session), self._send(session)),
                ):
                    await session.closed.wait()
                if self._leaving:
                    return
                problem = "the connection closed"
            except (aiomqtt.MqttError, TimeoutError) as error:
                problem = str(error) or "no answer"
            if self.connections > connections:
                delay, reported = _RETRY_SECONDS[0], ""
            if problem != reported:
                log.warning("no link to %s, trying again: %s", self.broker.url, problem)
                reported = problem
            self._on_problem(f"no link to {self.broker.url}: {problem}")
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _RETRY_SECONDS[1])

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[MqttSession]:
        status = self._status_topic
        session = MqttSession(
            self._dispatch,
            hostname=self.broker.host,
            port=self.broker.port,
            identifier=self._client_id,
            tls_context=self._tls,
            will=aiomqtt.Will(status, OFFLINE, qos=1, retain=True) if status else None,
            max_inflight_messages=_MAX_IN_FLIGHT,
            keepalive=_KEEPALIVE_SECONDS,
            timeout=math.inf,  # aiomqtt's timeouts can swallow a cancellation on Python 3.11
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_client_log,
        )
        try:
            async with _idle_timeout(session, _CONNECT_TIMEOUT):
                await session.__aenter__()
                await self._subscribe(session)
            if self.connections:
                self._on_reconnect()
            self.connections += 1
            self._session = session
            self._subscribed.set()
            self._on_problem("")
            log.info("connected to %s", self.broker.url)
            yield session
        finally:
            self._session = None
            self._subscribed.clear()
            self._outbox.rewind()
            await session.close()

    async def _subscribe(self, session: MqttSession) -> None:
        if self._subscriptions:
            granted = await session.subscribe([(topic, 1) for topic in self._subscriptions])
            if any(getattr(code, "is_failure", False) for code in granted):
                raise aiomqtt.MqttError("the broker refused a subscription")
        if self._status_topic:
            await session.publish(self._status_topic, ONLINE, qos=1, retain=True)

    async def _send(self, session: MqttSession) -> None:
        window, under_way = asyncio.Semaphore(_MAX_IN_FLIGHT), set[asyncio.Task[None]]()

        async def deliver(message: OutgoingMessage) -> None:
            async with _ending_on_error(session):
                await session.publish(message.topic, message.payload, qos=1)
                self._outbox.acknowledge(message)
                window.release()

        def done(task: asyncio.Task[None]) -> None:
            under_way.discard(task)
            if not task.cancelled() and isinstance(fault := task.exception(), Exception):
                self._faults.put_nowait(fault)

        try:
            while await window.acquire():
                under_way.add(task := asyncio.create_task(deliver(await self._outbox.take())))
                task.add_done_callback(done)
        finally:
            for task in under_way:
                task.cancel()

    async def _repeat_status(self, session: MqttSession) -> None:
        """A broker drops what a slow subscriber has no room for, and tells nobody."""
        async with _ending_on_error(session):
            while self._status_topic:
                await asyncio.sleep(_KEEPALIVE_SECONDS)
                if not self._leaving:
                    await session.publish(self._status_topic, ONLINE, qos=1, retain=True)

    async def _flush_and_disconnect(self) -> None:
        with suppress(TimeoutError, aiomqtt.MqttError):
            async with asyncio.timeout(self._flush_seconds):
                await self._outbox.empty.wait()
                if session := self._session:
                    self._leaving = True
                    if self._status_topic:
                        await session.publish(self._status_topic, OFFLINE, qos=1, retain=True)
                    await session.__aexit__(None, None, None)


@asynccontextmanager
async def _idle_timeout(session: MqttSession, seconds: float) -> AsyncIterator[None]:
    """Times out only on silence, as an answer may wait behind a large retained message."""
    async with asyncio.timeout(seconds) as timeout:

        def postpone() -> None:
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + seconds)

        before, session.on_progress = session.on_progress, postpone
        try:
            yield
        finally:
            session.on_progress = before


@asynccontextmanager
async def _ending_on_error(session: MqttSession) -> AsyncIterator[None]:
    """The error must not reach a task group that is closing: its owner would stay marked as
    cancelled, and on Python 3.11.2 the next timeout would then end it without a word.
    """
    try:
        yield
    except aiomqtt.MqttError:
        session.closed.set()
