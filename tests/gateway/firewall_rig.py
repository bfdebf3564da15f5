"""The test's side of firewall_driver.py and firewall_traffic.py."""

import json
import re
import sys
import time
from pathlib import Path
from subprocess import PIPE

from fogward_core.devices.site import NEVER_A_HOST
from tests.gateway.testbed import GATEWAY, GATEWAY6, LAN, LAN6

HERE = Path(__file__).parent
TRAFFIC = sys.executable, "-IS", HERE / "firewall_traffic.py"
PIPES = {"stdin": PIPE, "stdout": PIPE, "text": True, "bufsize": 1}
EXEMPT = [*(each.network for each in NEVER_A_HOST), GATEWAY, GATEWAY6]
PORT = 7000


def block(host, mac=None, seconds=600, local=True, **terms):
    """`terms` may give `stops`, `keeps` and `scope`."""
    return host, mac, 1, seconds, local, terms


def limit(host, strength, mac=None, seconds=600, local=True, **terms):
    return host, mac, strength, seconds, local, terms


class Firewall:
    """An Enforcer on the gateway. `wrapper` is a command to start it under."""

    def __init__(self, bed, state_dir, *wrapper, **plan):
        driver = sys.executable, HERE / "firewall_driver.py", state_dir
        self.process = bed.gateway.start(*wrapper, *driver, **PIPES)
        self.at_start = self.order(**{"exempt": EXEMPT, "local": [LAN, LAN6]} | plan)

    def order(self, **order):
        """With no order it only asks for the state, and prompts no change."""
        return json.loads(exchange(self.process, json.dumps(order)))

    def impose(self, *sanctions):
        assert self.order(impose=sanctions)["problem"] is None

    def dropped(self):
        return self.order(dropped=True)["dropped"]

    def stop(self):
        self.process.stdin.close()
        assert self.process.wait(30) == 0


def exchange(process, line=""):
    process.stdin.write(line + "\n")
    return process.stdout.readline().strip()


def serve(host, *addresses, port=PORT):
    server = host.start(*TRAFFIC, "echo", *(f"{each},{port}" for each in addresses), **PIPES)
    assert server.stdout.readline() == "ready\n"


def reaches(host, address, port=PORT, protocol="tcp", source=""):
    patience = "10" if protocol == "tcp" else "0.7"  # a blocked TCP client never gets to wait
    result = host.run(*TRAFFIC, "converse", address, port, protocol, source, input=patience)
    return result.stdout == "True\n"


def reached(host, paths):
    """Those of the paths, each an address, a port and a protocol, on which an answer comes."""
    services = (",".join(map(str, each)) for each in paths)
    answers = host.run(*TRAFFIC, "try_each", *services).stdout.split()
    return {path for path, answer in zip(paths, answers, strict=True) if answer == "True"}


def connection(host, address, protocol="tcp", source=""):
    """Returns a function that tells whether this one connection still carries data."""
    client = host.start(*TRAFFIC, "converse", address, PORT, protocol, source, **PIPES)
    assert exchange(client, "10") == "True"
    return lambda: exchange(client, "0.2") == "True"


def nft(host, script):
    return host.run("nft", "-f", "-", input=script + "\n").stdout


def dnat(bed, *rules):
    chain = "; ".join(("type nat hook prerouting priority dstnat", *rules))
    nft(bed.gateway, f"table inet other {{ chain nat {{ {chain}; }}; }}")


def tally(host, match, hook="input", priority=0):
    """Returns a function that tells how many such packets got past Fogward since its last call."""
    table = f"inet tally{time.monotonic_ns()}"
    chain = f"type filter hook {hook} priority {priority}; {match} counter name seen;"
    nft(host, f"table {table} {{ counter seen {{ }}; chain c {{ {chain} }}; }}")
    return lambda: int(re.search(r"packets (\d+)", nft(host, f"reset counter {table} seen"))[1])
