"""A real agent reads names from the packets that pass its gateway or end at it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from fogward_core.base.macs import mac_number
from tests import name_packets
from tests.agent.harness import fogward_with
from tests.command import FOGWARD
from tests.gateway import name_traffic
from tests.gateway.firewall_rig import nft
from tests.gateway.premises import GatewayAgent, eventually
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    DEVICE_MAC,
    GATEWAY,
    GATEWAY6,
    NEIGHBOUR,
    NEIGHBOUR_MAC,
    SERVER,
    SERVER6,
    STRANGER,
    UPLINK,
)

pytestmark = pytest.mark.programs("dnsmasq", "setpriv")

CLOUD, REDIRECTED, SILENT = "203.0.113.20", "203.0.113.53", "203.0.113.54"
NAT = f"""table ip nat {{
    chain in {{
        type nat hook prerouting priority -100
        ip daddr {REDIRECTED} udp dport 53 redirect to :5300
    }}
    chain out {{ type nat hook postrouting priority 100; oif wan masquerade; }}
}}"""
AS_DEPLOYED = ["setpriv", "--bounding-set=-all,+net_admin"]
TELL = """
import hashlib
import json, sys
from fogward_core.base.addresses import format_address as text
from fogward_core.base.macs import format_mac
from fogward_core.node import Node
observe, judge = Node.observe_names, Node.judge
def tell(*facts):
    print("told", json.dumps(facts), file=sys.stderr)
def tell_names(node, names, now):
    for n in names:
        mac, resolver = format_mac(n.mac), n.resolver and text(n.resolver)
        outcome = [*map(text, n.addresses)] or n.result.name
        tell(n.kind.name, n.name, text(n.device), mac, resolver, outcome)
    return observe(node, names, now)
def tell_flows(node, flows, now, **more):
    for dst in set(flows.dst.tolist()):
        tell("FLOW", text(dst))
    return judge(node, flows, now, **more)
Node.observe_names, Node.judge = tell_names, tell_flows
"""


class TellingAgent(GatewayAgent):
    """Logs each name that reaches its node, and each flow's destination."""

    program = (*AS_DEPLOYED, *fogward_with(TELL))

    @property
    def told(self):
        lines = self.log.split("\n")[:-1]
        return [tuple(json.loads(each[5:])) for each in lines if each.startswith("told ")]

    def names(self, ending=".test"):
        return [each for each in self.told if each[1].endswith(ending)]

    def source(self):
        return {each["name"]: each for each in self.command("status")["sources"]}["names"]


def traffic(host, *arguments):
    host.run(sys.executable, "-IS", name_traffic.__file__, *arguments)


def serve_dns(host, address, *addresses, port=53):
    """Gives one address for every name."""
    options = f"-d -C /dev/null --no-resolv --no-hosts --bind-interfaces -p {port}".split()
    options += [f"--address=/#/{address}", *(f"--listen-address={each}" for each in addresses)]
    host.start("dnsmasq", *options, stderr=subprocess.DEVNULL)
    eventually(lambda: host.run("ss", "-Htln", f"sport = :{port}").stdout)


def test_each_name_is_read_once_with_the_device_s_own_address(bed, tmp_path):
    nft(bed.gateway, NAT)
    serve_dns(bed.server, CLOUD, SERVER, SERVER6)
    serve_dns(bed.gateway, GATEWAY, GATEWAY, GATEWAY6)
    serve_dns(bed.gateway, UPLINK, GATEWAY, port=5300)
    bed.server.start(sys.executable, "-m", "http.server", 443, stderr=subprocess.DEVNULL)
    agent = TellingAgent(bed, tmp_path / "state", mode="enforce").start()

    traffic(bed.gateway, "look_up", SERVER, "the-gateway-s-own.test")
    traffic(bed.device, "send", SERVER, 53, 0, "00" * 11 + "ff" * 40)
    hello = name_packets.client_hello("stated.test").hex()
    traffic(bed.device, "call", SERVER, "forwarded.test", CLOUD, hello)
    traffic(bed.device, "look_up", SERVER6, "forwarded6.test")
    traffic(bed.device, "look_up_over_tcp", SERVER, "tcp.test")
    traffic(bed.device, "look_up", GATEWAY, "local.test")
    traffic(bed.device, "look_up", GATEWAY6, "local6.test")
    traffic(bed.device, "look_up", REDIRECTED, "redirected.test")
    request = name_packets.dhcp_request(b"Plug", DEVICE, 0x020000000010)[28:].hex()
    traffic(bed.device, "send", "255.255.255.255", 67, 68, request)
    announcement = name_packets.announcement(f"lamp.local. A {NEIGHBOUR}")[28:].hex()
    traffic(bed.neighbour, "send", "224.0.0.251", 5353, 5353, announcement)

    eventually(lambda: agent.names("lamp") and ("FLOW", CLOUD) in agent.told, 20)
    assert [each for each in agent.told if each[0] != "FLOW"] == [
        ("LOOKUP", "forwarded.test", DEVICE, DEVICE_MAC, SERVER, [CLOUD]),
        ("SERVER_NAME", "stated.test", DEVICE, DEVICE_MAC, None, [CLOUD]),
        ("LOOKUP", "forwarded6.test", DEVICE6, DEVICE_MAC, SERVER6, [CLOUD]),
        ("LOOKUP", "tcp.test", DEVICE, DEVICE_MAC, SERVER, [CLOUD]),
        ("LOOKUP", "local.test", DEVICE, DEVICE_MAC, GATEWAY, [GATEWAY]),
        ("LOOKUP", "local6.test", DEVICE6, DEVICE_MAC, GATEWAY6, [GATEWAY]),
        ("LOOKUP", "redirected.test", DEVICE, DEVICE_MAC, GATEWAY, [UPLINK]),
        ("HOST_NAME", "plug", DEVICE, DEVICE_MAC, None, "ANSWERED"),
        ("HOST_NAME", "lamp", NEIGHBOUR, NEIGHBOUR_MAC, None, "ANSWERED"),
    ]
    subjects = [each[1] for each in agent.told]
    assert subjects.index("forwarded.test") < subjects.index(CLOUD)
    source = agent.source()
    assert (source["read"], source["skipped"], source["lost"], source["note"]) == (9, 0, 0, "")
    # An operator may save the whole ruleset, and the host must then still boot with a firewall.
    bed.server.run("nft", "--check", "-f", "-", input=_saved_ruleset(bed))


