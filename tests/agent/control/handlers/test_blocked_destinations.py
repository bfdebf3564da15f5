"""`fogward block` of networks and domains, on a real agent that observes."""

import asyncio
import signal

from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.v1 import control_pb2 as wire
from tests.agent.control.handlers.test_expect import call
from tests.agent.control.test_device_names import announced, refusal
from tests.agent.harness import SCANNER, Teacher, prose, run, scan
from tests.waiting import free_port, in_event_loop

REFUSED = {
    "0.0.0.0/0": "too wide",
    "::/0": "too wide",
    "203.0.113.5/2": "too wide",
    "192.168.1.0/24": "is never blocked",
    "fd00::/64": "is never blocked",
    "224.0.0.0/8": "is never blocked",
    "203.0.113.6/31": "is never blocked",
    "com": "many owners",
    "*.com": "many owners",
    "co.uk": "many owners",
    "porch.cm": "did you mean the device 'porch.cam'",
    "printer.lan": "not an address, a MAC or the name of a device",
    "192.168.1.5x": "not an address, a MAC or the name of a device",
    "192.168.1": "not an address or a network",
    "203.0.113.0/33": "not an address or a network",
    "http://bad.example.com/": "not an address, a MAC or the name of a device",
    "": "not an address",
}


@in_event_loop
async def test_networks_and_domains_are_blocked_saved_released_and_undone(start_agent, keys):
    at = f"127.0.0.1:{free_port()}"
    settings = {"protected": "203.0.113.7", "keys": keys / "node-1", "gossip_listen": at}
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        agent = await start_agent(broker=broker.url, **settings).ready()
        await teacher.wait_connected()
        teacher.name(agent, announced([(SCANNER, "evil.example")]))
        await teacher.judge(agent, scan(0, 1))

        def block(host, seconds=3600):
            return call(agent, "Block", wire.BlockRequest(host=host, seconds=seconds))

        async def blocked():
            return {e["destination"] for e in (await call(agent, "BlockedDestinations"))["blocked"]}

        await call(agent, "Name", wire.NameRequest(device="192.168.1.9", text="porch.cam"))
        for text, cause in REFUSED.items():
            assert cause in await refusal(agent, "Block", wire.BlockRequest(host=text, seconds=9))
        assert "30 days" in await refusal(agent, "Block", wire.BlockRequest(host="a.example"))
        assert not await blocked()

        announcing = await block("Evil.Example.")
        assert not announcing["events"] and f"give {SCANNER} instead" in announcing["summary"]
        assert "own word" in await refusal(
            agent, "Allow", wire.AllowRequest(network="evil.example")
        )
        for text, host in {"porch.cam": "192.168.1.9", "2001:db8::/64": "2001:db8::/64"}.items():
            assert [each["host"] for each in (await block(text))["events"]] == [host]
        await block("*.porch.cam")
        await block("brief.example", seconds=1)
        said = prose(await run(agent, "block", "203.0.113.9/24", "--reason", "a botnet"))
        assert "Blocked the network 203.0.113.0/24" in said and "reachable: 203.0.113.7." in said
        to_fleet = "--fleet", "--peers", f"node-1@{at}", "--keys", keys / "operator"
        await run(agent, "block", "bücher.example", *to_fleet)
        private = wire.BlockRequest(host="10.9.0.0/16", seconds=9, fleet=True)
        assert "another at each site" in await refusal(agent, "Block", private)
        await asyncio.sleep(1)
        agent.process.send_signal(signal.SIGKILL)
        agent.process.wait()
        (agent.state_dir / "blocks.json").write_text('{"blocks": [["')
        await agent.start().ready()

    lasting = {"evil.example", "porch.cam", "203.0.113.0/24", "xn--bcher-kva.example"}
    assert await blocked() == lasting
    assert "203.0.113.0/24" in await run(agent, "sanctions")
    assert "It is in 203.0.113.0/24" in prose(await run(agent, "explain", "203.0.113.8"))
    assert not (await call(agent, "Explain", wire.HostRequest(host="203.0.113.7")))["blocked"]
    for part, whole in {"a.evil.example": "evil.example", "203.0.113.0/25": "0.113.0/24"}.items():
        assert (await refusal(agent, "Release", wire.HostRequest(host=part))).endswith(whole)
    assert "Released evil.example" in await run(agent, "release", "evil.example")
    await block("other.example")
    assert await blocked() == lasting ^ {"evil.example", "other.example"}
    for _ in range(2):
        await call(agent, "Undo", wire.UndoRequest())
    assert await blocked() == lasting
