"""What a streaming detector starts from, built from a table as `fogward prior` builds a node's."""

import numpy as np
from sklearn.neural_network import MLPClassifier

from fogward_core.arrays import Array, Tensors
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.fedavg.detector import Averaged
from fogward_core.detectors.fedavg.local_training import mixed
from fogward_core.detectors.labelled_rows import Rows
from fogward_core.detectors.pooled.class_sums import class_sums, posterior_mean
from fogward_core.detectors.pooled.detector import RIDGE
from fogward_lab.learning.classical import fit_estimator
from fogward_lab.learning.protocol import Lesson

MAX_PRIOR_ROWS = (
    20_000  # more would not change the sums, and their rounding would outweigh the ridge
)
HINGE_STEPS, HINGE_BATCH, MAX_EPOCHS = 4000, 200, 100
REWEIGHTINGS = 12
ROWS_PER_ROUND, MIN_ROUNDS, MAX_ROUNDS = 50, 10, 300  # a round draws 6,400 rows
ROUNDS_BETWEEN_TESTS = 10


def pooled_prior(lesson: Lesson) -> Tensors:
    """A prior for `pooled`, whose hinges are the hidden layer of a small trained network.

    Random hinges lose several points.
    """
    rows = np.random.default_rng(lesson.seed).permutation(len(lesson.targets))[:MAX_PRIOR_ROWS]
    features, attack = lesson.features[rows].astype(float), lesson.targets[rows] > 0
    network = MLPClassifier(
        (FeatureMap.hinges_for(features.shape[1]),),
        learning_rate_init=0.01,
        batch_size=min(HINGE_BATCH, len(rows)),
        max_iter=min(HINGE_STEPS * HINGE_BATCH // len(rows), MAX_EPOCHS),
        random_state=lesson.seed,
    )
    fit_estimator(network, features, attack)
    hinges = FeatureMap(network.coefs_[0], network.intercepts_[0])
    mapped, weights = hinges(features), np.ones(len(rows))
    for _ in range(REWEIGHTINGS):
        # Least squares would pull back a belief that lies beyond its target, at the others' cost.
        belief = mapped @ posterior_mean(class_sums(mapped, attack, weights), hinges.width, RIDGE)
        weights = (weights + np.where(attack, belief < 1, belief > 0)) / 2
    sums = class_sums(mapped, attack, weights)
    return {**hinges.save(), "sums": sums.astype(np.float32)}


def trained_parameters(detector: Averaged, lesson: Lesson) -> Array:
    """The best parameters from rounds of a node's own training, on the whole table."""
    model, parameters = detector.model, detector.starter
    rows = Rows(lesson.features, lesson.targets > 0, np.ones(len(lesson.targets)))
    if len((rehearsed := detector.local_training().rehearsed).weight):
        rows = mixed(rows, rehearsed)
    rounds = int(np.clip(len(lesson.targets) // ROWS_PER_ROUND, MIN_ROUNDS, MAX_ROUNDS))
    random, best, best_right = np.random.default_rng(lesson.seed), parameters, -1
    for done in range(1, rounds + 1):
        parameters = model.train(parameters, rows, random)
        if done % ROUNDS_BETWEEN_TESTS == 0 or done == rounds:
            stops = (
                model.margins(parameters[None], lesson.validation_features)[0] > model.limit_from
            )
            if (right := int((stops == lesson.validation_targets).sum())) >= best_right:
                best, best_right = parameters, right
        lesson.progress(done / rounds)
    return best