def test_devices_are_listed_by_their_leases_and_their_own_words(bed, tmp_path):
    (folder := tmp_path / "leases").mkdir()
    leases = folder / "dnsmasq.leases"
    options = f"-d -C /dev/null -p 0 --dhcp-authoritative --no-ping -F {DEVICE},{DEVICE}".split()
    bed.gateway.start("dnsmasq", *options, "-l", leases, stderr=subprocess.DEVNULL)
    eventually(lambda: bed.gateway.run("ss", "-Huln", "sport = :67").stdout)
    request = name_packets.dhcp_request(b"Plug", DEVICE, mac_number(DEVICE_MAC))[28:].hex()
    traffic(bed.device, "send", "255.255.255.255", 67, 68, request)
    eventually(lambda: "Plug" in leases.read_text(), 20)

    # `ip netns exec` gives the agent mounts of its own.
    agent = GatewayAgent(bed, tmp_path / "state")
    mount = f'mount --bind {folder} /var/lib/misc && exec "$@"'
    agent.program = ("sh", "-c", mount, "sh", *AS_DEPLOYED, *FOGWARD)
    agent.start()

    def listed(mac):
        return {each["mac"]: each for each in agent.command("devices")}.get(mac, {})

    plug = listed(DEVICE_MAC)
    address = plug["addresses"][0]  # its link-local one may follow, once the gateway has heard it
    assert (plug["name"], address, plug["random_mac"]) == ("plug", DEVICE, True)

    name = "<script> küche".encode()
    request = name_packets.dhcp_request(name, NEIGHBOUR, mac_number(NEIGHBOUR_MAC))[28:].hex()
    traffic(bed.neighbour, "send", "255.255.255.255", 67, 68, request)
    serve_dns(bed.server, CLOUD, SERVER)
    traffic(bed.neighbour, "look_up", SERVER, "cloud.test")
    eventually(lambda: listed(NEIGHBOUR_MAC).get("name") == "<script> küche", 30)
    assert listed(NEIGHBOUR_MAC)["host"] == NEIGHBOUR


def _saved_ruleset(bed):
    """With the interfaces' names changed to one that the server has."""
    listing = nft(bed.gateway, "list table inet fogward")
    return listing.replace('"lan"', '"eth0"').replace('"wan"', '"eth0"')


def test_an_answer_that_a_neighbour_forges_is_not_believed(bed, tmp_path):
    hole = "192.168.77.30"  # a resolver on the LAN, to which the gateway redirects
    nft(bed.gateway, NAT.replace("redirect to :5300", f"dnat to {hole}"))
    bed.gateway.ip(f"neighbour add {hole} lladdr 02:00:00:00:00:30 dev lan")
    bed.neighbour.ip(f"route add {DEVICE} via {GATEWAY}")
    agent = TellingAgent(bed, tmp_path / "state").start()

    traffic(bed.device, "ask", SILENT, "outside.test")
    for victim in (DEVICE, UPLINK):  # before and after the masquerade
        traffic(bed.neighbour, "answer", SILENT, victim, "outside.test", STRANGER)
    traffic(bed.device, "ask", GATEWAY, "gateway.test")
    traffic(bed.neighbour, "answer", GATEWAY, DEVICE, "gateway.test", STRANGER)
    traffic(bed.device, "ask", REDIRECTED, "lan.test")
    traffic(bed.neighbour, "answer", hole, DEVICE, "lan.test", STRANGER)
    traffic(bed.server, "answer", SILENT, UPLINK, "outside.test", CLOUD)

    eventually(lambda: agent.names("outside.test") and agent.source()["skipped"] == 4, 20)
    answers = {each[1]: each[-1] for each in agent.names() if each[-1] != "FAILED"}
    assert answers == {"outside.test": [CLOUD]}


