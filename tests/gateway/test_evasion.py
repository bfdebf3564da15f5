"""Whatever a device sends, its MAC answers for it and its neighbour comes to no harm."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.gateway.firewall_rig import TRAFFIC, connection, nft, reaches, serve, tally
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    DEVICE_MAC,
    GATEWAY,
    GATEWAY6,
    NEIGHBOUR,
    NEIGHBOUR6,
    NEIGHBOUR_MAC,
    ROUTER,
    ROUTER6,
    SERVER,
    SERVER6,
    STRANGER,
    STRANGER6,
    UPLINK,
)

FRAMES = sys.executable, "-IS", Path(__file__).with_name("frames.py")
NEW_MAC = "02:00:00:00:00:99"
RESOLVER, RESOLVER6 = "192.168.77.53", "fd77::53"


@pytest.fixture
def agent(bed, tmp_path):
    """Starts one that enforces, once both devices have used their own addresses."""

    def start(**settings):
        serve(bed.server, SERVER, SERVER6, STRANGER, STRANGER6)
        running = GatewayAgent(bed, tmp_path / "state", mode="enforce", **settings).start()
        assert all(reaches(host, SERVER) for host in (bed.device, bed.neighbour))
        return running

    return start


def scan(bed, host, sources, target=SERVER, count=400, rate=2000, macs="own", link="lan"):
    (found,) = json.loads(bed.gateway.run("ip", "-j", "link", "show", link).stdout)
    host.run(*FRAMES, "scan", found["address"], sources, target, count, rate, macs)


def standing(agent):
    return {(each["host"], each["mac"]) for each in agent.command("sanctions")["sanctions"]}


def sanctioned(agent):
    return {(each["host"], each["mac"]) for each in agent.events if each["event"] == "sanction"}


def block_by_scan(bed, agent, *arguments, **options):
    before = len(agent.events)
    scan(bed, *arguments, **options)
    eventually(lambda: "block" in [each.get("action") for each in agent.events[before:]])
    agent.command("mode", "enforce")  # an order returns once the kernel has all sanctions


def holds(bed, address, mac):
    return mac in bed.gateway.run("ip", "neighbour", "show", address).stdout


def test_claiming_an_exempt_address_neither_lifts_a_block_nor_prevents_one(bed, agent):
    running = agent(protected=f"{RESOLVER},{RESOLVER6},{NEIGHBOUR}")
    running.command("allow", "192.168.77.128/25")
    ipv4 = (
        ROUTER,
        RESOLVER,
        NEIGHBOUR,
        "192.168.77.200",
        *(f"192.168.77.{n}" for n in range(60, 66)),
    )

    def claim_everything():
        bed.device.run(*FRAMES, "claim", GATEWAY, *ipv4)
        bed.device.run(*FRAMES, "claim", GATEWAY6, ROUTER6, RESOLVER6, DEVICE6)
        assert holds(bed, ROUTER, DEVICE_MAC) and holds(bed, RESOLVER6, DEVICE_MAC)

    claim_everything()
    assert running.command("block", DEVICE)["events"][0]["mac"] == DEVICE_MAC
    claim_everything()
    running.command("block", DEVICE, "--for", "2h")
    running.stop(signal.SIGKILL)
    running.start()
    assert standing(running) == {(DEVICE, DEVICE_MAC)}
    arrived = tally(bed.server, "tcp flags syn")
    for source in (DEVICE, RESOLVER, NEIGHBOUR, "192.168.77.200", "192.168.77.60"):
        scan(bed, bed.device, source, count=3)
    scan(bed, bed.device, RESOLVER6, SERVER6, count=3)
    assert arrived() == 0


def test_an_exempt_mac_is_spared_at_a_new_address_and_its_old_one_spares_nobody(bed, agent):
    running = agent(protected=DEVICE_MAC.upper().replace(":", "-"))
    moved = "192.168.77.99"

    def exempt():
        running.command("mode", "enforce")  # an order returns once the kernel has it all
        listed = nft(bed.gateway, "list set inet fogward exempt_ip")
        return {DEVICE, NEIGHBOUR, moved}.intersection(re.findall(r"[\d.]+", listed))

    assert exempt() == {DEVICE}
    bed.device.ip(f"address del {DEVICE}/24 dev eth0", f"address add {moved}/24 dev eth0")
    bed.device.ip(f"route replace default via {GATEWAY}")
    bed.device.run(*FRAMES, "claim", GATEWAY, moved)
    scan(bed, bed.device, moved)
    bed.neighbour.run(*FRAMES, "claim", GATEWAY, DEVICE)
    block_by_scan(bed, running, bed.neighbour, DEVICE)
    assert sanctioned(running) == {(NEIGHBOUR, NEIGHBOUR_MAC)}
    assert exempt() == {moved}
    arrived = tally(bed.server, "tcp flags syn")
    scan(bed, bed.neighbour, moved, count=5)
    scan(bed, bed.device, moved, count=3)
    assert eventually(arrived) == 3
    explained = running.command("explain", moved)
    assert explained["flagged"] > 100
    assert explained["exemption"] == f"its MAC {DEVICE_MAC} is in the setting protected"

    assert running.command("allow", NEIGHBOUR_MAC)["events"][0]["event"] == "release"
    running.stop(signal.SIGKILL)
    running.start()
    scan(bed, bed.neighbour, NEIGHBOUR)
    eventually(lambda: running.command("explain", NEIGHBOUR)["flagged"] > 100)
    assert running.sanctioned == set() and reaches(bed.neighbour, SERVER)
    listed = {each["network"] for each in running.command("doctor")["never_blocked"]}
    assert {DEVICE_MAC, NEIGHBOUR_MAC} <= listed


def test_a_router_advertisement_from_the_lan_makes_no_router_and_no_local_network(bed, agent):
    bed.gateway.run("sysctl", "-qw", "net.ipv6.conf.lan.accept_ra=2")
    bed.gateway.ip("route del ::/0", f"route add ::/0 via {ROUTER6} metric 1")
    bed.device.run(*FRAMES, "advertise", "fe80::bad", "2001:db8:bad::")
    eventually(lambda: "fe80::bad" in bed.gateway.run("ip", "-6", "route").stdout)
    running = agent()
    found = running.command("doctor")
    assert "fe80::bad/128" not in [each["network"] for each in found["never_blocked"]]
    assert "2001:db8:bad::/64" not in found["local"] and "192.168.77.0/24" in found["local"]
    scan(bed, bed.device, "2001:db8:bad::/64", SERVER6)
    assert eventually(lambda: sanctioned(running)) == {(DEVICE, DEVICE_MAC)}


@pytest.mark.parametrize(
    ("sources", "target"),
    [
        (NEIGHBOUR, SERVER),
        (NEIGHBOUR6, SERVER6),
        (RESOLVER, SERVER),
        ("64.0.0.0/3", SERVER),
        ("169.254.0.0/16", SERVER),
        ("fd77::/64", SERVER6),
    ],
)
def test_the_senders_mac_answers_for_forged_sources(bed, agent, sources, target):
    running = agent(protected=RESOLVER)
    scan(bed, bed.device, sources, target)
    eventually(lambda: running.sanctioned)
    assert standing(running) == {(DEVICE, DEVICE_MAC)}
    assert all(re.search("from the address|not its own", e["reason"]) for e in running.events)
    arrived = tally(bed.server, "tcp flags syn")
    scan(bed, bed.device, sources, target, count=100)
    assert arrived() == 0
    assert reaches(bed.neighbour, SERVER) and reaches(bed.neighbour, SERVER6)
    assert running.command("explain", NEIGHBOUR)["flagged"] == 0


def test_a_forger_that_turns_to_another_target_is_blocked_whole_by_its_mac(bed, agent):
    running = agent()
    for target in (SERVER, STRANGER):
        block_by_scan(bed, running, bed.device, "64.0.0.0/3", target)
    assert standing(running) == {(DEVICE, DEVICE_MAC)}
    arrived = tally(bed.server, "tcp flags syn")
    scan(bed, bed.device, "96.0.0.0/3", ROUTER, count=3)
    scan(bed, bed.device, "2001:db8:bad::/64", SERVER6, count=3)
    assert arrived() == 0


def test_a_neighbour_whose_address_is_also_claimed_by_arp_comes_to_no_harm(bed, agent):
    running = agent()
    bed.device.run(*FRAMES, "claim", GATEWAY, NEIGHBOUR)
    scan(bed, bed.device, NEIGHBOUR)
    eventually(lambda: running.sanctioned)
    bed.neighbour.run(*FRAMES, "claim", GATEWAY, NEIGHBOUR)
    assert standing(running) == {(DEVICE, DEVICE_MAC)}
    assert reaches(bed.neighbour, SERVER)


@pytest.mark.programs("nmap")
@pytest.mark.parametrize("kind", ["-sF", "-sN", "-sX -6"])
def test_a_scan_that_conntrack_finds_invalid_is_sanctioned_too(bed, agent, kind):
    running, target = agent(), SERVER6 if "-6" in kind else SERVER
    bed.device.start(*f"nmap -n -Pn {kind} --min-rate 200 -p 1-2000 {target}".split())
    assert {mac for _, mac in eventually(lambda: sanctioned(running))} == {DEVICE_MAC}


def test_with_a_new_mac_for_each_probe_the_address_answers(bed, agent):
    running = agent()
    block_by_scan(bed, running, bed.device, DEVICE, macs="random")
    assert standing(running) == {(DEVICE, DEVICE_MAC)}
    arrived = tally(bed.server, "tcp flags syn")
    scan(bed, bed.device, DEVICE, count=20, macs="random")
    assert arrived() == 0


@pytest.mark.parametrize("routed", [True, False], ids=["router", "container host"])
def test_one_of_many_hosts_behind_a_mac_is_sanctioned_alone(bed, agent, routed):
    hosts = [f"10.8.0.{n}" if routed else f"192.168.77.{n}" for n in range(100, 108)]
    bed.neighbour.ip(*(f"address add {each}/32 dev eth0" for each in hosts))
    if routed:
        bed.gateway.ip(f"route add 10.8.0.0/24 via {NEIGHBOUR}")
        bed.server.ip(f"route add 10.8.0.0/24 via {UPLINK}")
    running = agent()
    assert all(reaches(bed.neighbour, SERVER, source=each) for each in hosts)

    block_by_scan(bed, running, bed.neighbour, hosts[0])
    assert sanctioned(running) == {(hosts[0], None)}
    assert running.command("block", hosts[1])["shared_mac"] == (None if routed else NEIGHBOUR_MAC)
    # What it forges counts against the MAC, and still the other hosts go on.
    block_by_scan(bed, running, bed.neighbour, "169.254.0.0/16")
    assert standing(running) == {(hosts[0], None), (hosts[1], None), (NEIGHBOUR_MAC,) * 2}
    arrived = tally(bed.server, "tcp flags syn")
    for sources in (*hosts[:2], "169.254.0.0/16"):
        scan(bed, bed.neighbour, sources, count=3)
    assert arrived() == 0
    assert all(reaches(bed.neighbour, SERVER, source=each) for each in (*hosts[2:], NEIGHBOUR))
    assert "put it back" not in running.log


def test_ten_thousand_forged_sources_make_one_sanction(bed, agent):
    running = agent()
    running.command("mode", "observe")  # so that every probe is seen
    scan(bed, bed.device, "169.254.0.0/16", count=10_500, rate=20_000)
    scan(bed, bed.neighbour, NEIGHBOUR, count=2000, rate=1000)
    eventually(lambda: NEIGHBOUR in running.sanctioned)
    assert standing(running) == {(DEVICE, DEVICE_MAC), (NEIGHBOUR, NEIGHBOUR_MAC)}
    eventually(lambda: running.command("status")["sources"][0]["lost"])


def test_a_new_mac_does_not_end_a_block_even_across_a_restart(bed, agent):
    running = agent()
    running.command("block", DEVICE)
    bed.device.ip(f"link set eth0 address {NEW_MAC}")
    assert not reaches(bed.device, SERVER)
    eventually(lambda: NEW_MAC in nft(bed.gateway, "list set inet fogward blocked_mac"))
    running.stop()
    running.start()
    assert not reaches(bed.device, SERVER) and not reaches(bed.device, SERVER6)
    assert standing(running) == {(DEVICE, DEVICE_MAC)}
    running.command("release", DEVICE)
    assert reaches(bed.device, SERVER)


def test_the_next_holder_of_the_address_is_free_and_is_not_listed(bed, agent):
    running = agent()
    running.command("block", DEVICE)
    bed.device.ip("address flush dev eth0")
    bed.neighbour.ip(
        f"address del {NEIGHBOUR}/24 dev eth0",
        f"address add {DEVICE}/24 dev eth0",
        f"route replace default via {GATEWAY}",
    )
    eventually(lambda: reaches(bed.neighbour, SERVER))
    ((host, mac),) = standing(running)
    assert (host != DEVICE, mac) == (True, DEVICE_MAC)
    assert running.command("explain", DEVICE)["sanction"] is None


@pytest.mark.parametrize("blocked", [STRANGER, STRANGER6])
def test_an_operators_block_of_an_outside_host_holds_in_both_directions(bed, agent, blocked):
    running = agent()
    carries_data = connection(bed.device, blocked)
    running.command("block", blocked)
    running.stop(signal.SIGKILL)
    running.start()
    arrived = tally(bed.server, f"{'ip6' if ':' in blocked else 'ip'} daddr {blocked}")
    assert not carries_data()
    for host in (bed.device, bed.gateway):
        host.run(*TRAFFIC, "send", blocked, 9, 1, check=False)
    assert arrived() == 0
    assert running.command("sanctions")["sanctions"][0]["packets_dropped"] >= 3
    assert reaches(bed.device, SERVER)


def test_a_blocked_device_hears_and_answers_its_own_site_only(bed, agent):
    serve(bed.device, DEVICE)
    running = agent()
    from_outside = connection(bed.server, DEVICE, "udp", SERVER)
    running.command("block", DEVICE)
    arrived = tally(bed.device, "udp dport 7000")
    assert (from_outside(), arrived()) == (False, 0)
    assert reaches(bed.gateway, DEVICE) and reaches(bed.neighbour, DEVICE)


def test_devices_may_still_call_an_outside_host_that_the_model_has_blocked(bed, agent):
    running = agent()
    block_by_scan(bed, running, bed.server, STRANGER, UPLINK, link="wan")
    assert sanctioned(running) == {(STRANGER, None)}
    assert reaches(bed.device, STRANGER)
