import re

import numpy as np
import pytest

from fogward_core.base.flows import ICMP, TCP, UDP
from fogward_core.base.kinds import Kind
from fogward_core.base.traffic_match import TrafficMatch
from tests.findings import (
    DEVICE,
    NEIGHBOUR,
    NOTHING,
    STRANGER,
    attempts,
    lookup,
    requests,
    subnet,
    suspicious,
    sweep,
    untaught,
)
from tests.flows import T0, outside_addresses


def explained(node):
    return " ".join(each.sentence for each in node.explain(DEVICE, 0).behaviour)


def test_a_sweep_climbs_from_a_note_to_an_alert_to_a_block_of_its_port(show):
    found = show(untaught(), sweep())
    for (told,), least in zip(found, (200, 40, 20), strict=True):
        tried = round((told.at - T0) / 0.5) + 1
        assert (told.host, told.kind) == (DEVICE, Kind.SCAN)
        assert set() < set(told.peers) <= set(subnet(tried))
        assert told.reason.startswith(f"tried {tried} hosts on TCP port 23 in ")
        assert least <= tried <= least * 1.25
    assert found.sanctions[0].stops == (TrafficMatch(None, TCP, 23),)


@pytest.mark.parametrize("earlier", [0, 3, 7])
@pytest.mark.parametrize(("gap", "sanctions"), [(0.01, 1), (0.05, 0)])
def test_twenty_refusals_within_a_moment_are_enough(show, earlier, gap, sanctions):
    """Unrelated failures move the first examination, which must not put off the next."""
    failures = attempts(earlier, STRANGER, 0, dst_port=443)
    reset = {"dst_port": 23, "dst_packets": 1, "dst_bytes": 40, "refused": 1, "duration": 0.001}
    probes = attempts(23, subnet(23), 10, gap, **reset)
    assert show(untaught(), failures, probes).sanctions == []
    assert len(show(suspicious(), failures, probes).sanctions) == sanctions


@pytest.mark.parametrize(("size", "gap"), [(80, 2.0), (40, 0.05)], ids=["slow", "fast"])
def test_a_smaller_sweep_is_sanctioned_only_if_the_model_agrees(show, size, gap):
    assert show(untaught(), sweep(size, gap=gap)).sanctions == []
    assert [each.kind for each in show(suspicious(), sweep(size, gap=gap)).sanctions] == [Kind.SCAN]


@pytest.mark.parametrize("earlier", [0, 30, 150])
def test_a_whole_network_is_beyond_the_rate_whatever_failed_before(show, earlier):
    peers = attempts(
        earlier + 1, outside_addresses(earlier + 1), gap=0.1, dst_port=range(2000, 2001 + earlier)
    )
    assert len(show(untaught(), peers, sweep(at=30)).sanctions) == 1


def test_a_port_scan_names_its_target_and_is_stopped_there(show):
    (sanction,) = show(untaught(), attempts(400, NEIGHBOUR, dst_port=range(1, 401))).sanctions
    assert re.match(rf"tried 2\d\d ports of {NEIGHBOUR} in ", sanction.reason)
    assert (sanction.peers, sanction.stops) == ((NEIGHBOUR,), (TrafficMatch(NEIGHBOUR),))


def test_a_network_swept_several_times_reads_as_its_hosts(show):
    node = untaught()
    (sanction,) = show(node, *(sweep(at=at, gap=0) for at in (0, 3, 6, 9, 12))).sanctions
    assert sanction.reason.startswith("tried 254 hosts on TCP port 23")
    assert "Contacted 254 hosts" in explained(node)
    assert "Used TCP port 23 1,270 times" in explained(node)


def test_twenty_hosts_read_as_twenty(show):
    node = untaught()
    (note,) = show(node, *(sweep(20, at) for at in (0, 30, 60))).notes
    assert note.reason.startswith("tried 20 hosts on TCP port 23")
    assert "Contacted 20 hosts" in explained(node)


def test_the_hosts_that_answer_are_not_counted(show):
    hosts = subnet(100)
    failed, accepted = (
        attempts(90, hosts[10:], 5, dst_port=80),
        requests(10, hosts[:10], gap=0.5, dst_port=80),
    )
    node = untaught()
    show(node, failed, accepted, attempts(90, hosts[10:], 60, dst_port=80))
    (finding,) = node.findings(DEVICE)
    assert finding.reason.startswith("tried 90 hosts on TCP port 80")


