"""Findings and exceptions, through the commands of a real agent that observes."""

import shlex
import signal
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from fogward_agent.control import client
from fogward_agent.control.handlers.expect import expect, expectations
from fogward_agent.history.orders import OrderBook
from fogward_cli.output.findings import print_excuses
from fogward_core.base.flows import UDP
from fogward_core.base.verdicts import Action
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.harness import SCANNER, Teacher, ask, prose, run, scan
from tests.flows import UNANSWERED, Opinionated, flows, outside_addresses
from tests.waiting import in_event_loop

DEVICE, OTHER, CONTROLLER, MAC = "192.168.1.5", "192.168.1.67", "203.0.113.9", "02:00:00:00:00:aa"


def call(agent, method, request=None):
    """Quicker than the command."""
    return client.ask(client.LocalAgent(agent.state_dir), method, request)


async def sanctioned(agent):
    return [each["host"] for each in (await call(agent, "Sanctions"))["sanctions"]]


async def exceptions(agent):
    listed = (await call(agent, "Expectations"))["exceptions"]
    return [(each["host"], each["kind"], each["destination"]) for each in listed]


def offered(output):
    return [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  fogward")]


@in_event_loop
async def test_excusing_one_scanner_excuses_no_other_and_outlasts_a_crash(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        await teacher.judge(agent, scan(0, 100))  # which is sanctioned only if the model agrees
        assert await sanctioned(agent) == [SCANNER]

        said = prose(await run(agent, "release", SCANNER, "--false-positive"))
        assert f"{SCANNER} scan for good any The model was taught nothing." in said
        assert agent.metrics("labels") == {}
        await teacher.judge(agent, scan(100, 600))
        assert await sanctioned(agent) == []

        await agent.stop(signal.SIGKILL)
        await agent.start().ready()
        await teacher.judge(agent, scan(700, 100, OTHER))
        await teacher.judge(agent, scan(800, 600))
        assert await sanctioned(agent) == [OTHER]

        (command,) = offered(await run(agent, "sanctions"))
        assert command == ["expect", OTHER, "scan"]
        assert f"{OTHER} block scan" in prose(await run(agent, *command, "--for", "2h"))
        await run(agent, "expect", "--remove", SCANNER, "scan")
        await teacher.judge(agent, scan(1400, 300))
        assert await sanctioned(agent) == [SCANNER]


@in_event_loop
async def test_alerts_and_notes_are_shown_and_a_label_excuses_what_it_covers(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        lookups = flows(30, DEVICE, "192.168.1.1", -20_000, gap=60, dst_port=53, protocol=UDP)
        await teacher.judge(agent, lookups)
        await teacher.judge(agent, flows(60, DEVICE, CONTROLLER, -15_000, gap=240, dst_port=6667))
        few = flows(25, OTHER, outside_addresses(25), gap=2, dst_port=23, **UNANSWERED)
        await teacher.judge(agent, few)
        (alert,) = teacher.events(agent)
        assert (alert["event"], alert["kind"], alert["peers"]) == ("alert", "beacon", [CONTROLLER])
        assert OTHER not in agent.log and agent.metric("findings_total{kind=scan,level=note}") == 1

        status = await run(agent, "status")
        assert f"Findings 1 alert; 1 note about {OTHER}" in prose(status)
        assert f"alert {DEVICE} beacon called {CONTROLLER}" in prose(status)
        assert offered(status) == [["expect", DEVICE, "beacon", "--to", CONTROLLER]]
        story = await run(agent, "explain", OTHER)
        assert "note scan tried 2" in prose(story) and offered(story) == []

        label = {"host": DEVICE, "since": {"date": 0}}
        assert (await call(agent, "Label", wire.LabelRequest(**label, port=53)))["exceptions"] == []
        await call(agent, "Label", wire.LabelRequest(**label, port=6667))
        assert await exceptions(agent) == [(DEVICE, "beacon", CONTROLLER)]
        assert (await call(agent, "Status"))["alerts"] == []
        story = prose(await run(agent, "explain", DEVICE))
        assert f"{DEVICE} beacon for good {CONTROLLER}" in story
        mended = await call(agent, "Label", wire.LabelRequest(**label, port=6667, attack=True))
        assert [each["kind"] for each in mended["exceptions"]] == ["beacon"]


@in_event_loop
async def test_exceptions_are_checked_listed_and_removed(start_agent):
    agent = await start_agent().ready()
    said = prose(await run(agent, "expect", DEVICE, "upload", "--to", "API.Example.com"))
    assert "covers every name in example.com" in said and "No MAC is known" in said
    order = wire.ExpectRequest(device=MAC.upper(), kind="scan", seconds=60, fleet=True)
    await call(agent, "Expect", order)
    by_address, by_mac = (await ask(agent, "expect"))["exceptions"]
    assert by_address == {
        "host": DEVICE,
        "mac": None,
        "kind": "upload",
        "destination": "example.com",
        "seconds_left": None,
        "name": None,
        "destination_name": None,
    }
    assert by_mac["mac"] == MAC and 0 < by_mac["seconds_left"] < 60

    for method, terms, complaint in (
        ("Expect", {"kind": "beakon"}, "not a kind: scan, flood"),
        ("Expect", {"device": "printer"}, "not an address"),
        ("Expect", {"device": "192.168.1.0/24"}, "name one host"),
        ("Expect", {"destination": ""}, "not an address, a network or a domain"),
        ("Expect", {"seconds": 0}, "from 1 s"),
        ("Expect", {"seconds": float("nan")}, "from 1 s"),
        ("Expect", {"fleet": True}, "with --node instead"),
        ("RemoveExpectation", {}, "it has upload with --to example.com"),
        ("RemoveExpectation", {"kind": "scan"}, "no such exception"),
    ):
        request = wire.ExpectRequest(**{"device": DEVICE, "kind": "upload"} | terms)
        with pytest.raises(InputError, match=complaint):
            await call(agent, method, request)
    assert "name a device and a kind" in await run(agent, "expect", "--remove", code=2)

    same = wire.ExpectRequest(device=DEVICE, kind="upload", destination="www.example.com")
    await call(agent, "RemoveExpectation", same)
    assert await exceptions(agent) == [(MAC, "scan", None)]


@in_event_loop
async def test_an_exception_follows_the_mac_and_not_the_address():
    node = Node("a", Opinionated(Action.ALLOW))
    guard = SimpleNamespace(
        mode="observe", firewall_problem=None, complete_order=AsyncMock(return_value=[])
    )
    guard.orders = OrderBook()
    agent = SimpleNamespace(node=node, guard=guard, now=time.monotonic)
    node.site.load_neighbours({SCANNER: MAC})
    await expect(agent, wire.ExpectRequest(device=SCANNER, kind="scan"))

    node.site.load_neighbours({OTHER: MAC, SCANNER: "02:00:00:00:00:bb"})
    (listed,) = (await expectations(agent, wire.Question())).exceptions
    assert (listed.host, listed.mac) == (OTHER, MAC)
    assert node.judge(scan(0, 300, OTHER)).events == []
    assert [each.sanction.host for each in node.judge(scan(300, 300)).events] == [SCANNER]


def test_a_hostile_name_stays_one_word_of_the_offered_command(capsys):
    name = "a'$(reboot); \x1b[2J.example"
    finding = {"host": DEVICE, "kind": "beacon", "peers": [name], "destination": name}
    print_excuses([finding], ["--state-dir", "my state"])
    to = name.replace("\x1b", r"\x1b")
    assert offered(capsys.readouterr().out) == [
        ["expect", DEVICE, "beacon", "--to", to, "--state-dir", "my state"]
    ]
