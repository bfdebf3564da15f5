"""The mechanism and its budget, in this process."""

import json
import resource
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from fogward_agent.config.settings import Settings
from fogward_agent.learning.privacy.budget import MIN_NEW_LABELS, PrivacyBudget
from fogward_agent.learning.privacy.mechanism import STEPS, PrivateSteps, StepParameters, measure
from fogward_agent.learning.privacy.noise import LaplaceNoise
from fogward_agent.learning.privacy.setup import privacy_for
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.base.teachers import Teacher
from fogward_core.detectors.fedavg.detector import MODELS, FedAvgDetector
from fogward_core.detectors.labelled_rows import LabelBuffer, LabelledRows
from fogward_core.errors import InputError
from fogward_core.federation.gossip.ledger import SummaryLedger
from fogward_core.jobs import catch_up

DIMENSION = 6
SVM = MODELS["svm"](DIMENSION)


def labelled(count, seed=0):
    features = np.random.default_rng(seed).random((count, DIMENSION), np.float32)
    attack = np.arange(count) % 2 == 0
    return LabelledRows(features + attack[:, None], attack, np.ones(count))


def learn(detector, count, seed=0):
    features, attack, _ = labelled(count, seed)
    detector.learn(features, detector.decide(features), attack)
    catch_up(detector)


class Life:
    """One run of an agent, as far as privacy goes."""

    def __init__(self, folder, epsilon=1.0, rounds=10, detector="svm"):
        settings = Settings(
            state_dir=folder, detector=detector, privacy_epsilon=epsilon, privacy_rounds=rounds
        )
        self._metrics = AgentMetrics("node", detector)
        self._model = MODELS[detector](DIMENSION)
        self.privacy = privacy_for(settings, self._metrics)

    def release(self, labels):
        base = self._model.untrained() + np.float32(labels / 1e4)
        return self.privacy.release(self._model, base, labelled(10), labels)

    def metric(self, name="privacy_epsilon_left"):
        return self._metrics.registry.get_sample_value(f"fogward_{name}")


@pytest.mark.parametrize("attack_weight", [0.5, 3])
@pytest.mark.parametrize("name", MODELS)
def test_one_label_moves_a_full_shelfs_measure_by_at_most_one(name, attack_weight):
    model, random = MODELS[name](DIMENSION), np.random.default_rng(0)
    base, step = model.untrained(), StepParameters(5.0, 1, 1, attack_weight)

    def measured(*extra):
        shelf = LabelBuffer(DIMENSION, 20 * 8 * DIMENSION)
        for features, attack, weight in (labelled(100), *extra, labelled(6, seed=1)):
            shelf.add(features, attack, Teacher.FEEDBACK, weight, np.zeros(len(attack), bool))
        return measure(model, base, shelf.rows(), step)

    def odd(attack):
        features = random.normal(0, 10.0 ** random.integers(-1, 4), (1, DIMENSION))
        return LabelledRows(features, np.array([attack]), np.array([1000.0]))

    def most(pairs):
        return max(np.abs(first - second).sum() for first, second in pairs)

    classes = [False, True] * 10
    assert 0.5 < most((measured(), measured(odd(each))) for each in classes) <= 1.0001
    assert most((measured(odd(each)), measured(odd(each))) for each in classes) <= 1.0001
    assert most((measured(odd(each)), measured(odd(not each))) for each in classes) <= 2.0001


@pytest.mark.parametrize("name", MODELS)
def test_a_row_that_evicts_none_moves_the_sum_and_the_count_by_one_together(name):
    model, rows, step = MODELS[name](DIMENSION), labelled(9), StepParameters(0.1, 1, 1)
    fewer = LabelledRows(*(column[1:] for column in rows))
    change = measure(model, model.untrained(), rows, step)
    change -= measure(model, model.untrained(), fewer, step)
    assert (np.abs(change[:-1]).sum(), change[-1]) == pytest.approx((0.5, 0.5), rel=1e-4)


