"""Guards for the private methods of amqtt that the embedded broker overrides.

Each case runs with the override and without it. If the fault no longer shows without it, amqtt
has changed, and the override can probably go.
"""

import asyncio

import amqtt.broker
import pytest

from fogward_proto.mqtt.embedded_broker import _PatchedBroker, embedded_broker
from fogward_proto.mqtt.link import BrokerLink
from tests.waiting import in_event_loop, until

RETAINED, DELIVERY = "_publish_retained_messages_for_subscription", "_handle_message_delivery"


@pytest.mark.parametrize("patched", [True, False])
@in_event_loop
async def test_a_new_client_gets_nothing_that_is_retained_for_others(monkeypatch, patched):
    if not patched:
        monkeypatch.setattr(_PatchedBroker, RETAINED, getattr(amqtt.broker.Broker, RETAINED))
    heard = []
    async with embedded_broker() as broker, BrokerLink(broker, ["s"], status_topic="s") as first:
        await first.wait_connected()
        async with BrokerLink(broker, ["t"], lambda topic, _: heard.append(topic)) as second:
            second.publish("t", b"")
            await until(lambda: "t" in heard)
    assert (heard == ["t"]) is patched


@pytest.mark.parametrize("patched", [True, False])
@in_event_loop
async def test_what_a_client_sent_just_before_it_left_is_passed_on(monkeypatch, patched):
    if not patched:
        monkeypatch.setattr(_PatchedBroker, DELIVERY, getattr(amqtt.broker.Broker, DELIVERY))
    heard = []
    async with (
        embedded_broker() as broker,
        BrokerLink(broker, ["t"], lambda _, payload: heard.append(payload)) as watcher,
    ):
        await watcher.wait_connected()
        reader, writer = await asyncio.open_connection(broker.host, broker.port)
        writer.write(b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01a")  # CONNECT
        await reader.readexactly(4)
        writer.write(b"\x30\x04\0\x01tx" * 200 + b"\xe0\0")  # PUBLISH, and then DISCONNECT
        await reader.read()
        writer.close()
        watcher.publish("t", b"end")
        await until(lambda: b"end" in heard)
    assert (heard.count(b"x") == 200) is patched
