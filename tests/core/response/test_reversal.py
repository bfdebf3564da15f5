"""Undoing an order after time has passed, or the site has changed."""

import numpy as np
import pytest

from fogward_core.base.addresses import pack_address
from fogward_core.detectors.registry import make_detector
from fogward_core.devices.allowlist import Allowance
from fogward_core.features.scaling import DIMENSION
from fogward_core.labels.selection import FlowSelection
from fogward_core.node import Node
from fogward_core.response.reversal import ResponseState, Reversal
from tests.flows import T0, Opinionated, flows

DEVICE, MAC = "192.168.1.5", "02:00:00:00:00:05"


@pytest.fixture
def node():
    return Node("n", Opinionated())


def ordered(node, now, order):
    before = ResponseState.of(node.responder)
    order(node.responder)
    return Reversal(node.responder, node.site, before, now)


def block(node, now, seconds):
    return ordered(node, now, lambda each: each.block(DEVICE, seconds, "", T0 + now, now))


def release(node, now):
    return ordered(node, now, lambda each: each.release(DEVICE))


def left(node, now):
    return [each.seconds_left for each in node.responder.standing(now)]


def test_a_released_sanction_returns_for_the_time_that_it_had_left(node):
    block(node, 0, 100)
    (event,) = release(node, 40).apply(500)
    assert (event.kind, event.sanction.seconds, left(node, 500)) == ("sanction", 60, [60])


@pytest.mark.parametrize(("now", "expected"), [(30, [70]), (200, [])])
def test_a_replaced_sanction_keeps_its_own_end(node, now, expected):
    block(node, 0, 100)
    block(node, 10, 1000).apply(now)
    assert left(node, now) == expected


def test_a_block_is_undone_after_it_has_moved_to_the_mac(node):
    reversal = block(node, 0, 100)
    node.site.claim(pack_address(DEVICE), MAC, 1)
    node.responder.reconsider()
    (event,) = reversal.apply(2)
    assert (event.kind, event.sanction.mac, left(node, 2)) == ("release", MAC, [])


def test_what_has_ended_or_been_overtaken_is_not_undone(node):
    ended = block(node, 0, 10)
    assert not ended.obstacle(5)
    node.tick(11)
    assert "has ended" in ended.obstacle(11)

    block(node, 20, 100)
    released = release(node, 21)
    node.responder.allow(Allowance(DEVICE, 5, ""), 22)
    assert released.obstacle(22)
    node.tick(30)
    assert not released.obstacle(30)
    block(node, 31, 100)
    assert released.obstacle(31)


def test_a_withdrawn_label_leaves_nothing_in_the_model_and_can_be_given_again():
    node = Node("n", make_detector("pooled", DIMENSION))
    node.judge(flows(20, DEVICE), 0.0)
    lesson = node.correct(FlowSelection(DEVICE), True, 1.0)
    assert node.label_processor.can_withdraw(lesson)
    node.withdraw(lesson)
    np.testing.assert_allclose(node.detector.export_corrections()["sums"], 0, atol=1e-4)
    assert not node.label_processor.can_withdraw(lesson)
    assert len(node.correct(FlowSelection(DEVICE), True, 2.0).learned) == 20
    assert not node.label_processor.can_withdraw(node.correct(FlowSelection(DEVICE), False, 3.0))
