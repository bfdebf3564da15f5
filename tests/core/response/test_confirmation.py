"""What an operator's word, and the passing of time, do to open findings."""

import pytest

from fogward_core.base.addresses import format_address
from fogward_core.base.excused_destinations import excused_destinations
from fogward_core.base.flows import UDP
from fogward_core.base.kinds import Kind
from fogward_core.detectors.registry import make_detector
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.labels.selection import FlowSelection
from fogward_core.node import Node
from fogward_core.response.expectations import Expectation
from tests.core.response.test_sampler import forget_flows
from tests.findings import (
    CLOUD,
    DAY,
    DEVICE,
    NOTHING,
    SETTLED,
    STRANGER,
    attempts,
    failed_lookups,
    lookup,
    lookups,
    requests,
    settle,
    show,
    subnet,
    sweep,
    untaught,
    usual_calls,
)
from tests.flows import T0
from tests.sensors import HOUR

MAC, OTHERS = "02:00:00:00:00:05", ["198.18.1.1", "198.18.2.1"]


def beacon(dst=STRANGER, at=SETTLED + 100, count=20, gap=120):
    return requests(count, dst, at, gap, dst_port=6667)


def infected():
    node = settle(Node("n", make_detector("pooled", DIMENSION)))
    show(node, *usual_calls(SETTLED + 50, SETTLED + HOUR), beacon())
    return node


def learned_peers(node, lesson):
    rows = node._memory.find(lesson.learned.id)
    return set(map(format_address, node._memory.dst[rows].tolist()))


def marks(node):
    return {(each.kind, each.event, each.confirmed) for each in node.findings(DEVICE)}


def test_confirming_teaches_the_findings_flows_and_no_others():
    node = infected()
    show(node, sweep(50, SETTLED + HOUR))
    (confirmed,), lesson = node.confirm(DEVICE, Kind.BEACON, None, 0.0)
    assert confirmed.confirmed and len(lesson.learned) == 20 and lesson.learned.attack.all()
    assert learned_peers(node, lesson) == {STRANGER}
    _, lesson = node.confirm(DEVICE, Kind.SCAN, None, 0.0)
    assert len(lesson.learned) >= 40 and learned_peers(node, lesson) <= set(subnet(50))
    show(node, beacon(at=SETTLED + 2 * HOUR))
    assert ("beacon", "alert", True) in marks(node)


def test_a_confirmed_note_is_an_alert_and_leaves_the_profile_even_if_its_flows_are_forgotten():
    node = untaught()
    show(node, beacon(at=0, count=30))
    assert (
        marks(node) == {("beacon", "note", False)} and node.devices()[0].as_json()["destinations"]
    )
    with pytest.raises(InputError, match=f"no open alert; it has beacon --to {STRANGER}"):
        node.confirm(DEVICE, None, None, 0.0)
    forget_flows(node)
    assert node.confirm(DEVICE, None, "203.0.113.0/24", 0.0).lesson is None
    assert show(node, beacon(at=HOUR, count=60)) == NOTHING
    assert marks(node) == {("beacon", "alert", True)}
    assert node.devices()[0].as_json()["destinations"] == []


def test_a_lesson_is_taken_back_after_its_flows_are_forgotten_but_not_after_a_rollback():
    node = infected()
    _, lesson = node.confirm(DEVICE, None, None, 0.0)
    forget_flows(node)
    assert node.label_processor.can_withdraw(lesson)
    node.withdraw(lesson)
    assert not node.detector.export_corrections()["sums"].any()
    node.roll_back(node.detector.save())
    assert not node.label_processor.can_withdraw(lesson)


def test_a_label_of_attack_confirms_only_what_it_covers():
    node = infected()
    assert node.confirm_covered(FlowSelection(DEVICE, peer=CLOUD)) == []
    assert node.confirm_covered(FlowSelection(DEVICE, until=T0 + HOUR)) == []
    assert "beacon" in [each.kind for each in node.confirm_covered(FlowSelection(DEVICE))]


AT = SETTLED + 100
TRAFFIC = {
    "scan": lambda: [sweep(at=AT)],
    "flood": lambda: [attempts(2500, STRANGER, AT, 0.004)],
    "guessing": lambda: [requests(70, subnet(70), AT, 1, dst_port=22, src_packets=12)],
    "spam": lambda: [attempts(40, subnet(40, "198.18.0."), AT, 2, dst_port=25)],
    "forgery": lambda: [attempts(40, STRANGER, AT, 1, protocol=UDP, src_port=53, dst_port=4000)],
    "beacon": lambda: [beacon(each) for each in (STRANGER, *OTHERS)],
    "long-connection": lambda: [requests(2, STRANGER, AT, 1, duration=2 * HOUR, dst_port=6667)],
    "upload": lambda: [requests(3, STRANGER, AT, 1, src_bytes=10**8)],
    "new-destination": lambda: [
        lookup("files.example.org", STRANGER, at=AT - 60),
        requests(5, STRANGER, AT, 7 * HOUR),
        requests(5, CLOUD, AT + 1, 7 * HOUR),
    ],
    "dns-tunnel": lambda: [lookups([f"{n:040x}.tunnel.com" for n in range(60)], at=AT)],
    "generated-names": lambda: [failed_lookups([f"qzx{n}vbnm.com" for n in range(60)], at=AT)],
}


@pytest.mark.parametrize("kind", TRAFFIC)
def test_the_offered_exceptions_close_each_kind_even_once_the_mac_is_known(kind):
    node = settle(untaught())
    show(node, *TRAFFIC[kind]())
    assert kind in [each.kind for each in node.evidence(DEVICE)]
    node.site.load_neighbours({DEVICE: MAC})
    for each in node.findings(DEVICE):
        for to in excused_destinations(each.destination, each.peers):
            node.expect(Expectation(MAC, each.kind, to), 0.0)
    assert node.findings() == [] and node.evidence(DEVICE) == []


def test_excusing_one_of_the_destinations_that_were_told_together_leaves_the_others_open():
    for excused in (STRANGER, *OTHERS):
        show(node := settle(untaught()), *TRAFFIC["beacon"]())
        node.expect(Expectation(DEVICE, Kind.BEACON, excused), 0.0)
        still = {each.destination for each in node.findings() if each.kind == "beacon"}
        assert still == {STRANGER, *OTHERS} - {excused}


def test_an_alert_closes_a_day_later_on_an_idle_site_and_not_when_the_date_leaps():
    node = untaught()
    node.judge(sweep(), 100.0)
    node.judge(requests(5, at=400 * DAY), 200.0)
    node.tick(DAY)
    assert len(node.findings()) == 1
    node.tick(DAY + 101)
    assert node.findings() == []


def test_a_slow_beacons_alert_stays_open_between_its_reviews():
    node = infected()
    for hour in range(5, 200, 5):
        at = SETTLED + hour * HOUR
        show(node, beacon(at=at, count=2, gap=1))
        assert "beacon" in [each.kind for each in node.findings()]
