"""`fogward devices` and `name`, against a real agent."""

import json
import signal
import time

import pytest

from fogward_agent.control import client
from fogward_core.base.addresses import pack_address
from fogward_core.base.names import NameKind, NameRecord
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.harness import SCANNER, Teacher, ask, prose, run, scan
from tests.flows import T0, flows
from tests.waiting import in_event_loop, until

CAMERA, PLUG, NEWCOMER, ABSENT = "192.168.1.5", "192.168.1.6", "192.168.1.7", "b8:27:eb:00:00:01"


def host_name(address, name):
    return NameRecord(T0, NameKind.HOST_NAME, pack_address(address), name)


async def listed(agent):
    answer = await client.ask(client.LocalAgent(agent.state_dir), "Devices", wire.DevicesRequest())
    return {each["host"]: each for each in answer["devices"]}


@in_event_loop
async def test_devices_are_listed_named_and_remembered(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        await list_and_name(agent, teacher)
        await meet_a_new_device(agent, teacher)
        await restart(agent)


async def list_and_name(agent, teacher):
    local = client.LocalAgent(agent.state_dir)
    await teacher.wait_connected()
    answer = (pack_address("192.0.2.1"),)
    lookup = NameRecord(T0, NameKind.LOOKUP, pack_address(CAMERA), "api.example.com", answer)
    teacher.name(agent, [host_name(CAMERA, "<script>"), host_name(PLUG, "plug"), lookup])
    await teacher.judge(agent, flows(3, CAMERA))
    await teacher.judge(agent, flows(2, PLUG, "192.0.2.9"))
    await teacher.judge(agent, scan(1000, 300))

    camera, plug, scanner = await ask(agent, "devices")
    assert (camera["name"], camera["addresses"], camera["node"]) == ("<script>", [CAMERA], "node-1")
    assert (camera["sent"], camera["received"], camera["connections"]) == (2700, 12_000, 3)
    assert camera["destinations"] == [{"name": "example.com", "ports": [443]}]
    assert plug["destinations"] == [{"address": "192.0.2.9", "ports": [443]}]
    assert (scanner["sanction"], scanner["findings"][0]["kind"]) == ("block", "scan")
    assert "would be blocked: TCP port" in prose(await run(agent, "devices", SCANNER))
    status = await client.ask(local, "Status")
    assert status["devices"] == 3
    assert abs(status["time"] - time.time()) < 600

    assert f'Named {PLUG} "Kettle".' in await run(agent, "name", "PLUG", "Kettle")
    detail = prose(await run(agent, "devices", "kettle"))
    assert "Kettle (an operator's) Calls itself plug" in detail
    assert "192.0.2.9 TCP 443 2 2 1.8 kB 8.0 kB" in detail
    assert "is the name of" in await run(agent, "name", CAMERA, "kettle", code=2)
    await client.ask(local, "Name", wire.NameRequest(device=ABSENT, text="Spare"))
    await client.ask(local, "Name", wire.NameRequest(device="kettle", text=""))
    assert (await listed(agent))[PLUG]["name"] == "plug"
    await client.ask(local, "Undo", wire.UndoRequest())
    assert (await listed(agent))[PLUG]["name"] == "Kettle"
    traffic = (await client.ask(local, "Device", wire.HostRequest(host=CAMERA)))["traffic"]
    assert [sum(each["sent"]) for each in traffic] == pytest.approx([2700] * 4, rel=0.002)
    assert not (await client.ask(local, "Device", wire.HostRequest(host="192.0.2.1")))["device"]


async def meet_a_new_device(agent, teacher):
    for hours in range(6, 31, 6):
        await teacher.judge(agent, flows(2, CAMERA, at=hours * 3600))
    await teacher.judge(agent, flows(2, NEWCOMER, at=31 * 3600))
    await teacher.judge(agent, flows(2, NEWCOMER, at=31 * 3600 + 5))
    await until(lambda: any(each["event"] == "new-device" for each in teacher.events(agent)))
    assert agent.metric("new_devices_total") == 1
    before = await listed(agent)
    assert [host for host, each in before.items() if each["is_new"]] == [NEWCOMER]
    assert before[ABSENT]["vendor"] == "Raspberry Pi Foundation"


async def restart(agent):
    local, before = client.LocalAgent(agent.state_dir), await listed(agent)
    assert await agent.stop() == 0
    after = await listed(await agent.start().ready())
    kept = "name", "own_name", "first_seen", "last_seen", "sent", "received"
    assert [[each[key] for key in kept] for each in after.values()] == [
        [each[key] for key in kept] for each in before.values()
    ]
    assert SCANNER not in after  # nobody ever answered it, and that was over a day ago

    # An order outlasts a crash, and the loss of every other file about devices.
    await client.ask(local, "Name", wire.NameRequest(device=CAMERA, text="Front door"))
    await agent.stop(signal.SIGKILL)
    for file in ("names.json", "inventory.safetensors"):
        (agent.state_dir / file).write_text("{")
    after = await listed(await agent.start().ready())
    assert [after[each]["name"] for each in (CAMERA, PLUG, ABSENT)] == [
        "Front door",
        "Kettle",
        "Spare",
    ]
    assert json.loads((agent.state_dir / "names.json").read_text())["names"][PLUG] == "Kettle"
    assert len((await client.ask(local, "Status"))["problems"]) == 2
