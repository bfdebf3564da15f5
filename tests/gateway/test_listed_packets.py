"""Real packets to and from blocked networks, blocked domains and the addresses on a blocklist."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest

from fogward_agent.control.client import LocalAgent, ask
from fogward_proto.v1 import control_pb2 as wire
from tests.command import FOGWARD
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, GATEWAY, NEIGHBOUR, SERVER, SERVER6, UPLINK

NETWORK, INSIDE, PROTECTED = "203.0.113.64/26", "203.0.113.66", "203.0.113.70"
NETWORK6, INSIDE6 = "2001:db8:2::60/124", "2001:db8:2::66"
EARLY, LATE, LATE6 = "203.0.113.20", "203.0.113.21", "2001:db8:2::21"
ON_LIST = "203.0.113.130", "203.0.113.201", "2001:db8:2::130"
FILLER = "".join(f"100.1.{n // 100}.{n % 100}\n" for n in range(12_000))  # to load in pieces
TABLE = "inet fogward_listed"

# Answers each datagram from the address that it was sent to, and writes down what it has heard.
ECHO = """
import select, socket, sys
links = [socket.socket(socket.AF_INET6 if ":" in each else socket.AF_INET, socket.SOCK_DGRAM)
         for each in sys.argv[1:]]
for link, address in zip(links, sys.argv[1:]):
    link.bind((address, 7000))
print("ready", flush=True)
while True:
    for link in select.select(links, [], [])[0]:
        link.sendto(*link.recvfrom(99))
"""
# Prints which targets answer one datagram. A target is [SOURCE>]ADDRESS or NAME/TYPE.
CALL = f"""
import json, select, socket, sys, time
links = {{}}
for target in sys.argv[1:]:
    source, _, address = target.rpartition(">")
    if "/" in address:
        import dns.message, dns.query
        question = dns.message.make_query(*address.split("/"))
        address = dns.query.udp(question, "{GATEWAY}", 5).answer[0][0].address
    link = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    link.bind((source, 7001 if len(sys.argv) == 2 else 0))
    link.sendto(b"hello", (address, 7000))
    links[link] = target
answered, deadline = [], time.time() + 0.25
while links and (ready := select.select(links, [], [], max(deadline - time.time(), 0))[0]):
    answered += map(links.pop, ready)
