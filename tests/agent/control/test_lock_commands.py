"""`fogward profile`, `lock` and `unlock`, against a real agent."""

import json
import os
import shlex
import signal

import pytest

from fogward_agent.control import client
from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.errors import InputError
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.harness import Agent, Teacher, fogward_with, prose, run
from tests.command import fogward
from tests.flows import T0, flows
from tests.inboxes import Webhook
from tests.waiting import in_event_loop, until

CAMERA, PLUG, BULB, LAPTOP, NAS = (f"192.168.1.{n}" for n in range(5, 10))
CAMERA_MAC, CLOUD, UPDATES = "02:00:00:00:00:05", "93.184.216.34", "93.184.215.7"
CONTROLLER = "45.9.148.3"
HOUR, LATER = 3600, 9 * 86_400
IMPATIENT = fogward_with(
    "from fogward_agent import lock_advisor as a; from fogward_agent.notify import sender\n"
    "a.COUNT_SECONDS = a.SECONDS_BETWEEN_LOOKS = 0.05; sender.LULL_SECONDS = 0.3"
)


def lookup(device, name, address, at=0):
    return NameRecord(
        T0 + at, NameKind.LOOKUP, pack_address(device), name, (pack_address(address),)
    )


class Site:
    """Three devices that have called their cloud for nine days, and one that has just come."""

    def __init__(self, agent, teacher):
        self.agent, self.teacher = agent, teacher

    async def call(self, method, request=None):
        return await client.ask(client.LocalAgent(self.agent.state_dir), method, request)

    async def profile(self, device=CAMERA):
        return await self.call("Profile", wire.HostRequest(host=device))

    async def events(self, event):
        found = await self.call("History", wire.HistoryRequest(events=[event]))
        return found["entries"]

    async def questions(self):
        return [each["destination"] for each in (await self.call("Status"))["alerts"]]

    async def live(self):
        await self.teacher.wait_connected()
        devices = [CAMERA, PLUG, BULB]
        stated = NameRecord(T0, NameKind.HOST_NAME, pack_address(CAMERA), "camera", mac=2 << 40 | 5)
        answers = [lookup(each, "api.example.com", CLOUD) for each in devices]
        self.teacher.name(self.agent, [stated, *answers])
        batches = [
            batch
            for at in range(0, LATER, HOUR)
            for batch in (flows(3, devices, CLOUD, at), flows(1, CAMERA, NAS, at + 1, dst_port=445))
        ]
        await self.teacher.judge(self.agent, FlowBatch.concat(batches))
        await self.teacher.judge(self.agent, flows(2, LAPTOP, CLOUD, LATER))


@in_event_loop
async def test_a_device_is_locked_asked_about_and_remembered(tmp_path):
    agent = Agent(tmp_path, "barn")
    with Webhook() as inbox:
        async with embedded_broker() as broker, Teacher(broker) as teacher:
            try:
                settings = {"broker": broker.url, "notify": inbox.url, "simulated": True}
                site = Site(await agent.start(IMPATIENT, **settings).ready(), teacher)
                await site.live()
                await hear_of_suggestions(site, inbox)
                await lock(site)
                await allow_what_was_refused(site, inbox)
                await enforce_a_mud_file(site, tmp_path)
                await unlock_and_undo(site)
                await crash(site)
            finally:
                await agent.stop()
                print(agent.log)


async def hear_of_suggestions(site, inbox):
    await until(lambda: any("ready to be locked" in each["title"] for each in inbox.messages))
    (message,) = (each for each in inbox.messages if "locked" in each["title"])
    assert (message["title"], message["type"]) == ("3 devices ready to be locked at barn", "info")
    listed = await run(site.agent, "lock")
    assert "No device is locked." in listed
    assert f"  fogward lock {CAMERA_MAC}\n" in listed


async def lock(site):
    with pytest.raises(InputError, match=r"has not settled.*--force"):
        await site.call("Lock", wire.LockRequest(device=LAPTOP))
    said = prose(await run(site.agent, "lock", "camera"))
    assert f"Locked {CAMERA} (camera) to its profile, which has 2 destinations." in said
    assert "a lock only reports" in said
    again = await site.call("Lock", wire.LockRequest(device=CAMERA_MAC))
    assert "locked already" in again["summary"]
    assert not again["order"]
    status = prose(await run(site.agent, "status"))
    assert "1 device locked, which only reports; a lock is suggested for 2." in status
    devices = (await site.call("Devices", wire.DevicesRequest()))["devices"]
    assert [each["host"] for each in devices if each["locked"]] == [CAMERA]


