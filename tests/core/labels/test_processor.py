from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fogward_core.base.addresses import format_address
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Labels
from fogward_core.errors import InputError
from fogward_core.formats.files import read_flows
from fogward_core.jobs import catch_up
from fogward_core.labels.selection import FlowSelection
from fogward_core.node import Node
from fogward_generator.traffic.attacks import ATTACKS, BENIGN
from fogward_generator.traffic.site import PlannedBurst, SimulatedSite
from tests.sensors import (
    HOUR,
    SENSOR,
    beacon,
    calls,
    in_order,
    new_node,
    sanctioned,
    settled,
    sweep,
    wary_of_beacons,
)


def tell(node, batch, attack, teacher):
    return node.teach(Labels(batch.id, np.full(len(batch), attack)), 0, teacher)


def simulated(seed, seconds, bursts=()):
    traffic = SimulatedSite(0, seed).traffic(0, seconds, bursts)
    ids = np.arange(len(traffic.flows), dtype=np.uint64) + np.uint64(2**40)
    attackers = set(map(format_address, traffic.flows.src[traffic.kind != BENIGN].tolist()))
    return in_order(replace(traffic.flows, id=ids)), attackers


def share_corrections(giver, *takers):
    signed = giver.ledger.draft_corrections()
    for node in (giver, *takers):
        node.ledger.receive(signed, 0)


@pytest.fixture
def forgiven():
    """A node whose operator has called a sanctioned beacon a false positive."""
    node = settled(wary_of_beacons("here"))
    assert sanctioned(node.judge(beacon(SENSOR, HOUR, HOUR + 600))) == {SENSOR}
    node.correct(FlowSelection(SENSOR, flagged_only=True), attack=False, now=0)
    node.responder.clear(SENSOR)
    return node


def test_a_higher_teacher_replaces_a_label_as_if_it_had_never_been_given():
    batch = sweep(SENSOR, 0, 30)
    corrected, untouched = new_node(), new_node()
    for node in (corrected, untouched):
        node.judge(batch)
    tell(corrected, batch, False, Teacher.QUIET)
    lesson = tell(corrected, batch, True, Teacher.DECOY)
    tell(untouched, batch, True, Teacher.DECOY)
    assert (len(lesson.replaced), set(lesson.learned.weight)) == (30, {0.5})
    assert_allclose(
        corrected.detector.export()["sums"], untouched.detector.export()["sums"], atol=1e-4
    )
    assert tell(corrected, batch, False, Teacher.SURICATA).repeated == 30


def test_nothing_is_learned_from_the_effect_of_a_sanction():
    node, before, during = new_node(), sweep(SENSOR, 0, 100), sweep(SENSOR, 10, 50)
    node.enforcing = True
    node.judge(before, 0)
    node.judge(during, 1)
    assert len(tell(node, before, True, Teacher.FEEDBACK).learned) == 100
    assert tell(node, during, True, Teacher.FEEDBACK).hampered == 50


def test_one_false_positive_spares_the_same_behaviour_at_another_node(forgiven):
    other, told, untold = "10.7.0.33", wary_of_beacons("told"), wary_of_beacons("untold")
    share_corrections(forgiven, told)
    alike = calls(
        other, HOUR, 3 * HOUR, 3.3, "192.0.2.9", dst_port=8443, src_bytes=530, dst_bytes=430
    )
    traffic = in_order(calls(other, 0, 3 * HOUR, 45), alike)
    assert sanctioned(untold.judge(traffic)) == {other}
    assert sanctioned(told.judge(traffic)) == set()
    assert forgiven.judge(beacon(SENSOR, HOUR + 600, 3 * HOUR)).events == []


def test_after_a_false_positive_attacks_are_still_sanctioned(forgiven):
    told = new_node("told")
    share_corrections(forgiven, told)
    others = [name for name in ATTACKS if name != "botnet_c2"]
    traffic, attackers = simulated(32, 2 * HOUR, [PlannedBurst(n, HOUR, 2 * HOUR) for n in others])
    caught = attackers & sanctioned(new_node("untold").judge(traffic))
    assert len(caught & sanctioned(told.judge(traffic))) >= 0.9 * len(caught) > 5


def test_a_correction_outweighs_every_other_teacher_and_peer(forgiven):
    for number in range(8):
        peer = settled(wary_of_beacons(f"peer-{number}"))
        peer.judge(batch := beacon(SENSOR, HOUR, 3 * HOUR))
        tell(peer, batch, True, Teacher.FEEDBACK)
        forgiven.ledger.receive(peer.ledger.draft(0), 0)
    catch_up(forgiven.detector)
    other = "10.1.0.2"
    forgiven.judge(calls(other, HOUR + 600, 2 * HOUR + 600, 60))
    assert forgiven.judge(beacon(other, 2 * HOUR + 600, 4 * HOUR)).events == []


