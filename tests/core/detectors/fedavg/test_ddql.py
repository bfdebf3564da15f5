import numpy as np
import pytest

from benchmarks.overestimation import Case, overestimate
from fogward_core.detectors.fedavg.ddql import REWARDS, Ddql
from fogward_core.detectors.fedavg.q_network import ACTIONS, QNetwork
from fogward_core.detectors.labelled_rows import LabelledRows

DIMENSION, ROWS = 3, 6


@pytest.fixture
def case():
    """In float64, and with biases that are not zero."""
    random, network = np.random.default_rng(0), QNetwork(DIMENSION)
    parameters = network.initial() + random.normal(0, 0.05, network.initial().shape)
    states, targets = (random.normal(size=(ROWS, width)) for width in (DIMENSION, ACTIONS))
    return network, parameters, states, targets


def test_the_gradient_agrees_with_finite_differences_in_every_parameter(case):
    network, parameters, states, targets = case

    def loss(index, step):
        moved = parameters.copy()
        moved[index] += step
        return ((network.values(moved, states) - targets) ** 2).sum() / 2

    numeric = [(loss(i, 1e-6) - loss(i, -1e-6)) / 2e-6 for i in range(len(parameters))]
    assert np.count_nonzero(numeric) > len(numeric) / 3
    np.testing.assert_allclose(network.gradient(parameters, states, targets), numeric, atol=1e-6)


def test_clipping_agrees_with_a_loop_over_the_rows(case):
    network, parameters, states, targets = case
    each = [network.gradient(parameters, states[[i]], targets[[i]]) for i in range(ROWS)]
    most = np.median([np.abs(row).sum() for row in each])  # so that half of them are clipped
    meant = sum(row * min(1, most / np.abs(row).sum()) for row in each)
    found = network.gradient(parameters, states, targets, most)
    np.testing.assert_allclose(found, meant, atol=1e-12)


def test_one_label_moves_the_clipped_gradient_by_the_bound_at_most(case):
    _, parameters, states, _ = case
    model, attack = Ddql(DIMENSION), np.arange(ROWS) % 2 == 0
    states[0] = 1e30
    whole, without = (
        model.clipped_gradient(parameters.astype(np.float32), states[i:], attack[i:], max_norm=0.5)
        for i in (0, 1)
    )
    assert np.abs(whole - without).sum() == pytest.approx(0.5)


@pytest.mark.parametrize("discount", [0.0, 0.3])
def test_values_approach_the_reward_plus_the_discounted_future(discount):
    random, model = np.random.default_rng(0), Ddql(DIMENSION, discount, steps=1000)
    attack = np.arange(400) % 2 == 0
    states = random.normal(np.where(attack, 1, -1)[:, None], 0.1, (400, DIMENSION))
    trained = model.train(model.untrained(), LabelledRows(states, attack, np.ones(400)), random)
    rewards = REWARDS[attack.astype(int)]
    meant = rewards + discount * rewards.max(axis=1).mean() / (1 - discount)
    assert np.abs(model.network.values(trained, states) - meant).mean() < 0.15
    assert ((model.margins(trained[None], states)[0] > model.limit_from) == attack).all()


def test_double_learning_overestimates_less_than_plain_on_noisy_labels():
    noisy = Case(discount=0.9, steps=200, labels=2000)
    plain, double = (
        np.array([overestimate(noisy, each, seed) for seed in range(5)]) for each in (False, True)
    )
    assert (double < plain).all()
    assert abs(double.mean()) < plain.mean()


def test_without_a_discount_the_two_are_the_same():
    myopic = Case(discount=0.0, steps=20, labels=100)
    assert overestimate(myopic, True, 0) == overestimate(myopic, False, 0)