print(json.dumps(answered))
"""
DROPPED = """
import http.client, re
(link := http.client.HTTPConnection("127.0.0.1", 9470)).request("GET", "/metrics")
page = link.getresponse()
print(re.search(r"\\nfogward_listed_packets_dropped_total (\\d+)", page.read().decode())[1])
"""


def answering(host, *targets):
    return set(json.loads(host.run(sys.executable, "-c", CALL, *targets).stdout))


def echo(host, *addresses):
    process = host.start(sys.executable, "-c", ECHO, *addresses, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"


def has_table(bed):
    return TABLE in bed.gateway.run("nft", "list", "tables").stdout


@pytest.mark.programs("dnsmasq")
def test_blocked_networks_and_domains_are_dropped_and_nothing_else(bed, tmp_path):
    device, neighbour = bed.device, bed.neighbour
    bed.server.ip(*(f"address add {each} dev lo" for each in (LATE6, ON_LIST[2])))
    echo(bed.server, SERVER, SERVER6, INSIDE, INSIDE6, PROTECTED, EARLY, LATE, LATE6, *ON_LIST)
    echo(device, DEVICE)
    names = {"a.evil.example": [EARLY], "b.evil.example": [LATE, LATE6]}
    records = [f"--host-record={name},{','.join(each)}" for name, each in names.items()]
    dnsmasq = "dnsmasq -d -C /dev/null --no-resolv --no-hosts"
    bed.gateway.start(*dnsmasq.split(), *records, stderr=subprocess.DEVNULL)
    bed.gateway.run(
        "nft",
        "table ip ours { chain c { type nat hook prerouting priority -100; "
        f"ip daddr 203.0.113.1 dnat to {INSIDE}; ip daddr 203.0.113.67 dnat to {SERVER}; "
        f"ip daddr {UPLINK} udp dport 7000 dnat to {DEVICE}; }}; }}",
    )
    redirected = "203.0.113.1", "203.0.113.67"
    (blocklist := tmp_path / "list.txt").write_text(f"{FILLER}{ON_LIST[0]}\n203.0.113.200/29\n")
    agent = GatewayAgent(bed, tmp_path / "state", protected=PROTECTED, blocklists=blocklist).start()
    everything = {SERVER, SERVER6, INSIDE, INSIDE6, PROTECTED, "a.evil.example/A", *redirected}

    def order(method, request):
        assert not asyncio.run(ask(LocalAgent(agent.state_dir), method, request))[
            "firewall_problem"
        ]

    assert PROTECTED in agent.command("block", NETWORK)["summary"]
    assert answering(device, *everything, *ON_LIST) == {*everything, *ON_LIST}, "in observe mode"
    assert answering(device, INSIDE) and not has_table(bed)

    order("SetMode", wire.ModeRequest(mode="enforce"))
    assert not answering(device, INSIDE), "on the connection that was open"
    order("Block", wire.BlockRequest(host=NETWORK6, seconds=86_400))
    order("Block", wire.BlockRequest(host="evil.example", seconds=3600))
    fresh = "b.evil.example/A", "b.evil.example/AAAA"
    assert answering(device, EARLY, *fresh, *everything) == {SERVER, SERVER6, PROTECTED}
    assert answering(neighbour, LATE, INSIDE) == {LATE}, "which it did not look up"
    eventually(lambda: any(e["kind"] == "listed" and e["host"] == NEIGHBOUR for e in agent.events))
    eventually(lambda: answering(device, *ON_LIST) == {ON_LIST[2]})
    blocklist.write_text(f"{ON_LIST[0]}\n{ON_LIST[2]}\n")
    callers = SERVER, INSIDE, PROTECTED, ON_LIST[0]  # a list stops only the devices' calls
    inward = [f"{source}>{to}" for source in callers for to in (DEVICE, UPLINK)]
    assert answering(bed.server, *inward) == {each for each in inward if INSIDE not in each}
    assert answering(bed.gateway, INSIDE), "the gateway's own call"

    order("Expect", wire.ExpectRequest(device=NEIGHBOUR, kind="listed", destination=INSIDE))
    assert answering(neighbour, INSIDE, INSIDE6) == {INSIDE}

    eventually(lambda: answering(device, *ON_LIST) == {ON_LIST[1]})
    eventually(lambda: int(bed.gateway.run(sys.executable, "-c", DROPPED).stdout) > 5)

    bed.gateway.run("nft", "flush", "ruleset")
    eventually(lambda: has_table(bed) and not answering(device, INSIDE, LATE, ON_LIST[0]))

    agent.stop(signal.SIGKILL)
    listing = bed.gateway.run("nft", f"list table {TABLE}").stdout
    assert "2001:db8:2::60 timeout 23h59m" in listing and "ipv4 timeout" in listing
    bed.gateway.run("nft", f"flush set {TABLE} lease")  # as time would
    assert answering(device, INSIDE, LATE, ON_LIST[0]) == {LATE, ON_LIST[0]}
    bed.gateway.run(*FOGWARD, "panic", "--state-dir", agent.state_dir)
    assert not has_table(bed)

    agent.start()
    order("SetMode", wire.ModeRequest(mode="enforce"))
    assert answering(device, INSIDE, INSIDE6, "b.evil.example/A", SERVER) == {SERVER}
    order("Release", wire.HostRequest(host="evil.example"))
    assert answering(device, INSIDE, LATE) == {LATE}
    agent.stop()
    assert not has_table(bed)
    assert "problem" not in agent.log
