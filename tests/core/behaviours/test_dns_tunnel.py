from hashlib import sha256

import pytest

from fogward_core.base.kinds import Kind
from tests.findings import (
    CLOUD,
    DEVICE,
    NEIGHBOUR,
    NOTHING,
    RESOLVER,
    lookup,
    lookups,
    requests,
    show,
    untaught,
)

TXT = 16


def coded(count, domain, length=40):
    return [f"{sha256(bytes([n])).hexdigest()[:length]}.{domain}" for n in range(count)]


def test_many_long_names_under_one_domain_get_one_alert_with_their_true_count():
    names = coded(60, "t.tunnel.co.uk")
    node = untaught()
    found = show(node, lookups(names * 2))
    (alert,) = found.alerts
    assert (alert.host, alert.kind, alert.peers) == (DEVICE, Kind.DNS_TUNNEL, ("tunnel.co.uk",))
    assert alert.reason.startswith("looked up 60 different names under tunnel.co.uk in ")
    assert show(node, lookups(coded(90, "tunnel.co.uk"), at=1000)) == NOTHING


def test_a_few_are_a_note():
    found = show(untaught(), lookups(coded(10, "tunnel.net")))
    assert (found.alerts, [each.kind for each in found.notes]) == ([], [Kind.DNS_TUNNEL])


def test_fetching_text_again_and_again_is_a_tunnel_though_the_names_are_short():
    (alert,) = show(
        untaught(), lookups(["a.tunnel.net", "b.tunnel.net"] * 15, query_type=TXT)
    ).alerts
    assert alert.reason.endswith("asked 30 times for text or other data")


def test_a_cdns_names_are_looked_up_to_be_called():
    names = lookups(coded(80, "cdn.net", 24), CLOUD)
    assert show(untaught(), names, requests(80, CLOUD, 0.5, gap=1)) == NOTHING


def test_one_call_to_the_domain_does_not_hide_a_busy_tunnel():
    names = lookups(coded(120, "data.tunnel.net", 63), CLOUD)
    assert len(show(untaught(), names, requests(1, CLOUD, 1)).alerts) == 1


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(lookups(coded(60, "hash.antivirus.com"), "127.0.0.2"), id="file reputation"),
        pytest.param(
            lookups(f"{n}.113.0.203.zen.blocklist.org" for n in range(60)), id="blocklist"
        ),
        pytest.param(lookups(f"{n}.113.0.203.in-addr.arpa" for n in range(60)), id="reverse"),
        pytest.param(lookups(coded(60, "_tcp.local")), id="service discovery"),
        pytest.param(lookups(["version.maker.com"] * 60, query_type=TXT), id="update check"),
    ],
)
def test_ordinary_questions_are_no_tunnel(names):
    assert show(untaught(), names) == NOTHING


def test_a_resolvers_questions_are_those_of_its_clients():
    own = lookup("maker.com", CLOUD, device=NEIGHBOUR)
    own += lookup("maker.com", CLOUD, resolver=NEIGHBOUR)
    asked = lookups(coded(60, "tunnel.net"), at=1, resolver=NEIGHBOUR)
    forwarded = [
        lookups(coded(60, "tunnel.net"), at=1, device=each) for each in (NEIGHBOUR, RESOLVER)
    ]
    assert [each.host for each in show(untaught(), own, asked, *forwarded).alerts] == [DEVICE]
