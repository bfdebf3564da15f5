"""A protected or allowed MAC exempts its device wherever it is, and nobody else."""

import pytest

from fogward_core.base.addresses import pack_address
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import device_key
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.bindings import MAX_DEVICE_IPV4
from fogward_core.devices.site import Protection, Site
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_core.response.expectations import Expectation
from fogward_core.response.policy import Policy
from tests.core.devices.test_senders import (
    A_MAC,
    B_MAC,
    NEW_MAC,
    OUTSIDE,
    A,
    B,
    addresses,
    block,
    claim,
    probe,
    scope,
    standing,
)
from tests.flows import Opinionated

SPARE = "192.168.1.99"


@pytest.fixture(params=["protected", "allowed"])
def node(request):
    """A_MAC is exempt, and has not been seen yet."""
    is_protected = request.param == "protected"
    site = Site(protected=[Protection(A_MAC, "protected")] * is_protected)
    node = Node("n", Opinionated(), site, Policy(rate_limit_evidence=10, block_evidence=50))
    if not is_protected:
        node.responder.allow(Allowance(A_MAC.upper().replace(":", "-"), None, ""), 0)
    claim(node, B_MAC, B)
    return node


def in_kernel(node):
    return {A, B, SPARE}.intersection(node.responder.exemptions.networks())


def test_the_exemption_moves_with_the_device_and_leaves_its_old_address(node):
    claim(node, A_MAC, A)
    assert probe(node, 60, A, A_MAC) == probe(node, 60, A) == []
    assert f"its MAC {A_MAC} is" in node.explain(A, 0).exemption
    claim(node, A_MAC, SPARE)
    claim(node, NEW_MAC, A)
    assert in_kernel(node) == {SPARE}
    with pytest.raises(InputError, match="never blocked: its MAC"):
        block(node, SPARE)
    probe(node, 60, SPARE, A_MAC)
    probe(node, 60, A, NEW_MAC)
    assert standing(node) == [(A, NEW_MAC)]


def test_claiming_its_address_or_lending_it_one_exempts_nobody(node):
    claim(node, A_MAC, A)
    claim(node, B_MAC, A)
    claim(node, A_MAC, B)  # as by an ARP packet that B forged
    assert in_kernel(node) == set()
    probe(node, 60, A, B_MAC)
    assert standing(node) == [(B, B_MAC)]
    assert claim(node, A_MAC, B) == []
    assert [mac for _, mac in standing(node)] == [B_MAC]


def test_it_is_not_taken_for_the_sanctioned_device_whose_address_it_gets(node):
    block(node, B)
    claim(node, A_MAC, B, now=1)
    assert standing(node) == [(B_MAC, B_MAC)]
    assert scope(node).addresses == scope(node).later_macs == ()


def test_it_stays_exempt_with_many_addresses_but_not_for_outside_hosts(node):
    many = addresses("192.168.1.100", MAX_DEVICE_IPV4 + 1)
    claim(node, A_MAC, *many)
    node.site.bindings.mark_working(map(pack_address, many))
    assert node.site.bindings.is_shared(A_MAC)
    assert probe(node, 60, many[-1], A_MAC) == []
    probe(node, 60, OUTSIDE)
    assert standing(node) == [(OUTSIDE, None)]


def test_allowing_a_mac_lifts_its_sanction_until_the_entry_ends(node):
    block(node, B)
    (lifted,) = node.responder.allow(Allowance(B_MAC, 10, ""), 0)
    assert lifted.as_json()["reason"] == f"its MAC {B_MAC} is on the allowlist"
    node.tick(11)
    assert block(node, B).mac == B_MAC


def test_an_exception_to_a_device_follows_that_device(node):
    def excuses(peer):
        expected = node.responder.expected_of(device_key(B_MAC), Kind.FLOOD)
        return any(each.excuses(Kind.FLOOD, [peer]) for each in expected)

    node.expect(Expectation(B_MAC, Kind.FLOOD, A_MAC), 0)
    assert not excuses(A)
    claim(node, A_MAC, A)
    assert excuses(A) and not excuses(SPARE)
    claim(node, A_MAC, SPARE)
    claim(node, NEW_MAC, A)
    assert excuses(SPARE) and not excuses(A)
