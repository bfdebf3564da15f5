"""Which exceptions a release or a benign label adds, on a real node."""

import pytest

from fogward_core.base.excused_destinations import excused_destinations
from fogward_core.base.flows import UDP
from fogward_core.base.verdicts import Action
from fogward_core.errors import InputError
from fogward_core.labels.selection import FlowSelection
from fogward_core.node import Node
from tests.flows import T0, UNANSWERED, Opinionated, flows, outside_addresses

DEVICE, ROUTER, CONTROLLER = "192.168.1.5", "192.168.1.1", "203.0.113.9"
HOUR = 3600


def node_after(*batches):
    node = Node("a", Opinionated(Action.ALLOW))
    for batch in batches:
        node.judge(batch)
    return node


def lookups(count, at):
    return flows(count, DEVICE, ROUTER, at, gap=60, dst_port=53, protocol=UDP)


def port_scan(at):
    return flows(300, DEVICE, ROUTER, at, dst_port=range(100, 400), **UNANSWERED)


def sweep(at, src=DEVICE):
    return flows(300, src, outside_addresses(300), at, dst_port=23, **UNANSWERED)


def beacon(at):
    return flows(60, DEVICE, CONTROLLER, at, gap=240, dst_port=6667)


def excused(node, **label):
    node.excuse(DEVICE, 0.0, FlowSelection(DEVICE, **label) if label else None)
    return {(each.kind, each.destination) for each in node.responder.expectations.entries(0.0)}


@pytest.mark.parametrize(
    ("destination", "peers", "stopped", "destinations"),
    [
        ("a.example", ["a.example", "::1", "b.example", "::2"], [], ["a.example"]),
        (None, ["a.example", "::1"], [None], ["a.example"]),
        (None, ["::1"], [], ["::1"]),
        (None, ["::1", "::2"], ["::1", "::2", "::1"], ["::1", "::2"]),
        (None, ["::1", "::2"], ["::1", None], [None]),
        (None, ["a.example"], [], [None]),
    ],
)
def test_an_exception_is_as_narrow_as_its_finding(destination, peers, stopped, destinations):
    assert excused_destinations(destination, peers, stopped) == destinations


def test_excusing_a_scan_of_one_host_excuses_no_other_scan():
    node = node_after(port_scan(0))
    assert excused(node) == {("scan", ROUTER)}
    assert (node.responder.standing(0.0), node.findings()) == ([], [])
    assert node.judge(port_scan(100)).events == []
    assert [each.sanction.kind for each in node.judge(sweep(200)).events] == ["scan"]


def test_an_outside_host_is_excused_by_its_sanction():
    node, stranger = Node("a", Opinionated(Action.ALLOW)), "198.51.100.7"
    node.judge(flows(300, stranger, DEVICE, dst_port=range(100, 400), **UNANSWERED))
    assert [event.kind for event in node.excuse(stranger, 0.0)] == ["release"]
    (added,) = node.responder.expectations.entries(0.0)
    assert (added.device, added.kind, added.destination) == (stranger, "scan", DEVICE)


def test_a_note_is_not_excused():
    node = node_after(flows(25, DEVICE, outside_addresses(25), gap=2, dst_port=23, **UNANSWERED))
    assert [each.event for each in node.findings()] == ["note"]
    assert excused(node) == set()


@pytest.mark.parametrize(
    ("label", "kinds"),
    [
        ({"since": T0}, {("scan", ROUTER), ("beacon", CONTROLLER)}),
        ({"since": T0 + 4.5 * HOUR}, {("beacon", CONTROLLER)}),
        ({"until": T0 + HOUR}, {("scan", ROUTER)}),
        ({"port": 6667}, {("beacon", CONTROLLER)}),
        ({"peer": "203.0.113.0/24"}, {("beacon", CONTROLLER)}),
        ({"peer": ROUTER}, {("scan", ROUTER)}),
        ({"peer": ROUTER, "port": 53}, set()),
    ],
)
def test_a_label_excuses_only_what_it_covers(label, kinds):
    node = node_after(lookups(30, 0), port_scan(1800), beacon(HOUR), lookups(5, 5 * HOUR))
    assert excused(node, **label) == kinds


def test_a_label_for_one_network_excuses_no_sweep_of_another():
    assert excused(node_after(sweep(0)), peer="100.64.0.0/16") == {("scan", "100.64.0.0/16")}


def test_without_room_for_all_its_exceptions_a_host_gets_none(monkeypatch):
    monkeypatch.setattr("fogward_core.response.expectations.MAX_EXPECTATIONS", 1)
    node = node_after(lookups(30, 0), port_scan(1800), beacon(HOUR))
    with pytest.raises(InputError, match="at most"):
        excused(node)
    assert len(node.responder.expectations) == 0 and len(node.findings()) == 2
