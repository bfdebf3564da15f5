from dataclasses import replace

import numpy as np
import pytest

from fogward_core.base.addresses import address_column
from fogward_core.base.flows import ICMP, TCP, UDP, FlowBatch
from fogward_core.base.hashing import five_tuple_hashes
from fogward_core.base.teachers import Teacher, UntrustedLabel
from fogward_core.base.verdicts import Action
from fogward_core.devices.site import Protection, Site
from fogward_core.labels.untrusted import (
    MATCH_TIMEOUT,
    MAX_HOURLY_PER_HOST,
    MAX_HOURLY_PER_SIDE,
    MAX_WAITING,
    MAX_WAITING_PER_SOURCE,
)
from fogward_core.node import Node
from tests.flows import T0, Opinionated, flows, outside_addresses

DEVICE, SERVER = "192.168.1.5", "192.0.2.1"
CLAIM = UntrustedLabel(Teacher.SURICATA, DEVICE, SERVER, 40000, 443, TCP, T0)
REVERSED = UntrustedLabel(Teacher.SURICATA, SERVER, DEVICE, 443, 40000, TCP, T0)


@pytest.fixture
def node():
    return Node("n", Opinionated(Action.ALLOW))


def lessons(node, *claims, now=0.0):
    node.label_processor.lessons.clear()
    for claim in claims:
        node.claims.add(claim, now)
    assert node.tick(now) == []
    return list(node.label_processor.lessons)


def taught(node, *claims, now=0.0):
    return [id_ for each in lessons(node, *claims, now=now) for id_ in each.learned.id.tolist()]


def claimed_flows(node, sources, first_port=1000):
    ports = range(first_port, first_port + len(sources))
    node.judge(flows(len(sources), sources, gap=0, src_port=list(ports)), 0)
    return [replace(CLAIM, src=src, src_port=n) for src, n in zip(sources, ports, strict=True)]


def test_a_claim_after_its_flow_teaches_it_as_an_attack_once(node):
    node.judge(flows(3, id=[1, 2, 3], src_port=[39999, 40000, 40001]), 0)
    (lesson,) = lessons(node, CLAIM)
    assert (lesson.teacher, lesson.learned.id.tolist()) == (Teacher.SURICATA, [2])
    (again,) = lessons(node, CLAIM)
    assert (len(again.learned), again.repeated) == (0, 1)
    assert [attack.tolist() for _, attack in node.detector.lessons] == [[True]]


def test_a_claim_waits_for_its_flow(node):
    assert taught(node, CLAIM) == []
    node.judge(flows(id=[1]), MATCH_TIMEOUT - 2)
    assert taught(node, now=MATCH_TIMEOUT - 1) == [1]
    assert len(node.claims) == 0


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        (REVERSED, [1]),
        (replace(CLAIM, one_way=True), [1]),
        (replace(REVERSED, one_way=True), []),
        (replace(CLAIM, src=f"::ffff:{DEVICE}", dst=f"::ffff:{SERVER}"), [1]),
        (replace(CLAIM, src_port=443, dst_port=40000), []),
        (replace(CLAIM, protocol=UDP), []),
        (replace(CLAIM, at=T0 - 59), [1]),
        (replace(CLAIM, at=T0 - 61), []),
        (replace(CLAIM, at=T0 + 159), [1]),
        (replace(CLAIM, at=T0 + 161), []),
        (replace(CLAIM, at=T0 + 700, age=700), [1]),
        (replace(CLAIM, at=T0 + 50, age=86_400), [1]),
    ],
)
def test_which_claims_name_a_flow(node, claim, expected):
    node.judge(flows(id=[1], duration=100.0), 0)
    assert taught(node, claim) == expected


def test_ipv6_joins_by_the_whole_address_and_icmp_without_ports(node):
    node.judge(flows(2, ["2001:db8::1", "2001:db8::2"], "fd00::5", id=[1, 2]), 0)
    node.judge(flows(id=[3], protocol=ICMP, src_port=8, dst_port=0), 0)
    assert taught(node, replace(CLAIM, src="2001:db8::2", dst="fd00::5")) == [2]
    assert taught(node, replace(CLAIM, protocol=ICMP, src_port=0, dst_port=0)) == [3]


def test_a_reused_five_tuple_joins_the_flow_nearest_in_time(node):
    node.judge(flows(5, id=[1, 2, 3, 4, 5], gap=10), 0)
    assert taught(node, replace(CLAIM, at=T0 + 21)) == [3]


