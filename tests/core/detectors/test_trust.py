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


def test_a_peer_with_little_trust_does_not_drag_the_centre_of_the_average():
    starter, lie = PRIOR["svm"], summary("svm", KINDS["syn_flood"], np.zeros(100, bool))
    for share in np.linspace(0.02, 1, 50):
        far = 100 * (starter + np.float32(share) * (lie["parameters"] - starter))
        offers = {"honest": starter, "liar": far}
        detector = told(
            "svm", **{name: pack(Contribution(each, 5), 0) for name, each in offers.items()}
        )
        if 0 < detector.trust["liar"].weight < 0.5:
            break
    else:
        pytest.fail("no offer earned a little trust")
    assert np.linalg.norm(detector.shared - starter) < detector.model.radius / 3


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


BENIGN_FLOWS, UNUSUAL_FLOWS = cloud(0.1, 0.1, 0.1), cloud(0.8, 0.8, 0.8)
MET_HERE, MET_ELSEWHERE = cloud(0.1, 0.8, 0.1), cloud(0.8, 0.8, 0.2)


def site(benign=(), attacks=(), weight=200):
    """A summary of `pooled` with no prior, in which each cloud of flows has that weight."""
    features = np.concatenate([*benign, *attacks])
    attack = np.arange(len(features)) >= 100 * len(benign)
    sums = class_sums(FeatureMap.random(3)(features), attack, np.full(len(attack), weight / 100))
    return {"sums": sums.astype(np.float32)}


def with_no_prior(labels, **summaries):
    """A node that has `labels` of each benign flow, and has met one attack."""
    detector, features = make_detector("pooled", 3), np.concatenate([BENIGN_FLOWS, MET_HERE])
    attack = np.arange(200) >= 100
    weights = np.where(attack, 1.0, labels)
    detector.teach(features, detector.decide(features), attack, Teacher.FEEDBACK, weights)
    for origin, each in summaries.items():
        detector.merge(origin, each)
    catch_up(detector)
    return detector


HONEST_SITES = {
    "plain": site([BENIGN_FLOWS] * 2),
    "other": site([BENIGN_FLOWS] * 2),
    "knows": site([BENIGN_FLOWS] * 4, [MET_ELSEWHERE], 100),
    "different": site([UNUSUAL_FLOWS] * 2),
}


@pytest.mark.parametrize(
    "lie",
    [site([BENIGN_FLOWS, MET_ELSEWHERE]), site([MET_ELSEWHERE], [BENIGN_FLOWS])],
    ids=["hidden", "flipped"],
)
def test_three_liars_cannot_hide_an_attack_that_only_a_peer_has_met(lie):
    detector = with_no_prior(40, **HONEST_SITES, one=lie, two=lie, three=lie)
    assert all(detector.trust[each].weight == 1 for each in HONEST_SITES)
    assert detector.trust["one"].weight < 0.1
    assert detector.decide(MET_ELSEWHERE).action.all()
    assert not detector.decide(np.concatenate([BENIGN_FLOWS, UNUSUAL_FLOWS])).action.any()


@pytest.mark.parametrize(("sites", "trusted"), [(1, True), (3, False)])
def test_one_site_may_have_benign_flows_on_an_attack_that_three_may_not(sites, trusted):
    mixed = {"sums": HONEST_SITES["plain"]["sums"] + site([MET_ELSEWHERE], weight=25)["sums"]}
    others = dict.fromkeys("abc", HONEST_SITES["plain"]) | {"knows": HONEST_SITES["knows"]}
    detector = with_no_prior(40, **others, **{f"site-{each}": mixed for each in range(sites)})
    assert (detector.trust["site-0"].weight == 1) == trusted


def test_one_peer_cannot_overrule_the_benign_labels_of_most():
    most = dict.fromkeys("abcd", site([BENIGN_FLOWS, UNUSUAL_FLOWS]))
    detector = with_no_prior(40, **most, liar=site([BENIGN_FLOWS], [UNUSUAL_FLOWS], 100))
    assert all(detector.trust[each].weight == 1 for each in most)
    assert not detector.decide(UNUSUAL_FLOWS).action.any()


def test_the_peer_with_most_of_the_benign_labels_is_not_overruled_by_those_with_few():
    few = dict.fromkeys("abc", site([BENIGN_FLOWS], [MET_ELSEWHERE], 30))
    detector = with_no_prior(40, **few, many=site([BENIGN_FLOWS, MET_ELSEWHERE]))
    assert detector.trust["many"].weight == 1


