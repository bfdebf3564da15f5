"""How long each attack runs in the test bed before the gateway drops one of its packets.

sudo .venv/bin/python -m benchmarks.first_drop [ROUNDS]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.gateway.premises import ATTACKS, PROGRAMS, GatewayAgent, Premises
from tests.gateway.testbed import DEVICE, Bed, missing

# Runs on the gateway. A packet that came in by the LAN and never left by the WAN was dropped.
WATCH = f"""
import ctypes, select, socket, struct, time
device = socket.inet_aton("{DEVICE}")
# In classic BPF: keep the packets whose IPv4 source is the device.
steps = (0x20, 0, 0, 12), (0x15, 0, 1, int.from_bytes(device)), (6, 0, 0, 64), (6, 0, 0, 0)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
def tap(link):
    tapped = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
    tapped.setsockopt(socket.SOL_SOCKET, 33, 2**26)  # SO_RCVBUFFORCE
    tapped.setsockopt(socket.SOL_SOCKET, 26, program)  # SO_ATTACH_FILTER
    tapped.bind((link, 3))
    return tapped
lan, wan = tap("port1"), tap("wan")
first, waiting = None, {{}}
print(flush=True)
while True:
    for tapped in select.select([lan, wan], [], [], 0.05)[0]:
        packet = tapped.recv(64)
        if packet[12:16] == device:
            name, now = packet[4:6] + packet[16:28], time.monotonic()
            first = first or now
            if waiting.pop(name, None) is None:
                waiting[name] = now
    if waiting and time.monotonic() - (oldest := next(iter(waiting.values()))) > 0.5:
        print(oldest - first)
        break
"""


LOAD_SECONDS = 6  # in which a load fills every queue


class FirstDrop(NamedTuple):
    seconds: float
    let_through: float  # the share of the attack's packets in the next 3 s
    lost: int  # records, by all of the agent's sources


def first_drop(attack, load=None, **settings):
    with tempfile.TemporaryDirectory() as name, Bed() as bed:
        premises = Premises(bed, Path(name))
        agent = GatewayAgent(bed, Path(name) / "state", mode="enforce", **settings).start()
        watcher = bed.gateway.start(sys.executable, "-c", WATCH, stdout=subprocess.PIPE, text=True)
        watcher.stdout.readline()
        if load:
            load(bed)
            time.sleep(LOAD_SECONDS)
        premises.attack(attack)
        seconds, share = float(watcher.communicate(timeout=30)[0]), premises.share_let_through()
        return FirstDrop(seconds, share, sum(e["lost"] for e in agent.command("status")["sources"]))


def main(rounds):
    if reason := missing(*PROGRAMS):
        sys.exit(f"This benchmark {reason}.")
    print("| Attack | First drop, median | Slowest | Let through in the next 3 s |")
    print("|---|---|---|---|")
    for attack in ATTACKS:
        seconds, shares, _ = zip(*(first_drop(attack) for _ in range(rounds)), strict=True)
        median, share = statistics.median(seconds), statistics.median(shares)
        print(f"| {attack} | {median:.2f} s | {max(seconds):.2f} s | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
