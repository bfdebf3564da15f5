"""Each detector of the HATS-RL paper against its equations, written out one flow at a time."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.gaussian_stream import gaussian_stream
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.bandits.fhats import FederatedHats
from fogward_core.detectors.bandits.hats import Hats
from fogward_core.detectors.bandits.linucb import LinUcb
from fogward_core.detectors.bandits.threshold import Threshold
from fogward_core.detectors.drift import DriftAlarm
from fogward_core.detectors.moving_averages import moving_averages
from fogward_core.detectors.rewards import rewards
from fogward_core.errors import InputError

D = 8
ALLOW, RATE_LIMIT, BLOCK = range(3)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def paper_reward(action, strength, attack):
    if action == ALLOW:
        return -5.0 if attack else 0.5
    return (1.5 if attack else -1.0) * (strength if action == RATE_LIMIT else 1.0)


class PaperMoments:
    def __init__(self):
        self.mean, self.variance = np.zeros(D), np.ones(D)

    def z_length(self, x):
        return np.linalg.norm((x - self.mean) / np.sqrt(self.variance))  # 17

    def update(self, x):
        offset = x - self.mean
        self.mean = self.mean + 0.01 * offset
        self.variance = 0.99 * (self.variance + 0.01 * offset**2)


class PaperThreshold(PaperMoments):
    def decide(self, x):
        s, low, high = self.z_length(x), math.sqrt(D) + 0.25, math.sqrt(D) + 1.25
        self.update(x)
        if s > high:
            return BLOCK, 1.0, s
        return (RATE_LIMIT, sigmoid(s - low), s) if s > low else (ALLOW, 0.0, s)


class PaperLinUcb:
    def __init__(self, intercept=True):
        self.tail = [1.0] * intercept
        self.A = [np.eye(D + intercept) for _ in range(3)]
        self.b = [np.zeros(D + intercept) for _ in range(3)]

    def value(self, mean, variance):
        return mean + 1.0 * math.sqrt(variance)  # 3

    def decide(self, x):
        x = np.append(x, self.tail)
        means = [np.linalg.solve(A, b) @ x for A, b in zip(self.A, self.b, strict=True)]  # 2, 9
        values = [self.value(means[a], x @ np.linalg.solve(self.A[a], x)) for a in range(3)]
        action = values.index(max(values))  # 24
        strength = [0.0, sigmoid(values[action]), 1.0][action]  # 25
        return action, strength, max(means[1:]) - means[0]

    def learn(self, x, action, reward):
        x = np.append(x, self.tail)
        self.A[action] = self.A[action] + np.outer(x, x)  # 4, 26
        self.b[action] = self.b[action] + reward * x  # 5, 27


class PaperPageHinkley:
    def __init__(self):
        self.R, self.U, self.PH, self.history = 0.0, math.sqrt(D), 0.0, []

    def alarms(self, uncertainty, reward):
        self.R += 0.05 * (max(0.0, -reward) - self.R)  # 18
        self.U += 0.05 * (uncertainty - self.U)
        self.history.append(self.R + 0.3 * self.U)  # 19
        mean = sum(self.history) / len(self.history)
        self.PH = max(0.0, self.PH + self.history[-1] - mean - 0.01)  # 20
        if self.PH <= 5:  # 21
            return False
        self.PH, self.history = 0.0, []
        return True


class PaperHats(PaperLinUcb):
    def __init__(self, seed, intercept=True):
        super().__init__(intercept)
        self.random = np.random.default_rng(seed)
        self.moments, self.page_hinkley = PaperMoments(), PaperPageHinkley()
        self.beta, self.betas_after_alarms = 1.0, []

    def value(self, mean, variance):
        return self.random.normal(mean, math.sqrt(self.beta * 0.8 * variance))  # 16, 23

    def decide(self, x):
        self.moments.update(x)
        return super().decide(x)

    def learn(self, x, action, reward, uncertainty):
        super().learn(x, action, reward)
        if self.page_hinkley.alarms(uncertainty, reward):
            self.beta = min(2.0, self.beta + 0.4)
            self.A = [0.98 * A + 0.02 * np.eye(len(A)) for A in self.A]  # 11
            self.b = [0.98 * b for b in self.b]  # 12
            self.betas_after_alarms.append(self.beta)
        else:
            self.beta += 0.01 * (0.6 - self.beta)


def drifting_stream(seed, flows=3000):
    stream = gaussian_stream(flows, seed)
    stream.features[2 * flows // 3 :] += 12.0
    return stream


def assert_same_verdicts(verdicts, expected):
    action, strength, score = zip(*expected, strict=True)
    assert_array_equal(verdicts.action, action)
    close(verdicts.strength, strength)
    close(verdicts.score, score)


def assert_same_posteriors(detector, paper):
    close(detector.save()["A"], paper.A)
    close(detector.save()["b"], paper.b)


def step_both(detector, paper, features, attack, labelled=slice(None)):
    """With one row this is the paper's loop: standardise, decide, learn, test for drift."""
    uncertainty = [paper.moments.z_length(x) for x in features]
    expected = [paper.decide(x) for x in features]
    verdicts = detector.decide(features)
    assert_same_verdicts(verdicts, expected)
    detector.learn(features[labelled], verdicts[labelled], attack[labelled])
    for row in np.arange(len(features))[labelled]:
        action, strength, _ = expected[row]
        reward = paper_reward(action, strength, attack[row])
        paper.learn(features[row], action, reward, uncertainty[row])


