"""Peers that lie, against the starter prior and its validation flows."""

import numpy as np
import pytest

from fogward_core.base.teachers import Teacher
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import Together, pack, validate_updates
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.detectors.pooled.class_sums import class_sums
from fogward_core.detectors.pooled.overlap import Overlap
from fogward_core.detectors.pooled.peer_sums import MAX_OVERLAP
from fogward_core.detectors.registry import make_detector
from fogward_core.detectors.trust import PREFIX, ValidationSet, as_rows, validation_flows
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.jobs import catch_up
from fogward_core.models.priors import read_prior

PRIOR = read_prior("starter")
COLUMNS = dimension_with(PRIOR, DIMENSION)
KINDS = validation_flows(PRIOR, COLUMNS)
FLOWS = as_rows(KINDS, COLUMNS)
VALIDATION = ValidationSet(KINDS, as_rows({}, COLUMNS))
CLEAN = np.zeros(len(KINDS))

every_pooling = pytest.mark.parametrize("name", ["pooled", "svm", "ddql"])


def summary(name, features, attack):
    """From a node that rehearses nothing, as a liar would not."""
    prior = {key: each for key, each in PRIOR.items() if not key.startswith(PREFIX)}
    detector, features = make_detector(name, DIMENSION, prior=prior), features.astype(float)
    for _ in range(3):
        detector.learn(features, detector.decide(features), attack)
        catch_up(detector)
    return detector.export()


def told(name, **summaries):
    detector = make_detector(name, DIMENSION, prior=PRIOR)
    for origin, each in summaries.items():
        detector.merge(origin, each)
    catch_up(detector)
    return detector


def flagged(detector, kind):
    return (detector.decide(KINDS[kind].astype(float)).action > 0).mean()


def errors(**shares):
    return np.array([shares.get(kind, 0.0) for kind in KINDS])


@every_pooling
def test_a_node_with_no_labels_shuts_out_a_liar_and_believes_an_honest_peer(name):
    honest, flipped = (summary(name, FLOWS.features, FLOWS.attack ^ flip) for flip in (False, True))
    detector = told(name, honest=honest, liar=flipped)
    assert (detector.trust["honest"].weight, detector.trust["liar"].weight) == (1, 0)
    assert "of the prior's" in detector.trust["liar"].why
    assert flagged(detector, "benign") < 0.03 and flagged(detector, "port_scan") > 0.9


@every_pooling
def test_liars_that_are_all_the_peers_there_are_still_fail(name):
    lie = summary(name, KINDS["syn_flood"], np.zeros(len(KINDS["syn_flood"]), bool))
    detector = told(name, one=lie, two=lie, three=lie)
    assert sorted(detector.trust) == ["one", "three", "two"]
    assert all(trust.weight <= 0.6 for trust in detector.trust.values())
    assert flagged(detector, "syn_flood") > 0.8


@every_pooling
def test_a_summary_counts_for_nothing_until_it_is_tested(name):
    detector = make_detector(name, DIMENSION, prior=PRIOR)
    before = detector.decide(FLOWS.features[:50].astype(float)).score
    detector.merge("liar", summary(name, FLOWS.features, ~FLOWS.attack))
    assert (detector.decide(FLOWS.features[:50].astype(float)).score == before).all()


@every_pooling
def test_an_origin_forgotten_during_its_test_stays_out(name):
    detector = make_detector(name, DIMENSION, prior=PRIOR)
    before = detector.decide(FLOWS.features[:50].astype(float)).score
    detector.merge("peer", summary(name, FLOWS.features, FLOWS.attack))
    finish = detector.job()()
    detector.forget("peer")
    finish()
    assert detector.trust == {}
    assert (detector.decide(FLOWS.features[:50].astype(float)).score == before).all()


def test_a_lone_peer_with_little_trust_does_not_set_the_model():
    starter, step = PRIOR["svm"], summary("svm", KINDS["syn_flood"], np.zeros(100, bool))
    for share in np.linspace(0.02, 1, 50):
        offer = Contribution(starter + np.float32(share) * (step["parameters"] - starter), 1e12)
        detector = told("svm", peer=pack(offer, 0))
        if 0 < detector.trust["peer"].weight < 0.5:
            break
    else:
        pytest.fail("no offer earned a little trust")
    assert np.array_equal(detector.shared, starter)


