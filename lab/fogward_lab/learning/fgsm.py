"""The fast gradient sign method, which moves each number a step against the model.

Goodfellow, Shlens and Szegedy, "Explaining and harnessing adversarial examples" (2015). A model
that flags values above 0.5 now errs on the first row, but not on the second:

>>> rows, signs = np.array([[0.45], [0.9]]), np.array([[1], [-1]])
>>> perturbed(rows, signs, 0.1).round(2).tolist()
[[0.55], [0.8]]
"""

import numpy as np

from fogward_core.arrays import Array
from fogward_core.errors import InputError
from fogward_lab.datasets.table import Table
from fogward_lab.learning.classes import targets
from fogward_lab.learning.protocol import Differentiable, Learner

STRENGTHS = 0.01, 0.05, 0.1


def fgsm_accuracies(
    learner: Learner,
    test: Table,
    strengths: tuple[float, ...] = STRENGTHS,
    unit: Array | float = 1.0,
) -> dict[float, float]:
    """The accuracy at each strength, in `unit`s of each preprocessed column."""
    if not isinstance(learner, Differentiable):
        raise InputError(f"{learner.name} has no gradients")
    features, wanted = learner.preprocessing(test), targets(test, learner.classes)
    signs = learner.gradient_signs(features, wanted.clip(0))
    bounded = learner.recipe.scaling in ("log", "min-max") and learner.recipe.pca is None
    accuracies = {}
    for strength in strengths:
        moved = perturbed(features, signs, strength * unit)
        # Preprocessing clips, so no flow can reach the network from outside this range.
        verdicts = learner.probabilities(moved.clip(0, 1) if bounded else moved).argmax(axis=1)
        accuracies[strength] = float(np.mean(verdicts == wanted))
    return accuracies


def perturbed(features: Array, gradient_signs: Array, step: Array | float) -> Array:
    """The paper's x + ε sign(∇x J)."""
    return features + step * gradient_signs