def test_rewards_follow_the_papers_table():
    action, strength = np.repeat([0, 1, 2], 2).astype(np.uint8), np.repeat([0.0, 0.25, 1.0], 2)
    earned = rewards(Verdicts(action, strength, np.zeros(6)), np.array([False, True] * 3))
    assert earned.tolist() == [0.5, -5.0, -0.25, 0.375, -1.0, 1.5]


@pytest.mark.parametrize("decay", [0.001, 0.05, 0.999])
def test_moving_averages_equal_the_recurrence(decay):
    values, expected = np.random.default_rng(0).normal(size=5000), [3.0]
    for value in values:
        expected.append(expected[-1] + decay * (value - expected[-1]))
    assert_allclose(moving_averages(3.0, values, decay), expected[1:], atol=1e-10)


@pytest.mark.parametrize("batch", [1, 37, 3000])
def test_threshold_is_the_papers_loop_at_any_batch_size(batch):
    detector, paper, actions = Threshold(D), PaperThreshold(), set()
    for features, _ in drifting_stream(1).batches(batch):
        verdicts = detector.decide(features)
        assert_same_verdicts(verdicts, [paper.decide(x) for x in features])
        actions.update(verdicts.action.tolist())
    assert actions == {ALLOW, RATE_LIMIT, BLOCK}


@pytest.mark.parametrize("dimension", [2, 8, 40, 128])
def test_threshold_stops_a_like_share_of_plain_noise_at_any_dimension(dimension):
    noise = np.random.default_rng(0).normal(size=(4000, dimension))
    assert 0.2 < (Threshold(dimension).decide(noise).action != ALLOW).mean() < 0.45


@pytest.mark.parametrize(("batch", "intercept"), [(1, True), (1, False), (37, True)])
def test_linucb_follows_equations_2_to_5(batch, intercept):
    detector, paper = LinUcb(D, intercept=intercept), PaperLinUcb(intercept)
    for features, attack in gaussian_stream(1500, 2).batches(batch):
        expected, verdicts = [paper.decide(x) for x in features], detector.decide(features)
        assert_same_verdicts(verdicts, expected)
        detector.learn(features, verdicts, attack)
        for x, (action, strength, _), label in zip(features, expected, attack, strict=True):
            paper.learn(x, action, paper_reward(action, strength, label))
    assert_same_posteriors(detector, paper)
    assert all(b.any() for b in paper.b)


@pytest.mark.parametrize("kind", [Hats, FederatedHats])
@pytest.mark.parametrize(
    ("batch", "labelled", "intercept"),
    [(1, 1, True), (1, 1, False), (37, 1, True), (256, 3, True), (1500, 1, True)],
)
def test_hats_follows_its_equations_through_drift_alarms(kind, batch, labelled, intercept):
    detector, paper = kind(D, seed=3, intercept=intercept), PaperHats(3, intercept)
    for features, attack in drifting_stream(3).batches(batch):
        step_both(detector, paper, features, attack, slice(None, None, labelled))
        assert detector.drift_alarms == len(paper.betas_after_alarms)
    assert detector.drift_alarms >= 3
    assert_same_posteriors(detector, paper)
    close(detector.save()["beta"], [paper.beta])


def test_beta_stops_at_its_ceiling_and_returns_to_its_floor():
    detector, paper = Hats(D, seed=4), PaperHats(4)
    features, attack = np.random.default_rng(4).normal(size=(3000, D)), np.zeros(3000, bool)
    step_both(detector, paper, features[:100] * np.arange(100)[:, None] * 5, attack[:100])
    assert max(paper.betas_after_alarms) == 2.0
    close(detector.save()["beta"], [paper.beta])
    detector.learn(features / 10, detector.decide(features / 10), attack)
    assert detector.save()["beta"][0] == pytest.approx(0.6, abs=0.01)


def test_the_alarm_is_quiet_on_steady_traffic_and_names_the_rows_after_a_shift():
    features = np.random.default_rng(5).normal(size=(2000, D))
    features[1500:] += 3.0
    alarm, paper, moments = DriftAlarm(D), PaperPageHinkley(), PaperMoments()
    alarm.see(features)
    rows = alarm.alarms_after(features, np.full(2000, 0.5)).tolist()
    assert rows == [n for n, x in enumerate(features) if paper.alarms(moments.z_length(x), 0.5)]
    assert 1500 < rows[0] < 1530
    assert alarm.count == len(rows)