def test_a_scaled_up_copy_of_the_model_does_not_stop_learning():
    detector = told("svm", peer=pack(Contribution(PRIOR["svm"] * 1000, 5), 0))
    assert detector.trust["peer"].weight == 1
    assert np.linalg.norm(detector.shared - PRIOR["svm"]) < 5.01 * detector.model.radius


def test_a_count_of_labels_that_could_round_to_nothing_is_refused():
    with pytest.raises(InputError, match="at least 1"):
        told("svm", peer=pack(Contribution(PRIOR["svm"], 5e-324), 0))


@pytest.mark.parametrize(("teacher", "trusted"), [(Teacher.FEEDBACK, False), (Teacher.QUIET, True)])
def test_only_a_sure_teachers_labels_accuse_a_peer(teacher, trusted):
    features, benign = np.random.default_rng(0).random((200, 4)), np.zeros(200, bool)
    detector, peer = make_detector("pooled", 4), make_detector("pooled", 4)
    peer.learn(features, peer.decide(features), ~benign)
    detector.teach(features, detector.decide(features), benign, teacher, np.ones(200))
    detector.merge("peer", peer.export())
    catch_up(detector)
    assert detector.trust["peer"].weight == trusted


def test_harm_in_one_group_limits_only_the_class_that_does_it():
    trust = VALIDATION.grade({"a": errors(ddos=0.36), "b": errors(benign=0.082), "c": CLEAN}, CLEAN)
    assert trust["a"].by_class == pytest.approx((1 / 8, 1))
    assert trust["a"].why == "misses 36% of the prior's ddos flows, against 0%"
    assert trust["b"].by_class == pytest.approx((1, 1 / 8), abs=0.01)
    assert trust["c"].weight == 1


def test_harm_that_every_peer_does_is_forgiven_up_to_a_point():
    for share, weight in ((0.3, 1), (0.54, 1 / 8)):
        trust = VALIDATION.grade(dict.fromkeys("abc", errors(ddos=share)), CLEAN)
        assert trust["a"].weight == pytest.approx(weight)


def test_an_own_label_counts_by_its_weight():
    validation = ValidationSet(
        {}, LabelledRows(np.zeros((2, 1)), np.array([True, True]), np.array([3.0, 1.0]))
    )
    assert validation.errors(np.array([False, True])).tolist() == [0.75]


def test_validation_flows_of_another_width_are_refused():
    with pytest.raises(InputError, match=r"validation\.benign should hold"):
        make_detector("pooled", DIMENSION, prior=PRIOR | {PREFIX + "benign": np.zeros((5, 3))})


def cloud(*centre):
    return np.random.default_rng(0).normal(centre, 0.02, (100, len(centre)))


def test_labels_beside_an_attack_differ_and_labels_on_it_contradict():
    feature_map, attack = FeatureMap.random(3), cloud(0.8, 0.8, 0.2)
    overlap = Overlap(feature_map(attack), attack=True)
    on, beside = (
        overlap.weight(class_sums(feature_map(rows), np.zeros(100, bool), np.full(100, 0.5)))
        for rows in (attack, cloud(0.8, 0.8, 0.8))
    )
    assert on == pytest.approx(50, rel=0.05) and beside < MAX_OVERLAP / 2


@pytest.fixture(scope="module")
def pooled_peers():
    """An honest summary, and sums of weight 1 that call one attack benign."""
    known = summary("pooled", KINDS["benign"][:1000], np.zeros(1000, bool))
    lie = summary("pooled", KINDS["ddos"], np.zeros(100, bool))["sums"]
    return known, lie / lie[0, 0]


