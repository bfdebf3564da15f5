"""Names and MACs in the commands of real agents, and the names in what they print."""

import json
import shlex
import signal

import pytest

from fogward_agent.config.setting_types import Peer
from fogward_agent.control import client
from fogward_core.base.addresses import pack_address
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.text import display_width
from fogward_core.errors import InputError
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki.identity import Identity
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.control.handlers.test_expect import call, offered
from tests.agent.harness import SCANNER, Teacher, all_ready, prose, run, scan
from tests.command import fogward
from tests.waiting import free_port, in_event_loop, until

MAC, OTHER_MAC = "02:00:00:00:00:aa", "02:00:00:00:00:bb"
NAS, TWIN, OTHER_TWIN = "192.168.1.7", "192.168.1.8", "192.168.1.9"
HOSTILE = "$(reboot) --fleet" + r"\x1b[2J" + r"\xe7\x9b\xb8" * 12


def announced(names):
    return [NameRecord(1.7e9, NameKind.HOST_NAME, pack_address(at), name) for at, name in names]


async def refusal(agent, method, request):
    with pytest.raises(InputError) as refused:
        await call(agent, method, request)
    return str(refused.value)


@in_event_loop
async def test_commands_take_names_and_show_them(start_agent):
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url).ready()
        await teacher.wait_connected()
        names = (SCANNER, HOSTILE), (NAS, "storage"), (TWIN, "plug"), (OTHER_TWIN, "plug")
        teacher.name(agent, announced([*names, ("192.168.1.10", "example.com")]))
        await teacher.judge(agent, scan(0, 100))
        await until(lambda: teacher.events(agent))
        name = teacher.events(agent)[-1]["name"]
    assert name.startswith("$(reboot) --fleet") and name.endswith("\u76f8")
    assert json.dumps(name) in agent.log

    for command in (["status"], ["sanctions"], ["explain", name]):
        shown = await run(agent, *command)
        assert "$(reboot)" in shown and shown.replace("\n", "").isprintable()
        assert max(map(display_width, shown.splitlines())) <= 80
        assert offered(shown) == [["expect", SCANNER, "scan"]]
    labelled = await call(
        agent, "Label", wire.LabelRequest(host=name, attack=True, since={"date": 0})
    )
    assert (labelled["host"], labelled["name"]) == (SCANNER, name) and labelled["learned"]
    released = await call(agent, "Release", wire.HostRequest(host=name))
    assert [each["name"] for each in released["events"]] == [name]

    def block(host):
        return refusal(agent, "Block", wire.BlockRequest(host=host, seconds=60))

    assert f"{TWIN}, {OTHER_TWIN}" in await block("plug")
    assert "Did you mean 'storage'?" in await block("Storge")
    assert "is not an address or a network" in await block("192.168.1.300")
    assert f"{NAS} (storage) is under no" in await refusal(
        agent, "Release", wire.HostRequest(host=NAS)
    )
    assert (await call(agent, "Sanctions"))["sanctions"] == []

    async def destination(to):
        request = wire.ExpectRequest(device=TWIN, kind="upload", destination=to)
        (added,) = (await call(agent, "Expect", request))["exceptions"]
        return added["destination"], added["destination_name"]

    assert await destination("storage") == (NAS, "storage")
    assert await destination("example.com") == ("example.com", None)
    assert await destination(MAC.upper()) == (MAC, None)
    with pytest.raises(InputError, match="Did you mean"):
        await destination("storge")

    await call(agent, "Name", wire.NameRequest(device=MAC.upper().replace(":", "-"), text="Laptop"))
    assert f"{MAC} (Laptop) is allowed for good." in prose(await run(agent, "allow", "laptop"))
    assert f"the name 'laptop' means {MAC}" in agent.log
    await call(agent, "Name", wire.NameRequest(device="laptop", text="old laptop"))
    await call(agent, "Name", wire.NameRequest(device=OTHER_MAC, text="laptop"))
    await agent.stop(signal.SIGTERM)
    await agent.start(broker="").ready()
    assert f"{MAC} old laptop for good" in prose(await run(agent, "allow"))
    assert f"its MAC {MAC} is on the allowlist" in await block("old laptop")
    assert "not on the allowlist" in await refusal(
        agent, "Disallow", wire.DisallowRequest(network="laptop")
    )
    removed = await call(agent, "Disallow", wire.DisallowRequest(network="old laptop"))
    assert removed["allowed"]["mac"] == MAC


@in_event_loop
async def test_a_name_never_acts_on_different_devices_of_a_fleet(start_agent, keys):
    listed = [f"node-{n}@127.0.0.1:{free_port()}" for n in (1, 2, 3)]
    first, second = await all_ready(
        *(
            start_agent(name, keys=keys / name, gossip_listen=at)
            for name, at in (each.split("@") for each in listed[:2])
        )
    )

    def to_fleet(command, nodes=2):
        peers = ",".join(listed[:nodes])
        return fogward(
            *shlex.split(command), "--fleet", "--peers", peers, "--keys", keys / "operator"
        )

    async def blocked():
        replies = [await call(each, "Sanctions") for each in (first, second)]
        return [[each["host"] for each in reply["sanctions"]] for reply in replies]

    for agent, names in {
        first: {MAC: "camera", OTHER_MAC: "laptop", NAS: "nas"},
        second: {MAC: "door", OTHER_MAC: "laptop", TWIN: "camera"},
    }.items():
        for device, name in names.items():
            await call(agent, "Name", wire.NameRequest(device=device, text=name))

    refused = to_fleet("block camera")
    assert refused.returncode and "Give the device's MAC, or use --node" in refused.stderr
    assert f"{MAC} at node-1, {TWIN} at node-2" in refused.stderr
    assert "nothing was done" in to_fleet("block laptop", nodes=3).stderr
    remote = client.RemoteAgent(*Peer.parse(listed[0]), Identity.load(keys / "operator"))
    with pytest.raises(InputError, match="may be another device at each site"):
        await client.ask(remote, "Block", wire.BlockRequest(host="nas", seconds=60, fleet=True))
    assert await blocked() == [[], []]

    assert "has no open note or alert" in to_fleet("confirm nas").stderr
    assert "give its name or its MAC" in to_fleet("confirm 192.168.1.5").stderr
    assert to_fleet("block laptop").returncode == to_fleet("block nas").returncode == 0
    assert list(map(set, await blocked())) == [{OTHER_MAC, NAS}, {OTHER_MAC}]
