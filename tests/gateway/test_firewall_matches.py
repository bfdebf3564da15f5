"""What a sanction's stops drop and what its keeps let through, on the real kernel."""

import time
from itertools import product
from socket import IPPROTO_ICMP as ICMP

import pytest

from fogward_agent.firewall.elements import CONNECTION_BURST, TIERS
from fogward_core.base.flows import TCP, UDP
from tests.gateway.firewall_rig import (
    PORT,
    TRAFFIC,
    Firewall,
    block,
    connection,
    dnat,
    limit,
    nft,
    reached,
    reaches,
    serve,
    tally,
)
from tests.gateway.premises import eventually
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
    STRANGER6,
    end,
)

OTHER_PORT = PORT + 1
NUMBERS = {"tcp": TCP, "udp": UDP}
OUTSIDE = SERVER, SERVER6, STRANGER, STRANGER6
PATHS = list(product((GATEWAY, GATEWAY6, *OUTSIDE), (PORT, OTHER_PORT), NUMBERS))
TARGETS = {
    "mac": [(DEVICE, DEVICE_MAC, {"scope": {"addresses": [DEVICE, DEVICE6]}})],
    "mac alone": [(DEVICE, DEVICE_MAC, {})],
    "address": [(DEVICE, None, {}), (DEVICE6, None, {})],
}


def blocks(by="mac", **terms):
    return [block(host, mac, **scope, **terms) for host, mac, scope in TARGETS[by]]


def matching(matches):
    return {
        (address, port, protocol)
        for address, port, protocol in PATHS
        for match in matches
        if all(
            m in (None, e) for m, e in zip(match, (address, NUMBERS[protocol], port), strict=True)
        )
    }


def serve_all(bed):
    for port in (PORT, OTHER_PORT):
        serve(bed.gateway, GATEWAY, GATEWAY6, port=port)
        serve(bed.server, *OUTSIDE, port=port)
    eventually(lambda: reached(bed.device, PATHS) == set(PATHS))


@pytest.mark.parametrize("by", ["mac alone", "address"])
def test_stops_drop_what_they_name_and_keeps_win_over_them(bed, tmp_path, by):
    serve_all(bed)
    firewall = Firewall(bed, tmp_path, isolate=True)
    by_address = [
        *((each, None, None) for each in (SERVER, SERVER6)),
        *((each, UDP, None) for each in (STRANGER, STRANGER6)),
        *((each, TCP, PORT) for each in (GATEWAY, GATEWAY6)),
    ]
    cloud = [(SERVER, TCP, PORT), (SERVER6, TCP, PORT), (STRANGER, None, None)]
    for stops, keeps in ((by_address, []), ([(None, UDP, None), (None, TCP, PORT)], cloud)):
        firewall.impose(*blocks(by, stops=stops, keeps=keeps))
        assert set(PATHS) - reached(bed.device, PATHS) == matching(stops) - matching(keeps)
    assert reached(bed.neighbour, PATHS) == set(PATHS)


@pytest.mark.parametrize("by", ["mac", "address"])
def test_an_isolated_device_reaches_what_it_keeps_and_cannot_be_called_from_there(
    bed, tmp_path, by
):
    serve_all(bed)
    serve(bed.device, DEVICE, DEVICE6)
    keeps = [(SERVER, TCP, PORT), (SERVER6, UDP, PORT), (STRANGER, None, None)]
    keeps += [(STRANGER6, TCP, None), (GATEWAY, UDP, OTHER_PORT)]
    Firewall(bed, tmp_path, isolate=True).impose(*blocks(by, keeps=keeps))
    assert reached(bed.device, PATHS) == matching(keeps)
    assert not reaches(bed.server, DEVICE, source=STRANGER)
    assert not reaches(bed.server, DEVICE6, source=STRANGER6)

    refusals = tally(bed.device, "icmpv6 type destination-unreachable")
    nft(bed.server, "table ip6 t { chain c { type filter hook input priority 0; }; }")
    nft(bed.server, f"add rule ip6 t c udp dport {PORT} reject")
    bed.device.run(*TRAFFIC, "send", SERVER6, PORT, 1)
    eventually(refusals, seconds=5)


@pytest.mark.programs("hping3", "ping")
def test_a_narrow_block_ends_open_connections_and_isolates_nothing(bed, tmp_path):
    serve(bed.server, SERVER, SERVER6, STRANGER)
    serve(bed.device, DEVICE)
    serve(bed.gateway, GATEWAY, port=53)
    firewall = Firewall(bed, tmp_path, isolate=True, lifelines=[(GATEWAY, "udp", 53)])
    flows = [connection(bed.device, each) for each in (SERVER, SERVER6, STRANGER)]
    stops = [(SERVER, None, None), (SERVER6, TCP, PORT), (None, UDP, None), (None, ICMP, None)]
    firewall.impose(*blocks(stops=stops))
    assert [carries_data() for carries_data in flows] == [False, False, True]
    assert reaches(bed.server, DEVICE, source=SERVER), "the device did not open this one"
    assert reaches(bed.device, GATEWAY, 53, "udp"), "a lifeline"
    assert bed.device.run(*f"ping -c 1 -W 0.2 {STRANGER}".split(), check=False).returncode == 1
    invalid = tally(bed.server, "tcp dport 9")
    bed.device.run(*f"hping3 -n -q -c 1 -S -F -p 9 {SERVER}".split(), check=False)
    assert invalid() == 0


