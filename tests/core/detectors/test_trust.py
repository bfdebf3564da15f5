"""Peers that lie, against the starter prior and its validation flows."""

import numpy as np
import pytest

from fogward_core.base.teachers import Teacher
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.labelled_rows import LabelledRows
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
