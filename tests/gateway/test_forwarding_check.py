"""The doctor's word on the host's own forward rules, beside what real packets meet."""

import json
import re
import subprocess
import sys

import pytest

from tests.command import FOGWARD
from tests.gateway.testbed import DEVICE, LAN, LAN6, SERVER, SERVER6

pytestmark = pytest.mark.programs("ping", "iptables-nft", "iptables-legacy")

CHECK = """
import json, sys
from fogward_agent.doctor.host import forwarding
from fogward_agent.config.settings import Settings
for _ in sys.stdin:
    print(json.dumps(forwarding(Settings(conntrack=True))), flush=True)
"""
DOCKER = """*filter
:FORWARD DROP [0:0]
:DOCKER - [0:0]
:DOCKER-ISOLATION-STAGE-1 - [0:0]
:DOCKER-USER - [0:0]
-A FORWARD -j DOCKER-USER
-A FORWARD -j DOCKER-ISOLATION-STAGE-1
-A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A FORWARD -o docker0 -j DOCKER
-A FORWARD -i docker0 ! -o docker0 -j ACCEPT
-A FORWARD -i docker0 -o docker0 -j ACCEPT
-A DOCKER-ISOLATION-STAGE-1 -j RETURN
{}
-A DOCKER-USER -j RETURN
COMMIT
"""
OUT = "-A DOCKER-USER -i lan -o wan -j ACCEPT"
REPLIES = "-A DOCKER-USER -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
BY_MARK = "-A FORWARD -m mark --mark 0x40000/0xff0000 -j ACCEPT"
MARK = "-j MARK --set-xmark 0x40000/0xff0000"
# An operator's further rules, and whether the LAN then gets out.
CASES = {
    "": False,
    OUT: False,
    REPLIES: False,
    f"{OUT}\n{REPLIES}": True,
    f"-A DOCKER-USER -i lan -j RETURN\n{OUT}\n{REPLIES}": False,
    '-A DOCKER-USER -m comment --comment "not -i docker0 -j DROP" -j ACCEPT': True,
    f"-A FORWARD -s {LAN} -j ACCEPT\n-A FORWARD -d {LAN} -j ACCEPT": True,
    f"-A FORWARD -s 10.0.0.0/8 -j ACCEPT\n{REPLIES}": False,
    f"-A FORWARD -s {DEVICE} -p icmp -j ACCEPT\n{REPLIES}": True,
    f"-A FORWARD -i la+ -j ACCEPT\n{REPLIES}": True,
    f"-A FORWARD ! -i lan -j ACCEPT\n{REPLIES}": False,
    f"-A FORWARD -i tailscale0 {MARK}\n{BY_MARK}": False,
    f"-A FORWARD -i lan {MARK}\n{BY_MARK}\n{REPLIES}": True,
}


@pytest.fixture
def check(bed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = bed.gateway.start(sys.executable, "-c", CHECK, **pipes)

    def ask():
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return ask


def gets_out(bed, expected, server=SERVER):
    """Waits long only for an answer that should come."""
    wait = "-w10" if expected else "-W0.05"
    return bed.device.run("ping", "-c1", wait, server, check=False).returncode == 0


@pytest.mark.parametrize("backend", ["nft", "legacy"])
def test_the_lan_is_called_cut_off_just_when_it_is(bed, check, backend):
    assert gets_out(bed, True)
    for rules, expected in CASES.items():
        bed.gateway.run(f"iptables-{backend}-restore", input=DOCKER.format(rules))
        assert gets_out(bed, expected) == expected, rules
        assert check()[0] == ("ok" if expected else "failed"), rules


@pytest.mark.parametrize("backend", ["nft", "legacy"])
def test_the_doctors_cure_brings_both_families_back(bed, check, backend, tmp_path):
    for program in ("iptables", "ip6tables"):
        bed.gateway.run(f"{program}-{backend}-restore", input=DOCKER.format(""))
    doctor = bed.gateway.run(*FOGWARD, "doctor", "--json", "--state-dir", tmp_path, check=False)
    (found,) = (e for e in json.loads(doctor.stdout)["checks"] if e["result"] == "failed")
    assert all(each in found["detail"] for each in (LAN, LAN6, '"ip-forward-no-drop": true'))

    ipv6, ipv4 = re.findall("`(.*?)`", found["detail"])
    bed.gateway.run(*ipv4.split())
    assert gets_out(bed, True) and not gets_out(bed, False, SERVER6)
    assert LAN6 in check()[1] and LAN not in check()[1]
    bed.gateway.run(*ipv6.split())
    assert gets_out(bed, True, SERVER6)
    assert check()[0] == "ok"


def test_an_operators_own_firewall_earns_a_warning_at_most(bed, check):
    chain = "chain forward { type filter hook forward priority 0; policy drop; %s; }"
    for rules, expected in {
        'iifname "wan" accept': False,
        "ct state established,related accept; iif lan oifname != { lan, docker0 } accept": True,
        "ct state vmap { established : accept, new : accept }": True,
        'iifname . oifname { "lan" . "wan", "wan" . "lan" } accept': True,
        'log prefix "did not accept "': False,
    }.items():
        bed.gateway.run("nft", f"flush ruleset; table inet mine {{ {chain % rules}; }}")
        assert gets_out(bed, expected) == expected, rules
        result, detail = check()
        assert (result, "inet mine" in detail) == ("ok" if expected else "warning", not expected)


def test_dockers_policy_is_not_blamed_for_an_operators_drop(bed, check):
    bed.gateway.run("iptables-nft-restore", input=DOCKER.format("-A DOCKER-USER -i lan -j DROP"))
    result, detail = check()
    assert result == "warning" and "Docker" not in detail


def test_docker_on_a_host_with_one_interface_is_only_a_warning(bed, check):
    bed.gateway.ip("link del lan")
    bed.gateway.run("iptables-nft-restore", input=DOCKER.format(""))
    result, detail = check()
    assert result == "warning" and "198.51.100.0/24" in detail