@pytest.mark.parametrize("by", ["mac", "address"])
def test_under_nat_either_destination_matches(bed, tmp_path, by):
    serve(bed.server, SERVER, SERVER6)
    to = f"ip to {SERVER}:{PORT}", f"ip6 to [{SERVER6}]:{PORT}"
    dnat(bed, *(f"tcp dport 8080 dnat {each}" for each in to))
    masquerade = "type nat hook postrouting priority srcnat; oif wan masquerade;"
    nft(bed.gateway, f"table inet other {{ chain out {{ {masquerade} }}; }}")
    asked = [(STRANGER, 8080, "tcp"), (STRANGER6, 8080, "tcp")]
    firewall = Firewall(bed, tmp_path, isolate=True)
    eventually(lambda: reached(bed.device, asked) == set(asked))
    for addresses, port in (((SERVER, SERVER6), PORT), ((STRANGER, STRANGER6), 8080)):
        matches = [(each, TCP, port) for each in addresses]
        firewall.impose(*blocks(by, stops=matches))
        assert not reached(bed.device, asked)
        firewall.impose(*blocks(by, keeps=matches))
        assert reached(bed.device, asked) == set(asked)


def test_a_rate_limit_drops_its_stops_and_slows_all_else_but_its_keeps(bed, tmp_path):
    syns = [tally(bed.server, f"ip daddr {each}") for each in (SERVER, STRANGER, "203.0.113.7")]
    terms = {"stops": [(SERVER, None, None)], "keeps": [(STRANGER, None, None)]}
    firewall = Firewall(bed, tmp_path, impose=[limit(DEVICE, 0.99, DEVICE_MAC, **terms)])
    began = time.monotonic()
    for address in (SERVER, STRANGER, "203.0.113.7"):
        bed.device.run(*TRAFFIC, "scan", address, 100)
    allowed = CONNECTION_BURST + TIERS[-1].connections * (time.monotonic() - began)
    stopped, kept, slowed = (count() for count in syns)
    assert (stopped, kept) == (0, 100) and CONNECTION_BURST <= slowed <= allowed
    assert firewall.dropped() == {DEVICE_MAC: 200 - slowed}


def test_the_count_of_drops_outlasts_changes_of_stops_and_keeps_and_a_flush(bed, tmp_path):
    passed = tally(bed.server, "udp dport 9")
    firewall = Firewall(bed, tmp_path, impose=blocks(stops=[(SERVER, UDP, 9)]))
    changes = (
        {"keeps": [(STRANGER, None, None)]},
        {"stops": [(None, UDP, 9), (SERVER6, None, None)]},
        {"stops": []},
        {"stops": [(SERVER, None, None)]},
        {"keeps": [(SERVER, UDP, 9)]},
    )
    for change in changes:
        bed.device.run(*TRAFFIC, "send", SERVER, 9, 3)
        firewall.order(amend={DEVICE_MAC: change})
    bed.device.run(*TRAFFIC, "send", SERVER, 9, 3)
    state = firewall.order(dropped=True)
    assert (passed(), state["dropped"], state["repairs"]) == (3, {DEVICE_MAC: 15}, 0)

    nft(bed.gateway, "flush ruleset")
    firewall.dropped()  # which looks at the table, and spares the test the wait
    firewall.impose()
    for port in (9, 10):
        bed.device.run(*TRAFFIC, "send", SERVER, port, 3)
    state = firewall.order(dropped=True)
    assert (passed(), state["dropped"], state["repairs"]) == (3, {DEVICE_MAC: 18}, 1)


def test_stops_follow_later_macs_spare_hosts_behind_and_expire_without_the_agent(bed, tmp_path):
    serve(bed.server, SERVER, STRANGER)
    bed.device.ip("address add 192.168.77.11/24 dev eth0")
    stops, later_mac = [(SERVER, TCP, PORT)], NEIGHBOUR_MAC
    scope = {"later_macs": [later_mac], "spared": ["192.168.77.11"]}
    firewall = Firewall(bed, tmp_path)
    firewall.impose(block(DEVICE, DEVICE_MAC, stops=stops, scope=scope))
    assert not reaches(bed.device, SERVER) and not reaches(bed.neighbour, SERVER)
    assert reaches(bed.device, SERVER, source="192.168.77.11")
    assert reaches(bed.neighbour, STRANGER, source=NEIGHBOUR)

    firewall.impose(block(DEVICE, DEVICE_MAC, seconds=1, stops=stops, keeps=[(STRANGER,)]))
    end(firewall.process)
    eventually(lambda: DEVICE_MAC not in nft(bed.gateway, "list ruleset"))
    assert reaches(bed.device, SERVER)


@pytest.mark.programs("conntrack")
def test_a_stopped_flood_hides_none_of_the_devices_other_connections(bed, tmp_path):
    Firewall(bed, tmp_path, track=True, impose=blocks(stops=[(SERVER, None, None)]))
    bed.device.run(*TRAFFIC, "scan", SERVER, 20_000)  # far beyond the events that one may cause
    bed.device.run(*TRAFFIC, "scan", STRANGER, 50)
    assert "packets 0 " in nft(bed.gateway, "list counter inet fogward unannounced")
    assert SERVER not in bed.gateway.run("conntrack", "-L").stdout
