"""FedAvg by gossip, between real ledgers."""

import numpy as np
import pytest

from fogward_core.base.teachers import Teacher
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.detector import ROUNDS_TO_SETTLE, FedAvgDetector
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.errors import InputError
from fogward_core.federation.gossip.ledger import SummaryLedger
from fogward_core.jobs import catch_up

D = 6
RANDOM = np.random.default_rng(0)
BENIGN = RANDOM.uniform(0, 0.4, (200, D))
ATTACKS = [RANDOM.uniform(0, 0.4, (50, D)) + 1.1 * np.eye(D)[each] for each in range(3)]


class Site:
    def __init__(self, name, attack=None, detector="svm"):
        self.detector = FedAvgDetector(detector, D, seed=ord(name))
        self.ledger = SummaryLedger(name, "basis", self.detector)
        if attack is not None:
            self.teach(BENIGN, False)
            self.teach(attack, True)

    def teach(self, rows, attack, teacher=Teacher.FEEDBACK, weight=1.0):
        labels, weights = np.full(len(rows), attack), np.full(len(rows), weight)
        self.detector.teach(rows, self.detector.decide(rows), labels, teacher, weights)

    def flags(self, rows):
        return (self.detector.decide(rows).action > 0).mean()


def gossip(sites, rounds):
    """Returns how many summaries were released."""
    released = 0
    for _ in range(rounds):
        for site in sites:
            catch_up(site.detector)
            if summary := site.ledger.draft(0):
                released += 1
                site.ledger.publish(summary, 0)
                for other in set(sites) - {site}:
                    other.ledger.receive(summary, 0)
    for site in sites:
        catch_up(site.detector)
    return released


@pytest.mark.parametrize("detector", ["svm", "ddql"])
def test_every_node_learns_what_each_has_met(detector):
    sites = [
        Site(name, each, detector) for name, each in zip("abcd", [*ATTACKS, None], strict=True)
    ]
    gossip(sites, 25)
    for site in sites:
        assert site.flags(BENIGN) < 0.02 and min(map(site.flags, ATTACKS)) > 0.9
        assert np.array_equal(site.detector.shared, sites[0].detector.shared)
    assert "d" not in sites[0].ledger.digest()  # with no labels it has nothing to say


def test_rounds_end_after_the_last_label_and_a_new_one_restarts_them():
    sites = [Site("a", ATTACKS[0]), Site("b", ATTACKS[1])]
    gossip(sites, ROUNDS_TO_SETTLE + 3)
    assert gossip(sites, 2) == 0
    sites[0].teach(ATTACKS[2], True)
    assert gossip(sites, 2) == 4


def test_a_new_era_removes_what_a_revoked_node_left_in_its_peers_parameters():
    *honest, revoked = sites = [Site(*each) for each in zip("abc", ATTACKS, strict=True)]
    gossip(sites, 12)
    untaught = [Site("a", ATTACKS[0]), Site("b", ATTACKS[1])]
    gossip(untaught, 12)
    assert honest[0].flags(ATTACKS[2]) > untaught[0].flags(ATTACKS[2]) + 0.5
    for site in honest:
        site.ledger.drop_revoked(["c"])
        site.detector.start_over(1)
    gossip(honest, 12)
    assert honest[0].flags(ATTACKS[2]) == pytest.approx(untaught[0].flags(ATTACKS[2]), abs=0.15)
    assert honest[0].flags(ATTACKS[1]) > 0.9 and revoked.flags(ATTACKS[2]) > 0.9


def test_an_operators_word_holds_on_the_node_whatever_its_peers_say():
    sites = [Site(name, ATTACKS[0]) for name in "abcd"]
    sites.append(corrected := Site("e", ATTACKS[1]))
    gossip(sites, 6)
    assert corrected.flags(ATTACKS[0]) > 0.9
    corrected.teach(ATTACKS[0][:10], False, Teacher.OPERATOR, 150.0)
    gossip(sites, 2)
    assert corrected.flags(ATTACKS[0][:10]) == 0


def test_a_node_that_moves_to_a_fleet_with_fewer_revocations_hears_its_new_peers():
    sites = moved, _ = Site("a", ATTACKS[0]), Site("b", ATTACKS[1])
    moved.detector.start_over(1)
    moved.detector.start_over(0)
    gossip(sites, 8)
    assert moved.flags(ATTACKS[1]) > 0.9


def fleet_under(rule, attacks):
    sites = [Site(name, each) for name, each in zip("abcde", attacks, strict=False)]
    for site in sites:
        site.detector.rule = rule
    return sites


@pytest.mark.parametrize("rule", ["fedprox", "fedadam"])
def test_every_node_learns_what_each_has_met_under_the_rules_that_average_all(rule):
    sites = fleet_under(rule, [*ATTACKS, None])
    gossip(sites, 25)
    for site in sites:
        assert site.flags(BENIGN) < 0.02 and min(map(site.flags, ATTACKS)) > 0.9


@pytest.mark.parametrize(("rule", "moved"), [("mean", 29 / 4), ("krum", 0), ("multi-krum", 0)])
def test_krum_resists_a_liar_that_scales_its_update(rule, moved):
    sites = fleet_under(rule, [ATTACKS[0]] * 3 + [None])
    gossip(sites, 3)
    unlabelled = sites[-1].detector
    before = unlabelled.shared
    lie = before * np.float32(1 - 29 / np.linalg.norm(before))  # just within the radius
    unlabelled.merge("liar", pack(Contribution(lie, 250), era=0))
    catch_up(unlabelled)
    assert unlabelled.trust["liar"].weight == 1  # with no prior, no test can stop it
    assert np.linalg.norm(unlabelled.shared - before) == pytest.approx(moved, abs=1)
    assert sites[-1].flags(ATTACKS[0]) > 0.9


def test_fedadam_moves_only_for_a_new_offer_and_keeps_nothing_of_a_dropped_origin():
    detector = FedAvgDetector("svm", D)
    detector.rule = "fedadam"

    def after(origin, value):
        detector.merge(origin, pack(Contribution(detector.starter + value, 10), era=0))
        catch_up(detector)
        return detector.shared[0]

    assert (after("a", 0.25), after("b", 0.75)) == (0.25, 0.5)
    stepped = after("b", 1.25)
    assert 0.5 < stepped < 0.75 and after("b", 1.25) == stepped
    detector.forget("b")
    assert after("a", 0.25) == 0.25


@pytest.mark.parametrize("detector", ["svm", "ddql"])
def test_the_proximal_term_holds_training_near_its_base(detector):
    detector = Site("a", ATTACKS[0], detector).detector
    training, base = detector.local_training(), detector.starter
    free, held = (np.linalg.norm(training.train(base, mu) - base) for mu in (0, 1))
    assert 0 < held < free / 2
    for mu in (-1, 2, np.nan):
        with pytest.raises(InputError, match="from 0 to 1"):
            training.train(base, mu)


def test_an_unknown_rule_is_refused_when_it_is_set():
    with pytest.raises(InputError, match="no aggregation rule"):
        FedAvgDetector("svm", D).rule = "medain"
