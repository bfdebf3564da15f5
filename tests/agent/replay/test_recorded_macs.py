"""Which hosts a replay takes for devices. Its detector is the count of failures."""

import numpy as np
import pytest

from fogward_agent.replay.node import ReplayNode
from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.flows import SYN
from fogward_core.base.macs import format_mac
from fogward_core.devices.site import Protection, Site
from fogward_lab.experiments.captures.baselines import FailedConnections
from tests.flows import flows, outside_addresses

MAC, OTHER_MAC = 0x020000000005, 0x020000000006
HOST, HOST6, OTHER = "192.168.1.5", "fd00::5", "192.168.1.6"
FAILED = {"handshake": 0, "tcp_flags": SYN, "src_packets": 1, "dst_packets": 0, "dst_bytes": 0}


def call(src, mac=MAC, dst="192.0.2.1", **columns):
    return flows(1, src, dst, src_mac=mac, **columns)


def probes(src, dst="192.0.2.1", size=400, mac=MAC):
    ports = np.arange(1, size + 1)
    return flows(size, src, dst, at=10, gap=0.01, src_mac=mac, dst_port=ports, **FAILED)


def replayed(*batches, protected=()):
    """The MAC of each bound address, the hosts that sent flows, and those that were accused."""
    node = ReplayNode(FailedConnections(), Site(protected=protected))
    steps = list(node.play(batches))
    bound = {format_address(address): held.mac for address, held in node.site.bindings}
    hosts = {format_address(host) for step in steps for host in step.hosts.tolist()}
    return bound, hosts, {each.suspect.host for step in steps for each in step.decisions}


def test_a_devices_addresses_are_one_host_that_goes_by_ipv4():
    traffic = call("fe80::5", **FAILED), call(HOST6), call(HOST), call(OTHER, OTHER_MAC)
    bound, hosts, accused = replayed(*traffic, probes(HOST6, "2001:db8::1"))
    its = dict.fromkeys((HOST, HOST6, "fe80::5"), format_mac(MAC))
    assert bound == its | {OTHER: format_mac(OTHER_MAC)}
    assert (hosts, accused) == ({HOST, OTHER}, {HOST})


@pytest.mark.parametrize(
    "forged", [outside_addresses(400), [f"192.168.1.{n % 250 + 1}" for n in range(400)]]
)
def test_forged_sources_count_against_the_device_that_sent_them(forged):
    _, hosts, accused = replayed(call(HOST), call(OTHER, OTHER_MAC), probes(forged))
    assert (hosts, accused) == ({HOST, OTHER}, {HOST})


@pytest.mark.parametrize("is_answered", [True, False])
def test_the_hosts_behind_one_mac_stay_apart(is_answered):
    others = [call(OTHER, at=5)] if is_answered else []
    bound, hosts, accused = replayed(call(HOST), call(HOST6), *others, probes(OTHER))
    assert (bound, hosts, accused) == ({}, {HOST, HOST6, OTHER}, {OTHER})


@pytest.mark.parametrize(
    ("target", "earlier"), [(OTHER, []), ("192.0.2.9", [call("203.0.113.9", dst=OTHER)])]
)
def test_a_router_is_not_blamed_for_what_it_forwards(target, earlier):
    assert replayed(call(HOST), *earlier, probes("203.0.113.7", target))[2] == {"203.0.113.7"}


def test_a_router_that_shows_itself_late_is_not_blamed_either(monkeypatch):
    monkeypatch.setattr("fogward_agent.replay.recorded_macs.WINDOW", 0)
    bound, _, accused = replayed(call(HOST), call(OTHER, at=5), probes(OTHER))
    assert (list(bound), accused) == ([HOST], {OTHER})


@pytest.mark.parametrize("mac", [-1, 0, 0xFFFFFFFFFFFF])
def test_what_is_no_hosts_mac_binds_nothing(mac):
    node = ReplayNode(FailedConnections(), Site())
    list(node.play([call(HOST, mac), call(HOST6, mac)]))
    assert node.site.mac_of(pack_address(HOST)) is None


@pytest.mark.parametrize("window", [0, 10_000])
def test_a_protected_mac_is_spared_at_a_new_address_and_the_next_holder_is_not(monkeypatch, window):
    monkeypatch.setattr("fogward_agent.replay.recorded_macs.WINDOW", window)
    protected = [Protection(format_mac(MAC), "protected")]
    moved = call(HOST), call(OTHER, at=5), probes(OTHER)
    assert replayed(*moved, protected=protected)[2] == set()
    assert replayed(*moved, probes(HOST, mac=OTHER_MAC), protected=protected)[2] == {HOST}
