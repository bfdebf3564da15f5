"""An operator rolls back real agents, which observe."""

import asyncio
import itertools
import signal

import pytest

from fogward_agent.control import client
from fogward_core.errors import InputError
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.harness import SCAN_IS_BENIGN, Teacher, all_ready, ask, prose, run, scan
from tests.flows import flows
from tests.waiting import free_port, in_event_loop

_hosts = itertools.count(1)


@pytest.fixture
def start_pair(start_agent, keys):
    def start(broker, detector):
        listen = {name: f"127.0.0.1:{free_port()}" for name in ("node-1", "node-2")}
        both = {"broker": broker.url, "gossip_interval": 0.1, "detector": detector}
        agents = (
            start_agent(
                name,
                keys=keys / name,
                gossip_listen=listen[name],
                peers=f"{other}@{listen[other]}",
                **both,
            )
            for name, other in itertools.permutations(listen)
        )
        return all_ready(*agents)

    return start


def new_host():
    number = next(_hosts)
    return number, f"10.1.{number // 250}.{number % 250 + 1}"


def a_scan():
    number, host = new_host()
    return scan(300 * number, 300, host)


def a_chat():
    """Harmless, and so unlike the prior's flows that no test catches a lie about it."""
    number, host = new_host()
    return flows(40, src=host, at=100 * number, gap=1, dst_port=6667)


async def stops(traffic, teacher, agent):
    """None if it is in two minds."""
    share = ((await teacher.judge(agent, batch := traffic())).action[len(batch) // 3 :] > 0).mean()
    return None if 0.2 < share < 0.8 else bool(share > 0.5)


async def come_to(stopping, traffic, teacher, *agents):
    for agent in agents:
        while await stops(traffic, teacher, agent) is not stopping:
            assert agent.process.poll() is None
            await asyncio.sleep(0.2)


def order(agent, **terms):
    """Quicker than the command."""
    return client.ask(client.LocalAgent(agent.state_dir), "Rollback", wire.RollbackRequest(**terms))


@pytest.mark.parametrize("detector", ["pooled", "svm"])
@in_event_loop
async def test_bad_labels_are_taken_back_here_and_at_a_peer(start_pair, detector):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        first, second = await start_pair(broker, detector)
        await come_to(False, a_chat, teacher, first, second)
        await teacher.teach(first, a_chat(), attack=True)
        await come_to(True, a_chat, teacher, first, second)
        assert "0 - 40 before any label" in prose(await run(first, "rollback"))

        told = prose(await run(first, "rollback", "--to", "1h"))
        assert "takes back 40 labels" in told and "`fogward rollback --to 1`" in told
        assert ("will teach it back" in told) == (detector == "svm")
        await come_to(False, a_chat, teacher, first, second)

        await first.stop(signal.SIGKILL)
        await first.start().ready()
        assert await stops(a_chat, teacher, first) is False
        undone = await order(first, id=1)
        assert (undone["checkpoint"]["labels_withdrawn"], undone["undo"]) == (40, 0)
        await come_to(True, a_chat, teacher, first, second)


@in_event_loop
async def test_a_signed_correction_leaves_the_peers_only_by_a_new_signature(start_pair, keys):
    operator = "--keys", keys / "operator"
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        first, second = await start_pair(broker, "pooled")
        await teacher.judge(first, scan(0, 300))
        await run(first, *SCAN_IS_BENIGN, *operator)
        await come_to(False, a_scan, teacher, first, second)

        assert "Peers keep the corrections" in prose(await run(first, "rollback", "--to", "0"))
        await first.stop(signal.SIGKILL)
        await first.start().ready()
        assert await stops(a_scan, teacher, first)
        assert await stops(a_scan, teacher, second) is False

        answers = await ask(first, "rollback", "--to", "1h", "--fleet", *operator)
        assert [(each["node"], each["corrections"]) for each in answers] == [
            ("node-1", "shared"),
            ("node-2", None),
        ]
        await come_to(True, a_scan, teacher, first, second)


@in_event_loop
async def test_a_bad_order_is_refused_with_the_reason(start_agent):
    agent = await start_agent().ready()
    assert "no checkpoint 6" in await run(agent, "rollback", "--to", "6", code=2)
    assert "not a length" in await run(agent, "rollback", "--to", "yesterday", code=2)
    assert "give --fleet an age" in await run(agent, "rollback", "--to", "6", "--fleet", code=2)
    for terms in ({}, {"age": -1}, {"age": float("nan")}):
        with pytest.raises(InputError, match="name a checkpoint"):
            await order(agent, **terms)
