"""The text that goes to nft. What the kernel makes of it is tested in tests/gateway."""

import math
from dataclasses import replace

import pytest

from fogward_agent.firewall.elements import target_of, tier_of, timeout
from fogward_agent.firewall.enforcer import Enforcer
from fogward_agent.firewall.plan import FirewallPlan, SetContents
from fogward_agent.firewall.rules import site_sets
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.site.servers import Lifeline
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.errors import InputError
from fogward_core.response.sanctions import ActiveSanction, Sanction
from tests.waiting import in_event_loop

HOSTILE = "1.2.3.4 }; flush ruleset"


def blocked(host, seconds_left=60.0, mac=None):
    return ActiveSanction(
        Sanction(host, Action.BLOCK, 1.0, 0, 60, HOSTILE, mac), seconds_left, False
    )


def plan_of(*standing):
    return FirewallPlan(True, standing, exempt=(), local=(), lifelines=(), track=False)


def change(before, after, seconds_later=0.0):
    old = SetContents().updated_for(plan_of(*before), 0, keep=True)
    new = old.updated_for(plan_of(*after), seconds_later, keep=True)
    return " ".join(new.script_from(old, seconds_later).replace(" inet fogward", "").split())


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-5, "0d1s"), (0.0004, "0d1s"), (59.2, "0d60s"), (86_400, "1d0s"), (math.inf, "365d0s")],
)
def test_a_timeout_is_never_zero_which_would_be_for_ever(seconds, text):
    assert timeout(seconds) == f"timeout {text}"


def test_a_stronger_verdict_gets_a_tighter_limit():
    rates = [tier_of(strength)[1:] for strength in (0.5, 0.69, 0.7, 0.85, 0.95, 0.99)]
    assert rates == [(8, 200), (8, 200), (6, 100), (4, 50), (3, 25), (3, 25)]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("02:AB:00:00:00:10", ("mac", "02:ab:00:00:00:10")),
        ("::ffff:192.0.2.1", ("ip", "192.0.2.1")),
        ("fe80::1%x }; flush ruleset", ("ip6", "fe80::1")),
        ("2001:DB8:0:1::/64", ("prefix", "2001:db8:0:1::")),
    ],
)
def test_a_name_is_spelled_anew(name, target):
    assert target_of(name) == target


@pytest.mark.parametrize("bad", [HOSTILE, "02:00:00:00:00:10\n", "example.org", "0.0.0.0/0"])
def test_a_bad_name_reaches_no_script_and_spoils_no_other_sanction(bad, caplog):
    good = blocked("192.0.2.1")
    assert change([], [blocked(bad), blocked("192.0.2.2", mac=bad), good]) == change([], [good])
    assert "cannot enforce a sanction" in caplog.text


@pytest.mark.parametrize(
    "fields", [(HOSTILE, "udp", 53), ("::1", HOSTILE, 53), ("::1", "udp", HOSTILE)]
)
def test_a_bad_lifeline_is_refused(fields):
    with pytest.raises(InputError):
        site_sets((), (), [Lifeline(*fields, "DNS")])


def test_overlapping_networks_are_merged():
    exempt = "10.1.0.0/16", "10.0.0.0/8", "10.0.0.0/8", "::ffff:10.2.3.4", "fd00::1", "192.0.2.1"
    sets = site_sets(exempt, (), ())
    assert (sets["exempt_ip"], sets["exempt_ip6"]) == (["10.0.0.0/8", "192.0.2.1"], ["fd00::1"])


def test_a_script_holds_only_what_changed():
    assert change([blocked("192.0.2.1")], [blocked("192.0.2.1", 50)], 10) == ""
    assert change([blocked("192.0.2.1")], [blocked("192.0.2.1"), blocked("192.0.2.2")]) == (
        "add element blocked_ip { 192.0.2.2 timeout 0d60s }"
    )


def test_a_new_end_replaces_the_element_even_if_that_has_expired():
    assert change([blocked("192.0.2.1")], [blocked("192.0.2.1", 90)]) == (
        "add element blocked_ip { 192.0.2.1 } delete element blocked_ip { 192.0.2.1 } "
        "add element blocked_ip { 192.0.2.1 timeout 0d90s }"
    )


def test_a_sanction_with_no_time_left_is_left_out():
    assert change([], [blocked("192.0.2.1", 0), blocked("192.0.2.2", math.nan)]) == ""


def test_of_two_sanctions_on_one_host_the_block_holds():
    block = blocked("192.0.2.1")
    limit = ActiveSanction(
        Sanction("::ffff:192.0.2.1", Action.RATE_LIMIT, 0.9, 0, 99, ""), 99, False
    )
    assert change([], [block, limit]) == change([], [limit, block]) == change([], [block])


def narrow(*stops, keeps=(), local=True):
    sanction = replace(blocked("10.0.0.5").sanction, stops=stops, keeps=keeps)
    return ActiveSanction(sanction, 60, local)


def test_a_new_keep_leaves_the_other_elements_and_their_counters_alone():
    stop, keep = TrafficMatch(None, 6, 443), TrafficMatch("::ffff:192.0.2.1", 6, 443)
    assert change([narrow(stop)], [narrow(stop, keeps=(keep, keep, TrafficMatch("::9")))]) == (
        "add element keeps_ip_to_ip_protocol_port { 10.0.0.5 . 192.0.2.1 . 6 . 443 timeout 0d60s }"
    )


@pytest.mark.parametrize(
    "bad", [(), (HOSTILE,), ("2001:db8::/64",), (None, HOSTILE), (None, 1, 8), (None, 6, 65_536)]
)
def test_a_bad_match_reaches_no_script_and_spoils_no_other(bad, caplog):
    good = TrafficMatch("192.0.2.1")
    assert change([], [narrow(TrafficMatch(*bad), good)]) == change([], [narrow(good)])
    assert "cannot enforce a part" in caplog.text


def test_an_outside_host_has_neither_stops_nor_keeps():
    match = TrafficMatch("192.0.2.1")
    outside = narrow(match, keeps=(match,), local=False)
    assert change([], [outside]) == change([], [blocked("10.0.0.5")])


def test_of_two_blocks_on_one_host_the_whole_one_holds():
    whole, part = blocked("10.0.0.5", 5), narrow(TrafficMatch("192.0.2.1"))
    assert change([], [whole, part]) == change([], [part, whole]) == change([], [whole])


@in_event_loop
async def test_an_agent_that_neither_enforces_nor_tracks_needs_no_nft(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # any call of nft would fail, and be counted
    plan = replace(plan_of(blocked("192.0.2.1")), enforce=False)
    metrics = AgentMetrics("gateway", "pooled")
    enforcer = Enforcer(lambda: plan, tmp_path, metrics)
    async with enforcer.running():
        await enforcer.settle()
        assert await enforcer.dropped() == {}
    await enforcer.settle()
    assert enforcer.problem is None
    assert metrics.registry.get_sample_value("fogward_firewall_errors_total") == 0
    assert not any(tmp_path.iterdir())
