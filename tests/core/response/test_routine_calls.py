import numpy as np
import pytest

from fogward_core.base.flows import UDP
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Labels
from fogward_core.devices.site import Site
from fogward_core.labels.selection import FlowSelection
from fogward_core.node import Node
from tests import findings
from tests.findings import CLOUD, DEVICE, NEIGHBOUR, STRANGER, lookup, requests
from tests.flows import Opinionated, flows

PUBLIC_RESOLVER = "8.8.8.8"


def taught(site=None):
    """A node whose labels have taught it to flag every flow."""
    return Node("n", Opinionated(), site)


def questions(count, at=0.0, gap=2.0, src=DEVICE, port=53):
    return flows(count, src, PUBLIC_RESOLVER, at, gap, protocol=UDP, dst_port=port, duration=0.02)


def polling(at=1.0, dst=STRANGER, gap=3, src=DEVICE, **columns):
    name = lookup("api.example.org", dst, at=at - 1, device=src)
    return name, requests(80, dst, at, gap, src, **columns)


def sanctioned(found):
    return {each.host for each in found.sanctions}


@pytest.mark.parametrize("port", [53, 123])
def test_flagged_questions_for_names_or_the_time_are_no_evidence(show, port):
    found = show(taught(), questions(200, port=port))
    assert (found.alerts, found.sanctions) == ([], [])


def test_flagged_polling_of_a_server_that_was_looked_up_is_no_evidence(show):
    found = show(taught(), *polling())
    assert (found.alerts, found.sanctions) == ([], [])


@pytest.mark.parametrize("group", ["239.255.255.250", "192.168.1.255"])
def test_flagged_announcements_are_evidence_only_at_a_high_pace(show, group):
    def announcing(gap):
        return flows(200, DEVICE, group, 0.0, gap, protocol=UDP, dst_port=1900, duration=0.02)

    assert sanctioned(show(taught(), announcing(gap=3))) == set()
    assert sanctioned(show(taught(), announcing(gap=0.1))) == {DEVICE}


def test_a_flow_log_shows_the_look_up_as_a_call_to_port_53(show):
    calls = requests(250, STRANGER, 1, gap=3)
    assert sanctioned(show(taught(), questions(1, at=0.5), calls)) == set()
    assert sanctioned(show(taught(), questions(1, at=-100), calls)) == {DEVICE}


@pytest.mark.parametrize("sign", [{"dst_port": 6667}, {"gap": 0.2}, {"dst": NEIGHBOUR}])
def test_calls_on_an_odd_port_at_a_high_pace_or_to_a_neighbour_are_evidence(show, sign):
    assert sanctioned(show(taught(), *polling(**sign))) == {DEVICE}


def test_calls_to_an_address_that_was_not_looked_up_are_evidence(show):
    traffic = lookup("api.maker.com", CLOUD), requests(80, STRANGER, 1, gap=3)
    assert sanctioned(show(taught(), *traffic)) == {DEVICE}


@pytest.mark.parametrize(("servers", "expected"), [(2, {DEVICE}), (60, set())])
def test_a_later_server_is_a_sign_only_on_a_device_with_few_destinations(show, servers, expected):
    traffic = list(polling(at=1800))
    for n in range(1, servers + 1):
        address = f"198.51.100.{n}"
        traffic += lookup(f"site{n}.com", address, at=n), requests(8, address, n + 0.5, gap=240)
    assert sanctioned(show(taught(), *traffic)) == expected


@pytest.mark.parametrize(
    ("teacher", "expected"), [(Teacher.FEEDBACK, {DEVICE}), (Teacher.SURICATA, set())]
)
def test_a_trusted_label_makes_that_devices_calls_evidence_and_no_others(teacher, expected):
    node, first = taught(), questions(5)
    node.judge(first)
    node.teach(Labels(first.id, np.ones(5, bool)), 0.0, teacher)
    later = questions(80, at=20), questions(80, at=21, src=NEIGHBOUR)
    assert sanctioned(findings.show(node, *later)) == expected


def test_an_operators_label_holds_after_the_node_has_forgotten_its_flows():
    node = taught()
    assert sanctioned(findings.show(node, *polling())) == set()
    node.correct(FlowSelection(DEVICE, peer=STRANGER), True, 0.0)
    restarted = taught()
    restarted.profiles.load(list(node.profiles.save()))
    assert sanctioned(findings.show(restarted, *polling(at=400))) == {DEVICE}


def test_calls_to_a_lifeline_add_no_weight_to_a_few_other_flagged_calls(show):
    site = Site()
    site.survey(["192.168.1.0/24"], [], lifelines=[(NEIGHBOUR, 1883)])
    retries = requests(100, NEIGHBOUR, gap=1, dst_port=1883)
    found = show(taught(site), retries, requests(6, STRANGER, 1, gap=2, dst_port=6667))
    assert (found.alerts, found.sanctions) == ([], [])
