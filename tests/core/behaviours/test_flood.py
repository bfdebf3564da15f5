import re

import numpy as np
import pytest

from fogward_core.base.flows import ICMP, TCP, UDP
from fogward_core.base.kinds import Kind
from fogward_core.base.traffic_match import TrafficMatch
from tests import findings
from tests.findings import (
    CLOUD,
    DEVICE,
    NOTHING,
    RESOLVER,
    STRANGER,
    attempts,
    lookup,
    requests,
    subnet,
    suspicious,
    untaught,
    usual_calls,
)
from tests.flows import T0


def packets(rate, size, seconds=40.0, protocol=UDP, **columns):
    counts = {"src_packets": rate * seconds, "src_bytes": rate * seconds * size, "tcp_flags": -1}
    return attempts(1, STRANGER, duration=seconds, protocol=protocol, **counts | columns)


def test_connections_beyond_the_rate_are_blocked_at_their_target(show):
    found = show(untaught(), attempts(2400, STRANGER, gap=0.005, dst_port=80))
    (sanction,), (alert,) = found.sanctions, found.alerts
    tried = round((sanction.at - T0) / 0.005) + 1
    assert sanction.reason.startswith(f"tried to open {tried:,} connections in ")
    assert sanction.reason.endswith(f" s to {STRANGER} on TCP port 80")
    assert (sanction.host, sanction.kind, sanction.peers) == (DEVICE, Kind.FLOOD, (STRANGER,))
    assert sanction.stops == (TrafficMatch(STRANGER, TCP, 80),)
    assert (alert.kind, alert.at < sanction.at) == (Kind.FLOOD, True)


def test_fewer_requests_are_an_alert_and_a_sanction_only_if_the_model_agrees(show):
    traffic = lookup("www.victim.com", STRANGER), requests(900, STRANGER, 1, 0.02)
    found = show(untaught(), *traffic)
    assert (found.sanctions, found.alerts[0].peers) == ([], ("victim.com", STRANGER))
    (sanction,) = show(suspicious(), *traffic).sanctions
    assert re.match(r"opened \d{3} connections in \d+ s to victim.com", sanction.reason)


@pytest.mark.parametrize("protocol", [UDP, ICMP])
def test_one_flow_of_packets_is_a_flood(show, protocol):
    (sanction,) = show(untaught(), packets(12_000, 100, protocol=protocol)).sanctions
    assert sanction.reason.startswith(f"sent 12,000 packets a second to {STRANGER} on ")
    slower = packets(2000, 100, protocol=protocol)
    assert [len(each) for each in show(untaught(), slower)] == [0, 1, 0]
    assert len(show(suspicious(), slower).sanctions) == 1


def test_idle_connections_held_open_are_a_flood(show):
    held = requests(700, STRANGER, gap=0.1, duration=200.0, dst_port=80, dst_bytes=300)
    (sanction,) = show(untaught(), held).sanctions
    assert re.match(rf"held [567]\d\d idle connections open at once to {STRANGER}", sanction.reason)


def test_fewer_are_enough_if_opened_in_a_rush_to_a_stranger_that_sends_no_data(show):
    def held(gap=0.03, dst_bytes=112):
        sizes = {"src_packets": 3, "dst_packets": 2, "dst_bytes": dst_bytes}
        return requests(90, STRANGER, 1, gap, duration=5.0, dst_port=80, **sizes)

    (sanction,) = show(suspicious(), held()).sanctions
    assert sanction.stops == (TrafficMatch(STRANGER, TCP, 80),)
    assert not show(untaught(), held()).sanctions
    for traffic in ([held(gap=0.25)], [held(dst_bytes=600)], [lookup("a.com", STRANGER), held()]):
        assert not show(suspicious(), *traffic).sanctions


def test_a_flood_is_found_when_so_many_devices_join_that_their_flows_are_forgotten():
    bots = subnet(24)
    floods = [requests(3000, STRANGER, gap=0.004, src=each) for each in bots]
    assert {each.host for each in findings.show(untaught(), *floods).sanctions} == set(bots)