def test_drawing_the_score_equals_drawing_theta_in_distribution():
    detector, draws = Hats(D, seed=6), 100_000
    for features, attack in gaussian_stream(40, 6).batches(1):
        detector.learn(features, detector.decide(features), attack)
    state, flow, random = detector.save(), np.full(D, 1.5), np.random.default_rng(7)
    thetas = [
        random.multivariate_normal(
            np.linalg.solve(A, b), state["beta"][0] * 0.8 * np.linalg.inv(A), draws
        )
        for A, b in zip(state["A"], state["b"], strict=True)
    ]
    scores = np.array(thetas) @ np.append(flow, 1.0)  # 16, 23
    action = scores.argmax(axis=0)

    verdicts = detector.decide(np.tile(flow, (draws, 1)))
    shares = np.bincount(action) / draws
    assert shares.min() > 0.05
    assert_allclose(np.bincount(verdicts.action) / draws, shares, atol=0.01)
    quantiles = [0.05, 0.25, 0.5, 0.75, 0.95]
    assert_allclose(
        np.quantile(verdicts.strength[verdicts.action == RATE_LIMIT], quantiles),
        [sigmoid(s) for s in np.quantile(scores[RATE_LIMIT, action == RATE_LIMIT], quantiles)],
        atol=0.015,
    )


def test_fhats_mixes_by_equations_30_and_31_and_carries_on():
    nodes, papers = [FederatedHats(D, seed) for seed in (0, 1)], [PaperHats(0), PaperHats(1)]
    streams, offsets, weights = [gaussian_stream(1000, s) for s in (8, 9)], np.zeros((2, D)), []
    for batches in zip(*(stream.batches(100) for stream in streams), strict=True):
        for node, paper, batch in zip(nodes, papers, batches, strict=True):
            step_both(node, paper, *batch)
        summaries = [node.export() for node in nodes]
        for i, (node, paper) in enumerate(zip(nodes, papers, strict=True)):
            own, peer = summaries[i], summaries[1 - i]
            close(own["A"], paper.A)
            close(own["b"], paper.b)
            close(own["group_mean"], paper.moments.mean + offsets[i])
            node.merge("peer", peer)
            offsets[i] = 0.98 * ((own["group_mean"] + peer["group_mean"]) / 2 - paper.moments.mean)
            w = 0.1 + (0.6 - 0.1) * math.exp(-np.linalg.norm(offsets[i]) / 0.5)
            paper.A = [(1 - w) * paper.A[a] + w * peer["A"][a].astype(float) for a in range(3)]
            paper.b = [(1 - w) * paper.b[a] + w * peer["b"][a].astype(float) for a in range(3)]
            assert_same_posteriors(node, paper)
            weights.append(w)
    assert max(weights) - min(weights) > 0.05


@pytest.mark.parametrize(("replies_lost", "tolerance"), [(0.0, 0.1), (0.3, 0.3)])
def test_gossip_finds_the_group_mean(replies_lost, tolerance):
    random = np.random.default_rng(10)
    means, nodes = random.normal(size=(8, D)), [FederatedHats(D) for _ in range(8)]
    for node, mean in zip(nodes, means, strict=True):
        node.decide(np.tile(mean, (2000, 1)))
    for _ in range(400):
        caller, called = (nodes[i] for i in random.choice(8, 2, replace=False))
        call, reply = caller.export(), called.export()
        called.merge("caller", call)
        if random.random() >= replies_lost:
            caller.merge("called", reply)
    errors = np.array([node.export()["group_mean"] for node in nodes]) - means.mean(axis=0)
    assert np.linalg.norm(errors) < tolerance * np.linalg.norm(means - means.mean(axis=0))


def test_without_an_intercept_a_and_b_take_the_papers_864_bytes():
    summary = FederatedHats(D, intercept=False).export()
    assert summary["A"].nbytes + summary["b"].nbytes == 864
    assert {array.dtype for array in summary.values()} == {np.dtype(np.float32)}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda A: -A,
        lambda A: A * 1e-20,
        lambda A: A + 2 * (1 - np.eye(D + 1, dtype=A.dtype)),
        lambda A: A + np.eye(D + 1, k=1, dtype=A.dtype) / 10,
        lambda A: A * 1e38,
    ],
    ids=["negative", "tiny", "indefinite", "asymmetric", "huge"],
)
def test_an_impossible_a_is_refused(spoil):
    node, linucb = FederatedHats(D), LinUcb(D)
    before = node.save()
    for take, arrays in [
        (lambda summary: node.merge("peer", summary), node.export()),
        (node.load, node.save()),
        (linucb.load, linucb.save()),
    ]:
        with pytest.raises(InputError, match=r"^A "):
            take({**arrays, "A": spoil(arrays["A"])})
    np.testing.assert_equal(node.save(), before)


@pytest.mark.parametrize(
    "name", ["beta", "random", "drift.variance", "drift.earlier_variance", "drift.counts"]
)
def test_a_state_that_is_out_of_range_is_refused_whole(name):
    donor, detector = FederatedHats(D, seed=1), FederatedHats(D, seed=2)
    for features, attack in gaussian_stream(500, 11).batches(100):
        donor.learn(features, donor.decide(features), attack)
    state, before = donor.save(), detector.save()
    state[name][...] = 0 if name == "random" else -1
    with pytest.raises(InputError, match=name):
        detector.load(state)
    np.testing.assert_equal(detector.save(), before)