async def allow_what_was_refused(site, inbox):
    agent, teacher = site.agent, site.teacher
    await site.call("SetMode", wire.ModeRequest(mode="enforce"))
    teacher.name(agent, [lookup(CAMERA, "fw.example.net", UPDATES, LATER)])
    await teacher.judge(agent, flows(3, CAMERA, [CLOUD, UPDATES, UPDATES], LATER + 5))
    await agent.reaches("connections_refused_total", 2)
    assert agent.metric("devices_locked") == 1
    await until(lambda: any("dropped the call" in each["message"] for each in inbox.messages))

    explained = await run(agent, "explain", "camera")
    assert f"  fogward profile {CAMERA_MAC} --add fw.example.net\n" in explained
    assert "1 kept to the lock and 2 did not" in prose(explained)
    shown = await run(agent, "profile", "camera")
    assert "api.example.com learned TCP 443" in prose(shown)
    assert f"Local peer From Services {NAS} learned TCP 445" in prose(shown)
    assert "its lock refused: Destination Service Times Last fw.example.net TCP 443 2" in prose(
        shown
    )
    said = prose(await run(agent, *shlex.split(shown.splitlines()[-1])[1:]))
    assert said.startswith(f"Allowed {CAMERA} (camera) to reach fw.example.net on TCP 443.")
    assert await site.questions() == (await site.profile())["refusals"] == []

    await site.call("Undo", wire.UndoRequest())
    assert await site.questions() == ["fw.example.net"]
    assert [each["count"] for each in (await site.profile())["refusals"]] == [2]

    await teacher.judge(agent, flows(60, CAMERA, CONTROLLER, LATER + 60, gap=60, dst_port=6667))
    refusal, _ = (await site.profile())["refusals"]
    assert (refusal["destination"], refusal["accused"]) == (CONTROLLER, True)
    risky = wire.ProfileRequest(device=CAMERA, destination=CONTROLLER)
    assert "under a beacon finding" in (await site.call("AddToProfile", risky))["remarks"][0]
    await site.call("Undo", wire.UndoRequest())

    wide = wire.ProfileRequest(device=CAMERA, destination="*.amazonaws.com", port=8883)
    added = await site.call("AddToProfile", wide)
    assert "every name below it on TCP 8883 and UDP 8883" in added["summary"]
    assert "anybody can get a name" in added["remarks"][0]
    assert (
        "on TCP 8883 and UDP 8883 from" in (await site.call("RemoveFromProfile", wide))["summary"]
    )
    with pytest.raises(InputError, match="no such entry"):
        await site.call("RemoveFromProfile", wide)


async def enforce_a_mud_file(site, folder):
    environment = {"FOGWARD_STATE_DIR": str(site.agent.state_dir)}
    (file := folder / "mud.json").write_text(
        fogward("profile", PLUG, "--mud", env=os.environ | environment).stdout
    )
    assert "to a MUD file, which has 1 destination" in prose(
        await run(site.agent, "lock", LAPTOP, "--mud", file)
    )
    (entry,) = (await site.profile(LAPTOP))["entries"]
    assert (entry["destination"], entry["port"], entry["source"]) == ("api.example.com", 443, "mud")
    with pytest.raises(InputError, match="is not JSON"):
        await site.call("Lock", wire.LockRequest(device=PLUG, mud=b"{"))


async def unlock_and_undo(site):
    before = await site.profile()
    assert await run(site.agent, "unlock", CAMERA_MAC) == f"Unlocked {CAMERA} (camera).\n"
    assert not (await site.profile())["lock"]
    await site.call("Undo", wire.UndoRequest())
    assert await site.profile() == before
    assert "That suspends 1 lock" in await run(site.agent, "allow", CAMERA_MAC)
    assert "suspended, as its MAC" in prose(await run(site.agent, "lock"))
    await site.call("Undo", wire.UndoRequest())
    assert await site.profile() == before


async def crash(site):
    """Orders outlast a kill, and the loss of their first copy and of the profiles."""
    agent = site.agent
    await site.call("Lock", wire.LockRequest(device=PLUG))
    await site.call("Unlock", wire.HostRequest(host=PLUG))
    assert await agent.stop() == 0
    await agent.start(IMPATIENT, lock_settled=True).ready()
    await agent.reaches("devices_locked", 3)
    locked = (await site.call("Locks"))["locked"]
    sources = {each["mac"] or each["host"]: each["lock"]["source"] for each in locked}
    assert sources == {CAMERA_MAC: "operator", LAPTOP: "mud", BULB: "automatic"}
    assert [each["host"] for each in await site.events("locked")] == [BULB]
    assert len(await site.events("lock-suggested")) == 3

    await site.call("AddToProfile", wire.ProfileRequest(device=CAMERA_MAC, destination="b.example"))
    before = await site.profile(CAMERA_MAC)
    await agent.stop(signal.SIGKILL)
    (agent.state_dir / "profiles.safetensors").write_text("{")
    saved = json.loads((file := agent.state_dir / "locks.json").read_text())
    saved["devices"][0]["lock"]["permits"] = [["not a name", None, None, "learned"]]
    file.write_text(json.dumps(saved))
    await agent.start().ready()
    after = await site.profile(CAMERA_MAC)
    assert (after["lock"], after["entries"]) == (before["lock"], before["entries"])
    assert len((await site.call("Status"))["problems"]) >= 2
