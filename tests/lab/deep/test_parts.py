"""The training loop and the hybrid's parts, on numbers that can be checked by eye."""

import numpy as np
import pytest

from fogward_lab.learning.protocol import Lesson, no_progress

torch = pytest.importorskip("torch")

from fogward_lab.deep import hybrid_features, training  # noqa: E402
from fogward_lab.deep.dbn import Rbm  # noqa: E402
from fogward_lab.deep.hybrid import MeanEnsemble  # noqa: E402
from fogward_lab.deep.maxout import DeepMaxout, refine  # noqa: E402
from fogward_lab.deep.swarms.bmujfo import bmujfo  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def lesson(features, targets, validation_targets):
    return Lesson(features, targets, features, validation_targets, ("a", "b"), 0, no_progress)


@pytest.mark.parametrize(("balance", "share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_merging_equal_rows_and_favouring_hard_ones_biases_nothing(balance, share):
    features, targets = np.ones((100, 1), np.float32), (np.arange(100) < 10).astype(np.int64)
    network = torch.nn.Linear(1, 2)
    taught = Lesson(features, targets, features[:0], targets[:0], ("a", "b"), 0, no_progress)
    training.train(network, taught, training.TrainingSchedule(8, 0.05, balance=balance))
    assert training.probabilities(network, features)[0, 1] == pytest.approx(share, abs=0.02)


def test_the_best_epoch_is_kept_and_not_the_last():
    features = np.linspace(-1, 1, 50, dtype=np.float32)[:, None]
    targets, network = (features[:, 0] > 0).astype(np.int64), torch.nn.Linear(1, 2)
    contrary = lesson(features, targets, 1 - targets)
    history = training.train(network, contrary, training.TrainingSchedule(4, 0.02))
    kept = training.probabilities(network, features).argmax(axis=1) == 1 - targets
    accuracies = [epoch.validation_accuracy for epoch in history]
    assert kept.mean() == max(accuracies) > accuracies[-1]


def test_the_improved_z_score_has_a_floor():
    numbers = np.array([[0, 1, 2, 3, 4], [0, 0, 0, 0, 10], [7, 7, 7, 7, 7]], float).T
    centres, deviations = hybrid_features.improved_z_score(numbers)
    assert centres == pytest.approx([1.2, 3.2, 0])
    assert deviations == pytest.approx([1, 1, 1])  # measured, a tenth of the range, and none


def test_one_cut_tells_less_than_all_bins():
    band = np.array([[10, 0], [0, 20], [10, 0]])
    assert hybrid_features.mutual_information(band) == pytest.approx(1)
    assert hybrid_features.information_gain(band) == pytest.approx(0.3113, abs=1e-4)
    assert hybrid_features.mutual_information(np.array([[3, 6], [1, 2]])) == pytest.approx(0)


@pytest.mark.parametrize("gaussian", [True, False])
def test_an_rbm_learns_to_reconstruct(gaussian):
    patterns = torch.eye(2).repeat_interleave(8, dim=1)
    rows = 4 * patterns - 2 if gaussian else patterns
    machine = Rbm(16, 16, gaussian)
    before = (machine.down(machine(rows)) - rows).square().mean()
    machine.fit(rows, 400)
    assert (machine.down(machine(rows)) - rows).square().mean() < before / 4


def test_the_halves_probabilities_are_averaged():
    same, reversed_ = torch.nn.Identity(), lambda rows: -rows
    flipped = torch.nn.Module()
    flipped.forward = reversed_
    logits = MeanEnsemble(same, same, same, flipped)(torch.tensor([[0.9, 0.1]]).log())
    assert logits.exp()[0].tolist() == pytest.approx([1.9 / 3, 1.1 / 3])


def test_refining_leaves_the_network_at_the_lowest_loss_found():
    features = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    targets, network = (features[:, 0] > 0).astype(np.int64), DeepMaxout(3, (8,), 2)

    def loss():
        return -np.log(training.probabilities(network, features)[range(200), targets]).mean()

    before = loss()
    history = refine(network, features, targets, bmujfo, 10, 0)
    assert loss() == pytest.approx(history[-1], abs=1e-5)
    assert history[-1] < history[0] <= before + 1e-6