def test_claims_on_one_five_tuple_each_wait_for_their_own_flow(node):
    stale = replace(CLAIM, teacher=Teacher.DECOY, at=T0 - 900)
    assert taught(node, stale, CLAIM, replace(CLAIM, at=T0 + 900)) == []
    node.judge(flows(3, id=[1, 2, 3], gap=450), 0)
    assert taught(node) == [1, 3]


def test_the_higher_teacher_has_the_flow_whichever_comes_first(node):
    decoy = replace(CLAIM, teacher=Teacher.DECOY)
    node.judge(flows(2, id=[1, 2], gap=500), 0)
    both = lessons(node, CLAIM, decoy)
    assert [(each.teacher, len(each.learned), each.repeated) for each in both] == [
        (Teacher.DECOY, 1, 0),
        (Teacher.SURICATA, 0, 1),
    ]
    assert taught(node, replace(CLAIM, at=T0 + 500)) == [2]
    (later,) = lessons(node, replace(decoy, at=T0 + 500))
    assert later.replaced.tolist() == [2]


def test_a_protected_host_teaches_nothing():
    node = Node("n", Opinionated(Action.ALLOW), Site(protected=[Protection(DEVICE, "the router")]))
    node.judge(flows(), 0)
    assert taught(node, CLAIM) == []
    assert len(node.claims) == 0


def test_a_host_has_a_ration_for_each_teacher_and_hour(node):
    claims = claimed_flows(node, [DEVICE] * 50)
    twice = [each for claim in claims for each in (claim, replace(claim, at=T0 + 1))]
    assert len(taught(node, *twice)) == MAX_HOURLY_PER_HOST
    assert taught(node, claims[-1]) == []
    assert len(taught(node, replace(claims[-2], teacher=Teacher.DECOY))) == 1
    assert len(taught(node, claims[-1], now=3600)) == 1


def test_outside_hosts_share_a_ration_and_cannot_use_up_the_devices(node):
    assert len(taught(node, *claimed_flows(node, outside_addresses(200)))) == MAX_HOURLY_PER_SIDE
    assert len(taught(node, *claimed_flows(node, [DEVICE]))) == 1


def test_a_claim_is_given_up_and_counted_when_its_flow_never_comes(node):
    assert lessons(node, CLAIM) == lessons(node, now=MATCH_TIMEOUT - 1) == []
    (lesson,) = lessons(node, now=MATCH_TIMEOUT)
    assert (len(lesson.learned), lesson.unmatched) == (0, 1)
    node.judge(flows(), MATCH_TIMEOUT)
    assert taught(node, now=MATCH_TIMEOUT) == []


def test_a_flood_of_claims_from_one_source_displaces_no_other(node):
    flood = (replace(CLAIM, src="203.0.113.9", src_port=n) for n in range(2 * MAX_WAITING))
    (lesson,) = lessons(node, CLAIM, *flood)
    assert lesson.unmatched == 2 * MAX_WAITING - MAX_WAITING_PER_SOURCE
    node.judge(flows(id=[1]), 0)
    assert taught(node) == [1]


def test_a_flood_from_many_sources_is_bounded_and_counted(node):
    (lesson,) = lessons(
        node, *(replace(CLAIM, src=each) for each in outside_addresses(MAX_WAITING + 7))
    )
    assert (len(node.claims), lesson.unmatched) == (MAX_WAITING, 7)


UPLINK = "198.51.100.2"


def masqueraded(batch):
    rest = batch.dst, batch.src_port, batch.dst_port, batch.protocol
    sources = batch.src, address_column([UPLINK] * len(batch))
    return replace(
        batch, nat_tuples=np.transpose([five_tuple_hashes(src, *rest) for src in sources])
    )


def test_a_claim_from_beyond_a_masquerade_blames_only_the_side_that_opened(node):
    behind = masqueraded(flows(2, id=[2, 3], src_port=[40001, 40000]))
    node.judge(FlowBatch.concat([flows(id=[1]), behind])[1:], 0)
    assert taught(node, replace(REVERSED, dst=UPLINK, one_way=True)) == []
    assert taught(node, replace(CLAIM, src=UPLINK, one_way=True)) == [3]
    assert taught(node, replace(REVERSED, dst=UPLINK, dst_port=40001)) == [2]


@pytest.mark.parametrize(("devices", "learned"), [([DEVICE], 1), ([DEVICE, "192.168.1.6"], 0)])
def test_a_masqueraded_ping_is_learned_only_if_one_device_sent_it(node, devices, learned):
    node.judge(masqueraded(flows(len(devices), devices, protocol=ICMP)), 0)
    assert len(taught(node, replace(CLAIM, src=UPLINK, protocol=ICMP))) == learned
