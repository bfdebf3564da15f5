"""What the test bed's gateway forwards for one of 200 locked devices, and with no Fogward.

sudo .venv/bin/python -m benchmarks.forwarding [ROUNDS]
"""

import json
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.agent.harness import fogward_with
from tests.gateway.firewall_rig import nft, reaches, serve
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, DEVICE_MAC, SERVER, STRANGER, Bed, missing

LOCKED, ADDRESSES_EACH = 200, 50
OTHERS = {f"02:00:00:00:01:{n:02x}": f"192.168.77.{30 + n}" for n in range(LOCKED - 1)}
LOADS = {
    "Bulk TCP, Gbit/s": ("", lambda end: end["sum_received"]["bits_per_second"] / 1e9),
    "64-byte UDP frames, thousands a second": (
        "-u -b 0 -l 18",
        lambda end: (end["sum"]["packets"] - end["sum"]["lost_packets"]) / 1e3,
    ),
}
# As `fogward lock --mud` would, without 200 commands.
LOCK_ALL = f"""
import time
from fogward_agent.guard import Guard
from fogward_core.locks.permits import Permit
running = Guard.running
def lock_and_run(guard):
    for n, mac in enumerate({[DEVICE_MAC, *OTHERS]}):
        servers = (f"198.18.{{n}}.{{k}}" for k in range({ADDRESSES_EACH}))
        cloud = [Permit(each, 6, (443, 443), "mud") for each in servers]
        more = [Permit(f"198.19.{{n}}.0/24", 17, (5000, 6000), "mud"), Permit("{SERVER}")]
        guard.node.locks.lock(mac, time.time(), mud=cloud + more)
    return running(guard)
Guard.running = lock_and_run
"""


def start_agent(bed, folder, prelude=""):
    agent = GatewayAgent(bed, folder, mode="enforce")
    agent.program = fogward_with(prelude)
    agent.start().command("expect", DEVICE, "flood")
    return agent


def measure(bed, load):
    options, figure = LOADS[load]
    report = bed.device.run(*f"iperf3 -J -t 1 -c {SERVER} {options}".split()).stdout
    return figure(json.loads(report)["end"])


def main(rounds=3):
    if reason := missing("iperf3"):
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        names = "No Fogward", "Enforcing, no lock", f"{LOCKED} locked devices"
        beds = {name: stack.enter_context(Bed()) for name in names}
        for bed in beds.values():
            known = {DEVICE_MAC: DEVICE, **OTHERS}.items()
            bed.gateway.ip(*(f"neighbour replace {a} lladdr {mac} dev lan" for mac, a in known))
            bed.server.start("iperf3", "-s", "-B", SERVER)
            eventually(lambda: bed.server.run("ss", "-Htln", "sport = :5201").stdout)  # noqa: B023
        _, plain, locked = beds.values()
        agents = (
            start_agent(plain, Path(folder, "a")),
            start_agent(locked, Path(folder, "b"), LOCK_ALL),
        )
        serve(locked.server, STRANGER)
        assert nft(locked.gateway, "list set inet fogward locked_mac").count("expires") == LOCKED
        assert not reaches(locked.device, STRANGER)
        figures = {(name, load): [] for load in LOADS for name in beds}
        for _ in range(rounds):  # in turns, so that a busy moment costs all alike
            for (name, load), found in figures.items():
                found.append(measure(beds[name], load))
        assert not any(each.sanctioned for each in agents)
    print("| Gateway |", " | ".join(LOADS), "|\n|---|---|---|")
    for name in names:
        medians = (f"{statistics.median(figures[name, load]):.1f}" for load in LOADS)
        print(f"| {name} |", " | ".join(medians), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