def test_a_download_whole_or_in_pieces_is_no_flood(show):
    large = {"dst_packets": 400_000, "dst_bytes": 6e8, "src_packets": 200_000, "src_bytes": 1e7}
    pieces = requests(600, at=100, gap=0.1, dst_packets=700, dst_bytes=1e6, src_packets=350)
    whole = requests(1, at=1, duration=60.0, **large)
    assert show(suspicious(), lookup("cdn.maker.com", CLOUD), whole, pieces) == NOTHING


def test_a_video_call_and_a_one_way_stream_are_no_flood(show):
    call = packets(1500, 1100, handshake=1, dst_packets=60_000, dst_bytes=6e7)
    assert show(suspicious(), call, packets(2000, 1300, dst_port=5004)) == NOTHING


def test_a_pages_parallel_fetches_and_look_ups_are_no_flood(show):
    questions = requests(500, RESOLVER, gap=0.004, protocol=UDP, dst_port=53, dst_bytes=200)
    assert show(suspicious(), questions, requests(150, gap=0.01, dst_bytes=30_000)) == NOTHING


def test_retries_to_one_dead_service_are_no_flood(show):
    assert show(suspicious(), attempts(1500, "192.168.1.9", gap=0.2, dst_port=1883)) == NOTHING


def test_frantic_retries_to_the_devices_own_server_are_not_sanctioned(show):
    found = show(suspicious(), *usual_calls(0, 900, gap=60), attempts(1500, CLOUD, 900, 0.02))
    assert found.sanctions == []


@pytest.mark.parametrize(("port", "sanctions"), [(80, 1), (5004, 0)], ids=["web", "rtp"])
def test_large_packets_are_taken_for_video_only_on_a_port_that_carries_it(show, port, sanctions):
    size = {"src_packets": 400_000, "src_bytes": 400_000 * 1300, "duration": 100.0}
    stream = attempts(1, STRANGER, protocol=UDP, dst_port=port, tcp_flags=-1, **size)
    assert len(show(untaught(), stream).sanctions) == sanctions


def test_small_packets_are_taken_for_video_on_no_port(show):
    assert len(show(untaught(), packets(4000, 540, dst_port=9999)).sanctions) == 1


@pytest.mark.parametrize("side", ["src_bytes", "dst_bytes"], ids=["backup", "installer"])
def test_many_transfers_of_all_sizes_are_a_flood_only_beyond_the_rate(side):
    def transfers(gap):
        sizes = np.random.default_rng(1).lognormal(10, 1, 2500)
        return requests(2500, STRANGER, gap=gap, **{side: sizes})

    assert [len(each) for each in findings.show(suspicious(), transfers(0.025))] == [0, 0, 1]
    (sanction,) = findings.show(untaught(), transfers(0.005)).sanctions
    assert sanction.kind is Kind.FLOOD


def test_a_burst_of_look_ups_over_tls_is_no_flood(show):
    found = show(suspicious(), requests(900, STRANGER, gap=0.02, dst_port=853))
    assert (found.sanctions, found.alerts) == ([], [])


def test_a_fast_traceroute_is_no_flood(show):
    def datagrams(ports):
        return attempts(90, STRANGER, gap=0.005, protocol=UDP, dst_port=ports)

    assert show(suspicious(), datagrams(range(33_434, 33_524))).sanctions == []
    assert len(show(suspicious(), datagrams(33_434)).sanctions) == 1


def test_the_acknowledgements_of_a_quic_download_are_no_flood_without_its_data(show):
    size = {"src_packets": 400_000, "src_bytes": 400_000 * 64, "duration": 30.0}
    acks = attempts(1, STRANGER, protocol=UDP, dst_port=443, tcp_flags=-1, **size)
    assert show(untaught(), acks).sanctions == []
