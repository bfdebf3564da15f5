"""Whom a sanction is on, and what an operator can do about it."""

import pytest

from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.site import Protection, Site
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_core.response.policy import Policy
from tests.flows import T0, Opinionated, flows

DEVICE, MAC, OTHER_MAC = "192.168.1.5", "02:00:00:00:00:05", "02:00:00:00:00:06"


@pytest.fixture
def node():
    site = Site()
    site.survey(
        ["192.168.1.0/24", "2001:db8:1::/64"],
        [Protection("192.168.1.1", "the router"), Protection("2001:db8:53::53", "a resolver")],
        own=["2001:db8:0::/64"],
    )
    return Node("n", Opinionated(), site, Policy(rate_limit_evidence=10, block_evidence=50))


def accuse(node, count, src=DEVICE, now=0.0):
    probes = flows(count, src, gap=0, handshake=0)
    return [event.sanction.host for event in node.judge(probes, now).events]


def standing(node):
    return [(each.sanction.host, each.sanction.mac) for each in node.responder.standing(0)]


def rotating(prefix):
    return [f"{prefix}{number:x}" for number in range(1, 11)]


def test_an_outside_host_that_rotates_addresses_adds_up_per_64(node):
    assert accuse(node, 10, rotating("2001:db8:9::")) == ["2001:db8:9::/64"]


@pytest.mark.parametrize("prefix", ["2001:db8:1::", "2001:db8:0::", "fe80::"])
def test_our_own_64_never_adds_up(node, prefix):
    assert accuse(node, 10, rotating(prefix)) == []
    assert accuse(node, 9, f"{prefix}1") == [f"{prefix}1".replace(":0::", "::")]


def test_a_mapped_address_is_the_ipv4_host(node):
    assert accuse(node, 10, [DEVICE, f"::ffff:{DEVICE}"] * 5) == [DEVICE]
    assert len(node.responder.release(f"::ffff:{DEVICE}")) == 1


def test_a_device_adds_up_over_its_addresses_and_the_next_holder_starts_clean(node):
    node.site.load_neighbours({DEVICE: MAC, "2001:db8:1::5": MAC})
    accuse(node, 10, ["2001:db8:1::5", DEVICE] * 5)
    assert standing(node) == [(DEVICE, MAC)]

    node.site.load_neighbours({DEVICE: OTHER_MAC, "192.168.1.99": MAC})
    node.responder.reconsider()
    assert node.explain(DEVICE, 0).standing is None
    assert node.explain("192.168.1.99", 0).standing.sanction.mac == MAC
    assert accuse(node, 9) == []


def test_a_sanction_moves_to_the_mac_once_that_is_known(node):
    accuse(node, 10)
    node.site.load_neighbours({DEVICE: MAC})
    assert node.responder.reconsider() == []
    assert standing(node) == [(DEVICE, MAC)]
    assert len(node.responder.release(MAC.upper())) == 1


def test_a_protected_host_cannot_be_blocked_and_one_that_becomes_so_is_released(node):
    with pytest.raises(InputError, match="never blocked: it is the router"):
        node.responder.block("192.168.1.1", 60, "", T0, 0)
    accuse(node, 10)
    node.site.survey(["192.168.1.0/24"], [Protection(DEVICE, "the new resolver")])
    assert [event.cause for event in node.responder.reconsider()] == ["it is the new resolver"]


def test_allowing_lifts_a_sanction_and_lasts_as_long_as_it_says(node):
    accuse(node, 50)
    (event,) = node.responder.allow(Allowance("192.168.1.0/28", 100, ""), 0)
    assert (event.kind, standing(node), accuse(node, 500)) == ("release", [], [])
    node.tick(100)
    assert (accuse(node, 9, now=100), accuse(node, 1, now=100)) == ([], [DEVICE])


def test_after_a_release_the_old_evidence_does_not_sanction_again(node):
    old = flows(60, gap=0)
    node.judge(old, 0)
    node.responder.release(DEVICE)
    assert node.judge(old, 1).events == []
    assert accuse(node, 9) == []


def test_a_hundred_thousand_hits_make_one_block(node):
    assert accuse(node, 100_000) == [DEVICE, DEVICE]  # a rate limit on the way there
    assert len(node.responder.save(0)) == 1


def test_allowing_one_address_exempts_the_device_under_all(node):
    node.site.load_neighbours({DEVICE: MAC, "2001:db8:1::5": MAC})
    accuse(node, 10, "2001:db8:1::5")
    (event,) = node.responder.allow(Allowance(DEVICE, None, ""), 0)
    assert event.cause.startswith(f"it has the address {DEVICE}, and it is on the allowlist")
    assert accuse(node, 500, "2001:db8:1::5") == []
    with pytest.raises(InputError, match="never blocked: it has the address"):
        node.responder.block("2001:db8:1::5", 60, "", T0, 0)


def test_steady_calls_on_a_lifeline_are_no_evidence_but_a_flood_of_them_is(node):
    node.site.survey(["192.168.1.0/24"], [], lifelines=[("192.168.1.1", 1883)])
    retries = {"dst": "192.168.1.1", "dst_port": 1883, "handshake": 0, "refused": 1}
    assert node.judge(flows(500, gap=1, **retries), 0).events == []
    assert node.judge(flows(1000, at=500, gap=0.001, **retries), 0).events != []
