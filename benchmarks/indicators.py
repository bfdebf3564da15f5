"""How long a confirmation at one gateway takes to stop real packets at all eight.

sudo .venv/bin/python -m benchmarks.indicators

Each gateway is a test bed of its own, with default gossip settings and the first as its only seed.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from fogward_proto.pki.authority import create_fleet
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import GATEWAY, NEIGHBOUR, STRANGER, Bed, missing

NODES = 8
SEED = "node-1@10.99.0.1:7470"

SERVE = f"""
import socket
server = socket.create_server(("{STRANGER}", 6667))
print(flush=True)
while True:
    server.accept()[0].close()
"""
# Runs on a device. It prints when the first call that fails began, and then the first that passes.
CALL = f"""
import socket, time
def wait_until(passes):
    while True:
        with socket.socket() as call:
            call.settimeout(0.5)
            began = time.monotonic()
            if (call.connect_ex(("{STRANGER}", 6667)) == 0) == passes:
                return print(began, flush=True)
        time.sleep(0.1)
for passes in (True, False, True):
    wait_until(passes)
"""


def beacon_log():
    """A Zeek log of the last hours, in which the neighbour comes to call a controller."""
    now = time.time()
    calls = [(now - 20_000 + 60 * n, GATEWAY, 53, "udp") for n in range(30)]
    calls += [(now - 3000 + 60 * n, STRANGER, 6667, "tcp") for n in range(50)]
    for number, (start, server, port, protocol) in enumerate(calls):
        record = {"ts": start, "uid": f"C{number}", "proto": protocol, "duration": 0.2}
        record |= {"id.orig_h": NEIGHBOUR, "id.orig_p": 40_000 + number}
        record |= {
            "id.resp_h": server,
            "id.resp_p": port,
            "conn_state": "SF",
            "history": "ShADadFf",
        }
        record |= {"orig_pkts": 6, "orig_ip_bytes": 600, "resp_pkts": 5, "resp_ip_bytes": 500}
        yield json.dumps(record) + "\n"


def link_gateways(beds):
    """Joins them by a bridge in the first one's outside world."""
    hub = beds[0].server
    hub.ip("link add fleet type bridge", "link set fleet up")
    for number, bed in enumerate(beds, 1):
        hub.ip(
            f"link add to{number} type veth peer name fleet netns {bed.gateway.namespace}",
            f"link set to{number} master fleet up",
        )
        bed.gateway.ip(f"address add 10.99.0.{number}/24 dev fleet", "link set fleet up")


def start_script(host, script):
    process = host.start(sys.executable, "-c", script, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    return process


def main(folder, stack):
    create_fleet(keys := folder / "keys", NODES)
    (log := folder / "conn.log").touch()
    beds, agents = [stack.enter_context(Bed()) for _ in range(NODES)], []
    link_gateways(beds)
    for number, bed in enumerate(beds, 1):
        settings = {"keys": keys / f"node-{number}", "mode": "enforce", "peers": SEED}
        settings |= {"follow": log, "conntrack": True} if number == 1 else {}
        agents.append(GatewayAgent(bed, folder / f"node-{number}", **settings).start())
        start_script(bed.server, SERVE)
    first = agents[0]
    log.write_text("".join(beacon_log()))
    eventually(lambda: any(each.get("kind") == "beacon" for each in first.events))
    eventually(lambda: len(first.command("peers")["peers"]) == NODES - 1)
    callers = [start_script(bed.device, CALL) for bed in beds]
    print("| Order | First gateway | Last gateway |\n|---|---|---|")
    for title, agent, order in (
        ("Confirmation", first, ("confirm", NEIGHBOUR, "beacon")),
        ("Withdrawal", agents[-1], ("indicators", "--withdraw", STRANGER)),
    ):
        began = time.monotonic()
        agent.command(*order, "--keys", keys / "operator")
        seconds = [float(each.stdout.readline()) - began for each in callers]
        print(f"| {title} | {min(seconds):.1f} s | {max(seconds):.1f} s |", flush=True)


if __name__ == "__main__":
    if reason := missing():
        sys.exit(f"This benchmark {reason}.")
    with tempfile.TemporaryDirectory() as name, ExitStack() as beds_and_agents:
        main(Path(name), beds_and_agents)