def test_a_neighbour_cannot_ask_or_speak_in_a_device_s_name(bed, tmp_path):
    serve_dns(bed.server, CLOUD, SERVER)
    traffic(bed.device, "look_up", SERVER, "earlier.test")  # so the gateway knows its MAC
    agent = TellingAgent(bed, tmp_path / "state").start()

    traffic(bed.neighbour, "ask_as", DEVICE, SERVER, "framed.test")
    request = name_packets.dhcp_request(b"renamed.test", DEVICE, 0x020000000020)[28:].hex()
    traffic(bed.neighbour, "send", "255.255.255.255", 67, 68, request)
    traffic(bed.device, "look_up", SERVER, "own.test")

    assert [each[1] for each in eventually(agent.names, 20)] == ["own.test"]
    assert agent.source()["skipped"] == 2


def test_a_gateway_with_one_interface_believes_its_router(bed, tmp_path):
    bed.gateway.ip("link del wan", f"route add default via {NEIGHBOUR}")
    bed.neighbour.ip(f"address add {SERVER} dev lo", f"route add {DEVICE} via {GATEWAY}")
    serve_dns(bed.neighbour, CLOUD, SERVER, NEIGHBOUR)
    bed.gateway.run(
        "sysctl", "-qw", *(f"net.ipv4.conf.{n}.send_redirects=0" for n in ("all", "lan"))
    )
    bed.device.ip(f"route add {NEIGHBOUR} via {GATEWAY}")
    agent = TellingAgent(bed, tmp_path / "state").start()
    for name in ("first.test", "second.test"):  # before and after the agent knows the router's MAC
        traffic(bed.device, "look_up", SERVER, name)
        traffic(bed.device, "look_up", NEIGHBOUR, f"router.{name}")
        eventually(lambda: agent.names(f"router.{name}") and ("FLOW", SERVER) in agent.told, 20)  # noqa: B023
    assert [each[-1] for each in agent.names()] == [[CLOUD]] * 4


def test_a_flood_of_questions_passes_is_counted_and_hides_no_other_device(bed, tmp_path):
    serve_dns(bed.server, CLOUD, SERVER)
    agent = TellingAgent(bed, tmp_path / "state").start()
    others = [f"{number}.other.test" for number in range(100)]

    flood = bed.device.start(sys.executable, "-IS", name_traffic.__file__, "flood", SERVER, 20_000)
    eventually(lambda: len(agent.names(".flood.test")) > 300)
    traffic(bed.neighbour, "look_up", SERVER, *others)
    assert flood.wait(60) == 0  # so each question got its answer

    eventually(lambda: (found := agent.source())["read"] + found["lost"] == 20_100, 20)
    assert [each[1] for each in agent.names(".other.test")] == others
    assert len(agent.names()) < 5000
    assert all(each[-1] == [CLOUD] for each in agent.names())


def test_names_can_be_turned_off_and_a_kernel_that_cannot_copy_them_is_reported(bed, tmp_path):
    def check(agent):
        return {each["check"]: each for each in agent.command("doctor")["checks"]}["names"]

    agent = GatewayAgent(bed, tmp_path / "state", read_names=False).start()
    assert "copy_questions" not in nft(bed.gateway, "list ruleset")
    assert [each["name"] for each in agent.command("status")["sources"]] == ["conntrack"]
    agent.stop()

    # The kernel cannot lose a module for a test, so this nft spoils each rule that needs one.
    spoil = f"#!/bin/sh\nsed 's/fib saddr/no such thing/' | {shutil.which('nft')} \"$@\"\n"
    (tmp_path / "nft").write_text(spoil)
    (tmp_path / "nft").chmod(0o755)
    agent = TellingAgent(bed, tmp_path / "state")
    agent._environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    assert "names cannot be read" in agent.start().source()["note"]
    assert check(agent)["result"] == "warning"


def test_a_dns_tunnel_gets_an_alert_with_default_settings(bed, tmp_path):
    serve_dns(bed.gateway, CLOUD, GATEWAY)
    agent = GatewayAgent(bed, tmp_path / "state")
    # Names are reviewed when a period of five minutes ends, and the test cannot wait that long.
    agent.program = fogward_with("import fogward_core.node as n; n.LATE_FLOW_SECONDS = -n.PERIOD")
    agent.start()
    chunks = (hashlib.sha224(bytes([number])).hexdigest() for number in range(60))

    traffic(bed.neighbour, "look_up", GATEWAY, *["telemetry.eu-west-1.example.org"] * 60)
    traffic(bed.device, "look_up", GATEWAY, *(f"{chunk}.t.example.com" for chunk in chunks))

    (alert,) = eventually(lambda: agent.events, 30)
    assert (alert["event"], alert["kind"]) == ("alert", "dns-tunnel")
    assert (alert["host"], alert["mac"], alert["peers"]) == (DEVICE, DEVICE_MAC, ["example.com"])
