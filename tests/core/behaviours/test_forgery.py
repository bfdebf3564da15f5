import re

from fogward_core.base.flows import TCP, UDP
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import mac_number
from fogward_core.base.traffic_match import TrafficMatch
from tests.findings import (
    DEVICE,
    NOTHING,
    STRANGER,
    attempts,
    requests,
    subnet,
    suspicious,
    untaught,
)
from tests.flows import outside_addresses

MAC = "02:00:00:00:00:05"
SENT = {"src_mac": mac_number(MAC)}


def knowing_the_mac(node):
    node.site.load_neighbours({DEVICE: MAC})
    return node


def forged(count):
    return attempts(count, STRANGER, src=outside_addresses(count), dst_port=80, **SENT)


def test_made_up_sources_count_against_the_mac_that_sent_them(show):
    found = show(knowing_the_mac(untaught()), forged(150))
    (sanction,), (alert,) = found.sanctions, found.alerts
    said = re.match(
        r"sent from (\d+) addresses that are not its own, such as 100.64.0.(\d+),", sanction.reason
    )
    assert int(said[1]) == int(said[2]) + 1 >= 100
    assert (sanction.host, sanction.mac, sanction.kind) == (DEVICE, MAC, Kind.FORGERY)
    assert (sanction.peers, sanction.stops) == ((STRANGER,), (TrafficMatch(STRANGER, TCP, 80),))
    assert (alert.host, alert.kind) == (DEVICE, Kind.FORGERY)


def test_fewer_sources_are_sanctioned_only_if_the_model_agrees(show):
    assert [len(each) for each in show(knowing_the_mac(untaught()), forged(40))] == [0, 1, 0]
    assert len(show(knowing_the_mac(suspicious()), forged(40)).sanctions) == 1


def test_a_victims_address_sent_to_reflectors_is_forgery(show):
    reflectors = outside_addresses(4) * 75
    questions = attempts(
        300, reflectors, gap=0.05, src=STRANGER, protocol=UDP, dst_port=123, **SENT
    )
    (sanction,) = show(knowing_the_mac(suspicious()), questions).sanctions
    assert (sanction.host, sanction.kind) == (DEVICE, Kind.FORGERY)
    assert f"the address {STRANGER}, which is not its own" in sanction.reason


def test_the_hosts_behind_a_mesh_router_are_no_forgery_even_once_the_uplink_fails(show):
    hosts, servers = subnet(60, "192.168.68."), outside_addresses(3) * 20
    working = [requests(60, servers, at, 0.5, hosts, **SENT) for at in (0, 60)]
    failing = [attempts(60, servers, at, 0.5, hosts, **SENT) for at in (120, 180)]
    assert show(knowing_the_mac(suspicious()), *working, *failing) == NOTHING


def test_a_device_that_tries_its_old_address_is_no_forger(show):
    stale = attempts(60, STRANGER, gap=2, src="10.0.0.23", **SENT)
    assert show(knowing_the_mac(suspicious()), stale) == NOTHING


def answers(count, src_port):
    ports = {"src_port": src_port, "dst_port": range(40_000, 40_000 + count)}
    return attempts(count, DEVICE, gap=2, src=STRANGER, protocol=UDP, **ports)


def test_many_dns_answers_that_nobody_asked_for_are_forgery_if_the_model_agrees(show):
    (sanction, *_) = show(suspicious(), answers(60, src_port=53)).sanctions
    assert (sanction.host, sanction.kind, sanction.peers) == (STRANGER, Kind.FORGERY, (DEVICE,))
    assert "DNS answers that nobody had asked for" in sanction.reason
    assert show(untaught(), answers(60, src_port=53)) == NOTHING
    assert show(suspicious(), answers(20, src_port=53)) == NOTHING
    assert show(suspicious(), answers(60, src_port=137)) == NOTHING