def test_an_outside_scanner_is_blocked_briefly_and_is_no_news(show):
    found = show(untaught(), sweep(src=STRANGER))
    assert {(each.host, each.seconds, each.stops) for each in found.sanctions} == {
        (STRANGER, 60, ())
    }
    assert (found.alerts, found.notes) == ([], [])


def test_a_discovery_and_the_answers_to_it_are_no_scan(show):
    udp = {"protocol": UDP, "tcp_flags": -1}
    searches = attempts(100, "239.255.255.250", dst_port=1900, **udp)
    answers = attempts(100, NEIGHBOUR, 0.1, src_port=1900, dst_port=range(40_000, 40_100), **udp)
    assert show(suspicious(), searches, answers) == NOTHING


def test_a_monitors_standing_checks_are_no_scan_when_all_of_them_fail(show):
    hosts = subnet(120)
    checks = [requests(120, hosts, at, 0.05, dst_port=9100) for at in range(0, 600, 120)]
    outage = [attempts(120, hosts, at, 0.05, dst_port=9100) for at in range(600, 1500, 120)]
    assert show(suspicious(), *checks, *outage) == NOTHING


def test_polling_many_modbus_servers_is_no_scan_though_some_are_off(show):
    hosts = subnet(90)
    rounds = range(0, 100, 10)
    on = [requests(70, hosts[:70], at, 0.01, dst_port=502, dst_bytes=300) for at in rounds]
    off = [attempts(20, hosts[70:], at + 0.7, 0.01, dst_port=502) for at in rounds]
    assert show(suspicious(), *on, *off) == NOTHING


def test_looked_up_servers_that_cannot_be_reached_are_no_scan(show):
    servers = outside_addresses(80)
    names = [lookup(f"www.site{n}.com", address)[0] for n, address in enumerate(servers)]
    assert show(suspicious(), names, attempts(80, servers, 1, 0.05)) == NOTHING


@pytest.mark.parametrize(
    "ports",
    [range(33_434, 33_524), np.random.default_rng(1).integers(20_000, 60_000, 120)],
    ids=["traceroute", "hole punching"],
)
def test_many_high_udp_ports_of_one_host_are_no_scan(show, ports):
    probes = attempts(len(ports), STRANGER, gap=0.05, protocol=UDP, tcp_flags=-1, dst_port=ports)
    assert show(suspicious(), probes) == NOTHING


def test_a_peer_to_peer_program_gets_only_a_note(show):
    ports = np.random.default_rng(2).integers(1024, 60_000, 300)
    ports[::5] = 6881
    found = show(suspicious(), attempts(300, outside_addresses(300), dst_port=ports))
    assert (found.sanctions, found.alerts) == ([], [])
    assert "as peer-to-peer programs" in found.notes[0].reason


@pytest.mark.parametrize(("protocol", "port"), [(TCP, 443), (UDP, 443), (UDP, 53), (ICMP, 0)])
def test_cached_servers_that_fail_in_an_outage_get_only_a_note(show, protocol, port):
    def failing(hosts):
        return attempts(len(hosts), hosts, gap=0.1, protocol=protocol, dst_port=port)

    servers = [f"100.64.{n}.7" for n in range(250)]
    assert [len(each) for each in show(suspicious(), failing(servers[:150]))] == [0, 0, 1]
    local = [f"10.2.{n}.7" for n in range(150)]
    for hosts in (servers, subnet(150, "100.64.0."), local):
        assert [each.kind for each in show(suspicious(), failing(hosts)).sanctions] == [Kind.SCAN]


@pytest.mark.parametrize(("size", "sanctions"), [(400, 0), (2000, 1)])
def test_a_domain_that_has_answered_excuses_only_so_many_addresses(show, size, sanctions):
    hosts = outside_addresses(size)
    earlier = lookup("a.own.com", STRANGER), requests(5, STRANGER, 1, 120, dst_port=23)
    names = [lookup(f"h{n}.own.com", each, at=600)[0] for n, each in enumerate(hosts)]
    found = show(untaught(), *earlier, names, attempts(size, hosts, 700, 0.02, dst_port=23))
    assert len(found.sanctions) == sanctions


def test_looking_a_host_up_does_not_excuse_a_scan_of_its_ports(show):
    probes = attempts(100, STRANGER, 1, dst_port=np.arange(1, 101))
    (sanction,) = show(suspicious(), lookup("www.example.org", STRANGER), probes).sanctions
    assert (sanction.host, sanction.kind) == (DEVICE, Kind.SCAN)
