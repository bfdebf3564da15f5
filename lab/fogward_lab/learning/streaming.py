"""A gateway's streaming detectors, trained on a table and then frozen.

What they start from is built from the table, as `fogward prior` builds a node's prior.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.bandits.fhats import FederatedHats
from fogward_core.detectors.bandits.hats import Hats
from fogward_core.detectors.bandits.linucb import LinUcb
from fogward_core.detectors.bandits.threshold import Threshold
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.fedavg.detector import MODELS, FedAvgDetector
from fogward_core.detectors.fedavg.local_training import with_rehearsal
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.detectors.pooled.class_sums import class_sums, posterior_mean
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.protocols import AveragesParameters, Detector
from fogward_core.detectors.registry import POOLED, make_detector
from fogward_core.jobs import catch_up
from fogward_core.models.model_file import ModelFile
from fogward_core.models.priors import read_prior
from fogward_lab.datasets.table import Table
from fogward_lab.learning.protocol import Learner, Lesson, Preprocessor

BATCH = 64
BANDIT_ROWS, MAX_PASSES = 50_000, 10  # a bandit passes over a small table repeatedly

# These explore, so their action may be an experiment, and learn only of the action taken.
BANDITS = LinUcb.name, Hats.name, FederatedHats.name
# These adapt to whatever they are shown, with no label.
UNSUPERVISED = (Threshold.name,)

MAX_PRIOR_ROWS = 20_000  # more would not change the sums, and rounding would outweigh the ridge
HINGE_STEPS, HINGE_BATCH, MAX_EPOCHS = 4000, 200, 100
REWEIGHTINGS = 12
ROWS_PER_ROUND, MIN_ROUNDS, MAX_ROUNDS = 50, 10, 300  # a round draws 6,400 rows
ROUNDS_BETWEEN_TESTS = 10


class StreamingLearner(Learner):
    """A learner that streams a table through one of a gateway's detectors.

    On a gateway's features it starts as a node does: from the starter prior, with no scaling.
    """

    binary_only = True

    def __init__(self, name: str) -> None:
        self.name = name
        self._prior: Tensors = {}

    def prepare(self, training: Table, seed: int) -> Preprocessor:
        if training.feature_version is not None:
            self.recipe = replace(self.recipe, scaling="none")
        preprocessing = super().prepare(training, seed)
        if training.feature_version is not None and not preprocessing.steps:
            self._prior = read_prior("starter")
        return preprocessing

    def learn(self, lesson: Lesson) -> None:
        made, as_on_a_node = (self.name, lesson.features.shape[1], lesson.seed), bool(self._prior)
        if self.name in MODELS:
            untrained = FedAvgDetector(*made, self._prior or None)
            self._prior = self._prior | {self.name: trained_parameters(untrained, lesson)}
        elif self.name in POOLED and not as_on_a_node:
            self._prior = pooled_prior(lesson, POOLED[self.name])
        self.detector = make_detector(*made, self._prior or None)
        if as_on_a_node or not self._prior:  # otherwise the prior holds all that the rows teach
            _stream(self.detector, lesson)
        self._state = self.detector.save()

    def probabilities(self, features: Array) -> Floats:
        return frozen_probabilities(self.detector, self._state, features)

    def size_bytes(self) -> int:
        return sum(each.nbytes for each in (*self._state.values(), *self._prior.values()))

    def export(self) -> ModelFile:
        return replace(self._without_model(), state=self._state, prior=self._prior)


def frozen_probabilities(detector: Detector, state: Tensors, features: Array) -> Floats:
    """The detector's probabilities. One that adapts to what it sees is then put back."""
    verdicts = detector.decide(features.astype(float))
    if detector.name in UNSUPERVISED:
        detector.load(state)
    return probabilities_of(detector.name, verdicts)


def probabilities_of(detector: str, verdicts: Verdicts) -> Floats:
    """The score squeezed into [0, 1], and over a half where the detector stops the flow."""
    # A bandit's score is the gain that it expects from stopping the flow.
    stops = verdicts.score > 0 if detector in BANDITS else verdicts.action > 0
    attack = (stops + 0.5 + np.arctan(verdicts.score) / np.pi) / 2
    return np.column_stack([1 - attack, attack])


def _stream(detector: Detector, lesson: Lesson) -> None:
    """Feeds the rows in random order, with each batch's labels after its verdicts."""
    random, count = np.random.default_rng(lesson.seed), len(lesson.targets)
    passes = min(ceil(BANDIT_ROWS / count), MAX_PASSES) if detector.name in BANDITS else 1
    order = np.concatenate([random.permutation(count) for _ in range(passes)])
    for start in range(0, len(order), BATCH):
        rows = order[start : start + BATCH]
        features = lesson.features[rows].astype(float)
        detector.learn(features, detector.decide(features), lesson.targets[rows] > 0)
        if not isinstance(detector, AveragesParameters):  # that is trained, and only stores labels
            catch_up(detector)
            lesson.progress(start / len(order))


def pooled_prior(lesson: Lesson, detector: type[Pooled] = Pooled) -> Tensors:
    """A prior for `pooled`, whose hinges are the hidden layer of a small trained network.

    Random hinges lose several points.
    """
    # Only now, as a simulated fleet does without scikit-learn.
    from sklearn.neural_network import MLPClassifier

    from fogward_lab.learning.classical import fit_estimator

    rows = np.random.default_rng(lesson.seed).permutation(len(lesson.targets))[:MAX_PRIOR_ROWS]
    features, attack = lesson.features[rows].astype(float), lesson.targets[rows] > 0
    network = MLPClassifier(
        (detector.map_type.hinges_for(features.shape[1]),),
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
        sums = class_sums(mapped, attack, weights)
        belief = mapped @ posterior_mean(sums, hinges.width, detector.ridge)
        weights = (weights + np.where(attack, belief < 1, belief > 0)) / 2
    sums = class_sums(mapped, attack, weights)
    return {**hinges.save(), "sums": sums.astype(np.float32)}


def trained_parameters(detector: FedAvgDetector, lesson: Lesson) -> Array:
    """The best parameters from rounds of a node's own training, on the whole table."""
    model, parameters = detector.model, detector.starter
    features = lesson.features[:, : detector.dimension]
    rows = LabelledRows(features, lesson.targets > 0, np.ones(len(lesson.targets)))
    if len((rehearsed := detector.local_training().rehearsed).weight):
        rows = with_rehearsal(rows, rehearsed)
    rounds = int(np.clip(len(lesson.targets) // ROWS_PER_ROUND, MIN_ROUNDS, MAX_ROUNDS))
    random, best, best_right = np.random.default_rng(lesson.seed), parameters, -1
    for done in range(1, rounds + 1):
        parameters = model.train(parameters, rows, random)
        if done % ROUNDS_BETWEEN_TESTS == 0 or done == rounds:
            margins = model.margins(parameters[None], lesson.validation_features)[0]
            stops = margins > model.limit_from
            if (right := int((stops == lesson.validation_targets).sum())) >= best_right:
                best, best_right = parameters, right
        lesson.progress(done / rounds)
    return best
