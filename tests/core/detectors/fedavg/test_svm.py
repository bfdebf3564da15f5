import numpy as np
import pytest

from fogward_core.detectors.fedavg.svm import FOURIER_FEATURES, GAMMA, Svm
from fogward_core.detectors.labelled_rows import LabelledRows

DIMENSION = 5
REACH = GAMMA**-0.5  # the distance at which the kernel has fallen to 1/e


@pytest.fixture
def case():
    random, svm = np.random.default_rng(0), Svm(DIMENSION)
    parameters = random.normal(0, 2, svm.untrained().shape)
    return svm, parameters, random.normal(0, REACH, (30, DIMENSION)), random.random(30) < 0.5


def test_the_waves_approximate_the_rbf_kernel():
    points = np.random.default_rng(0).normal(0, REACH / 3, (100, DIMENSION))
    kernel = np.exp(-GAMMA * ((points[:, None] - points) ** 2).sum(axis=-1))
    waves = Svm(DIMENSION).mapped(points)[:, 1:]
    assert kernel.min() < 0.05
    assert np.sqrt(np.mean((waves @ waves.T - kernel) ** 2)) < 2 / np.sqrt(FOURIER_FEATURES)


def test_every_node_draws_the_same_waves(case):
    svm, _, features, _ = case
    np.testing.assert_array_equal(svm.mapped(features), Svm(DIMENSION).mapped(features))


def test_the_gradient_is_that_of_the_hinge_loss(case):
    svm, parameters, features, attack = case

    def losses(models):
        return np.maximum(1 - np.where(attack, 1, -1) * svm.margins(models, features), 0)

    assert 0 < np.count_nonzero(losses(parameters[None])) < len(attack)
    steps = 1e-6 * np.eye(len(parameters))
    numeric = (losses(parameters + steps) - losses(parameters - steps)).sum(axis=1) / 2e-6
    found = svm.clipped_gradient(parameters, features, attack, max_norm=1e9)
    np.testing.assert_allclose(found, numeric, atol=1e-6)


def test_each_rows_gradient_is_clipped_by_itself(case):
    svm, parameters, features, attack = case
    each = np.array(
        [svm.clipped_gradient(parameters, features[[i]], attack[[i]], 1e9) for i in range(30)]
    )
    norms = np.abs(each).sum(axis=1)
    most = np.median(norms[norms > 0])
    meant = sum(row * most / max(norm, most) for row, norm in zip(each, norms, strict=True))
    found = svm.clipped_gradient(parameters, features, attack, most)
    np.testing.assert_allclose(found, meant, atol=1e-5)


def test_it_learns_a_ring_that_no_line_separates():
    random, svm = np.random.default_rng(0), Svm(2)

    def ring(count):
        """Attacks lie between a benign core and a benign rim."""
        band, angle = random.integers(0, 3, count), random.uniform(0, 2 * np.pi, count)
        radius = REACH * (1.5 * band + random.uniform(0, 0.3, count))
        return radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1), band == 1

    start = svm.untrained()
    trained = svm.train(start, LabelledRows(*ring(600), np.ones(600)), random)
    features, attack = ring(1000)
    assert ((svm.margins(trained[None], features)[0] > 0) == attack).mean() > 0.95
    assert trained.dtype == np.float32 and not start.any()
