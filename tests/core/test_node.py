from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fogward_core.base.flows import UDP, FlowBatch
from fogward_core.base.verdicts import Action, Labels
from fogward_core.devices.site import Protection, Site
from fogward_core.features.flow_memory import CAPACITY
from fogward_core.node import Node
from fogward_core.response.policy import Policy
from fogward_generator.traffic.reporting import as_conntrack
from tests.flows import T0, Opinionated, outside_addresses
from tests.flows import flows as completed

POLICY = Policy(rate_limit_evidence=10, block_evidence=50, max_blocked_devices=2)


flows = partial(completed, handshake=0)


def condemning(site=None, **opinion):
    return Node("n", Opinionated(**opinion), site, POLICY)


def imposed(node, batch, now=0.0):
    events = node.judge(batch, now).events
    return [(e.sanction.action, e.sanction.seconds) for e in events if e.kind == "sanction"]


def active(node):
    return [each.sanction for each in node.responder.standing(0)]


def labels(batch, attack=True):
    return Labels(batch.id, np.full(len(batch), attack))


def test_sanctions_climb_and_any_number_of_hits_makes_one_of_each():
    node = condemning()
    assert imposed(node, flows(9, gap=0)) == []
    assert imposed(node, flows(1)) == [(Action.RATE_LIMIT, 300)]
    assert imposed(node, flows(39, gap=0)) == []
    assert imposed(node, flows(1)) == [(Action.BLOCK, 900)]
    assert imposed(node, flows(20_000, gap=0)) == []
    (sanction,) = active(node)
    assert (sanction.host, sanction.at) == ("192.168.1.5", T0)
    assert sanction.reason == (
        "sent 50 flows like ones labelled as attacks in 1 s, to 192.0.2.1 on TCP port 443"
    )


def test_only_earlier_blocks_lengthen_a_block():
    node = condemning()
    imposed(node, flows(10, gap=0))
    assert imposed(node, flows(50, gap=0), now=300)[-1] == (Action.BLOCK, 900)
    assert imposed(node, flows(50, gap=0), now=1200)[-1] == (Action.BLOCK, 1800)


def test_weak_evidence_gives_a_device_one_alert_and_no_sanction():
    node, alerts = Node("n", Opinionated()), []
    for hour in (0, 2, 25, 25 + 8 * 24):
        suspects = [flows(15, src, at=hour * 3600) for src in ("10.0.0.1", "203.0.113.9")]
        judgement = node.judge(FlowBatch.concat(suspects))
        assert judgement.events == []
        alerts.append([each.host for each in judgement.notices if each.event == "alert"])
    assert alerts == [["10.0.0.1"], [], [], ["10.0.0.1"]]  # after a quiet week it is news again


def test_a_rate_limit_tightens_with_later_verdicts_and_never_loosens():
    node = condemning(action=Action.RATE_LIMIT, strength=0.6)
    imposed(node, completed(20, gap=0))
    for strength, limit in ((0.9, 0.9), (0.3, 0.9)):
        node.detector.strength = strength
        assert imposed(node, completed(1)) == []
        assert [each.strength for each in active(node)] == [limit]


def test_a_trickle_of_flags_fades_away():
    assert imposed(condemning(), flows(500, gap=70)) == []


def test_weak_verdicts_count_for_their_strength():
    node = condemning(action=Action.RATE_LIMIT, strength=0.25)
    assert imposed(node, completed(43, gap=2.5)) == []  # 10.75, less what has faded
    assert imposed(node, completed(1, at=107.5)) == [(Action.RATE_LIMIT, 300)]


def test_a_flow_is_evidence_once_however_often_it_is_reported():
    records = as_conntrack(completed(9, duration=100.0)).records
    judgement = condemning().judge(records, 0)
    assert (len(judgement.verdicts), judgement.new_flows, judgement.events) == (63, 9, [])


def test_one_flood_earns_a_sanction_and_one_upload_or_video_does_not():
    node, huge = Node("n", Opinionated()), {"src_packets": 10**6, "duration": 500.0}
    assert imposed(node, completed(src="10.0.0.1", **huge)) == []
    assert imposed(node, completed(src="10.0.0.2", protocol=UDP, src_bytes=1.2e9, **huge)) == []
    flood = flows(src="10.0.0.3", protocol=UDP, handshake=0, dst_packets=0, **huge)
    assert imposed(node, flood) == [(Action.BLOCK, 900)]


