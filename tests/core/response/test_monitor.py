"""Which level a finding gets, how often it is told, and what an exception takes away."""

from dataclasses import replace

import pytest

from fogward_core.base.kinds import Kind
from fogward_core.features.habits import PERIOD
from fogward_core.node import LATE_FLOW_SECONDS
from fogward_core.response.expectations import Expectation
from fogward_generator.traffic.reporting import as_conntrack
from tests.findings import (
    CLOUD,
    DEVICE,
    NEIGHBOUR,
    NOTHING,
    RESOLVER,
    SETTLED,
    STRANGER,
    attempts,
    failed_lookups,
    lookup,
    requests,
    settle,
    show,
    subnet,
    suspicious,
    sweep,
    untaught,
    usual_calls,
)
from tests.flows import T0
from tests.sensors import HOUR, in_order, new_node

OTHER_STRANGER = "192.0.2.77"


def beaconing(since, until, dst=STRANGER):
    calls = requests(int((until - since) / 240), dst, since + 5, 240, dst_port=6667)
    return *usual_calls(since, until), calls


def flood(dst=STRANGER, at=0.0, src=DEVICE):
    return attempts(2600, dst, at, 0.004, src, dst_port=80)


def test_verdicts_that_rest_on_a_prior_never_sanction_a_quiet_device():
    node = suspicious()
    found = show(node, *usual_calls(0, HOUR), requests(1200, STRANGER, 5, gap=3, dst_port=6667))
    assert (found.sanctions, len(found.alerts)) == ([], 1)
    assert node.explain(DEVICE, 0).evidence == 0


def test_the_starter_prior_alone_sanctions_no_quiet_infection():
    upload = requests(
        1, OTHER_STRANGER, HOUR, src_bytes=2e9, src_packets=1.5e6, dst_packets=7e5, duration=99.0
    )
    calls = requests(400, STRANGER, HOUR, gap=3, dst_port=8443, src_bytes=500, dst_bytes=450)
    assert show(new_node(), *usual_calls(0, 2 * HOUR, gap=60), calls, upload).sanctions == []


def test_a_flood_beyond_the_rate_is_sanctioned_even_at_the_devices_usual_server():
    node = settle(untaught())
    habit = [requests(1500, CLOUD, SETTLED + at, 0.013) for at in range(0, 1500, 300)]
    assert show(node, *habit).sanctions == []
    (sanction,) = show(node, requests(3000, CLOUD, SETTLED + 1500, 0.004)).sanctions
    assert (sanction.kind, sanction.stops[0].address, sanction.keeps) == (Kind.FLOOD, CLOUD, ())


def test_a_sweep_that_is_repeated_for_hours_never_becomes_habit():
    found = show(untaught(), *(sweep(at=at) for at in range(0, 8 * HOUR, 2 * HOUR)))
    assert [each.seconds for each in found.sanctions] == [900, 1800, 3600, 7200]


def test_a_protected_host_gets_no_finding():
    node = suspicious()
    names = failed_lookups((f"made-up-{n}.com" for n in range(50)), device=RESOLVER)
    assert show(node, sweep(src=RESOLVER), flood(src=RESOLVER), names) == NOTHING
    assert node.findings() == []


@pytest.mark.parametrize("live", [False, True])
def test_the_size_of_the_batches_makes_no_difference_to_who_is_sanctioned_for_what(live):
    guesses = requests(90, NEIGHBOUR, gap=3, src="192.168.1.7", dst_port=22, duration=2.5)
    traffic = in_order(sweep(), flood(src=NEIGHBOUR), guesses, requests(50, src="192.168.1.8"))
    traffic = as_conntrack(traffic).records if live else traffic
    for size in (41, len(traffic)):
        node = untaught()
        batches = (traffic[first : first + size] for first in range(0, len(traffic), size))
        events = [event for batch in batches for event in node.judge(batch, 0).events]
        assert sorted((each.sanction.host, each.sanction.kind) for each in events) == [
            (DEVICE, Kind.SCAN),
            (NEIGHBOUR, Kind.FLOOD),
            ("192.168.1.7", Kind.GUESSING),
        ]


@pytest.mark.parametrize("ending", ["release", "time"])
def test_the_flows_behind_a_sanction_do_not_earn_a_second(ending):
    node = suspicious(replace(untaught().responder.policy, block_seconds=30))
    reports = as_conntrack(sweep(gap=0.05)).records
    is_late = reports.observed > T0 + 60
    assert len(node.judge(reports[~is_late], 0).events) == 1
    assert len(node.responder.release(DEVICE) if ending == "release" else node.tick(30)) == 1
    assert node.judge(reports[is_late], 31).events == []
    assert len(node.judge(sweep(at=200, gap=0.05), 32).events) == 1


def test_an_alert_is_told_once_and_its_reason_stays_up_to_date():
    node = untaught()
    (alert,) = show(node, *beaconing(0, 4 * HOUR)).alerts
    (listed,) = node.findings(DEVICE)
    assert (listed.at, listed.kind) == (alert.at, alert.kind)
    assert " min for 3 h" in listed.reason or " min for 2 h" in listed.reason
    assert node.findings(NEIGHBOUR) == []


