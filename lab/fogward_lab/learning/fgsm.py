"""The fast gradient sign method (Goodfellow, Shlens and Szegedy, 2015), on the numeric inputs."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fogward_core.arrays import Array, Floats, Ints
from fogward_lab.datasets.table import Table
from fogward_lab.deep.learner import DeepLearner
from fogward_lab.deep.training import as_tensor
from fogward_lab.learning.classes import targets

STRENGTHS = 0.01, 0.05, 0.1


def fgsm_accuracies(
    learner: DeepLearner,
    test: Table,
    strengths: tuple[float, ...] = STRENGTHS,
    unit: Array | float = 1.0,
) -> dict[float, float]:
    """The accuracy at each strength, in `unit`s of each preprocessed column."""
    features, wanted = learner.preprocessing(test), targets(test, learner.classes)
    signs = gradient_signs(learner, features, wanted.clip(0))
    bounded = learner.recipe.scaling in ("log", "min-max") and learner.recipe.pca is None
    accuracies = {}
    for strength in strengths:
        moved = features + strength * unit * signs
        # Preprocessing clips, so no flow can reach the network from outside this range.
        verdicts = learner.probabilities(moved.clip(0, 1) if bounded else moved).argmax(axis=1)
        accuracies[strength] = float(np.mean(verdicts == wanted))
    return accuracies


def gradient_signs(learner: DeepLearner, features: Array, wanted: Ints) -> Floats:
    """Which way each number must move to raise the loss. Zero for the one-hot columns."""
    signs = np.zeros(features.shape)
    numbers = list(learner.layout.numbers.values())
    with learner.running():
        for start in range(0, len(features), 256):
            part = slice(start, start + 256)
            rows = as_tensor(features[part]).requires_grad_()
            # In single precision a sure verdict's loss rounds to zero, and hides its gradient.
            loss = cross_entropy(learner.network(rows).double(), torch.tensor(wanted[part]))
            signs[part, numbers] = torch.autograd.grad(loss, rows)[0][:, numbers].sign().numpy()
    return signs
