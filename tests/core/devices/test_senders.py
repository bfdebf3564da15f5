"""Who answers for a flow, who holds an address, and each sender's share of the tables."""

from dataclasses import replace
from ipaddress import ip_address

import numpy as np
import pytest

from fogward_core.base.addresses import pack_address
from fogward_core.base.flows import Phase
from fogward_core.base.macs import format_mac
from fogward_core.base.verdicts import Action
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.bindings import (
    HOLD_SECONDS,
    MAX_ADDRESSES_PER_MAC,
    MAX_MACS,
    Lease,
)
from fogward_core.devices.site import Protection, Route, Site
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_core.response.policy import Policy
from fogward_core.response.sanction_table import MAX_RECORDS
from fogward_core.response.sanctions import Scope
from tests.flows import T0, Opinionated, flows

ROUTER, RESOLVER, A, B = (f"192.168.1.{n}" for n in (1, 53, 10, 20))
ROUTER_MAC, A_MAC, B_MAC, NEW_MAC = (f"02:00:00:00:00:{n}" for n in ("01", "0a", "0b", "99"))
OUTSIDE = "203.0.113.7"


def survey(site, *announced):
    """A gateway with one interface, so that its router is on the devices' link."""
    protected = [Protection(each, "a server") for each in (ROUTER, RESOLVER, "fe80::1", *announced)]
    site.survey(
        ["192.168.0.0/16", "169.254.0.0/16", "10.0.0.0/8", "fe80::/10"],
        protected,
        own=["192.168.1.0/24"],
        announced=[ROUTER, *announced],
        routes=[Route("0.0.0.0/0", ROUTER), Route("10.8.0.0/24", "fe80::8")],
        addresses=["fe80::1"],
    )


@pytest.fixture
def node():
    survey(site := Site())
    site.load_neighbours({ROUTER: ROUTER_MAC})
    node = Node("n", Opinionated(), site, Policy(rate_limit_evidence=10, block_evidence=50))
    claim(node, A_MAC, A)
    claim(node, B_MAC, B)
    return node


def claim(node, mac, *addresses, now=0.0):
    for address in addresses:
        node.site.claim(pack_address(address), mac, now)
    return node.responder.reconsider()


def probe(node, count, src, mac=None, now=0.0, age=0.0, **columns):
    src_mac = int(mac.replace(":", ""), 16) if mac else -1
    probes = flows(count, src, gap=0, handshake=0, src_mac=src_mac, phase=Phase.START, **columns)
    node.senders.hear(probes, probes.start.max() + age, now)
    return node.judge(probes, now).events


def block(node, host, now=0.0):
    return node.responder.block(host, 86_400, "", T0, now)[0].sanction


def standing(node):
    return [(each.sanction.host, each.sanction.mac) for each in node.responder.standing(0)]


def scope(node):
    (only,) = node.responder.standing(0)
    return only.sanction.scope


def addresses(first, count):
    return [str(ip_address(first) + number) for number in range(count)]


@pytest.mark.parametrize("address", [ROUTER, RESOLVER, "192.168.1.200"])
@pytest.mark.parametrize("now", [0, 10 * HOLD_SECONDS])
def test_a_claim_on_an_exempt_address_exempts_nobody(node, address, now):
    node.responder.allow(Allowance("192.168.1.128/25", None, ""), 0)
    claim(node, A_MAC, address, now=now)
    probe(node, 10, address, A_MAC, now)
    assert standing(node) == [(A, A_MAC)]
    assert claim(node, A_MAC, address, now=now) == []


def test_the_gateways_own_address_is_nobody_elses(node):
    claim(node, NEW_MAC, "fe80::1", "192.168.1.99")
    probe(node, 10, "fe80::1", NEW_MAC)
    assert standing(node) == [("192.168.1.99", NEW_MAC)]


def test_a_claim_from_before_a_restart_exempts_no_device(node):
    node.site.load_neighbours({RESOLVER: A_MAC, A: A_MAC})
    probe(node, 10, RESOLVER, A_MAC)
    assert standing(node) == [(A, A_MAC)]


def test_allowing_an_address_that_a_device_has_only_claimed_does_not_free_it(node):
    claim(node, A_MAC, "192.168.1.30")
    block(node, A)
    assert node.responder.allow(Allowance("192.168.1.30", None, ""), 0) == []


def test_a_later_macs_exempt_address_does_not_free_a_device(node):
    block(node, A, now=1)
    assert claim(node, NEW_MAC, RESOLVER, A, now=2) == []
    assert scope(node).later_macs == (NEW_MAC,)


def test_a_source_that_no_host_has_counts_against_its_sender(node):
    probe(node, 10, "0.1.2.3", A_MAC)
    assert standing(node) == [(A, A_MAC)]


def test_a_burst_from_an_unknown_mac_harms_no_neighbour_awake_or_asleep(node):
    probe(node, 10, B, NEW_MAC)
    probe(node, 10, "192.168.1.30", "02:00:00:00:00:98")
    claim(node, "02:00:00:00:00:30", "192.168.1.30", now=1)
    assert standing(node) == [(NEW_MAC, NEW_MAC), ("02:00:00:00:00:98",) * 2]
    assert {each.sanction.scope for each in node.responder.standing(0)} == {Scope()}


