"""The survey and the neighbour table against the real kernel, in the gateway's namespace."""

import json
import subprocess
import sys

import pytest

from fogward_agent.site.sides import LINK_LOCAL
from fogward_core.base.addresses import PRIVATE_RANGES
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    DEVICE_MAC,
    GATEWAY,
    GATEWAY6,
    LAN,
    LAN6,
    NEIGHBOUR,
    NEIGHBOUR6,
    NEIGHBOUR_MAC,
    ROUTER,
    ROUTER6,
    UPLINK,
    UPLINK6,
)

SURVEY = """
import asyncio, dataclasses, json, pathlib, sys
from fogward_agent.config.settings import Settings
from fogward_agent.site.survey import survey
findings = asyncio.run(survey(Settings(**json.loads(sys.argv[2])), root=pathlib.Path(sys.argv[1])))
print(json.dumps(dataclasses.asdict(findings)))
"""
NEIGHBOURS = """
import json, sys
from fogward_agent.site.neighbours import NeighbourTable
from fogward_core.base.addresses import format_address
neighbours = NeighbourTable()
for _ in sys.stdin:
    claims = {format_address(address): mac for address, mac, _ in neighbours.refresh()}
    print(json.dumps(claims), flush=True)
"""
OTHER_MAC = "02:00:00:00:00:99"


@pytest.fixture
def survey(bed, tmp_path):
    def run(**settings):
        result = bed.gateway.run(sys.executable, "-c", SURVEY, tmp_path, json.dumps(settings))
        return json.loads(result.stdout)

    return run


@pytest.fixture
def refresh(bed):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = bed.gateway.start(sys.executable, "-c", NEIGHBOURS, **pipes)

    def ask():
        print(file=process.stdin, flush=True)
        claims = json.loads(process.stdout.readline())
        # Hosts announce their link-local addresses whenever they like.
        return {host: mac for host, mac in claims.items() if not host.startswith("fe80")}

    return ask


def having(findings, reason):
    return {net.partition("/")[0] for net, why in findings["protections"] if why == reason}


def test_the_gateway_its_routers_and_its_networks_are_found(bed, survey):
    bed.gateway.ip("address add 2001:db8:77::1/64 dev lan", "address add 192.0.2.1/24 dev lan")
    findings = survey()
    assert findings["local"] == ["192.0.2.0/24", LAN, "2001:db8:77::/64", LAN6, *LINK_LOCAL]
    for other_source in ({"conntrack": False}, {"conntrack": True, "follow": ["conn.log"]}):
        local = survey(**other_source)["local"]
        assert local == [*PRIVATE_RANGES, "192.0.2.0/24", "2001:db8:77::/64"]
    assert {LAN, LAN6, "198.51.100.0/24", "2001:db8:1::/64"} < set(findings["own"])
    assert {GATEWAY, GATEWAY6, UPLINK, UPLINK6} < having(findings, "this gateway")
    assert having(findings, "this gateway's router") == {ROUTER, ROUTER6}
    assert {(kind, port) for host, kind, port, _ in findings["lifelines"] if host == GATEWAY} == {
        *(("udp", 53), ("tcp", 53), ("udp", 123), ("tcp", 1883), ("tcp", 8883))
    }


def test_local_is_what_the_routes_put_behind_the_lan(bed, survey):
    bed.gateway.ip(
        f"route add 10.8.0.0/22 via {NEIGHBOUR}",
        "address add 10.8.1.2/24 dev wan",
        "address add 192.168.0.2/16 dev wan",
        "address add 2001:db8:1::3/64 dev lan",
        "link add wg0 up type bridge",
        "route add 172.20.0.0/24 dev wg0",
        "route add 64.0.0.0/2 dev wg0",
    )
    assert survey()["local"] == [
        *("10.8.0.0/24", "10.8.2.0/23", "172.20.0.0/24", LAN, LAN6, "2001:db8:1::/64", *LINK_LOCAL)
    ]


def test_containers_and_a_second_link_to_the_uplinks_network_make_no_lan(bed, survey):
    bed.gateway.ip(
        "address flush dev lan scope global",
        "address add 198.51.100.3/24 dev lan",
        "link add docker0 up type bridge",
        "address add 172.17.0.1/16 dev docker0",
    )
    assert survey()["local"][: len(PRIVATE_RANGES)] == list(PRIVATE_RANGES)


def test_routers_of_every_kind_of_default_route_are_protected(bed, survey):
    bed.gateway.ip(
        "route add default metric 9 nexthop via 198.51.100.7 nexthop via 198.51.100.8",
        "route add default table 7 via inet6 2001:db8:1::9",
        "link add ppp up type veth",
        "address add 100.64.0.2 peer 100.64.0.1 dev ppp",
        "route add default metric 20 dev ppp",
        f"route add 10.9.0.0/16 via {NEIGHBOUR}",
    )
    assert having(survey(), "this gateway's router") == {
        *(ROUTER, ROUTER6, "198.51.100.7", "198.51.100.8", "2001:db8:1::9", "100.64.0.1")
    }


def test_a_broker_on_loopback_is_reached_at_the_gateway(survey):
    lifelines = survey(broker="mqtt://127.0.0.1:1999")["lifelines"]
    brokers = {(host, port) for host, _, port, purpose in lifelines if purpose == "MQTT"}
    assert {port for host, port in brokers if host == GATEWAY} == {1883, 8883, 1999}
    assert ("127.0.0.1", 1999) not in brokers


def test_the_server_of_a_lease_in_use_is_protected(survey, tmp_path):
    leases = tmp_path / "run/systemd/netif/leases"
    leases.mkdir(parents=True)
    (leases / "3").write_text(f"ADDRESS={UPLINK}\nSERVER_ADDRESS=198.51.100.67\n")
    assert having(survey(), "this gateway's DHCP server") == {"198.51.100.67"}


@pytest.mark.programs("ping")
def test_each_claim_is_passed_on_once_and_the_absent_make_none(bed, refresh):
    assert refresh() == {}
    for target in (DEVICE, DEVICE6, NEIGHBOUR, NEIGHBOUR6):
        bed.gateway.run("ping", "-c1", target)
    bed.gateway.ip("neighbour add 192.168.77.99 dev lan nud failed")
    assert refresh() == {
        **dict.fromkeys((DEVICE, DEVICE6), DEVICE_MAC),
        **dict.fromkeys((NEIGHBOUR, NEIGHBOUR6), NEIGHBOUR_MAC),
    }
    bed.gateway.ip(f"neighbour replace {DEVICE} dev lan lladdr {OTHER_MAC} nud stale")
    assert refresh()[DEVICE] == OTHER_MAC
    assert DEVICE not in refresh()


def test_an_address_that_belongs_on_another_link_is_no_claim(bed, refresh):
    places = [(each, "lan") for each in (ROUTER, ROUTER6, "8.8.8.8", "169.254.0.9", NEIGHBOUR)]
    bed.gateway.ip(
        *(
            f"neighbour replace {address} dev {link} lladdr {OTHER_MAC} nud stale"
            for address, link in (*places, (DEVICE, "wan"))
        )
    )
    assert [host for host, mac in refresh().items() if mac == OTHER_MAC] == [NEIGHBOUR]


def test_the_last_claim_arrives_even_after_more_news_than_the_socket_holds(bed, refresh):
    refresh()
    churn = (
        f"neighbour replace {DEVICE} dev lan lladdr 02:00:00:00:01:0{n % 2}" for n in range(3000)
    )
    bed.gateway.ip(*churn)
    assert refresh() == {DEVICE: "02:00:00:00:01:01"}
