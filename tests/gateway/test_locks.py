"""Locks on real packets: first the kernel's rules alone, then a real agent with a real dnsmasq."""

import re
import signal
import subprocess
import sys
from itertools import product

import psutil
import pytest

from tests.agent.harness import fogward_with
from tests.gateway.firewall_rig import (
    HERE,
    PORT,
    Firewall,
    block,
    connection,
    dnat,
    nft,
    reached,
    reaches,
    serve,
)
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.test_names import AS_DEPLOYED, serve_dns, traffic
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    DEVICE_MAC,
    GATEWAY,
    GATEWAY6,
    NEIGHBOUR,
    SERVER,
    SERVER6,
    STRANGER,
    STRANGER6,
)

pytestmark = pytest.mark.programs("dnsmasq", "setpriv")

TCP, UDP = 6, 17
BOTH = "tcp", "udp"
IN_RANGE, REDIRECTED = "203.0.113.130", "203.0.113.99"


def paths(*addresses, port=PORT, protocols=BOTH):
    return set(product(addresses, [port], protocols))


def test_the_kernel_lets_a_locked_device_open_only_its_openings_and_lifelines(bed, tmp_path):
    serve(bed.server, SERVER, SERVER6, STRANGER, STRANGER6, IN_RANGE)
    serve(bed.gateway, GATEWAY, GATEWAY6)
    serve(bed.gateway, GATEWAY, port=53)
    serve(bed.device, DEVICE, DEVICE6)
    dnat(bed, f"ip daddr {REDIRECTED} dnat ip to {STRANGER}")
    bed.device.ip("address add 192.168.77.11/24 dev eth0", "address add fd77::abcd/64 dev eth0")
    lifelines = [(GATEWAY, each, 53) for each in BOTH]
    firewall = Firewall(bed, tmp_path, track=True, names=True, lifelines=lifelines)
    assert "lock_" not in nft(bed.gateway, "list ruleset")
    inside, outside = (connection(bed.device, each) for each in (SERVER, STRANGER))

    ranges = [
        ("203.0.113.128/25", UDP, (6000, PORT)),
        ("203.0.113.128/26", UDP, (6500, 8000)),
        ("0.0.0.0/0", None, (1, 1024)),
        ("10.0.0.0/8", None, None),
        ("not an address", None, None),
    ]
    rest = [(SERVER6, None, None), (REDIRECTED, UDP, None), *ranges]

    def lock(*openings, permits=("cloud.test",), **more):
        by_mac = [DEVICE_MAC], [DEVICE], openings, permits
        by_address = [], [NEIGHBOUR], [(STRANGER, TCP, (PORT, PORT))], ()
        assert firewall.order(locks=[by_mac, by_address], **more)["problem"] is None

    lock((SERVER, TCP, (PORT, PORT)), *rest)
    allowed = paths(SERVER, protocols=["tcp"]) | paths(SERVER6) | paths(GATEWAY, port=53)
    allowed |= paths(IN_RANGE, REDIRECTED, protocols=["udp"])
    others = paths(SERVER, STRANGER, STRANGER6, IN_RANGE, REDIRECTED, GATEWAY, GATEWAY6)
    assert reached(bed.device, list(allowed | others)) == allowed
    by_address = paths(SERVER, STRANGER, protocols=["tcp"])
    assert reached(bed.neighbour, list(by_address)) == {(STRANGER, PORT, "tcp")}
    assert not reaches(bed.device, STRANGER, source="192.168.77.11")
    assert not reaches(bed.device, STRANGER6, source="fd77::abcd")
    assert reaches(bed.device, SERVER6, source="fd77::abcd")
    assert reached(bed.server, list(paths(DEVICE, DEVICE6))) == paths(DEVICE, DEVICE6)
    assert (inside(), outside()) == (True, False)

    lock(*rest[:-3])  # its name has moved on
    assert inside()
    assert not reaches(bed.device, SERVER)
    lock(*rest, permits=())  # the operator has taken the name out
    assert not inside()

    # Another program's change makes the agent compare, and it must find nothing to repair.
    nft(bed.gateway, "add table inet more")
    lock(*rest, impose=[block(DEVICE, DEVICE_MAC)])
    assert not reaches(bed.device, SERVER6)
    state = firewall.order(dropped=True)
    assert (state["repairs"], state["errors"]) == (0, 0)
    assert state["locked_out"] >= len(others - allowed)
    saved = re.sub(r'"[lw]an"', '"eth0"', nft(bed.gateway, "list table inet fogward"))
    # This one statement can be listed on a kernel that cannot load it. See docs/locks.md.
    saved = re.sub(r".*(queue num|NFQUEUE).*", "", saved)
    bed.server.run("nft", "--check", "-f", "-", input=saved)

    firewall.order(release=[DEVICE_MAC], enforce=False)
    assert reached(bed.device, list(others)) == others
    assert not re.search("drop|queue num|NFQUEUE", nft(bed.gateway, "list table inet fogward"))


