import asyncio
import logging
import socket
import threading
from contextlib import AsyncExitStack

import pytest

from fogward_core.errors import InputError
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.runtime.topics import ANY_NODE, Topics
from tests.waiting import free_port, in_event_loop, until


@pytest.fixture(autouse=True)
def no_stray_errors(caplog):
    yield
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.ERROR] == []


def listener(broker, *topics, **options):
    heard = []
    return BrokerLink(broker, topics, lambda *message: heard.append(message), **options), heard


@pytest.mark.parametrize(
    ("url", "host", "port"),
    [
        ("mqtt://broker", "broker", 1883),
        ("mqtt://127.0.0.1:1/", "127.0.0.1", 1),
        ("mqtt://[::1]", "::1", 1883),
        ("mqtt://[::1]:2", "::1", 2),
    ],
)
def test_urls(url, host, port):
    assert Broker.parse(url) == Broker(host, port)


@pytest.mark.parametrize(
    "url",
    ["", "host:1883", "http://h", "mqtt://", "mqtt://h:0", "mqtt://h:70000", "mqtt://a..b"],
)
def test_bad_urls(url):
    with pytest.raises(InputError, match="mqtt://host"):
        Broker.parse(url)


def test_a_password_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(InputError) as refusal:
        Broker.parse("mqtt://me:hunter2@host")
    assert "hunter2" not in str(refusal.value)


def test_tls_needs_keys():
    with pytest.raises(InputError, match="fogward init"):
        Broker.parse("mqtts://broker")


@pytest.mark.parametrize("name", ["", "#", "a/b", "..", "Node", "a\n", "-a", "a" * 64, "nöde"])
def test_a_name_that_is_not_plain_text_makes_no_topic(name):
    with pytest.raises(InputError):
        Topics(name)


@in_event_loop
async def test_nine_clients_lose_and_reorder_nothing():
    nodes = [Topics(f"node-{n}") for n in range(8)]
    payloads = [number.to_bytes(2) * 1000 for number in range(150)]

    def echo(broker, topics):
        def answer(_, payload):
            link.publish(topics.verdicts, payload)

        link = BrokerLink(broker, [topics.flows], answer, status_topic=topics.status)
        return link

    async with embedded_broker() as broker, AsyncExitStack() as stack:
        sender, heard = listener(broker, Topics(ANY_NODE).verdicts)
        links = [sender, *(echo(broker, topics) for topics in nodes)]
        for link in links:
            await stack.enter_async_context(link)
        await until(lambda: all(link.connected for link in links))
        for payload in payloads:
            for topics in nodes:
                sender.publish(topics.flows, payload)
        await until(lambda: len(heard) == 8 * len(payloads))

    for topics in nodes:
        assert [payload for topic, payload in heard if topic == topics.verdicts] == payloads
    assert [(link.connections, link.lost) for link in links] == [(1, 0)] * 9


@in_event_loop
async def test_the_link_outlives_a_broker_that_starts_late_and_restarts():
    port = free_port()
    link, heard = listener(Broker("127.0.0.1", port), "t")
    async with link:
        for life in (b"first", b"second"):
            link.publish("t", life)
            async with embedded_broker(port):
                await until(lambda life=life: ("t", life) in heard and not link.pending)
            await until(lambda: not link.connected)
    assert heard == [("t", b"first"), ("t", b"second")]
    assert link.connections == 2


@in_event_loop
async def test_a_clean_stop_flushes_and_says_offline():
    async with embedded_broker() as broker:
        watcher, heard = listener(broker, "t", "status")
        async with watcher:
            await watcher.wait_connected()
            async with BrokerLink(broker, status_topic="status") as link:
                for number in range(200):
                    link.publish("t", b"%d" % number)
            await until(lambda: ("status", b"offline") in heard)
    sent = [("t", b"%d" % number) for number in range(200)]
    assert heard == [("status", b"online"), *sent, ("status", b"offline")]


@in_event_loop
async def test_retained_messages_reach_only_their_subscribers_and_are_told_apart():
    retained = []
    async with (
        embedded_broker() as broker,
        BrokerLink(broker, ["status"], status_topic="status") as link,
    ):
        await link.wait_connected()
        late, live = listener(broker, "status", on_retained=lambda *m: retained.append(m))
        other, overheard = listener(broker, "t")
        async with late, other:
            await other.wait_connected()
            other.publish("t", b"own")
            await until(lambda: retained and overheard)
    assert (retained, live, overheard) == ([("status", b"online")], [], [("t", b"own")])


