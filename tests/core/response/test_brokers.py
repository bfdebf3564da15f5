"""Which brokers a sanctioned device keeps."""

import pytest

from fogward_core.base.flows import TCP
from fogward_core.base.traffic_match import TrafficMatch
from tests.findings import (
    CLOUD,
    DEVICE,
    STRANGER,
    attempts,
    requests,
    show,
    subnet,
    sweep,
    untaught,
)

HUB = "10.2.0.7"
BROKER = TrafficMatch(HUB, TCP, 1883)


def in_force(node):
    (only,) = node.responder.standing(0)
    return only.sanction


def readings(broker=HUB):
    return requests(15, broker, 0, 60, dst_port=1883)


def flood(at, target=HUB, port=1883, **columns):
    return requests(2500, target, at, 0.004, dst_port=port, **columns)


def test_a_sweep_for_brokers_costs_neither_its_own_nor_earns_another():
    found = requests(3, subnet(3, "10.3.0."), 905, 0.5, dst_port=1883)
    node = untaught()
    show(node, readings(), readings(CLOUD), sweep(at=900, gap=0.1, port=1883), found)
    show(node, flood(1000, STRANGER, 80))
    sanction = in_force(node)
    assert (sanction.effect, sanction.keeps, sanction.barred) == ("blocked whole", (BROKER,), ())


def test_a_broker_that_never_answered_is_not_kept():
    node = untaught()
    show(node, attempts(5, HUB, 0, 60, dst_port=1883))
    node.responder.block(DEVICE, 600, "", 0, 0)
    assert in_force(node).keeps == ()


@pytest.mark.parametrize("is_lifeline", [False, True])
def test_a_flood_under_an_operators_block_costs_the_broker_and_leaves_the_block(is_lifeline):
    node = untaught()
    node.site.brokers = frozenset([BROKER] * is_lifeline)
    show(node, readings())
    node.responder.block(DEVICE, 86_400, "mine", 900, 1.7e9 + 900)
    assert in_force(node).keeps == (() if is_lifeline else (BROKER,))
    assert show(node, flood(1000)).sanctions == []
    sanction = in_force(node)
    assert (sanction.keeps, sanction.barred) == ((), (BROKER,))
    assert (sanction.reason, sanction.seconds, sanction.by_operator) == ("mine", 86_400, True)


def test_a_broker_that_was_flooded_does_not_come_back_with_the_whole_block():
    node = untaught()
    show(node, readings(), flood(900), sweep(at=1000, gap=0.1))
    sanction = in_force(node)
    assert (sanction.effect, sanction.keeps, sanction.barred) == ("blocked whole", (), (BROKER,))
