"""`fogward confirm` and the evidence of findings, at a real agent."""

import signal

import pytest

from fogward_core.base.flows import UDP
from fogward_core.errors import InputError
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.control.handlers.test_expect import CONTROLLER, DEVICE, call, offered
from tests.agent.harness import Teacher, prose, run
from tests.findings import requests
from tests.flows import flows
from tests.waiting import in_event_loop


async def alerts(agent):
    return [(e["kind"], e["confirmed"]) for e in (await call(agent, "Status"))["alerts"]]


async def labels(agent):
    return (await call(agent, "Checkpoints"))["checkpoints"][-1]["labels_since"]


@in_event_loop
async def test_a_confirmed_alert_can_be_undone_and_outlasts_a_crash(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        lookups = flows(30, DEVICE, "192.168.1.1", -20_000, gap=60, dst_port=53, protocol=UDP)
        await teacher.judge(agent, lookups)
        await teacher.judge(agent, requests(50, CONTROLLER, -3000, dst_port=6667))
        assert await alerts(agent) == [("beacon", False)]
        for wrong, why in ({"kind": "beacn"}, "not a kind"), ({"kind": "scan"}, "it has beacon"):
            with pytest.raises(InputError, match=why):
                await call(agent, "Confirm", wire.ConfirmRequest(device=DEVICE, **wrong))

        output = await run(agent, "confirm", DEVICE)
        assert f"Confirmed as an attack: {DEVICE} called {CONTROLLER}" in prose(output)
        assert "Learned 50 flows as attack" in prose(output)
        assert offered(output)[0][:2] == ["block", DEVICE]
        assert (await alerts(agent), await labels(agent)) == ([("beacon", True)], 50)
        output = await run(agent, "explain", DEVICE)
        assert "confirmed beacon" in prose(output) and offered(output) == []
        assert (await call(agent, "Sanctions"))["sanctions"] == []
        await call(agent, "Undo", wire.UndoRequest())
        assert (await alerts(agent), await labels(agent)) == ([("beacon", False)], 0)

        await call(agent, "Expect", wire.ExpectRequest(device=DEVICE, kind="beacon"))
        assert await alerts(agent) == []
        await call(agent, "Undo", wire.UndoRequest())
        since = wire.Moment(date=1)
        await call(agent, "Label", wire.LabelRequest(host=DEVICE, attack=True, since=since))
        assert await alerts(agent) == [("beacon", True)]
        await call(agent, "Undo", wire.UndoRequest())

        await agent.stop(signal.SIGKILL)
        await agent.start().ready()
        assert await alerts(agent) == [("beacon", False)]
        (found,) = (await call(agent, "Evidence", wire.HostRequest(host=DEVICE)))["evidence"]
        assert (found["destination"], len(found["calls"])) == (CONTROLLER, 50)
        assert {(each["port"], each["answered"]) for each in found["calls"]} == {(6667, True)}
        said = prose(await run(agent, "confirm", DEVICE, "beacon", "--to", CONTROLLER))
        assert "no longer remembers its flows" in said
        await call(agent, "Undo", wire.UndoRequest())
        assert await alerts(agent) == [("beacon", False)]
        await call(agent, "Confirm", wire.ConfirmRequest(device=DEVICE))
        await agent.stop(signal.SIGKILL)
        await agent.start().ready()
        assert await alerts(agent) == [("beacon", True)]