def test_a_block_of_an_address_that_has_changed_hands_spares_its_old_holder(node):
    claim(node, B_MAC, A)
    assert block(node, A).mac is None  # contested
    claim(node, A_MAC, "192.168.1.11")
    claim(node, B_MAC, A)
    assert standing(node) == [(A, B_MAC)]


def test_a_device_may_be_a_next_hop_under_its_second_address(node):
    claim(node, B_MAC, "fe80::8")
    probe(node, 10, "10.8.0.5", B_MAC)
    assert standing(node) == [("10.8.0.5", None)]


def test_a_protected_host_behind_a_shared_mac_is_spared(node):
    hosts = addresses("192.168.1.100", 4)
    claim(node, B_MAC, *hosts)
    node.site.bindings.mark_working(map(pack_address, hosts))
    claim(node, B_MAC, RESOLVER)
    probe(node, 10, "169.254.0.1", B_MAC)
    assert set(scope(node).spared) == {B, RESOLVER, *hosts}


def test_a_claim_on_the_default_route_hides_forged_sources_only_until_the_router_answers(node):
    claim(node, A_MAC, ROUTER)
    claim(node, ROUTER_MAC, ROUTER)
    probe(node, 10, OUTSIDE, A_MAC, dst=B)
    assert standing(node) == [(A, A_MAC)]


@pytest.mark.parametrize(("down_until", "later_macs"), [(5, (NEW_MAC,)), (3600, ())])
def test_a_change_of_mac_while_the_agent_is_down(node, down_until, later_macs):
    block(node, A)
    node.site.load_neighbours({A: NEW_MAC}, down_until)
    node.responder.reconsider()
    assert scope(node).later_macs == later_macs


def test_a_server_that_comes_up_later_is_protected_under_all_its_addresses(node):
    claim(node, NEW_MAC, "fe80::53", RESOLVER)
    assert probe(node, 100, "fe80::53", NEW_MAC) == []
    with pytest.raises(InputError, match=f"it has the address {RESOLVER}"):
        block(node, NEW_MAC)


def test_a_device_that_announces_itself_as_a_server_stays_blocked(node):
    claim(node, A_MAC, "fe80::a")
    survey(node.site, "fe80::a")
    block(node, A)
    survey(node.site, "fe80::a", A)
    assert (node.responder.reconsider(), standing(node)) == ([], [(A, A_MAC)])
    assert len(node.responder.allow(Allowance(A, None, ""), 0)) == 1


def test_an_address_claimed_under_a_block_does_not_free_the_device_when_it_is_allowed(node):
    block(node, A)
    claim(node, A_MAC, "192.168.1.99")
    assert node.responder.allow(Allowance("192.168.1.99", None, ""), 0) == []


def test_an_address_passes_on_only_once_its_holder_is_silent_or_its_lease_does(node):
    for now, holder in ((1, B_MAC), (HOLD_SECONDS + 2, A_MAC)):
        claim(node, A_MAC, B, now=now)
        assert node.explain(B, now).mac == holder
    node.site.bindings.set_leases({pack_address(B): Lease(B_MAC)})
    claim(node, B_MAC, B, now=HOLD_SECONDS + 3)
    assert node.explain(B, 0).mac == B_MAC


def test_what_a_router_forwards_never_counts_against_it(node):
    claim(node, NEW_MAC, "192.168.1.3", ROUTER)  # its stand-by, which has taken over
    for mac, source in ((ROUTER_MAC, OUTSIDE), (NEW_MAC, "203.0.113.8"), (NEW_MAC, "10.9.9.9")):
        probe(node, 10, source, mac, dst=B)
    assert standing(node) == [(OUTSIDE, None), ("203.0.113.8", None), ("10.9.9.9", None)]


def test_a_mac_from_a_log_that_is_not_on_the_gateways_links_counts_for_nothing(node):
    node.judge(flows(10, "10.9.9.9", gap=0, handshake=0, src_mac=0x020000000099), 0)
    assert standing(node) == [("10.9.9.9", None)]


def test_a_device_that_poses_as_many_hosts_soon_meets_one_sanction_for_all(node):
    hosts = addresses("192.168.1.100", 50)
    claim(node, A_MAC, *hosts)
    node.site.bindings.mark_working(map(pack_address, hosts))
    for _ in range(12):
        probe(node, 40, hosts[:40], A_MAC)
    assert standing(node) == [*((each, None) for each in hosts[:4]), (hosts[4], A_MAC)]
    spared = node.responder.standing(0)[-1].sanction.scope.spared
    assert set(spared) == {A, *hosts[:4], *hosts[40:]}


def test_a_blocked_device_with_a_new_mac_is_the_same_device(node):
    block(node, A, now=1)
    claim(node, NEW_MAC, "192.168.1.98", A, now=2)
    claim(node, A_MAC, "192.168.1.99", now=3)  # as if the old one had moved away
    assert (scope(node).addresses, scope(node).later_macs) == ((A,), (NEW_MAC,))
    assert node.explain(NEW_MAC, 3).standing.sanction.mac == A_MAC


