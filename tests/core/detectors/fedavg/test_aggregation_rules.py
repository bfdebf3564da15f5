import subprocess
import sys

import numpy as np
import pytest

from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.fedavg.averaging import (
    Contribution,
    aggregate,
    bounded_weights,
    clipped,
    server_step,
)
from fogward_core.detectors.fedavg.rules.fedadam import FedAdam
from fogward_core.detectors.fedavg.rules.fedprox import FedProx
from fogward_core.detectors.fedavg.rules.krum import assumed_liars
from fogward_core.detectors.fedavg.rules.rule import MAX_TIMES_MEDIAN, Rule
from fogward_core.detectors.fedavg.rules.trimmed import TRIMMED_SHARE, trimmed_mean
from fogward_core.errors import InputError


def combine(rule, rows, samples=None, centre=0.0, radius=1e9, trust=None):
    rows = np.array(rows, np.float32).reshape(len(rows), -1)
    offers = [Contribution(*each) for each in zip(rows, samples or [1] * len(rows), strict=True)]
    return aggregate(rule, np.full(rows.shape[1], centre, np.float32), radius, offers, trust)


def test_the_mean_weighs_by_samples_and_by_trust():
    rows = [[0, 10], [10, 0], [20, 20]]
    assert combine(AggregationRule.MEAN, rows, [2, 4, 4]) == pytest.approx([12, 10])
    assert combine(
        AggregationRule.MEAN, rows, [2, 4, 4], trust=np.array([1, 0.5, 0.25])
    ) == pytest.approx([8, 8])


def test_trimming_cuts_each_columns_own_ends():
    rows = np.array([[1, 900], [2, 10], [3, -900], [100, 20]], float)
    assert trimmed_mean(rows, np.full(4, 0.25), 0.25) == pytest.approx([2.5, 15])
    assert trimmed_mean(rows, np.full(4, 0.25), 0) == pytest.approx(rows.mean(axis=0))


def test_trimming_cuts_weight_and_not_rows():
    rows, weights = np.array([[0.0], [10], [100]]), np.array([0.4, 0.5, 0.1])
    # 0.2 of the first is left, 0.4 of the second, and nothing of the third.
    assert trimmed_mean(rows, weights, 0.2) == pytest.approx([4 / 0.6])


def test_a_liar_within_the_trimmed_share_moves_nothing():
    rows = [1] * int(1 / TRIMMED_SHARE) + [1000]
    assert combine(AggregationRule.TRIMMED, rows) == pytest.approx([1])
    assert combine(AggregationRule.MEAN, rows) > 2


@pytest.mark.parametrize(
    ("rows", "samples", "median"),
    [
        ([[1, 9], [2, -50], [70, 3]], None, [2, 3]),
        ([1, 2, 4, 70], None, [3]),
        ([1, 2, 3], [1, 4, 4], [2]),
        ([1, 2, 3, 4, 5], [1, 1, 9, 9, 9], [4]),
        ([1] * 5 + [70] * 3, [10] * 5 + [10**6] * 3, [1]),
    ],
)
def test_the_median(rows, samples, median):
    assert combine(AggregationRule.MEDIAN, rows, samples) == pytest.approx(median)


def test_clipping_shortens_only_what_is_too_long_and_keeps_its_direction():
    rows = np.array([[30, 40], [0.3, 0.4], [0, 0], [3e38, 0]], np.float32)
    np.testing.assert_allclose(clipped(rows, 5), [[3, 4], [0.3, 0.4], [0, 0], [5, 0]], rtol=1e-6)
    assert clipped(rows[0], 10) == pytest.approx([6, 8])


def test_distance_is_clipped_from_the_centre():
    assert combine(AggregationRule.MEAN, [100, 1e6], centre=100, radius=4) == pytest.approx([102])