@in_event_loop
async def test_what_never_reaches_the_broker_is_counted():
    link = BrokerLink(Broker("127.0.0.1", free_port()), outbox_bytes=3000, flush_seconds=0.05)
    async with link:
        assert [link.publish("t", bytes(1000)) for _ in range(5)] == [True] * 2 + [False] * 3
        assert (link.pending, link.lost) == (2, 3)
    assert link.lost == 5


@in_event_loop
async def test_a_silent_broker_does_not_hold_up_the_stop_or_keep_the_socket(monkeypatch):
    monkeypatch.setattr("fogward_proto.mqtt.link._CONNECT_TIMEOUT", 3600)  # it would close it too
    monkeypatch.setattr("fogward_proto.mqtt.link._KEEPALIVE_SECONDS", 3600)
    accepted = asyncio.Queue()
    async with await asyncio.start_server(
        lambda *ends: accepted.put_nowait(ends), "127.0.0.1"
    ) as s:
        async with BrokerLink(Broker(*s.sockets[0].getsockname())):
            reader, writer = await accepted.get()
            await reader.readuntil(b"MQTT")
        await reader.read()
        assert reader.at_eof()
        writer.close()


@in_event_loop
async def test_late_acknowledgements_do_not_hold_up_what_is_sent():
    async def never_acknowledge(reader, writer):
        await reader.readuntil(b"MQTT")
        writer.write(b"\x20\x02\x00\x00")  # CONNACK
        await reader.readuntil(b"number 399")
        heard_all.set()
        writer.close()

    heard_all = asyncio.Event()
    async with (
        await asyncio.start_server(never_acknowledge, "127.0.0.1") as server,
        BrokerLink(Broker(*server.sockets[0].getsockname()), flush_seconds=0) as link,
    ):
        for number in range(400):
            link.publish("t", b"number %d" % number)
        await heard_all.wait()
        assert link.pending == 400


@in_event_loop
async def test_a_failing_callback_fails_the_block():
    async with embedded_broker() as broker:
        with pytest.raises(ZeroDivisionError):
            async with BrokerLink(broker, ["t"], lambda *_: 1 / 0, flush_seconds=0.05) as link:
                link.publish("t", b"")
                await asyncio.Future()


@in_event_loop
async def test_a_message_that_can_never_be_sent_fails_the_block():
    async with embedded_broker() as broker:
        with pytest.raises(ValueError, match="wildcard"):
            async with BrokerLink(broker, flush_seconds=0.05) as link:
                link.publish("t/#", b"")
                await asyncio.Future()


@in_event_loop
async def test_a_taken_port_is_refused_by_number():
    async with embedded_broker() as broker:
        with pytest.raises(InputError, match=str(broker.port)):
            async with embedded_broker(broker.port):
                pass


def test_a_stuck_name_lookup_does_not_hold_up_the_exit(monkeypatch):
    asked, released, answered = threading.Event(), threading.Event(), threading.Event()

    def look_up(*arguments, **options):
        asked.set()
        released.wait(10)
        answered.set()
        raise socket.gaierror("the resolver is down")

    async def start_and_stop():
        async with BrokerLink(Broker("localhost", free_port())):
            await until(asked.is_set)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    asyncio.run(start_and_stop())
    assert not answered.is_set()
    released.set()


@in_event_loop
async def test_a_send_that_fails_as_the_connection_closes_leaves_no_task_half_cancelled():
    """Debian 12's Python takes such a task's next timeout for a cancellation."""
    port = free_port()
    async with embedded_broker(port), BrokerLink(Broker("127.0.0.1", port)) as link:
        await link.wait_connected()
        await asyncio.sleep(0.05)  # the sender now waits for a message
        link.publish("topic", b"last words")
        link._session.close()  # as when a keepalive goes unanswered
        await until(lambda: link.connections == 2 and not link.pending)
        assert [task for task in asyncio.all_tasks() if task.cancelling()] == []


@in_event_loop
async def test_a_wrong_status_is_put_right(monkeypatch):
    monkeypatch.setattr("fogward_proto.mqtt.link._KEEPALIVE_SECONDS", 1)
    broker = Broker("127.0.0.1", free_port())
    watcher, heard = listener(broker, "status")
    async with embedded_broker(broker.port), watcher, BrokerLink(broker, status_topic="status"):
        await until(lambda: heard)
        watcher.publish("status", b"offline")
        await until(lambda: ("status", b"offline") in heard and heard[-1][1] == b"online")