@pytest.mark.parametrize("epsilon", ["1/1000000", "1/30", "1000000"])
def test_the_noise_is_as_wide_as_epsilon_demands(epsilon):
    noise, epsilon = LaplaceNoise(4000, Fraction(epsilon)), float(Fraction(epsilon))
    assert 0.999 * epsilon < noise.epsilon <= epsilon
    error = noise(np.full(4000, 3.0)) - 3
    # A Laplace variable's mean size is its scale. The bounds are over eight deviations wide.
    assert np.abs(error).mean() * epsilon == pytest.approx(1, abs=0.15)
    assert error.mean() * epsilon == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("name", MODELS)
def test_a_generous_budget_learns_and_a_tiny_one_stays_in_bounds(name):
    model, rows = MODELS[name](DIMENSION), labelled(400)
    base = model.untrained()
    slight = StepParameters(STEPS[name].clip, STEPS[name].rate / 30, 1.0)
    learned = PrivateSteps(PrivacyBudget(1e6, 1), slight).release(model, base, rows, 400)
    before, after = model.margins(np.stack([base, learned.parameters]), rows.features)
    assert (after - before)[rows.attack].mean() > (after - before)[~rows.attack].mean()
    assert learned.samples == pytest.approx(400, abs=0.01)

    drowned = PrivateSteps(PrivacyBudget(1e-6, 1), STEPS[name]).release(model, base, rows, 400)
    assert drowned.parameters.dtype == np.float32
    assert np.linalg.norm(drowned.parameters - base) <= 1.001 * model.radius
    assert drowned.samples > 1e6, "the count is as noisy as the rest"


def test_the_budget_pays_for_exactly_its_rounds_and_waits_for_labels(tmp_path):
    life = Life(tmp_path, 0.3, 3)
    labels = range(100, 1100, 100)
    assert [count for count in labels if life.release(count)] == [200, 400, 600]
    assert life.metric() == 0


@pytest.mark.parametrize(("moved", "labels"), [(1, 310), (0, 299)], ids=["averaged", "rolled back"])
def test_a_round_that_failed_gets_the_same_answer_for_nothing(moved, labels):
    budget, base, rows = PrivacyBudget(1.0, 2), SVM.untrained(), labelled(10)
    steps = PrivateSteps(budget, STEPS["svm"], repeats=True)
    assert steps.release(SVM, base, rows, 300) is steps.release(SVM, base, rows, 310) is not None
    assert steps.release(SVM, base + moved, rows, labels) is None
    assert steps.release(SVM, base, rows, 310) is None
    assert budget.left == 0.5


def test_what_is_spent_outlives_restarts_settings_and_detectors(tmp_path):
    assert Life(tmp_path, 1.0, 2).release(200)
    assert Life(tmp_path, 1.0, 2).release(399) is None
    assert Life(tmp_path, 1.0, 1).release(400) is None, "half is left, and a whole is asked"
    assert Life(tmp_path, 0.4).metric() == 0
    assert (
        privacy_for(Settings(state_dir=tmp_path, detector="svm"), AgentMetrics("node", "svm"))
        is None
    )
    other = Life(tmp_path, 2.0, 4, "ddql")
    assert other.metric() == 1.5
    assert other.release(10) is None
    assert other.release(210)
    assert Life(tmp_path, 2.0).metric() == 1.0


def test_what_a_stopping_agent_spends_is_not_spent_again(tmp_path):
    stopping, starting = Life(tmp_path, 1.0, 1), Life(tmp_path, 1.0, 1)
    assert stopping.release(200)
    assert starting.release(400) is None


def test_payment_is_on_disk_before_the_labels_are_read(tmp_path):
    with pytest.raises(AttributeError):
        Life(tmp_path).privacy.release(SVM, SVM.untrained(), None, 200)
    saved = json.loads((tmp_path / "privacy.json").read_text())
    assert saved == {"format_version": 1, "spent": "1/10", "labels": 200}


