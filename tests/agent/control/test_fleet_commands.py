"""Commands over mutual TLS, to real agents that observe."""

import json

import pytest

from fogward_agent.config.peers import Peer
from fogward_agent.control.client import RemoteAgent, ask
from fogward_core.errors import InputError
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki.identity import Identity
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.harness import SCANNER, Teacher, all_ready, scan
from tests.command import fogward
from tests.waiting import free_port, in_event_loop

STRANGER = "203.0.113.66"


@pytest.fixture
def listed():
    return {number: f"node-{number}@127.0.0.1:{free_port()}" for number in (1, 2, 3)}


@pytest.fixture
def start_node(start_agent, keys, listed):
    def start(number, calls=(), **settings):
        return start_agent(
            f"node-{number}",
            keys=keys / f"node-{number}",
            gossip_listen=listed[number].partition("@")[2],
            gossip_interval=0.1,
            peers=",".join(listed[peer] for peer in calls),
            **settings,
        )

    return start


def by_node(result):
    return {answer["node"]: answer for answer in json.loads(result.stdout)}


@in_event_loop
async def test_only_an_operator_of_the_fleet_reads_or_commands_a_node(
    start_node, listed, keys, foreign_keys
):
    agent = await start_node(1, detector="threshold").ready()  # it shares nothing, yet listens

    def remotely(folder, *arguments):
        return fogward(*arguments, "--node", listed[1], "--keys", folder)

    refused = remotely(keys / "node-2", "status")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "node-2 has the role node; only operators" in refused.stderr
    as_node = RemoteAgent(*Peer.parse(listed[1]), Identity.load(keys / "node-2"))
    for method in wire.DESCRIPTOR.services_by_name["Control"].methods:
        request = getattr(wire, method.input_type.name)()
        with pytest.raises(InputError, match="only operators"):
            await ask(as_node, method.name, [request] if method.client_streaming else request)
    assert "has the role teacher" in remotely(keys / "generator", "block", STRANGER).stderr
    outsider = foreign_keys / "operator"
    assert "cannot reach node-1@" in remotely(outsider, "block", STRANGER).stderr
    assert "orders" not in agent.log

    assert remotely(keys / "operator", "block", SCANNER).returncode == 0
    assert f"operator 'operator' orders: block host: \"{SCANNER}\"" in agent.log
    assert agent.metrics("sanctions_active") == {"sanctions_active{action=block}": 1}


@in_event_loop
async def test_a_fleet_is_commanded_past_a_dead_node_but_never_about_a_local_address(
    start_node, listed, keys
):
    first, second = await all_ready(
        start_node(1, calls=[2, 3]), start_node(2, local="198.51.100.0/24")
    )
    operator = "--fleet", "--keys", keys / "operator"

    result = fogward("block", STRANGER, *operator, "--state-dir", first.state_dir, "--json")
    answers = by_node(result)
    assert result.returncode == 1
    assert list(answers) == ["node-1", "node-2", "node-3"]
    assert "cannot reach node-3@" in answers.pop("node-3")["error"]
    assert [answer["events"][0]["host"] for answer in answers.values()] == [STRANGER] * 2

    alive = *operator, "--peers", f"{listed[1]},{listed[2]}"
    private = by_node(fogward("block", SCANNER, *alive, "--json"))
    assert all("with --node instead" in answer["error"] for answer in private.values())
    public = by_node(fogward("block", "198.51.100.9", *alive, "--json"))
    assert public["node-1"]["error"] is None and "local" in public["node-2"]["error"]
    assert [each.metric("sanctions_active{action=block}") for each in (first, second)] == [2, 1]

    shown = fogward("status", *operator, "--node", listed[1])
    assert [line.split()[:4] for line in shown.stdout.splitlines()[1:]] == [
        ["node-1", "observe", "pooled", "2"],
        ["node-2", "observe", "pooled", "1"],
    ]
    assert shown.stderr.startswith("fogward: node-3: cannot reach")
    assert fogward("release", STRANGER, *alive).returncode == 0

    entries = json.loads(fogward("history", STRANGER, *alive, "--json").stdout)
    assert [each["time"] for each in entries] == sorted(each["time"] for each in entries)
    releases = sorted((each["node"], each["by"]) for each in entries if each["event"] == "release")
    assert releases == [("node-1", "the key operator"), ("node-2", "the key operator")]


@in_event_loop
async def test_members_that_are_long_gone_fail_no_command_unless_they_are_most_of_the_fleet(
    start_node, listed, keys, tmp_path
):
    async def command_with_absent(*numbers):
        members = [[*listed[number].split("@"), True] for number in numbers]
        saved = {"members": members, "absent": [name for name, _, _ in members]}
        (state_dir := tmp_path / f"without-{len(numbers)}").mkdir()
        (state_dir / "members.json").write_text(json.dumps(saved))
        agent = await start_node(1, state_dir=state_dir).ready()
        result = fogward("mode", "--fleet", "--keys", keys / "operator", "--state-dir", state_dir)
        await agent.stop()
        return result.returncode, result.stderr

    code, complaint = await command_with_absent(2)
    assert code == 0 and "node-2: left out, as it has been gone for over a day" in complaint
    code, complaint = await command_with_absent(2, 3)
    assert code == 1 and "left out" not in complaint


@in_event_loop
async def test_the_peers_setting_and_the_local_agent_make_the_fleet(
    start_node, listed, keys, tmp_path
):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        first, second = await all_ready(
            start_node(1, calls=[2, 3]), start_node(2, broker=broker.url)
        )
        await teacher.teach(second, scan(0, 20))
        await first.reaches("summaries_total{outcome=merged}", 1)
        await first.reaches("gossip_exchanges_total{outcome=ok}", 1)
        await first.reaches("gossip_exchanges_total{outcome=failed}", 3)
    config = tmp_path / "agent.toml"
    config.write_text(f"state_dir = '{first.state_dir}'\npeers = ['{listed[2]}']\n")
    result = fogward("peers", "--fleet", "--config", config, "--keys", keys / "operator", "--json")
    assert result.returncode == 1
    answers = by_node(result)
    assert "cannot reach node-3@" in answers["node-3"]["error"]

    alive, dead = answers["node-1"]["peers"]
    assert (alive["name"], alive["outcome"], alive["problem"]) == ("node-2", "ok", None)
    assert 0 <= alive["exchange_age"] < 60 and 0 <= alive["summary_age"] < 60
    assert alive["attack_labels"] > alive["benign_labels"] == 0 and dead["attack_labels"] is None
    assert (dead["outcome"], dead["summary_age"]) == ("failed", None)
    assert "refused" in dead["problem"]
    (caller,) = answers["node-2"]["peers"]  # nobody passes on a seed that was never alive
    assert f"{caller['name']}@{caller['address']}" == listed[1]
    assert caller["called_age"] < 60
