"""A forger on the uplink must not get a device sanctioned, and no device may go unseen for it."""

import os
import shutil
import sys

import pytest

from tests.gateway import forger
from tests.gateway.firewall_rig import nft, tally
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    DEVICE_MAC,
    NEIGHBOUR,
    NEIGHBOUR_MAC,
    ROUTER,
    SERVER,
    UPLINK,
    UPLINK6,
)

MASQUERADE = (
    "table ip nat { chain out { type nat hook postrouting priority 100; oif wan masquerade; }; }"
)
DEVICE_ON_LINK = "fe80::10"


def flood(host, *pairs):
    for each in [host.start(sys.executable, "-IS", forger.__file__, *pair) for pair in pairs]:
        assert each.wait(60) == 0


def sanctions(agent):
    return [each for each in agent.events if each["event"] == "sanction"]


def skipped(agent):
    source, _ = agent.command("status")["sources"]
    return source["skipped"]


@pytest.fixture
def agent(bed, tmp_path):
    nft(bed.gateway, MASQUERADE)
    return lambda **settings: GatewayAgent(bed, tmp_path / "state", **settings)


@pytest.mark.programs("conntrack")
@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_devices_address_on_the_uplink_does_not_count_against_it(bed, agent, mode):
    bed.gateway.ip(
        "address add fe80::2/64 dev wan",
        *(
            f"neighbour add {each} dev lan lladdr {DEVICE_MAC}"
            for each in (DEVICE6, DEVICE_ON_LINK)
        ),
    )
    arrived = tally(bed.gateway, "udp dport 9999 ct mark 0", "prerouting")
    running = agent(mode=mode).start()
    forged = (DEVICE, UPLINK), (DEVICE6, UPLINK6), (f"{DEVICE_ON_LINK}%eth0", "fe80::2%eth0")
    flood(bed.server, *forged)
    assert arrived() == len(forged) * (forger.FLOWS - 1 + forger.PACKETS_OF_THE_LAST)
    bed.gateway.run("conntrack", "-F")  # the events that end them carry no label

    flood(bed.neighbour, (NEIGHBOUR, SERVER))
    assert eventually(lambda: running.sanctioned) == {NEIGHBOUR}
    assert skipped(running) >= len(forged) * forger.FLOWS
    assert "on the uplink with the local source" in running.log


def test_an_unattached_private_address_and_the_uplinks_subnet_are_outside(bed, agent):
    bed.gateway.ip("address add 192.168.1.2/24 dev wan")
    running = agent(mode="enforce", max_blocked_devices=1, unproven_seconds=20).start()
    strangers = {"10.9.9.9", "192.168.1.50"}
    flood(bed.server, *((each, UPLINK) for each in strangers))
    eventually(lambda: running.sanctioned == strangers)
    assert all(each["seconds"] <= 20 for each in sanctions(running))


def test_a_lan_that_comes_up_later_is_covered(bed, agent):
    running = agent(mode="enforce").start()
    running.command("block", NEIGHBOUR)
    bed.gateway.ip("link add guests up type bridge", "address add 10.5.0.1/24 dev guests")
    eventually(lambda: "10.5.0.0/24" in nft(bed.gateway, "list chain inet fogward forgeries"))
    flood(bed.server, ("10.5.0.9", UPLINK))
    assert skipped(running) >= forger.FLOWS
    assert running.sanctioned == {NEIGHBOUR}
    assert NEIGHBOUR in nft(bed.gateway, "list set inet fogward blocked_ip")
    assert "put it back" not in running.log


@pytest.mark.parametrize("addressed", [True, False])
def test_bridged_devices_are_still_seen(bed, agent, addressed):
    setting = "net.bridge.bridge-nf-call-iptables=1"
    if bed.gateway.run("sysctl", "-w", setting, check=False).returncode:
        pytest.skip("needs br_netfilter")
    if not addressed:
        bed.gateway.ip("address flush dev lan to 192.168.0.0/16")
    bed.device.ip("address add 169.254.0.10/16 dev eth0")
    bed.neighbour.ip("address add 169.254.0.20/16 dev eth0")
    running = agent().start()
    flood(bed.device, (DEVICE, NEIGHBOUR))
    flood(bed.neighbour, ("169.254.0.20", "169.254.0.10"))
    eventually(lambda: len(running.sanctioned) == 2)
    macs = {DEVICE_MAC, NEIGHBOUR_MAC} if addressed else {None}
    assert DEVICE in running.sanctioned and {each["mac"] for each in sanctions(running)} == macs


def test_a_gateway_with_one_interface_has_its_devices_on_the_uplink(bed, agent):
    bed.gateway.ip("link del lan", "address add 192.168.1.2/24 dev wan")
    bed.gateway.ip(f"route add 10.9.0.0/16 via {ROUTER}")
    running = agent(unproven_seconds=20).start()
    flood(bed.server, ("192.168.1.50", UPLINK), ("10.9.9.9", UPLINK))
    eventually(lambda: running.sanctioned == {"192.168.1.50", "10.9.9.9"})
    assert all(each["seconds"] > 20 for each in sanctions(running))


def test_without_labels_the_agent_runs_and_the_doctor_warns(bed, agent, tmp_path):
    def finding(of):
        (found,) = (each for each in of.command("doctor")["checks"] if each["check"] == "forgeries")
        return found["result"]

    assert finding(agent()) == "ok"
    # The kernel cannot lose its labels for a test, so this nft spoils each rule that sets one.
    (tmp_path / "nft").write_text(
        f"#!/bin/sh\nsed 's/ct label set/no such thing/' | {shutil.which('nft')} \"$@\"\n"
    )
    (tmp_path / "nft").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        running = agent(mode="enforce")
    running.start().command("block", DEVICE)
    assert "CONFIG_NF_CONNTRACK_LABELS" in running.log
    assert finding(running) == "warning"