def test_liars_that_share_out_a_lie_are_held_to_it_together(pooled_peers):
    honest, lie = pooled_peers
    peers = {f"honest-{each}": honest for each in range(4)}
    for weight in 100 * 0.8 ** np.arange(20):
        part = {"sums": (lie * weight).astype(np.float32)}
        if told("pooled", **peers, liar=part).trust["liar"].weight == 1:
            break
    detector = told("pooled", **peers, one=part, two=part, three=part)
    assert all(detector.trust[each].weight == 1 for each in peers)
    assert detector.trust["one"].by_class[0] < 0.5
    assert detector.trust["one"].why.startswith("with others it misses")
    assert flagged(detector, "ddos") > 0.8


def test_a_peer_that_labels_an_attack_benign_is_told_so_even_where_others_cover_it(pooled_peers):
    knows = {"sums": 5 * summary("pooled", KINDS["ddos"], np.ones(100, bool))["sums"]}
    lie = {"sums": (pooled_peers[1] * 60).astype(np.float32)}
    trust = told("pooled", one=knows, two=knows, liar=lie).trust["liar"]
    assert trust.by_class[0] < 0.1 and "its labels contradict those here" in trust.why


class Margins:
    """A model whose parameters are its margins on the rows labelled here."""

    limit_from = 0.0

    def margins(self, models, features):
        return models


@pytest.mark.parametrize(
    ("wrong", "margin", "in_prior", "weight"),
    [(30, 0.2, False, 1), (30, 5, False, 0), (90, 0.2, False, 0), (30, 0.2, True, 0)],
    ids=["ignorant", "sure of the opposite", "wrong on most", "wrong on what it rehearses"],
)
def test_parameters_that_are_only_ignorant_of_the_flows_here_count(wrong, margin, in_prior, weight):
    rows, right = np.zeros((100, 1)), np.full(100, -1.0)
    benign = {"benign": rows}
    validation = ValidationSet(benign if in_prior else {}, as_rows({} if in_prior else benign, 1))
    offered = dict.fromkeys("abcdefg", right)  # so many that the average would bear any of these
    offered["peer"] = np.where(np.arange(100) < wrong, margin, -1.0)

    def average(trust):
        return np.average([*offered.values()], 0, [trust[name].weight for name in offered])

    alone = validate_updates(Margins(), validation, offered, right)
    trust = validate_updates(Margins(), validation, offered, right, Together(right, average))
    assert alone["peer"].weight < 0.02
    assert trust["peer"].weight == pytest.approx(weight, abs=0.02)
    assert trust["peer"].why.startswith("only differs") == bool(weight)


def test_peers_that_differ_may_not_make_the_model_worse():
    def share(without, **rise):
        return VALIDATION.harmless_share(
            lambda at: without + at * errors(**rise), 0, without, CLEAN
        )

    some = errors(benign=0.02)
    assert share(some, ddos=0.03, benign=-0.01) == 1
    assert share(some, ddos=0.08, benign=-0.01) == 0.5  # past the allowance in one group
    assert share(some, ddos=0.03) == 0  # worse on the whole
    assert share(errors(benign=0.02, ddos=0.18), ddos=0.03, benign=-0.01) == 0  # at the tolerance


def test_a_site_with_benign_flows_near_an_attack_counts_once_others_tell_them_apart():
    benign, attack, near = cloud(0.1, 0.1, 0.1), cloud(0.8, 0.8, 0.2), cloud(0.8, 0.8, 0.35)
    feature_map = FeatureMap.random(3)

    def sums(rows, is_attack, weight):
        each = class_sums(feature_map(rows), np.full(100, is_attack), np.full(100, weight / 100))
        return each.astype(np.float32)

    prior = {**feature_map.save(), "sums": sums(benign, False, 50) + sums(attack, True, 0.5)}
    detector = make_detector("pooled", 3, prior=prior | {PREFIX + "flood": attack})
    detector.merge("different", {"sums": sums(near, False, 100)})
    catch_up(detector)
    assert detector.trust["different"].by_class[0] < 0.1
    detector.merge("knows", {"sums": sums(attack, True, 50)})
    catch_up(detector)
    assert detector.trust["different"].weight == 1
    assert detector.trust["different"].why.startswith("only differs")
    assert detector.decide(attack).action.all() and not detector.decide(near).action.any()
