"""Real agents that find each other, on loopback."""

import json
import os
import signal

import pytest

from fogward_agent.control.client import LocalAgent, ask
from fogward_core.detectors.registry import basis_of, make_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.exchange import MAX_SUMMARY_BYTES
from fogward_core.federation.gossip.summary import Summary, Version
from fogward_core.models.priors import read_prior
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki.authority import create_fleet
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.pki.sealing import seal
from fogward_proto.rpc.status import RpcError
from fogward_proto.rpc.tls import secure_channel
from fogward_proto.runtime.names import Endpoint
from fogward_proto.v1 import gossip_pb2 as wire
from tests.agent.harness import Teacher, all_ready, fogward_with, prose, run, scan
from tests.command import fogward
from tests.waiting import free_port, in_event_loop, until, until_async

ORIGINS = 40
ONE_NAME_FOR_THREE = """
import socket
usual = socket.getaddrinfo
def resolve(host, *rest, **options):
    hosts = [f"127.0.0.{n}" for n in (1, 2, 3)] if host == "fleet.test" else [host]
    if host == "gone.test":
        raise socket.gaierror
    return [found for each in hosts for found in usual(each, *rest, **options)]
socket.getaddrinfo = resolve
"""


@pytest.fixture
def keys(tmp_path):
    create_fleet(tmp_path / "keys", ORIGINS)
    return tmp_path / "keys"


@pytest.fixture
def start_node(start_agent, keys):
    def start(number, **settings):
        defaults = {
            "keys": keys / f"node-{number}",
            "gossip_listen": Endpoint("127.0.0.1", free_port()),
            "gossip_interval": 0.2,
        }
        return start_agent(f"node-{number}", **defaults | settings)

    return start


def address(agent):
    return str(agent.settings["gossip_listen"])


async def sees(agent, name, **expected):
    async def matching_peer():
        peers = (await ask(LocalAgent(agent.state_dir), "Peers"))["peers"]
        return next((p for p in peers if p["name"] == name and expected.items() <= p.items()), None)

    return await until_async(matching_peer)


async def call(agent, keys, method, request):
    identity, expected = Identity.load(keys / "node-9"), KeyHolder(agent.name, Role.NODE)
    async with secure_channel(identity, agent.settings["gossip_listen"], expected) as channel:
        return await channel.call(f"Gossip.{method}", request, 30)


@in_event_loop
async def test_nodes_meet_through_a_seed_and_outlive_it_a_restart_and_a_move(start_node, keys):
    seed = start_node(1, detector="threshold")
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        second = start_node(2, peers=address(seed), broker=broker.url)
        third = start_node(3, peers=f"node-1@{address(seed)}")
        await all_ready(seed, second, third)
        await teacher.teach(second, scan(0, 20))
    await sees(third, "node-2", state="alive", address=address(second), trust=1, outcome="ok")
    await sees(third, "node-1", state="alive", outcome="ok")
    shown = prose(await run(third, "peers"))
    assert "100% does no harm on" in shown
    assert "it runs 'a detector that does not gossip', and this node 'pooled/" in shown
    assert "shares nothing with node-1;" in await run(third, "status")
    await third.reaches("members{state=alive}", 2)

    # An operator's machine has no agent, and knows only the seed.
    environment = os.environ | {"FOGWARD_PEERS": address(seed), "FOGWARD_STATE_DIR": str(keys)}
    command = "status", "--fleet", "--keys", keys / "operator", "--json"
    answers = json.loads(fogward(*command, env=environment).stdout)
    assert {each["node"]: each["error"] for each in answers} == dict.fromkeys(
        ["node-1", "node-2", "node-3"]
    )

    await seed.stop(signal.SIGKILL)
    assert "no seed in the setting peers answers" in fogward(*command, env=environment).stderr
    await third.stop()
    await third.start(gossip_listen=Endpoint("127.0.0.1", free_port())).ready()
    await sees(second, "node-3", state="alive", address=address(third), outcome="ok")
    await sees(second, "node-1", state="dead")
    await second.reaches("members{state=dead}", 1)

    # The gateway's own settings still name the seed.
    (config := keys.parent / "agent.toml").write_text(f"peers = ['node-1@{address(seed)}']")
    whole_fleet = "mode", "--fleet", "--keys", keys / "operator", "--config", config
    failure = await run(third, *whole_fleet, code=1)
    assert "(cannot connect: Connection refused)" in failure and "gone for good" in failure
    await run(second, "revoke", "node-1", "--dir", keys)
    await sees(third, "node-1", revoked=True, refusal="key 1 of node-1 is revoked")
    await run(third, *whole_fleet)

    await third.stop()
    (third.state_dir / "members.json").write_text("[")
    await third.start().ready()
    assert "members.json cannot be used" in prose(await run(third, "status"))
    assert (third.state_dir / "members.json.damaged-1").read_text() == "["


@in_event_loop
async def test_one_dns_name_stands_for_its_nodes_and_admits_no_other_fleet(
    start_node, foreign_keys
):
    port = free_port()
    shared = {
        "peers": f"fleet.test:{port},gone.test:1",
        "command": fogward_with(ONE_NAME_FOR_THREE),
    }
    first, second, _ = await all_ready(
        start_node(1, gossip_listen=f"127.0.0.1:{port}", **shared),
        start_node(2, gossip_listen=f"127.0.0.2:{port}", **shared),
        start_node(3, gossip_listen=f"127.0.0.3:{port}", keys=foreign_keys / "node-3"),
    )
    await sees(first, "node-2", state="alive", address=address(second))
    await sees(second, "node-1", state="alive", address=address(first))

    async def only_the_outsider_fails():
        answer = await ask(LocalAgent(first.state_dir), "Peers")
        return {each["address"]: each["problem"] for each in answer["failing_seeds"]} == {
            "gone.test:1": "the name does not resolve",
            f"127.0.0.3:{port}": "its key is not a valid one of this fleet",
        } and len(answer["peers"]) == 1

    await until_async(only_the_outsider_fails)
    assert "No exchange with the seed gone.test:1" in await run(first, "peers")


@in_event_loop
async def test_a_new_node_fetches_everything_in_its_first_exchange(start_node, keys):
    old = await start_node(1, gossip_interval=3600).ready()
    model = make_detector("pooled", DIMENSION, prior=read_prior("starter"))
    sealed = [
        seal(Summary(name, Version(0, 1), basis_of(model), model.export()), key).sealed
        for name in (f"node-{number}" for number in range(3, ORIGINS + 1))
        for key in [Identity.load(keys / name)]
    ]
    assert sum(map(len, sealed)) > 2 * MAX_SUMMARY_BYTES
    await call(old, keys, "Push", wire.PushRequest(sealed=sealed))

    announced = f"127.0.0.1:{free_port()}"
    seeds = f"node-1@{address(old)}"
    new = await start_node(2, peers=seeds, gossip_interval=3600, gossip_address=announced).ready()
    await until(lambda: new.metric("origins_held") == len(sealed))
    await sees(old, "node-2", address=announced)

    with pytest.raises(RpcError, match="node-9 speaks version 2 of the wire"):
        await call(old, keys, "Swap", wire.SwapRequest(wire_version=2))
    assert "node-9 speaks version 2 of the wire, and node-1 1" in prose(await run(old, "peers"))
