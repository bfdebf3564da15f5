"""The papers' classical baselines, and gradient boosting, at scikit-learn's settings."""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.extmath import softmax

from fogward_core.arrays import Array, Floats
from fogward_core.errors import InputError
from fogward_lab.learning.protocol import Learner, Lesson

MAX_KERNEL_ROWS = 20_000  # its time grows with their square

_INTERRUPTED = "Training interrupted by user."


def _boosting(seed: int) -> Any:
    # Without the L2 term, the leaves of a rare class grow without bound and training diverges.
    return HistGradientBoostingClassifier(
        l2_regularization=1.0, early_stopping=False, random_state=seed
    )


def _voting(seed: int) -> Any:
    voters = "decision-tree", "random-forest", "extra-trees"
    members = [(name, ESTIMATORS[name](seed)) for name in voters]
    return VotingClassifier(members, voting="soft", flatten_transform=False)


ESTIMATORS: dict[str, Callable[[int], Any]] = {
    "boosting": _boosting,
    "decision-tree": lambda seed: DecisionTreeClassifier(random_state=seed),
    "random-forest": lambda seed: RandomForestClassifier(random_state=seed),
    "extra-trees": lambda seed: ExtraTreesClassifier(random_state=seed),
    "knn": lambda seed: KNeighborsClassifier(),
    "naive-bayes": lambda seed: GaussianNB(),
    "kernel-svm": lambda seed: SVC(random_state=seed),
    "voting": _voting,
    "logistic-regression": lambda seed: LogisticRegression(max_iter=1000),
    "mlp": lambda seed: MLPClassifier((128, 64), random_state=seed),
}


class ClassicalLearner(Learner):
    """A learner around one of the scikit-learn classifiers in ESTIMATORS."""

    def __init__(self, name: str) -> None:
        self.name = name

    def learn(self, lesson: Lesson) -> None:
        self.estimator = ESTIMATORS[self.name](lesson.seed)
        fit_estimator(self.estimator, lesson.features, lesson.targets)

    def probabilities(self, features: Array) -> Floats:
        return np.asarray(self.estimator.predict_proba(features), float)

    def require_ability(self, multiclass: bool = False, saving: bool = False) -> None:
        if saving and self.name in ("knn", "kernel-svm"):
            raise InputError(f"{self.name} cannot be saved, as its model consists of training rows")

    def graph(self) -> bytes:
        from fogward_lab.learning.conversion import graph_of  # onnx is slow to load

        self.require_ability(saving=True)
        return graph_of(self.estimator)

    def size_bytes(self) -> int:
        return len(pickle.dumps(self.estimator))  # only measured: never written, never read


class KernelSvmLearner(ClassicalLearner):
    """The kernel SVM, which trains on a sample of a large table and gives only margins."""

    def learn(self, lesson: Lesson) -> None:
        drawn = np.random.default_rng(lesson.seed).permutation(len(lesson.targets))
        one_of_each = np.unique(lesson.targets, return_index=True)[1]
        rows = np.union1d(drawn[:MAX_KERNEL_ROWS], one_of_each)
        super().learn(replace(lesson, features=lesson.features[rows], targets=lesson.targets[rows]))

    def probabilities(self, features: Array) -> Floats:
        # Calibrating its margins would cost five more trainings, and change no ranking.
        margins = self.estimator.decision_function(features)
        both = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        return np.asarray(softmax(both), float)


def fit_estimator(estimator: Any, features: Array, targets: Array) -> None:
    """Fits a scikit-learn estimator without warnings, and lets Ctrl-C stop it.

    Its network swallows Ctrl-C and only warns, which would pass a half-trained one as done.
    """
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("error", _INTERRUPTED, UserWarning)
        try:
            estimator.fit(features, targets)
        except UserWarning as warning:
            if str(warning) == _INTERRUPTED:
                raise KeyboardInterrupt from None
            raise
