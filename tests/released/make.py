"""Makes the files of one release with that release's own commands. README.md says how to run it."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

from fogward_proto.mqtt.embedded_broker import embedded_broker
from tests.agent.harness import Agent, Teacher, all_ready, ask, run, scan
from tests.aggregator.harness import Server
from tests.command import fogward
from tests.flows import flows
from tests.waiting import until

OUT = Path(sys.argv[1]).absolute()
KEYS = OUT / "keys"
NETWORK = """link set lo up
link add lan type veth peer name devices
address add 192.168.1.1/24 dev lan
link set lan up
link set devices up
neighbour add 192.168.1.20 lladdr 02:00:00:00:00:20 dev lan nud reachable
neighbour add 192.168.1.66 lladdr 02:00:00:00:00:66 dev lan nud reachable
"""


def command(*arguments):
    result = fogward(*arguments, timeout=900, cwd=OUT)
    assert result.returncode == 0, result.stderr


def start(name, **settings):
    return Agent(OUT, name).start(keys=KEYS / name, gossip_interval=0.2, **settings)


async def gateway(broker, teacher):
    """node-1 gossips with node-2, and gets every kind of order."""
    peer = start("node-2", broker=broker.url, gossip_listen="127.0.0.1:7472")
    agent = start("node-1", broker=broker.url, peers="node-2@127.0.0.1:7472", block_seconds=86_400)
    await all_ready(agent, peer)
    await run(agent, "revoke", "node-4", "--dir", KEYS, "--node", "node-1@127.0.0.1:7470")
    await teacher.teach(peer, scan(0, 20))
    await agent.reaches("summaries_total{outcome=merged}", 1)
    await teacher.teach(agent, flows(40, gap=60), attack=False)
    await teacher.teach(agent, scan(1000, 30))
    await teacher.judge(agent, scan(2000, 400))
    await run(
        agent,
        "label",
        "192.168.1.5",
        "benign",
        "--since",
        "1000000000",
        "--keys",
        KEYS / "operator",
    )
    undo = (await ask(agent, "rollback", "--to", "0"))["undo"]
    await run(agent, "rollback", "--to", undo, "--keys", KEYS / "operator")
    await run(agent, "model", OUT / "svm.model")
    await run(agent, "model", OUT / "graph.model")
    await run(agent, "block", "192.168.1.30", "--for", "1s")
    await run(agent, "block", "192.168.1.20", "--for", "30d", "--reason", "the camera is infected")
    await run(agent, "block", "192.168.1.21", "--for", "30d")
    await run(agent, "block", "203.0.113.7", "--for", "30d")
    await run(agent, "block", "203.0.113.8", "--for", "30d", "--reason", "its command server")
    await run(agent, "block", "2001:db8:5::1", "--for", "30d")
    await run(agent, "allow", "192.168.1.40", "--note", "the printer")
    await run(agent, "allow", "198.51.100.0/24", "--for", "20d")
    await run(agent, "label", "--quiet", "7d")
    await run(agent, "mode", "enforce")
    told = {name: await ask(agent, name) for name in ("sanctions", "allow", "rollback", "model")}
    print(json.dumps(told, indent=1))
    assert (await agent.stop(), await peer.stop()) == (0, 0)
    shutil.rmtree(peer.state_dir)


async def averaging(broker, teacher):
    """node-3 contributes to the aggregator under a privacy budget."""
    hub = Server(KEYS, "hub", ("--quorum", 1)).start()
    settings = {"detector": "svm", "aggregator": hub.address, "privacy_epsilon": 10}
    agent = await start("node-3", broker=broker.url, **settings).ready()
    await teacher.teach(agent, scan(0, 200))
    await agent.reaches("aggregator_rounds_total{outcome=contributed}", 1)
    await until(lambda: list(hub.state_dir.glob("*/model-1.*")))
    print(await hub.status())
    assert (await agent.stop(), await hub.stop()) == (0, 0)


async def main():
    subprocess.run(["ip", "-batch", "-"], input=NETWORK, text=True, check=True)  # noqa: ASYNC221
    async with embedded_broker() as broker, Teacher(broker) as teacher:
        await gateway(broker, teacher)
        await averaging(broker, teacher)


OUT.mkdir(exist_ok=True)
command("init", KEYS, "--nodes", 4, "--aggregator", "hub")
for file, how in {
    "prior.safetensors": ("prior", "--seed", 5),
    "svm.model": ("train", "svm", "--dataset", "generator", "--out"),
    "graph.model": ("train", "mlp", "--dataset", "generator", "--out"),
}.items():
    if not (OUT / file).exists():
        command(*how, file)
asyncio.run(main())
for log in OUT.glob("*.log"):
    log.unlink()