def test_a_disk_that_takes_no_more_means_no_release(tmp_path):
    life, limits = Life(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert life.release(200)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        refused = life.release(400)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (refused, life.metric("store_errors_total")) == (None, 1)
    assert life.metric() == Life(tmp_path).metric() == 0.9
    assert life.release(400)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "{}",
        '{"format_version": 1, "spent": "1/',
        '{"format_version": 1, "spent": "-1", "labels": 0}',
        '{"format_version": 1, "spent": "1/0", "labels": 0}',
        '{"format_version": 2, "spent": "1", "labels": 0}',
    ],
)
def test_a_damaged_file_stops_the_sharing_and_is_kept(tmp_path, content):
    (tmp_path / "privacy.json").write_text(content)
    life = Life(tmp_path)
    assert (life.release(1000), life.metric(), life.metric("problems")) == (None, 0, 1)
    assert (tmp_path / "privacy.json").read_text() == content
    (tmp_path / "privacy.json").write_text('{"format_version": 1, "spent": "1/2", "labels": 0}')
    assert life.release(1000) and (life.metric(), life.metric("problems")) == (0.4, 0)


def test_a_lost_file_refunds_nothing(tmp_path):
    assert Life(tmp_path).release(1000)
    (tmp_path / "privacy.json").unlink()
    assert Life(tmp_path).release(2000) is None


@pytest.mark.parametrize("epsilon", [1e-300, 1e300])
def test_an_absurd_budget_is_refused(tmp_path, epsilon):
    with pytest.raises(InputError, match="privacy_epsilon / privacy_rounds must be from"):
        Life(tmp_path, epsilon)


def test_a_rollback_refunds_nothing_and_a_spent_node_learns_on(tmp_path):
    life, detector = Life(tmp_path, 1.0, 1), FedAvgDetector("svm", DIMENSION)
    detector.privacy = life.privacy
    earlier = detector.save()
    learn(detector, MIN_NEW_LABELS - 1)
    assert not detector.has_news
    learn(detector, 1)
    assert detector.has_news

    detector.load(earlier)
    learn(detector, 3 * MIN_NEW_LABELS, seed=1)
    assert life.metric() == 0
    assert not detector.has_news
    features, attack, _ = labelled(100, seed=2)
    assert ((detector.decide(features).action > 0) == attack).mean() > 0.95


@pytest.mark.parametrize("had_released", [False, True])
def test_nothing_from_before_privacy_leaves_unpaid(tmp_path, had_released):
    before, after = FedAvgDetector("svm", DIMENSION), FedAvgDetector("svm", DIMENSION)
    old, new = SummaryLedger("node", "basis", before), SummaryLedger("node", "basis", after)
    learn(before, 50)
    if had_released:
        old.publish(old.draft(0.0), 0.0)
        catch_up(before)
    after.privacy = Life(tmp_path).privacy
    after.load(before.save())
    new.load(old.save(1.0), 1.0)
    catch_up(after)
    assert new.held() == []
    assert not after.export()["parameters"].any()
    assert not after.shared.any()
    assert (new.draft(2.0) is not None) == had_released


def test_one_label_does_not_sway_which_others_are_kept(tmp_path):
    def kept(first):
        detector = FedAvgDetector("svm", DIMENSION, buffer_bytes=2**11)
        detector.privacy = Life(tmp_path).privacy
        detector.learn(first, detector.decide(first), np.array([True]))
        catch_up(detector)
        learn(detector, 150)
        return detector.local_training().labelled.features

    assert np.array_equal(kept(np.zeros((1, DIMENSION))), kept(np.full((1, DIMENSION), 9.0)))


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp", None)
    with pytest.raises(InputError, match="extra `privacy`"):
        Life(tmp_path)


def test_the_agent_imports_only_the_extra_that_it_needs():
    script = """
import sys, fractions, fogward_cli.main, fogward_agent.daemon, fogward_agent.learning.privacy.setup
heavy = lambda: print(*sorted({"opendp", "pandas", "sklearn"} & set(sys.modules)))
heavy()
sys.modules["fogward_agent.learning.privacy.noise"].LaplaceNoise(1, fractions.Fraction(1))
heavy()
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert said.stdout.splitlines() == ["", "opendp"], said.stderr