def test_another_destination_is_another_alert():
    found = show(
        untaught(), *beaconing(0, 3 * HOUR), *beaconing(2 * HOUR, 3 * HOUR, OTHER_STRANGER)
    )
    assert [each.peers for each in found.alerts] == [(STRANGER,), (OTHER_STRANGER,)]


def test_tick_raises_a_quiet_finding_when_no_flow_follows():
    node = settle(untaught())
    node.observe_names(lookup("up.fileshare.com", STRANGER, at=SETTLED), now=0)
    node.judge(requests(2, CLOUD, SETTLED, gap=0.1), now=0)
    upload = requests(2, STRANGER, SETTLED + 1, 1, src_bytes=2e8, src_packets=2e5, dst_packets=1e5)
    assert node.judge(upload, now=2).notices == []
    node.tick(3)
    assert node.take_notices() == []
    node.tick(3 + PERIOD + LATE_FLOW_SECONDS)
    (alert,) = node.take_notices()
    assert (alert.event, alert.kind, alert.at) == ("alert", Kind.UPLOAD, upload.observed[-1])
    assert node.take_notices() == []


def test_tick_raises_a_finding_about_names_when_no_flow_ever_comes():
    node = untaught()
    node.observe_names(failed_lookups(f"made-up-{n}.com" for n in range(50)), now=0)
    node.tick(1 + PERIOD + LATE_FLOW_SECONDS)
    assert [each.kind for each in node.take_notices()] == [Kind.GENERATED_NAMES]


@pytest.mark.parametrize(
    ("traffic", "kind"),
    [
        pytest.param(sweep(), None, id="what is expected"),
        pytest.param(sweep(src=NEIGHBOUR), Kind.SCAN, id="another device"),
        pytest.param(attempts(254, subnet(254, "10.3.0."), dst_port=23), Kind.SCAN, id="elsewhere"),
        pytest.param(flood("10.2.0.1"), Kind.FLOOD, id="another kind"),
    ],
)
def test_an_exception_covers_one_device_one_kind_and_its_destinations(traffic, kind):
    node = untaught()
    node.expect(Expectation(DEVICE, Kind.SCAN, "10.2.0.0/24"), 0)
    assert [each.kind for each in show(node, traffic).sanctions] == [kind] * bool(kind)


@pytest.mark.parametrize("host", [DEVICE, STRANGER, "2001:db8:9::5"])
def test_excusing_a_host_lifts_its_sanction_for_good(host):
    node = untaught()
    (sanction,) = show(node, sweep(src=host, gap=0.1)).sanctions
    assert [each.kind for each in node.excuse(sanction.host, 0)] == ["release"]
    assert show(node, sweep(at=HOUR, src=host)) == NOTHING
    assert node.findings() == []
    assert len(show(node, flood(at=2 * HOUR, dst=NEIGHBOUR, src=host)).sanctions) == 1


def test_an_exception_for_a_loud_kind_expires():
    node = untaught()
    node.expect(Expectation(DEVICE, Kind.SCAN, seconds_left=100), 0)
    node.tick(99)
    assert show(node, sweep()) == NOTHING
    node.tick(100)
    assert len(show(node, sweep(at=HOUR)).sanctions) == 1


def test_an_exception_for_a_quiet_kind_expires():
    node = untaught()
    node.expect(Expectation(DEVICE, Kind.BEACON, STRANGER, seconds_left=100), 0)
    assert show(node, *beaconing(0, HOUR)) == NOTHING
    node.tick(100)
    assert [each.kind for each in show(node, *beaconing(HOUR, 2 * HOUR)).alerts] == [Kind.BEACON]


def test_an_expected_beacon_excuses_no_upload_to_the_same_address():
    node = untaught()
    node.expect(Expectation(DEVICE, Kind.BEACON, STRANGER), 0)
    sizes = {"src_bytes": 3e8, "src_packets": 2e5, "dst_packets": 1e5, "duration": 60.0}
    upload = requests(1, STRANGER, HOUR, dst_port=6667, **sizes)
    found = show(node, *beaconing(0, 1.5 * HOUR), upload)
    assert [each.kind for each in found.alerts] == [Kind.UPLOAD]


def test_an_excused_destination_joins_the_profile_and_raises_no_other_kind():
    node = settle(untaught())
    assert len(show(node, *beaconing(SETTLED, SETTLED + HOUR)).alerts) == 1
    assert STRANGER not in [each.name for each in node.devices()[0].destinations]
    node.excuse(DEVICE, 0)
    assert show(node, *beaconing(SETTLED + HOUR, SETTLED + 3 * HOUR)) == NOTHING
    assert STRANGER in [each.name for each in node.devices()[0].destinations]


def test_an_exception_for_a_domain_covers_its_addresses_and_no_longer_name():
    node = untaught()
    node.expect(Expectation(DEVICE, Kind.FLOOD, "speed.com"), 0)
    names = lookup("a.speed.com", STRANGER) + lookup("highspeed.com", OTHER_STRANGER)
    (sanction,) = show(node, names, flood(at=1), flood(OTHER_STRANGER, 30)).sanctions
    assert sanction.peers == ("highspeed.com", OTHER_STRANGER)
