"""Ordinary models that are given all of a fleet's labels, to show what sharing could reach."""

from collections.abc import Iterator

from sklearn.linear_model import RidgeClassifier

from fogward_core.arrays import Mask
from fogward_lab.experiments.fleet.partitions import FleetData, joined
from fogward_lab.learning.classical import ESTIMATORS


def central_flags(data: FleetData, seed: int) -> Iterator[tuple[str, Mask]]:
    """Each model's name, and which test flows it flags. They take nothing from a prior.

    The test is about half attacks, and as few as one label in twenty is. So both models treat the
    classes as equally common. Boosting does better with its threshold moved than with weights.
    """
    (features, kind), tested = joined(data.nodes), data.test.features
    attack = kind > 0
    yield "ridge", RidgeClassifier(class_weight="balanced").fit(features, attack).predict(tested)
    boosting = ESTIMATORS["boosting"](seed).fit(features, attack)
    yield "boosting", boosting.predict_proba(tested)[:, 1] > attack.mean()