def test_a_flood_in_one_long_flow_is_sanctioned_for_as_long_as_it_runs():
    flood = flows(protocol=UDP, handshake=0, dst_packets=0, src_packets=10**7, duration=5000.0)
    node = Node("n", Opinionated(Action.RATE_LIMIT, strength=0.02))
    events = node.judge(as_conntrack(flood).records).events
    assert [event.kind for event in events][:5] == ["sanction", "release"] * 2 + ["sanction"]


def test_batches_of_late_records_do_not_make_evidence_fade():
    rounds = [
        part
        for at in range(0, 200, 10)
        for part in (flows(3, at=at), flows(40, src="127.0.0.1", at=at - 1000))
    ]
    assert imposed(condemning(), FlowBatch.concat(rounds))[-1] == (Action.BLOCK, 900)


def test_a_sanction_expires_and_a_repeat_needs_new_evidence_and_lasts_longer():
    node = condemning()
    imposed(node, flows(40, gap=0))
    assert node.tick(299) == []
    assert [event.kind for event in node.tick(300)] == ["release"]
    assert imposed(node, flows(9, gap=0), now=301) == []
    assert imposed(node, flows(1), now=301) == [(Action.RATE_LIMIT, 600)]
    node.tick(1000 + 86_400)
    assert imposed(node, flows(10, gap=0), now=90_000) == [(Action.RATE_LIMIT, 300)]


def test_without_a_clock_sanctions_run_on_traffic_time():
    events = condemning().judge(FlowBatch.concat([flows(12), flows(13, at=400)])).events
    assert [event.kind for event in events] == ["sanction", "release", "sanction"]


def test_an_outside_host_that_may_be_forged_gets_only_short_sanctions():
    forged = flows(60, src="203.0.113.9", handshake=0, gap=0)
    assert imposed(condemning(), forged) == [(Action.RATE_LIMIT, 60), (Action.BLOCK, 60)]
    proven = completed(70, src="203.0.113.9", gap=0)
    assert imposed(condemning(), proven) == [(Action.RATE_LIMIT, 300), (Action.BLOCK, 900)]


@pytest.mark.parametrize("host", ["192.168.1.1", "127.0.0.1", "::1", "0.0.0.0", "::", "224.0.0.1"])
def test_protected_addresses_are_never_sanctioned(host):
    assert (
        imposed(
            condemning(Site(protected=[Protection("192.168.1.1", "the router")])),
            flows(99, src=host),
        )
        == []
    )


def test_only_so_many_devices_are_blocked_at_once():
    node = condemning()
    for device in range(5):
        node.judge(flows(99, src=f"10.0.0.{device}"), 0)
    assert [each.action for each in active(node)] == [2, 2, 1, 1, 1]


def test_sanctions_are_saved_as_the_time_they_have_left():
    before, after = condemning(), condemning()
    imposed(before, flows(10, gap=0), now=5000)
    after.responder.load(before.responder.save(5100), now=7)
    assert active(after) == active(before)
    assert (len(after.tick(206)), len(after.tick(207))) == (0, 1)


def test_a_label_teaches_once_with_the_features_of_the_decision():
    node, first = condemning(), flows(3)
    node.judge(first, 0)
    node.judge(flows(500, at=1), 1)
    lesson = node.teach(labels(FlowBatch.concat([first, first[:1], flows(2)])), 2)
    assert (len(lesson.learned), lesson.repeated, lesson.unmatched) == (3, 1, 2)
    assert node.teach(labels(first), 3).repeated == 3
    ((features, _),) = node.detector.lessons
    assert_allclose(features, node.detector.seen[0], atol=2e-4)


def test_verdicts_alone_teach_nothing():
    node = condemning()
    node.judge(flows(100), 0)
    assert node.detector.lessons == []


@pytest.mark.parametrize(
    "sources", ["192.168.1.66", outside_addresses(2 * CAPACITY)], ids=["one", "many"]
)
def test_a_flood_evicts_only_its_own_flows(sources):
    node, quiet, flood = condemning(), flows(500), flows(2 * CAPACITY, src=sources, gap=0)
    node.judge(FlowBatch.concat([quiet, flood]), 0)
    assert node.teach(labels(quiet), 1).unmatched == 0
    assert node.teach(labels(flood[:100]), 1).unmatched == 100
    assert node.teach(labels(flood[-100:]), 1).unmatched == 0


def test_an_empty_batch_gets_no_verdicts():
    assert len(condemning().judge(FlowBatch.concat([])).verdicts) == 0


def test_answers_to_requests_that_nobody_saw_accuse_nobody():
    assert imposed(condemning(), flows(500, src_packets=0, src_bytes=0, handshake=0)) == []