def test_explain_credits_the_operator_of_another_node(forgiven):
    told = settled(wary_of_beacons("told"))
    share_corrections(forgiven, told)
    told.judge(beacon(SENSOR, HOUR, HOUR + 200))
    assert told.explain(SENSOR, 0).influences[0][:3] == ("operator@here", "peer", False)


def test_an_attack_label_gets_a_habitual_beacon_sanctioned():
    node = new_node()
    assert node.judge(beacon(SENSOR, 0, HOUR)).events == []
    node.correct(FlowSelection(SENSOR, port=8443), attack=True, now=0)
    assert sanctioned(node.judge(beacon(SENSOR, HOUR, 2 * HOUR))) == {SENSOR}


def test_an_attack_label_for_a_host_leaves_out_its_usual_work():
    node, usual = settled(), calls(SENSOR, HOUR, HOUR + 240, 60)
    node.judge(in_order(usual, probes := sweep(SENSOR, HOUR + 200, 3)))
    since = FlowSelection(SENSOR, since=usual.start[0] - 1)
    assert set(node.correct(since, attack=True, now=0).learned.id) == set(probes.id)
    with pytest.raises(InputError, match="remembers no such flow"):
        node.correct(FlowSelection("10.9.9.9"), attack=True, now=0)


def test_a_quiet_period_vouches_for_a_new_routine_but_not_for_a_scan():
    node, scanner, caught = settled(), "10.1.0.2", set()
    node.quiet.declare(1800, now=0)
    for now in range(0, 1800, 15):
        at = HOUR + now
        judgement = node.judge(in_order(beacon(SENSOR, at, at + 15), sweep(scanner, at, 150)), now)
        caught |= sanctioned(judgement)
        node.tick(now)
    assert caught == {scanner}
    assert {lesson.teacher for lesson in node.label_processor.lessons} == {Teacher.QUIET}
    assert node.judge(beacon(SENSOR, HOUR + 1800, 3 * HOUR), 2000).events == []
    assert sanctioned(node.judge(sweep("10.1.0.3", 3 * HOUR), 2001)) == {"10.1.0.3"}


def test_a_million_benign_labels_do_not_erase_what_the_prior_knows(shared_data):
    node, (traffic, _) = new_node(), simulated(33, 3 * HOUR)
    taught, rounds = 0, 0
    while taught < 1_000_000:
        later = {name: getattr(traffic, name) + rounds * 3 * HOUR for name in ("start", "observed")}
        again, rounds = replace(traffic, id=traffic.id + np.uint64(taught), **later), rounds + 1
        for start in range(0, len(again), 4096):
            node.judge(batch := again[start : start + 4096])
            taught += len(tell(node, batch, False, Teacher.FEEDBACK).learned)

    def flows_until_sanctioned(mirai):
        seen = 0
        for batch in read_flows(shared_data / "iot23/malware-34-1.conn.log.labeled.gz", print, 50):
            seen += len(batch)
            if sanctioned(mirai.judge(batch)) == {"192.168.1.195"}:
                return seen
        pytest.fail("the bot was never sanctioned")

    by_the_prior = flows_until_sanctioned(new_node())
    assert flows_until_sanctioned(Node("fresh", node.detector)) <= by_the_prior + 50


def test_lost_corrections_come_back_beside_newer_ones_and_count_once(forgiven):
    def corrections(node):
        return node.detector.export_corrections()["sums"]

    old = corrections(forgiven)
    signed = forgiven.ledger.draft_corrections()
    reborn = new_node("here")
    reborn.judge(sweep(SENSOR, 0, 30))
    reborn.correct(FlowSelection(SENSOR), attack=False, now=0)
    new = corrections(reborn)

    reborn.ledger.receive(signed, 0)
    assert_allclose(corrections(reborn), old + new, rtol=1e-5, atol=1e-3)
    share_corrections(reborn)
    assert_allclose(corrections(reborn), old + new, rtol=1e-5, atol=1e-3)

    # One that kept its model, and lost only the signed summary.
    forgiven.judge(sweep(SENSOR, 2 * HOUR, 30))
    forgiven.correct(FlowSelection(SENSOR, since=2 * HOUR), attack=False, now=0)
    kept = corrections(forgiven)
    forgiven.ledger.receive(signed, 0)
    assert_allclose(corrections(forgiven), kept)
