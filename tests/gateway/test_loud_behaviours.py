"""Each loud behaviour on real packets, against one agent that enforces under default settings.

Every attack has a device of its own, and all run at once. Each device also calls its maker's cloud.
"""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.gateway.firewall_rig import PIPES, reaches, tally
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import SERVER, STRANGER, Bed, missing

HERE = Path(__file__).parent
LOUD = f"{sys.executable} -IS {HERE / 'loud_traffic.py'}"
FRAMES = f"{sys.executable} -IS {HERE / 'frames.py'}"
CLOUD = SERVER, 443
ATTACKS = {
    "port scan": ("scan", LOUD + " scan {target}"),
    "sweep of its cloud's port": ("scan", LOUD + " sweep 443"),
    "SYN flood": ("flood", "hping3 -q -n -S -p 80 -i u1000 -c 200000 {target}"),
    "UDP flood": ("flood", "hping3 -q -n --udp -p 9999 -d 512 -i u1000 -c 200000 {target}"),
    "HTTP flood": ("flood", LOUD + " http_flood {target}"),
    "guessing": ("guessing", LOUD + " guess {target}"),
    "guessing in one connection": ("guessing", LOUD + " guess_in_one_connection {target}"),
    "spam": ("spam", LOUD + " spam"),
    "forged sources": ("forgery", FRAMES + " scan {router} 64.0.0.0/3 {target} 9000 30 own 80"),
}


GOES_ON = "a scan, and then more"


def mac_of(host, link):
    return json.loads(host.run("ip", "-j", "link", "show", link).stdout)[0]["address"]


class Attacker:
    def __init__(self, bed, number):
        self.host = bed.add_device(f"device{number}", f"192.168.77.{number}")
        self.mac = mac_of(self.host, "eth0")
        self.target = f"203.0.113.{number}"
        # The cloud's packets, ARP and IPv6 discovery are no part of the attack.
        attack = f"ether saddr {self.mac} ip daddr != {SERVER}"
        self.sent = tally(bed.gateway, attack, "prerouting", priority=-500)
        self.passed = tally(bed.gateway, attack, "forward")

    def start(self, command, router=None):
        command = command.format(target=self.target, router=router)
        return self.host.start(*command.split(), stderr=subprocess.DEVNULL)

    def sanctions(self, agent):
        return [e for e in agent.events if (e["event"], e["mac"]) == ("sanction", self.mac)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The agent and the attackers, whose counts begin once the kernel has their sanctions."""
    if reason := missing("hping3"):
        pytest.skip(reason)
    attacks = {**ATTACKS, GOES_ON: ATTACKS["port scan"]}
    with Bed() as bed:
        services = f"{SERVER},443", f"{STRANGER},443", *(f"0.0.0.0,{n}" for n in (22, 25, 80))
        server = bed.server.start(*LOUD.split(), "serve", *services, **PIPES)
        agent = GatewayAgent(bed, tmp_path_factory.mktemp("loud") / "state", mode="enforce").start()
        attackers = {name: Attacker(bed, number) for number, name in enumerate(attacks, 101)}
        assert server.stdout.readline() == "ready\n"
        assert all(reaches(each.host, *CLOUD) for each in attackers.values())
        for name, attacker in attackers.items():
            attacker.start(attacks[name][1], mac_of(bed.gateway, "lan"))
        with suppress(AssertionError):  # the test of that attack tells of it
            eventually(lambda: all(each.sanctions(agent) for each in attackers.values()))
        agent.command("mode", "enforce")  # an order returns once the kernel has all sanctions
        for each in attackers.values():
            each.passed(), each.sent()
        yield agent, attackers


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_loses_nine_attempts_in_ten_and_the_usual_calls_succeed(site, name):
    agent, attacker = site[0], site[1][name]
    assert [each["kind"] for each in attacker.sanctions(agent)] == [ATTACKS[name][0]]
    sent = eventually(attacker.sent)
    assert attacker.passed() <= sent / 10
    assert reaches(attacker.host, *CLOUD)


def test_a_device_that_goes_on_by_other_means_is_blocked_whole(site):
    agent, attacker = site[0], site[1][GOES_ON]
    assert reaches(attacker.host, STRANGER, 443), "at first only the scan is stopped"
    attacker.start(LOUD + " sweep 23")
    eventually(lambda: len(attacker.sanctions(agent)) == 2)
    assert [bool(each["stops"]) for each in attacker.sanctions(agent)] == [True, False]
    eventually(lambda: not reaches(attacker.host, STRANGER, 443))
    assert reaches(site[1]["port scan"].host, STRANGER, 443)
