"""What a sanction stops, what the device keeps, and when it is blocked whole."""

import pytest

from fogward_core.base.flows import TCP
from fogward_core.base.kinds import Kind
from fogward_core.base.names import NameKind
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.response.policy import Policy
from fogward_core.response.sanctions import MAX_KEEPS
from tests.findings import (
    CLOUD,
    DEVICE,
    NEIGHBOUR,
    STRANGER,
    attempts,
    lookup,
    requests,
    show,
    subnet,
    sweep,
    untaught,
    usual_calls,
)
from tests.flows import outside_addresses

USUAL_CALL, MOVED = TrafficMatch(CLOUD, TCP, 443), "198.51.100.8"


@pytest.fixture
def node():
    """Its device has swept the port on which it also calls its cloud."""
    node = untaught()
    show(node, *usual_calls(0, 900, gap=60), sweep(at=900, gap=0.1, port=443))
    return node


def in_force(node):
    (only,) = node.responder.standing(0)
    return only.sanction


def test_a_first_block_stops_the_port_and_keeps_the_usual_call_on_it(node):
    sanction = in_force(node)
    assert (sanction.action, sanction.effect) == (Action.BLOCK, "blocked: TCP port 443")
    assert sanction.keeps == (USUAL_CALL,)
    assert node.responder.caps["blocked_devices"][0] == 0


def test_hosts_that_answered_the_sweep_are_not_kept():
    found_open = requests(20, subnet(20, "10.3.0."), 905, 0.5, dst_port=443)
    traffic = *usual_calls(0, 900, gap=60), sweep(at=900, gap=0.1, port=443), found_open
    assert [each.keeps for each in show(untaught(), *traffic).sanctions] == [(USUAL_CALL,)]


def test_what_cannot_be_named_in_a_few_stops_is_blocked_but_for_the_usual_calls():
    block = attempts(400, subnet(20) * 20, 900, 0.05, dst_port=[n // 20 + 1 for n in range(400)])
    (sanction,) = show(untaught(), *usual_calls(0, 900, gap=60), block).sanctions
    assert (sanction.stops, sanction.keeps) == ((), (USUAL_CALL,))


def test_going_on_as_before_and_the_usual_calls_change_nothing(node):
    again = sweep(at=960, gap=0.1, port=443), requests(10, CLOUD, 960, gap=10)
    assert show(node, *again).sanctions == []


@pytest.mark.parametrize(
    ("traffic", "kind"),
    [
        pytest.param(sweep(at=960, gap=0.1, port=23), Kind.SCAN, id="another port"),
        pytest.param(
            attempts(2600, STRANGER, 960, 0.004, dst_port=80), Kind.FLOOD, id="another kind"
        ),
        pytest.param(requests(2600, CLOUD, 960, 0.004), Kind.FLOOD, id="through what it keeps"),
    ],
)
def test_going_on_by_other_means_blocks_it_whole(node, traffic, kind):
    (sanction,) = show(node, traffic).sanctions
    assert (sanction.kind, sanction.effect, sanction.keeps) == (kind, "blocked whole", ())
    assert in_force(node) == sanction


def test_at_the_cap_a_device_is_rate_limited_and_all_that_it_did_stays_stopped():
    node, devices = untaught(Action.ALLOW, Policy(max_blocked_devices=1)), (NEIGHBOUR, DEVICE)
    for at, device in zip((0, 100), devices, strict=True):
        show(
            node, sweep(at=at, gap=0.1, src=device), sweep(at=at + 40, gap=0.1, port=22, src=device)
        )
    assert {each.sanction.host: each.sanction.effect for each in node.responder.standing(0)} == {
        NEIGHBOUR: "blocked whole",
        DEVICE: "rate-limited, and blocked: TCP port 23, TCP port 22",
    }


def test_a_kept_domain_is_followed_to_its_new_address(node):
    revision = node.responder.revision
    node.observe_names(lookup("eu.maker.com", MOVED, at=950))
    assert set(in_force(node).keeps) == {USUAL_CALL, TrafficMatch(MOVED, TCP, 443)}
    assert node.responder.revision > revision


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(lookup("api.maker.com", MOVED, resolver=STRANGER), id="its own resolver"),
        pytest.param(lookup("api.maker.com", MOVED, resolver="224.0.0.251"), id="multicast"),
        pytest.param(lookup("api.maker.com", MOVED, device=NEIGHBOUR), id="another device's"),
        pytest.param(lookup("api.maker.com", MOVED, kind=NameKind.SERVER_NAME), id="a TLS name"),
        pytest.param(lookup("other.com", MOVED), id="another domain"),
        pytest.param(lookup("bot.com", CLOUD, MOVED), id="a domain that names the kept address"),
    ],
)
def test_no_other_name_opens_a_way_out(node, names):
    node.observe_names(names)
    assert in_force(node).keeps == (USUAL_CALL,)


def test_endless_new_addresses_never_displace_the_usual_call(node):
    for address in outside_addresses(3 * MAX_KEEPS):
        node.observe_names(lookup("api.maker.com", address))
    keeps = in_force(node).keeps
    assert (len(keeps), keeps[0]) == (MAX_KEEPS, USUAL_CALL)
    assert TrafficMatch(address, TCP, 443) in keeps
