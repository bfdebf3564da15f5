import asyncio
import getpass
import json
import random
import shutil
import subprocess

import pytest

from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.pki.identity import Identity
from fogward_proto.runtime.topics import Topics
from tests.waiting import free_port, in_event_loop, until

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
TOPICS = Topics("node-1")
FLOW = '{"id": 7, "src": "192.168.1.5", "dst": "192.0.2.1", "protocol": "tcp", "dst_port": 443}'


@pytest.fixture
def port(keys, tmp_path):
    if not (MOSQUITTO and shutil.which("mosquitto_pub")):
        pytest.skip("needs Mosquitto: apt-get install mosquitto mosquitto-clients")
    port, home = free_port(), keys / "broker"
    (tmp_path / "mosquitto.conf").write_text(
        f"user {getpass.getuser()}\n"
        f"acl_file {home}/acl\n"
        f"listener {port} 127.0.0.1\n"
        f"cafile {home}/ca.pem\ncertfile {home}/cert.pem\nkeyfile {home}/key.pem\n"
        "require_certificate true\nuse_identity_as_username true\n"
        "use_username_as_clientid true\nset_tcp_nodelay true\n"
    )
    with subprocess.Popen([MOSQUITTO, "-c", tmp_path / "mosquitto.conf"]) as broker:
        yield port
        broker.kill()


async def mosquitto_pub(port, home, topic, *message):
    tls = "--cafile", home / "ca.pem", "--cert", home / "cert.pem", "--key", home / "key.pem"
    arguments = "-h", "localhost", "-p", str(port), "-q", "1", "-t", topic, *message
    process = await asyncio.create_subprocess_exec("mosquitto_pub", *tls, *arguments)
    assert await process.wait() == 0


@in_event_loop
async def test_mosquitto_pub_feeds_an_agent_and_the_acl_keeps_nodes_apart(start_agent, keys, port):
    def listener(name):
        heard, broker = [], Broker("localhost", port, Identity.load(keys / name))
        return BrokerLink(broker, ["fogward/#"], lambda *message: heard.append(message)), heard

    (operator, told), (neighbour, overheard) = listener("operator"), listener("node-2")
    agent = await start_agent(keys=keys / "node-1", broker=f"mqtts://localhost:{port}").ready()
    async with operator, neighbour:
        await until(lambda: operator.connected and neighbour.connected)
        await mosquitto_pub(port, keys / "generator", TOPICS.flows_json, "-m", FLOW)
        for topic in (*TOPICS.inputs, *TOPICS.outputs):
            neighbour.publish(topic, b'{"id": 7, "attack": true}')
        operator.publish(TOPICS.sanctions, b"{}")
        await until(lambda: not neighbour.pending and not operator.pending)

        feedback = '{"id": "7", "attack": false}'
        await mosquitto_pub(port, keys / "generator", TOPICS.feedback_json, "-m", feedback)
        await agent.reaches("labels_total{outcome=learned,teacher=feedback}", 1)
        assert agent.metrics("messages") == {
            "messages_received_total{kind=flows_json}": 1,
            "messages_received_total{kind=feedback_json}": 1,
        }
        assert await agent.stop() == 0
        operator.publish(Topics("node-2").flows, b"its own")
        await until(lambda: overheard and (TOPICS.status, b"offline") in told)

    assert overheard == [(Topics("node-2").flows, b"its own")]
    assert [topic for topic, _ in told] == [TOPICS.status, TOPICS.verdicts_json, TOPICS.status]
    assert [verdict["id"] for verdict in json.loads(told[1][1])] == ["7"]


@in_event_loop
async def test_an_oversized_retained_message_is_refused_and_the_next_judged(
    start_agent, keys, port, tmp_path
):
    (tmp_path / "large").write_bytes(bytes(10_000_000))
    await mosquitto_pub(port, keys / "generator", TOPICS.flows, "-r", "-f", tmp_path / "large")
    agent = await start_agent(keys=keys / "node-1", broker=f"mqtts://localhost:{port}").ready()
    await mosquitto_pub(port, keys / "generator", TOPICS.flows_json, "-m", FLOW)
    await agent.reaches("flows_judged_total", 1)
    assert agent.metrics("messages_refused") == {
        "messages_refused_total{kind=flows,reason=invalid}": 1
    }
    assert agent.metric("broker_reconnects_total") == 0


@in_event_loop
async def test_each_end_refuses_a_certificate_that_is_not_for_it(
    keys, foreign_keys, port, tmp_path, caplog
):
    trusting_stranger = shutil.copytree(foreign_keys / "node-1", tmp_path / "stranger")
    stranger = Identity.load(trusting_stranger)
    shutil.copy(keys / "ca" / "ca.pem", trusting_stranger)
    ours = Identity.load(keys / "node-1")
    async with BrokerLink(Broker("localhost", port, ours)) as link:
        await link.wait_connected()

    for broker, complaint in (
        (Broker("localhost", port, Identity.load(foreign_keys / "node-1")), "verify failed"),
        (Broker("127.0.0.1", port, ours), "not valid for '127.0.0.1'"),
        (Broker("localhost", port, stranger), "no link to mqtts"),
        (Broker("localhost", port), "does it expect TLS"),
    ):
        caplog.clear()
        async with BrokerLink(broker) as link:
            await until(lambda complaint=complaint: complaint in caplog.text)
        assert link.connections == 0


@in_event_loop
async def test_more_than_a_socket_holds_arrives_whole_and_in_order_under_tls(keys, port):
    def broker(holder):
        return Broker("localhost", port, Identity.load(keys / holder))

    sizes, heard = [*[3_000_000] * 4, *range(0, 20_000, 41)], []
    sent = list(map(random.Random(0).randbytes, sizes))
    async with (
        BrokerLink(broker("node-1"), [TOPICS.flows], lambda _, it: heard.append(it)) as node,
        BrokerLink(broker("generator"), outbox_bytes=2**25) as sender,
    ):
        await until(lambda: node.connected and sender.connected)
        assert all(sender.publish(TOPICS.flows, each) for each in sent)
        await until(lambda: len(heard) == len(sent) and not sender.pending)
    assert bool(heard == sent) and (node.connections, sender.connections) == (1, 1)