def test_peers_with_only_attacks_count_at_a_node_with_few_benign_labels():
    attacks = dict.fromkeys("abc", site(attacks=[cloud(0.1, 0.1, 0.25)]))
    detector = with_no_prior(0.5, **HONEST_SITES, **attacks)
    assert {each.weight for each in detector.trust.values()} == {1}
    assert detector.trust["a"].why.startswith("only differs")


@pytest.fixture(scope="module")
def pooled_peers():
    """An honest summary, and sums of weight 1 that call one attack benign."""
    known = summary("pooled", KINDS["benign"][:1000], np.zeros(1000, bool))
    lie = summary("pooled", KINDS["ddos"], np.zeros(100, bool))["sums"]
    return known, lie / lie[0, 0]


def test_liars_that_share_out_a_lie_are_held_to_it_together(pooled_peers):
    honest, lie = pooled_peers
    peers = {f"honest-{each}": honest for each in range(4)}
    part = {"sums": (lie * 12).astype(np.float32)}  # which the prior would outweigh, if told once
    detector = told("pooled", **peers, one=part, two=part, three=part)
    assert all(detector.trust[each].weight == 1 for each in peers)
    assert detector.trust["one"].by_class[0] < 0.5
    assert detector.trust["one"].why.startswith("misses")
    assert flagged(detector, "ddos") > 0.8


def test_a_peer_that_labels_an_attack_benign_is_told_so_even_where_others_cover_it(pooled_peers):
    knows = {"sums": 5 * summary("pooled", KINDS["ddos"], np.ones(100, bool))["sums"]}
    lie = {"sums": (pooled_peers[1] * 60).astype(np.float32)}
    others = dict.fromkeys("ab", pooled_peers[0])
    trust = told("pooled", **others, one=knows, two=knows, liar=lie).trust["liar"]
    assert trust.by_class[0] < 0.1 and "its benign labels contradict" in trust.why


class Margins:
    """A model whose parameters are its margins on the rows labelled here."""

    limit_from, radius = 0.0, 1000.0

    def margins(self, models, features):
        return models


ATTACK_ROWS = np.arange(200) >= 100
RIGHT, ALL_FLAGGED = np.where(ATTACK_ROWS, 1.0, -1.0), np.ones(200)
LABELLED_HERE = ValidationSet({}, LabelledRows(np.zeros((200, 1)), ATTACK_ROWS, np.ones(200)))


def trust_among(others, peer, validation=LABELLED_HERE):
    offered = {f"other-{number}": each for number, each in enumerate(others)} | {"peer": peer}

    def average(trust):
        weights = [1, *(trust[name].weight for name in offered)]
        return np.average([RIGHT, *offered.values()], 0, weights)

    together = Together(RIGHT, average)
    return validate_updates(Margins(), validation, offered, -ALL_FLAGGED, together)["peer"]


@pytest.mark.parametrize(
    ("peer", "weight"),
    [(ALL_FLAGGED, 1), (10 * ALL_FLAGGED, 0.5), (50 * ALL_FLAGGED, 0), (-RIGHT, 0)],
    ids=["only attacks", "sure", "too sure", "taught the opposite"],
)
def test_parameters_that_may_be_ignorant_count_as_far_as_the_average_bears(peer, weight):
    trust = trust_among([RIGHT] * 6, peer)
    assert (trust.weight, trust.why.startswith("only differs")) == (weight, bool(weight))


def test_no_peer_is_ignorant_of_the_priors_flows():
    rows = np.zeros((100, 1))
    validation = ValidationSet({"benign": rows, "flood": rows}, as_rows({}, 1))
    assert trust_among([RIGHT] * 6, ALL_FLAGGED, validation).weight == 0


def test_a_node_whose_flows_no_peer_knows_still_hears_them():
    assert trust_among([ALL_FLAGGED] * 6, ALL_FLAGGED).weight == 1


def test_parameters_far_from_the_average_count_only_if_most_are_as_far():
    trust = trust_among([RIGHT] * 6, 500 * RIGHT)
    assert trust.weight < 0.01 and "times as far from the average" in trust.why
    assert trust_among([500 * RIGHT] * 6, 500 * RIGHT).weight == 1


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
