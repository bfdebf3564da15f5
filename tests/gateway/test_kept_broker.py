"""A blocked device keeps the site's broker unless it attacks that, on real packets."""

import sys

import pytest

from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import DEVICE, GATEWAY, SERVER

pytestmark = pytest.mark.programs("mosquitto", "mosquitto_pub", "nmap", "hping3")

UPSTAIRS, UNUSED = "10.9.9.5", "10.9.9.6"  # private, and beyond the uplink
_GUESS = r"""
import socket, sys
for n in range(600):
    login = b"\0\4MQTT\4\xc2\0\x3c\0\1x\0\5admin\0\4%04d" % n
    try:
        with socket.create_connection((sys.argv[1], 1883), 1) as session:
            session.sendall(bytes([16, len(login)]) + login)
            session.recv(4)
    except TimeoutError:
        break
"""


@pytest.fixture
def brokers(bed, tmp_path):
    (file := tmp_path / "mosquitto.conf").write_text(
        "listener 1883\nallow_anonymous true\nlog_dest none\n"
    )
    bed.server.ip(*(f"address add {each}/32 dev lo" for each in (UPSTAIRS, UNUSED)))
    for host in (bed.gateway, bed.server):
        host.start("mosquitto", "-c", file)
        eventually(lambda host=host: host.run("ss", "-Htln", "sport = :1883").stdout)


def reached(bed, *hosts):
    """Those of the brokers that take a message from the device."""
    publish = ["timeout", "1.5", "mosquitto_pub", "-q", "1", "-t", "reading", "-m", "1", "-h"]
    attempts = {host: bed.device.start(*publish, host) for host in hosts}
    return {host for host, attempt in attempts.items() if attempt.wait() == 0}


def start(bed, tmp_path, *used):
    agent = GatewayAgent(bed, tmp_path / "state", mode="enforce").start()
    eventually(lambda: reached(bed, *used) == set(used))
    eventually(lambda: agent.command("status")["sources"][0]["read"] >= len(used))
    return agent


def effects(agent):
    return [each["effect"] for each in agent.events if each["event"] == "sanction"]


def test_a_whole_block_keeps_the_used_broker_and_caps_a_flood_at_it(bed, brokers, tmp_path):
    agent = start(bed, tmp_path, UPSTAIRS, SERVER)
    nmap = "nmap -n -Pn -sS --max-retries 0 --min-rate 500 --max-rate 500 -r"
    bed.device.start(*nmap.split(), "-p", "1880-3000", UPSTAIRS)  # over the broker's port too
    eventually(lambda: effects(agent))
    eventually(lambda: reached(bed, UPSTAIRS))
    bed.device.start(*f"hping3 -q -n -S -p 81 -i u500 -c 6000 {SERVER}".split())
    eventually(lambda: "blocked whole" in effects(agent))
    eventually(lambda: reached(bed, UPSTAIRS, UNUSED, SERVER, GATEWAY) == {UPSTAIRS, GATEWAY})

    bed.server.run("nft", "add table ip t { chain c { type filter hook input priority 0; "
                   "tcp dport 1883 counter; }; }")  # fmt: skip
    bed.device.run(*f"hping3 -q -n -A -k -p 1883 -i u300 -c 3000 {UPSTAIRS}".split(), check=False)
    let_through = bed.server.run("nft", "list table ip t").stdout.split("packets ")[1].split()[0]
    assert 0 < int(let_through) < 1500


def test_guessing_closes_even_a_lifeline_and_across_a_restart(bed, brokers, tmp_path):
    agent = start(bed, tmp_path, UPSTAIRS)
    bed.device.run(sys.executable, "-c", _GUESS, GATEWAY)
    eventually(lambda: effects(agent))
    eventually(lambda: not reached(bed, GATEWAY))
    agent.command("block", DEVICE, "--for", "1d")
    agent.stop()
    agent.start()
    eventually(lambda: reached(bed, UPSTAIRS, UNUSED, SERVER, GATEWAY) == {UPSTAIRS})
    agent.command("release", DEVICE)
    eventually(lambda: reached(bed, GATEWAY))