class HastyAgent(GatewayAgent):
    """Its locks lapse in seconds, and on a loaded machine its answers may wait longer."""

    program = (
        *AS_DEPLOYED,
        *fogward_with(
            "from fogward_agent import held_answers\n"
            "from fogward_agent.firewall import enforcer, hold_rules, lock_rules\n"
            "lock_rules.LAPSE_SECONDS = hold_rules.LEASE_SECONDS = 3\n"
            "hold_rules.RENEWAL_SECONDS, enforcer.CHECK_SECONDS = 1, 0.2\n"
            "held_answers.MAX_HOLD_SECONDS = 5"
        ),
    )


def call(host, resolver, name, *ways):
    """The address that each look-up gave, and whether the first packet to it got through."""
    lines = host.run(sys.executable, "-IS", HERE / "lock_traffic.py", resolver, name, *ways).stdout
    return [(each.split()[0], each.endswith("True")) for each in lines.splitlines()]


def test_a_locked_device_follows_its_cloud_and_reaches_nothing_else(bed, tmp_path):
    moves = {
        "4,tcp": "203.0.113.21",
        "4,udp": "203.0.113.22",
        "6,tcp": "2001:db8:2::21",
        "6,udp": "2001:db8:2::22",
    }
    own_resolver, trusted, forged = "203.0.113.53", "203.0.113.54", "203.0.113.67"
    bed.server.ip(*(f"address add {each} dev lo" for each in (*moves.values(), own_resolver)))
    serve(bed.server, SERVER, STRANGER, STRANGER6, forged, *moves.values())
    serve_dns(bed.server, STRANGER, own_resolver)
    (hosts := tmp_path / "hosts").write_text(f"{SERVER} cloud.test\n{STRANGER} evil.test\n")
    options = f"-d -C /dev/null --no-resolv --no-hosts -H {hosts} -x {tmp_path}/pid".split()
    dnsmasq = bed.gateway.start("dnsmasq", *options, stderr=subprocess.PIPE, text=True)

    def wait_for_hosts():
        assert any(f"read {hosts}" in line for line in dnsmasq.stderr)

    wait_for_hosts()
    agent = HastyAgent(bed, tmp_path / "state", mode="enforce").start()
    assert call(bed.device, GATEWAY, "cloud.test", "4,tcp") == [(SERVER, True)]
    agent.command("profile", DEVICE, "--add", "cloud.test")
    # It may reach both, but only the second is in its profile as a resolver.
    agent.command("profile", DEVICE, "--add", own_resolver)
    agent.command("profile", DEVICE, "--add", trusted, "--port", "53")
    agent.command("lock", DEVICE, "--force")
    assert call(bed.device, GATEWAY, "cloud.test", "4,tcp") == [(SERVER, True)]

    for way, address in moves.items():
        hosts.write_text(f"{address} cloud.test\n{STRANGER} evil.test\n")
        child_of(dnsmasq).send_signal(signal.SIGHUP)
        wait_for_hosts()
        resolver = GATEWAY if way.startswith("4") else GATEWAY6
        assert call(bed.device, resolver, "cloud.test", way) == [(address, True)], agent.log

    assert call(bed.device, GATEWAY, "evil.test", "4,tcp") == [(STRANGER, False)]
    assert call(bed.device, own_resolver, "cloud.test", "4,tcp") == [(STRANGER, False)]
    router = bed.gateway.run("cat", "/sys/class/net/lan/address").stdout.strip()
    for resolver in (trusted, own_resolver):
        forgery = "answer_oneself", router, resolver, DEVICE, "cloud.test", forged
        bed.device.run(sys.executable, "-IS", HERE / "frames.py", *forgery)
    # This answer comes after the node has read those.
    assert call(bed.device, GATEWAY, "cloud.test", "6,tcp") == [(moves["6,udp"], True)]
    assert not reached(bed.device, list(paths(STRANGER6, forged, protocols=["tcp"])))
    for port in (9, 9, 10):
        traffic(bed.device, "send", STRANGER6, port, 40_000, "00")

    def refusals():
        listed = agent.command("profile", DEVICE)["refusals"]
        found = {(each["destination"], each["port"]): each["count"] for each in listed}
        return (STRANGER6, 10) in found and found

    assert eventually(refusals) == {
        ("evil.test", PORT): 2,
        (forged, PORT): 1,
        (STRANGER6, PORT): 1,
        (STRANGER6, 9): 1,  # the same connection twice
        (STRANGER6, 10): 1,
    }

    def is_locked():
        return not reaches(bed.device, STRANGER)

    nft(bed.gateway, "flush ruleset")
    eventually(is_locked, 10)
    child_of(agent.process).suspend()
    eventually(lambda: not is_locked(), 10)
    assert call(bed.device, GATEWAY, "evil.test", "4,tcp") == [(STRANGER, True)]
    agent.stop(signal.SIGKILL)
    agent.start()
    assert is_locked()
    agent.command("panic")
    assert not is_locked()

    agent.command("mode", "enforce")
    assert is_locked()
    agent.stop()
    assert not is_locked()
    agent = HastyAgent(bed, tmp_path / "state", mode="enforce", read_names=False).start()
    assert not is_locked()
    assert "locks only report" in agent.log


def child_of(process):
    """The program that `timeout` runs."""
    return psutil.Process(process.pid).children()[0]
