"""An MQTT broker inside this process, for the demo and for tests. It admits any local client."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import amqtt.broker
from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.contexts import BrokerConfig, ListenerConfig, ListenerType
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import Session

from fogward_core.errors import InputError
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.packets import MAX_PUBLISH_BYTES

_LOOPBACK = "127.0.0.1"


@asynccontextmanager
async def embedded_broker(port: int = 0) -> AsyncIterator[Broker]:
    """Runs a broker on loopback, and yields its address. Port 0 picks a free one."""
    for noisy in ("amqtt", "transitions"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    engine = _PatchedBroker(
        BrokerConfig(
            # We hold the sockets, to learn the port and to stop without waiting for clients.
            listeners={"default": ListenerConfig(type=ListenerType.EXTERNAL)},
            plugins={"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        )
    )
    clients: dict[asyncio.Task[None], asyncio.StreamWriter] = {}

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            await engine.external_connected(
                _LimitedReader(reader, writer), StreamWriterAdapter(writer), "default"
            )
        writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(serve(reader, writer))
        clients[task] = writer
        task.add_done_callback(clients.pop)

    try:
        server = await asyncio.start_server(accept, _LOOPBACK, port)
    except OSError as error:
        raise InputError(f"the broker cannot listen on port {port}: {error.strerror}") from None
    await engine.start()
    try:
        yield Broker(_LOOPBACK, server.sockets[0].getsockname()[1])
    finally:
        server.close()
        for writer in clients.values():
            writer.transport.abort()
        if clients:
            await asyncio.wait(clients, timeout=1)
        await engine.shutdown()


class _LimitedReader(StreamReaderAdapter):
    """Hangs up on a client that announces too large a packet, as Mosquitto does."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__(reader)
        self._hang_up = writer.transport.abort

    async def read(self, n: int = -1) -> bytes:
        if n > MAX_PUBLISH_BYTES:
            self._hang_up()  # which ends the read below
        return await super().read(n)


class _PatchedBroker(amqtt.broker.Broker):
    """amqtt's broker, without two faults that show when clients come and go under load.

    Both methods are private in amqtt, so its version is pinned and a test guards each.
    """

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        # amqtt greets each newcomer with what is retained for everybody else's subscriptions,
        # and drops the newcomer if someone subscribes meanwhile.
        if any(known is session for known, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)

    async def _handle_message_delivery(
        self,
        client_session: Session,
        handler: BrokerProtocolHandler,
        wait_deliver: asyncio.Future[Any],
    ) -> bool:
        # amqtt acknowledges faster than it passes on, and forgets the rest when the sender leaves.
        backlog = client_session.delivered_message_queue
        while await super()._handle_message_delivery(client_session, handler, wait_deliver):
            if backlog.empty():
                return True
            wait_deliver = asyncio.Future()
            wait_deliver.set_result(backlog.get_nowait())
        return False
