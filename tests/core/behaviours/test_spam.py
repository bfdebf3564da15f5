import re

import pytest

from fogward_core.base.flows import TCP
from fogward_core.base.kinds import Kind
from fogward_core.base.traffic_match import TrafficMatch
from tests.findings import DEVICE, NOTHING, attempts, lookup, requests, suspicious, untaught
from tests.flows import outside_addresses


def deliveries(servers, gap=5.0, **columns):
    return requests(len(servers), servers, 1, gap, **{"dst_port": 25, "duration": 2.5} | columns)


def test_mail_to_many_servers_is_blocked_at_the_port(show):
    servers = outside_addresses(60)
    found = show(untaught(), deliveries(servers))
    (sanction,), (alert,) = found.sanctions, found.alerts
    assert re.match(r"opened (3\d) mail connections to \1 servers in ", sanction.reason)
    assert (sanction.host, sanction.kind, alert.kind) == (DEVICE, Kind.SPAM, Kind.SPAM)
    assert sanction.stops == (TrafficMatch(None, TCP, 25),)
    assert set(sanction.peers) < set(servers)


@pytest.mark.parametrize("send", [deliveries, lambda to: attempts(16, to, gap=5, dst_port=25)])
def test_fewer_servers_are_sanctioned_only_if_the_model_agrees(show, send):
    traffic = send(outside_addresses(16))
    assert [len(each) for each in show(untaught(), traffic)] == [0, 1, 0]
    assert [each.kind for each in show(suspicious(), traffic).sanctions] == [Kind.SPAM]


def test_mail_through_one_provider_with_many_addresses_is_no_spam(show):
    servers = outside_addresses(20)
    traffic = deliveries(servers * 3, dst_port=587)
    assert show(suspicious(), lookup("smtp.provider.com", *servers), traffic) == NOTHING


def test_checks_that_mail_servers_are_up_are_no_spam(show):
    checks = deliveries(outside_addresses(15) * 3, src_packets=4, src_bytes=220, duration=0.1)
    assert show(suspicious(), checks) == NOTHING
