"""How soon a scan meets its first drop while another source floods the agent, and what a full
connection table costs an idle agent.

sudo .venv/bin/python -m benchmarks.under_load [ROUNDS]
"""

import asyncio
import statistics
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL

import psutil

from benchmarks.first_drop import first_drop
from benchmarks.workload import LARGEST_BATCH, batches
from fogward_proto.mqtt import codec
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.link import BrokerLink
from fogward_proto.runtime.topics import Topics
from tests.gateway.premises import PROGRAMS, GatewayAgent
from tests.gateway.testbed import LONGEST_LIFE, NEIGHBOUR, SERVER, UPLINK, Bed, missing

ENTRIES, IDLE_SECONDS = 50_000, 60
_FLOOD = "hping3 -q -n --flood --udp -p 9"


def over_mqtt(bed):
    bed.gateway.start(sys.executable, "-m", "benchmarks.under_load", "publish")


LOADS = {
    "None": (None, {}),
    "Flows over MQTT, as fast as the broker takes them": (
        over_mqtt,
        {"broker": "mqtt://127.0.0.1", "name": "gateway"},
    ),
    "A flood from random outside addresses": (
        lambda bed: bed.server.start(*f"{_FLOOD} --rand-source {UPLINK}".split(), stderr=DEVNULL),
        {},
    ),
    "A flood from a protected device": (
        lambda bed: bed.neighbour.start(*f"{_FLOOD} -p ++1 {SERVER}".split(), stderr=DEVNULL),
        {"protected": NEIGHBOUR},
    ),
}


async def publish():
    """Runs on the gateway, until the test bed ends."""
    stream, flows = codec.new_stream(), list(islice(batches(LARGEST_BATCH), 80))
    async with BrokerLink(Broker("127.0.0.1", 1883), [], print) as link:
        for number, batch in enumerate(cycle(flows)):
            while link.pending > 20:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            payload = codec.encode_flows(batch, codec.BatchNumber(stream, number))
            link.publish(Topics("gateway").flows, payload)


def idle_share():
    """Of a core, with established connections that carry nothing."""
    entries = "".join(
        f"-I -p tcp -s {NEIGHBOUR} -d {SERVER} --sport {1024 + number} --dport 443 "
        f"--state ESTABLISHED -u SEEN_REPLY,ASSURED -t {LONGEST_LIFE}\n"
        for number in range(ENTRIES)
    )
    with tempfile.TemporaryDirectory() as name, Bed() as bed:
        bed.gateway.run("sysctl", "-qw", "net.netfilter.nf_conntrack_acct=1")
        bed.gateway.run("conntrack", "--load-file", "-", input=entries)
        assert int(bed.gateway.run("conntrack", "-C").stdout) >= ENTRIES
        agent = GatewayAgent(bed, Path(name) / "state", mode="enforce").start()
        (process,) = psutil.Process(agent.process.pid).children()
        time.sleep(10)
        before = sum(process.cpu_times()[:4])
        time.sleep(IDLE_SECONDS)
        return (sum(process.cpu_times()[:4]) - before) / IDLE_SECONDS


def main(rounds):
    if reason := missing(*PROGRAMS, "conntrack"):
        sys.exit(f"This benchmark {reason}.")
    print("| Load | First drop of a port scan, median | Slowest | Records lost |")
    print("|---|---|---|---|")
    for name, (load, settings) in LOADS.items():
        runs = [first_drop("port scan", load, **settings) for _ in range(rounds)]
        seconds, lost = [each.seconds for each in runs], min(each.lost for each in runs)
        median = statistics.median(seconds)
        print(f"| {name} | {median:.2f} s | {max(seconds):.2f} s | {lost:,} or more |", flush=True)
    print(f"\nIdle with {ENTRIES:,} tracked connections: {idle_share():.2%} of a core")


if __name__ == "__main__":
    if sys.argv[1:] == ["publish"]:
        asyncio.run(publish())
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 5)