def test_a_claimed_sample_count_buys_bounded_weight():
    most = MAX_TIMES_MEDIAN
    assert bounded_weights(np.array([5, 10, 10**15])).tolist() == [5, 10, 10 * most]
    assert bounded_weights(np.array([10, 10**15])).tolist() == [10, 10 * most]
    assert combine(AggregationRule.MEAN, [0, 1], [10, 10**15]) == pytest.approx([most / (1 + most)])


@pytest.mark.parametrize("rule", AggregationRule)
def test_every_rule_returns_a_lone_offer_and_ignores_order(rule):
    assert combine(rule, [[3, -4]], [7]) == pytest.approx([3, -4])
    rows, samples = np.random.default_rng(0).normal(size=(6, 5)), [1, 2, 3, 4, 5, 6]
    forwards = combine(rule, rows, samples)
    assert forwards.dtype == np.float32
    assert combine(rule, rows[::-1], samples[::-1]) == pytest.approx(forwards)


def test_the_command_line_can_list_the_rules_without_loading_numpy():
    script = f"import sys, {AggregationRule.__module__}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@pytest.mark.parametrize(
    ("rows", "by_krum", "by_multi_krum"),
    [
        ([0, 4], 2, 2),  # neither can be told from the other
        ([0, 4, 90], 2, 2),  # the closest two tie
        ([0, 2, 7, 90], 1, 3),
        ([0, 1, 2, 5, 90], 1, 2),
        ([0, 1, 2, 3, 5, 90, 90], 1.5, 2.2),  # two liars agree, and 1 and 2 tie
    ],
)
def test_krum_keeps_the_updates_with_the_closest_neighbours(rows, by_krum, by_multi_krum):
    assert combine("krum", rows) == pytest.approx([by_krum])
    assert combine("multi-krum", rows) == pytest.approx([by_multi_krum])


def test_multi_krum_weighs_those_that_it_keeps():
    assert combine("multi-krum", [0, 3, 90], [10, 20, 20]) == pytest.approx([2])


def test_krum_assumes_as_many_liars_as_its_proof_allows():
    assert [assumed_liars(count) for count in range(3, 10)] == [1, 1, 1, 1, 2, 2, 3]


def test_fedadam_steps_each_parameter_by_its_own_moments_and_keeps_nothing_itself():
    rule, base = FedAdam(eta=3, tau=1, beta_1=0.5, beta_2=0.75), np.ones(3, np.float32)
    moved, state = server_step(rule, base, base + np.array([4, -2, 0]), {}, radius=9)
    assert moved.tolist() == [3, -0.5, 1]
    for _ in range(2):
        assert server_step(rule, base, base, state, 9)[1]["m"].tolist() == [1, -0.5, 0]
    assert (state["m"].tolist(), state["v"].tolist()) == ([2, -1, 0], [4, 1, 0])


def test_a_model_without_a_radius_still_gets_a_mu_and_a_step():
    assert FedProx().proximal(np.inf) == 0.01
    assert FedAdam().step(np.ones(1), {}, np.inf) == pytest.approx([0.1 * 0.1 / (0.1 + 0.001)])


def test_a_function_or_a_subclass_is_a_rule():
    class Largest(Rule):
        def combine(self, updates, weights):
            return updates.max(axis=0)

    for rule in (Largest, Largest(), lambda updates, weights: updates.max(axis=0)):
        assert combine(rule, [1, 7, 2]) == pytest.approx([7])


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("medain", "'medain' is no aggregation rule: choose from mean, trimmed"),
        (None, "is no aggregation rule"),
        (dict, "is no aggregation rule"),
        (lambda updates, weights: updates.mean(), r"of the shape \(2,\), and returned float64"),
        (lambda updates, weights: None, "returned NoneType"),
        (lambda updates, weights: updates[0] * np.nan, "not finite"),
        (lambda updates, weights: updates[0] * 1e300, "not finite"),
    ],
)
def test_an_unknown_rule_or_an_unsound_result_is_refused(rule, cause):
    with pytest.raises(InputError, match=cause):
        combine(rule, [[1, 2], [3, 4]])
