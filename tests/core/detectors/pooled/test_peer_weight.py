import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fogward_core.base.teachers import Teacher
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.pooled.peer_weight import PeerWeightChoice
from fogward_core.jobs import catch_up
from fogward_generator.scoring import curve_areas

D = 8
HERE, ELSEWHERE = 0.15 * np.eye(D)[0], 0.45 * np.eye(D)[7]


def flows(seed, shift, size=512):
    random = np.random.default_rng(seed)
    attack = random.random(size) < 0.25
    return random.normal(0.4, 0.08, (size, D)) + attack[:, None] * shift, attack


def teach(detector, features, attack, teacher=Teacher.FEEDBACK):
    verdicts = detector.decide(features)
    return detector.teach(features, verdicts, attack, teacher, np.ones(len(attack)))


def auroc(detector, shift):
    features, attack = flows(99, shift, 4000)
    return curve_areas(detector.belief(features), attack)[0]


@pytest.fixture(scope="module")
def summaries():
    """Peers that are honest about other attacks, one of them opposite to this node's."""
    found = {}
    for seed, shift in enumerate([ELSEWHERE, -HERE, -HERE, 0.15 * np.eye(D)[1]]):
        teach(peer := Pooled(D), *flows(seed, shift))
        found[f"peer-{seed}"] = peer.export()
    return found


def with_peers(summaries):
    detector = Pooled(D)
    for origin, summary in summaries.items():
        detector.merge(origin, summary)
    catch_up(detector)
    return detector


def test_peers_give_way_where_own_labels_speak_and_keep_their_say_elsewhere(summaries, monkeypatch):
    alone, sharing, diluted = Pooled(D), with_peers(summaries), with_peers(summaries)
    for detector in alone, sharing:
        teach(detector, *flows(10, HERE, 1024))
    monkeypatch.setattr(PeerWeightChoice, "add", lambda *_: None)
    teach(diluted, *flows(10, HERE, 1024))
    assert sharing.peer_weight < 1 == alone.peer_weight
    assert auroc(sharing, HERE) > auroc(alone, HERE) - 0.005 > auroc(diluted, HERE) + 0.05
    assert auroc(sharing, ELSEWHERE) > max(auroc(alone, ELSEWHERE) + 0.05, 0.9)


def test_peers_do_not_raise_the_belief_about_what_is_ordinary_here(summaries, monkeypatch):
    """Benign flows here lie toward a peer's attack. No AUROC can show that, as no attack comes."""
    ordinary = flows(10, 0, 1024)[0] + ELSEWHERE / 3
    sharing, diluted = with_peers(summaries), with_peers(summaries)
    teach(sharing, ordinary[:512], np.zeros(512, bool))
    monkeypatch.setattr(PeerWeightChoice, "add", lambda *_: None)
    teach(diluted, ordinary[:512], np.zeros(512, bool))
    flagged = [(each.decide(ordinary[512:]).action > 0).mean() for each in (sharing, diluted)]
    assert flagged[0] < 0.02 < 0.05 < flagged[1]
    assert sharing.peer_weight == 1
    features, attack = flows(99, ELSEWHERE)
    assert (sharing.decide(features[attack]).action > 0).mean() > 0.5


@pytest.mark.parametrize("labels", ["benign", "few", "unsure"])
def test_peers_keep_their_full_weight_without_evidence_against_it(summaries, labels):
    detector, (features, attack) = with_peers(summaries), flows(10, HERE)
    rows = {"benign": ~attack, "few": ~attack | (attack.cumsum() < 6), "unsure": slice(None)}
    teacher = Teacher.SURICATA if labels == "unsure" else Teacher.FEEDBACK
    teach(detector, features[rows[labels]], attack[rows[labels]], teacher)
    assert detector.peer_weight == 1


def test_labels_that_are_taken_back_leave_no_trace(summaries):
    detector, labels = with_peers(summaries), flows(10, HERE)
    before = detector.belief(labels[0])
    receipts = teach(detector, *labels)
    assert detector.peer_weight < 1
    detector.take_back(*labels, Teacher.FEEDBACK, receipts)
    assert detector.peer_weight == 1
    assert_allclose(detector.belief(labels[0]), before, atol=1e-5)


def test_without_its_peers_a_node_is_what_it_saved(summaries):
    detector, restarted, labels = with_peers(summaries), Pooled(D), flows(10, HERE)
    teach(detector, *labels)
    restarted.load(detector.save())
    for origin in summaries:
        detector.forget(origin)
    assert_array_equal(detector.belief(labels[0]), restarted.belief(labels[0]))


def test_explanations_and_corrections_hold_at_a_lower_weight(summaries):
    detector, flow = with_peers(summaries), 0.4 + HERE
    teach(detector, *flows(10, HERE))
    assert detector.peer_weight < 1
    influences, belief = detector.influences(flow), detector.belief(flow[None])[0]
    assert influences[0][:2] == ("feedback", "teacher")
    assert sum(each.share for each in influences if each.attack) == pytest.approx(belief, abs=0.1)
    verdicts = detector.decide(flow[None])
    detector.teach(flow[None], verdicts, np.array([False]), Teacher.OPERATOR, np.array([1500.0]))
    assert verdicts.action[0] > detector.decide(flow[None]).action[0] == 0
