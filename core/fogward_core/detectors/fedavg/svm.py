"""A support vector machine with an RBF kernel, in a form that can be averaged.

References: "A fog-edge-enabled intrusion detection system for smart grids", section "Proposed
model". Rahimi and Recht (2007), "Random Features for Large-Scale Kernel Machines".
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.detectors.feature_map import MAX_INPUT
from fogward_core.detectors.fedavg.model import draw_rows
from fogward_core.detectors.labelled_rows import LabelledRows

GAMMA = 0.1
FOURIER_FEATURES = 512
L1, L2 = 1e-7, 1e-6
LEARNING_RATE, MOMENTUM = 1.0, 0.9
STEPS, BATCH = 100, 64

_CONSTANT = 0.1  # as large as a few Fourier features: a 1 would make the bias swing at every step


class Svm:
    """A linear SVM on random Fourier features, trained by SGD on the hinge loss.

    Kernel SVMs cannot be averaged. The Fourier features stand in for the kernel, so the model is
    one vector of weights.

    One round of training separates two kinds of flow:

    >>> flows, attack = np.array([[0, 0], [1, 1]], np.float32), np.array([False, True])
    >>> model, rows = Svm(dimension=2), LabelledRows(flows, attack, weight=np.ones(2))
    >>> parameters = model.train(model.untrained(), rows, np.random.default_rng(0))
    >>> (model.margins(parameters[None], flows) > model.limit_from).tolist()
    [[False, True]]
    """

    radius: ClassVar[float] = 30.0
    limit_from: ClassVar[float] = 0.0
    block_from: ClassVar[float] = 1.0

    def __init__(self, dimension: int) -> None:
        # Every node must draw alike, and only this generator's stream is frozen for good.
        random = np.random.RandomState(2)
        slopes = random.normal(0, np.sqrt(2 * GAMMA), (dimension, FOURIER_FEATURES))
        self._slopes = slopes.astype(np.float32)
        self._phases = random.uniform(0, 2 * np.pi, FOURIER_FEATURES).astype(np.float32)

    def untrained(self) -> Array:
        return np.zeros(FOURIER_FEATURES + 1, np.float32)

    def mapped(self, features: Array) -> Array:
        """A constant, then features whose dot product approaches exp(-GAMMA·‖x - y‖²)."""
        inputs = features[:, : len(self._slopes)].clip(-MAX_INPUT, MAX_INPUT).astype(np.float32)
        angles = inputs @ self._slopes + self._phases
        mapped = np.full((len(features), FOURIER_FEATURES + 1), _CONSTANT, np.float32)
        np.multiply(np.cos(angles), (2 / FOURIER_FEATURES) ** 0.5, out=mapped[:, 1:])
        return mapped

    def margins(self, models: Array, features: Array) -> Array:
        return np.asarray(models @ self.mapped(features).T)

    def train(
        self,
        parameters: Array,
        rows: LabelledRows,
        random: np.random.Generator,
        proximal: float = 0.0,
    ) -> Array:
        weights, velocity = parameters.copy(), np.zeros_like(parameters)
        drawn, batches = np.unique(draw_rows(rows, (STEPS, BATCH), random), return_inverse=True)
        signed = self._signed(rows.features[drawn], rows.attack[drawn])
        for step, batch in enumerate(batches):
            chosen = signed[batch]
            gradient = -chosen[chosen @ weights < 1].sum(axis=0) / BATCH  # of the hinge loss
            if proximal:
                gradient += proximal * (weights - parameters)
            velocity = MOMENTUM * velocity + gradient + L1 * np.sign(weights) + L2 * weights
            weights -= LEARNING_RATE * (1 - step / STEPS) * velocity
        return weights

    def clipped_gradient(
        self, parameters: Array, features: Array, attack: Mask, max_norm: float
    ) -> Array:
        signed = self._signed(features, attack).astype(np.float64)
        shrink = max_norm / np.maximum(np.abs(signed).sum(axis=1), max_norm)
        return np.asarray(-(shrink * (signed @ parameters < 1)) @ signed)

    def _signed(self, features: Array, attack: Mask) -> Array:
        return self.mapped(features) * np.where(attack, 1, -1).astype(np.float32)[:, None]
