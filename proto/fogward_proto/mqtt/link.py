"""A link to an MQTT broker that reconnects unaided."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.login import BrokerLogin
from fogward_proto.mqtt.outbox import Outbox, OutgoingMessage
from fogward_proto.mqtt.packets import Will, topic_matches
from fogward_proto.mqtt.session import MqttError, MqttRefusal, MqttSession
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.topics import OFFLINE, ONLINE

log = logging.getLogger(__name__)

# Unacknowledged messages. Under overload each acknowledgement waits for seconds behind the flows
# that the broker has queued for us, and the verdicts must not wait for it.
_MAX_IN_FLIGHT = 512
_KEEPALIVE_SECONDS = 10
_CONNECT_TIMEOUT = 10.0
_RETRY_SECONDS = (0.1, 2.0)
_MAX_RETRY_SECONDS_IF_REFUSED = 20.0  # or a wrong password would look like guessing

OnMessage = Callable[[str, bytes], None]
Listener = Callable[[str, bytes, bool], None]  # it is also told whether the message was retained


@dataclass(eq=False, repr=False)
class BrokerLink:
    """A connection to a broker that reconnects by itself. Use it with `async with`.

    Its subscriptions and its outbox outlive each connection. Everything travels at QoS 1, so it
    arrives in order, and after a reconnection perhaps twice.

    Messages go to `on_message`, except that what the broker retained from before the subscription
    goes to `on_retained` if there is one. Of a message over MAX_MESSAGE_BYTES, only the topic is
    passed on, to `on_oversized`. An error in a callback fails the block. `on_problem` is told why
    there is no link, and gets an empty text once there is one. If the cause will not pass by
    itself, as with a wrong password, it goes to `on_refusal` instead, and is not logged. With a
    `status_topic`, the link keeps ONLINE or OFFLINE retained there. The broker may refuse those of
    the subscriptions that are also in `optional`.
    """

    broker: Broker
    subscriptions: Sequence[str] = ()
    on_message: OnMessage = lambda topic, payload: None
    _: KW_ONLY
    optional: Sequence[str] = ()
    on_retained: OnMessage | None = None
    on_oversized: Callable[[str], None] = lambda topic: None
    on_reconnect: Callable[[], None] = lambda: None
    on_problem: Callable[[str], None] = lambda problem: None
    on_refusal: Callable[[str], None] | None = None
    client_id: str | None = None
    status_topic: str | None = None
    gathers: bool = False  # lets a stream of small messages wait a moment, to save CPU
    outbox_bytes: int = 16 * 2**20
    flush_seconds: float = 3.0

    def __post_init__(self) -> None:
        self.connections = 0
        self._login = BrokerLogin(self.broker)
        self._outbox = Outbox(self.outbox_bytes)
        self._faults: asyncio.Queue[Exception] = asyncio.Queue()
        self._session: MqttSession | None = None
        self._subscribed = asyncio.Event()
        self._listeners: dict[str, Listener] = {}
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

    def listen(self, topic_filter: str, listener: Listener) -> None:
        """Adds an optional subscription with a handler of its own. Call it before the block."""
        self.subscriptions = [*self.subscriptions, topic_filter]
        self.optional = [*self.optional, topic_filter]
        self._listeners[topic_filter] = listener

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> bool:
        """Queues a message without waiting. Returns False if the outbox is full and it is lost."""
        return self._outbox.put(OutgoingMessage(topic, payload, retain))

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

    def _dispatch(self, topic: str, payload: bytes | None, retained: bool) -> None:
        """Calls the handler at once, because one read can bring a whole window of messages."""
        handle = self.on_retained if retained and self.on_retained else self.on_message
        listeners = (f for wanted, f in self._listeners.items() if topic_matches(wanted, topic))
        try:
            if payload is None:
                self.on_oversized(topic)
            elif listener := next(listeners, None):
                listener(topic, payload, retained)
            else:
                handle(topic, payload)
        except Exception as fault:  # noqa: BLE001 (the session would take it for a broken connection)
            self._faults.put_nowait(fault)

    async def _raise_fault(self) -> None:
        raise await self._faults.get()

    async def _stay_connected(self) -> None:
        delay, reported = _RETRY_SECONDS[0], ""
        while True:
            connections, refused = self.connections, False
            try:
                async with (
                    self._connection() as session,
                    background(self._repeat_status(session), self._send(session)),
                ):
                    await session.closed.wait()
                if self._leaving:
                    return
                problem = "the connection closed"
            except (MqttError, TimeoutError) as error:
                problem, refused = str(error) or "no answer", isinstance(error, MqttRefusal)
            if self.connections > connections:
                delay, reported = _RETRY_SECONDS[0], ""
            if refused and self.on_refusal:
                self.on_refusal(f"no link to {self.broker.url}: {problem}")
            else:
                if problem != reported:
                    log.warning("no link to %s, trying again: %s", self.broker.url, problem)
                self.on_problem(f"no link to {self.broker.url}: {problem}")
            reported = problem
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _MAX_RETRY_SECONDS_IF_REFUSED if refused else _RETRY_SECONDS[1])

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[MqttSession]:
        will = Will(self.status_topic, OFFLINE) if self.status_topic else None
        session = MqttSession(self._dispatch, self.client_id, will)
        session.gathers = self.gathers
        try:
            async with _idle_timeout(session, _CONNECT_TIMEOUT):
                await self._login.connect(session, _KEEPALIVE_SECONDS)
                if self.subscriptions:
                    for topic in await session.subscribe(self.subscriptions, self.optional):
                        log.warning("%s does not let this client read %s", self.broker.url, topic)
                await self._publish_status(session, ONLINE)
            if self.connections:
                self.on_reconnect()
            self.connections += 1
            self._session = session
            self._subscribed.set()
            self.on_problem("")
            log.info("connected to %s", self.broker.url)
            yield session
        finally:
            self._session = None
            self._subscribed.clear()
            self._outbox.rewind()
            session.close()

    async def _send(self, session: MqttSession) -> None:
        window = asyncio.Semaphore(_MAX_IN_FLIGHT)

        def acknowledged(message: OutgoingMessage) -> None:
            self._outbox.acknowledge(message)
            window.release()

        while await window.acquire():
            message = await self._outbox.take()
            done = partial(acknowledged, message)
            session.publish(message.topic, message.payload, done, message.retain)

    async def _publish_status(self, session: MqttSession, status: bytes) -> None:
        if self.status_topic:
            await session.publish_retained(self.status_topic, status)

    async def _repeat_status(self, session: MqttSession) -> None:
        """Says ONLINE now and then, as a broker silently drops messages to a slow subscriber."""
        # The error must not reach a task group that is closing: its owner would stay marked as
        # cancelled, and on Python 3.11.2 the next timeout would then end it without a word.
        with suppress(MqttError):
            while self.status_topic:
                await asyncio.sleep(_KEEPALIVE_SECONDS)
                if not self._leaving:
                    await self._publish_status(session, ONLINE)

    async def _flush_and_disconnect(self) -> None:
        with suppress(TimeoutError, MqttError):
            async with asyncio.timeout(self.flush_seconds):
                await self._outbox.empty.wait()
                if session := self._session:
                    self._leaving = True
                    await self._publish_status(session, OFFLINE)
                    await session.disconnect()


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