@pytest.mark.parametrize("sign", ["known before", "moved", "long silence", "lease"])
def test_the_next_holder_of_a_blocked_address_is_told_apart(node, sign):
    claim(node, NEW_MAC, *["fe80::99"] * (sign == "known before"))
    block(node, A, now=1)
    claim(node, A_MAC, *["192.168.1.99"] * (sign == "moved"), now=2)
    if sign == "lease":
        node.site.bindings.set_leases({pack_address(A): Lease(NEW_MAC)})
    claim(node, NEW_MAC, A, now=3 + HOLD_SECONDS * (sign == "long silence"))
    assert (scope(node).addresses, scope(node).later_macs) == ((), ())
    assert standing(node) == [("192.168.1.99" if sign == "moved" else A_MAC, A_MAC)]
    assert node.explain(A, 3).standing is None


@pytest.mark.parametrize("leased_to", [A_MAC, NEW_MAC])
def test_a_lease_that_is_still_the_same_clients_outweighs_a_long_silence(node, leased_to):
    for mac in (A_MAC, leased_to):
        node.site.bindings.set_leases({pack_address(A): Lease(mac, "ff:01")})
    block(node, A, now=1)
    claim(node, NEW_MAC, A, now=10 * HOLD_SECONDS)
    assert scope(node).later_macs == (NEW_MAC,)


def test_forged_addresses_and_macs_displace_no_device(node):
    node.site.bindings.mark_working(map(pack_address, (A, B)))
    claim(node, A_MAC, *addresses("fe80::1:0", 1000))
    assert len(node.site.bindings.addresses_of(A_MAC)) == MAX_ADDRESSES_PER_MAC
    for number, address in enumerate(addresses("10.0.0.0", 3 * MAX_MACS)):
        node.site.claim(pack_address(address), format_mac(0x060000000000 + number), 1)
    assert len(node.site.bindings.neighbours) <= MAX_MACS
    assert [node.explain(each, 1).mac for each in (A, B)] == [A_MAC, B_MAC]


def test_with_no_macs_a_flood_of_forged_sources_leaves_room_for_everyone_else(node):
    probe(node, 10, "192.168.2.1")
    block(node, "169.254.0.0")
    for first in range(0, 10_500, 500):
        forged = addresses(ip_address("169.254.0.1") + first, 500)
        probe(node, 500 * 60 if first == 0 else 5000, np.repeat(forged, 60 if first == 0 else 10))
    assert node.responder.caps["local_records"][0] <= MAX_RECORDS
    assert node.responder.evictions > 0

    probe(node, 50, "192.168.2.2")
    block(node, "192.168.2.3")
    actions = {each.sanction.host: each.sanction.action for each in node.responder.standing(0)}
    assert [actions[f"192.168.2.{n}"] for n in (1, 2, 3)] == [
        Action.RATE_LIMIT,
        *[Action.BLOCK] * 2,
    ]
    assert actions["169.254.0.0"] is Action.BLOCK
    assert node.responder.caps["blocked_devices"] == (11, 10)  # the last order is beyond the cap


def test_a_slow_scanners_evidence_outlasts_a_flood_of_forged_sources(node):
    for step in range(10):
        probe(node, 1, "192.168.2.1")
        probe(node, 3000, addresses(ip_address("169.254.0.0") + 3000 * step, 3000))
    assert standing(node) == [("192.168.2.1", None)]
    assert node.explain("192.168.2.1", 0).flows == 10


def test_an_event_after_a_silence_has_the_time_of_its_own_flow(node):
    node.judge(flows(9, A, gap=0, handshake=0))
    node.responder.policy = replace(node.responder.policy, rate_limit_evidence=5)
    last = flows(1, A, at=900, handshake=0)
    (event,) = node.judge(last).events
    assert event.sanction.at == last.observed[0]


def test_a_backlog_from_another_source_does_not_make_a_scanners_evidence_fade(node):
    for step in range(12):
        node.judge(flows(1, A, at=86_400 + step / 100, handshake=0), 0)
        node.judge(flows(100, OUTSIDE, at=3000 * step, gap=30), 0, out_of_step=True)
    assert (A, A_MAC) in standing(node)
    assert node.explain(A, 0).evidence == pytest.approx(12, rel=0.01)


@pytest.mark.parametrize(("age", "held"), [(0.5, ()), (0.1, (A,))])
def test_only_a_flow_that_began_after_a_claim_contests_it(node, age, held):
    block(node, A, now=1)
    node.site.claim(pack_address(A), B_MAC, 10.0)
    probe(node, 1, A, A_MAC, now=10.2, age=age)
    node.responder.reconsider()
    assert scope(node).addresses == held


def test_a_late_report_does_not_take_a_device_back_to_the_address_that_it_left(node):
    claim(node, A_MAC, "192.168.1.11", now=10.0)
    probe(node, 1, A, A_MAC, now=10.2, age=0.5)
    claim(node, NEW_MAC, A, now=11.0)
    assert node.site.mac_of(pack_address(A)) == NEW_MAC
