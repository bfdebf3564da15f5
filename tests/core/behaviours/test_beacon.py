import numpy as np
import pytest

from fogward_core.base.flows import ICMP, TCP, UDP
from fogward_core.base.kinds import Kind
from fogward_core.base.names import NameKind
from tests import findings
from tests.findings import (
    CLOUD,
    DEVICE,
    NEIGHBOUR,
    NOTHING,
    RESOLVER,
    SETTLED,
    STRANGER,
    attempts,
    lookup,
    requests,
    settle,
    suspicious,
    untaught,
    usual_calls,
)
from tests.flows import T0, outside_addresses
from tests.sensors import HOUR


def test_a_settled_device_that_takes_up_a_bare_address_gets_one_alert_within_half_an_hour(show):
    calls = requests(15, STRANGER, SETTLED + 10, gap=240)
    found = show(settle(suspicious()), *usual_calls(SETTLED, SETTLED + HOUR, gap=120), calls)
    (alert,) = found.alerts
    assert (alert.host, alert.kind, alert.peers) == (DEVICE, Kind.BEACON, (STRANGER,))
    assert alert.reason.startswith(f"called {STRANGER} (no DNS name) on TCP port 443 every 4 min")
    assert alert.reason.endswith("; it had used only maker.com")
    assert (found.sanctions, alert.at - calls.start[0] < 1800) == ([], True)


@pytest.mark.parametrize("call", [requests, attempts], ids=["answered", "unanswered"])
def test_an_infection_older_than_the_watch_shows_by_a_bare_address_and_an_odd_port(show, call):
    jittered = T0 + np.random.default_rng(0).uniform(20, 280, 30).cumsum()
    calls = call(30, STRANGER, start=jittered, dst_port=6667)
    (alert,) = show(untaught(), *usual_calls(0, HOUR), calls).alerts
    assert (alert.kind, alert.peers) == (Kind.BEACON, (STRANGER,))
    assert ("without an answer" in alert.reason) == (call is attempts)


def test_one_sign_is_only_a_note(show):
    found = show(untaught(), *usual_calls(0, HOUR), requests(30, STRANGER, 5, gap=120))
    assert (found.alerts, [each.kind for each in found.notes]) == ([], [Kind.BEACON])


def test_without_names_a_bare_address_is_no_sign(show):
    assert show(suspicious(), requests(30, STRANGER, gap=120)) == NOTHING


def test_an_address_that_another_device_looked_up_is_not_bare(show):
    names = lookup("hub.maker.com", STRANGER, device=NEIGHBOUR)
    calls = requests(30, STRANGER, 5, gap=120)
    assert show(untaught(), names, *usual_calls(0, HOUR), calls) == NOTHING


def test_a_devices_own_cloud_and_its_retries_during_an_outage_are_no_beacon(show):
    calls = requests(30, CLOUD, 1, gap=60, dst_port=9543)
    retries = attempts(600, CLOUD, 1800, gap=3, dst_port=9543)
    assert show(suspicious(), lookup("api.maker.com", CLOUD), calls, retries) == NOTHING


def test_time_servers_and_local_hubs_are_no_beacon(show):
    clock = requests(50, STRANGER, SETTLED, gap=64, protocol=UDP, dst_port=123)
    hub = requests(50, NEIGHBOUR, SETTLED, gap=64, dst_port=6667)
    assert show(settle(suspicious()), clock, hub) == NOTHING


def test_a_monitors_checks_of_bare_addresses_raise_no_alert(show):
    hosts = outside_addresses(15)
    checks = [requests(15, hosts, at, 1, dst_port=9100) for at in range(5, HOUR, 240)]
    found = show(suspicious(), *usual_calls(0, HOUR), *checks)
    assert (found.sanctions, found.alerts) == ([], [])


def test_a_browser_with_encrypted_dns_has_no_bare_addresses(show):
    pages = requests(25, outside_addresses(25), 700, gap=20)
    polling = requests(15, STRANGER, 1500, gap=240)
    assert show(untaught(), *usual_calls(0, 2 * HOUR), pages, polling) == NOTHING


def test_stating_many_server_names_hides_no_bare_address(show):
    kind, others = NameKind.SERVER_NAME, outside_addresses(25)
    stated = [lookup(f"site{n}.com", each, at=700, kind=kind)[0] for n, each in enumerate(others)]
    polling = requests(15, STRANGER, 1500, gap=240)
    assert len(show(untaught(), *usual_calls(0, 2 * HOUR), stated, polling).alerts) == 1


def test_minutes_of_frantic_calls_to_an_odd_port_are_noted(show):
    found = show(untaught(), attempts(300, STRANGER, gap=0.7, dst_port=5888))
    assert (found.alerts, [each.kind for each in found.notes]) == ([], [Kind.BEACON])


@pytest.mark.parametrize(("protocol", "port"), [(ICMP, 0), (TCP, 53), (TCP, 853), (TCP, 443)])
def test_a_public_resolver_is_always_called_by_its_address(show, protocol, port):
    def calls(at):
        return requests(300, "8.8.8.8", at, gap=90, protocol=protocol, dst_port=port)

    assert show(untaught(), *usual_calls(0, 9 * HOUR), calls(HOUR)) == NOTHING
    found = show(settle(untaught()), *usual_calls(SETTLED, SETTLED + HOUR), calls(SETTLED)[:30])
    assert len(found.alerts) == (port == 443)


@pytest.mark.parametrize(("sampling", "alerts"), [(1, 1), (64, 0)])
def test_samples_do_not_show_that_a_call_is_new_or_was_never_looked_up(sampling, alerts):
    asked = requests(1, RESOLVER, SETTLED, protocol=UDP, dst_port=53, sampling=sampling)
    calls = requests(30, STRANGER, SETTLED + 900, gap=240, dst_port=8886, sampling=sampling)
    usual = requests(14, CLOUD, gap=2 * HOUR, sampling=sampling)
    again = requests(14, CLOUD, 1, gap=2 * HOUR, sampling=sampling)
    assert len(findings.show(untaught(), usual, again, asked, calls).alerts) == alerts
