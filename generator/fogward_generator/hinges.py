"""Fits the hinges of a prior's feature map: the hidden layer of a small network.

Later labels can move only the linear model on top, so the hinges must also suit attacks that the
prior never met. Many training rows are therefore made up: they come from random bursts, or are real
rows with some columns swapped in from others. The network learns to tell benign flows, each attack
and the made-up rows apart, and to reproduce every row that is not benign. The hinges then stay near
zero on benign traffic, and describe everything else.
"""

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.fedavg.q_network import Adam
from fogward_generator.traffic.attacks import BENIGN, RANDOM

STEPS = 10_000
BATCH = 256
SYNTHETIC_ROWS = 64
SWAPPED_SHARE = (0.05, 0.3)
REPRODUCTION_WEIGHT = 0.3
LEARNING_RATE = 0.01

_SYNTHETIC_CLASS = RANDOM + 1
_CLASSES = _SYNTHETIC_CLASS + 1


def fit_hinges(
    features: Floats, kind: Array, weights: Floats, random: np.random.Generator
) -> FeatureMap:
    """Trains the network on weighted rows, and returns its hidden layer as a feature map."""
    dimension, centre = features.shape[1], features.mean(axis=0)
    hinges, outputs = FeatureMap.hinges_for(dimension), _CLASSES + dimension
    slopes, offsets = random.normal(0, 0.5, (dimension, hinges)), np.zeros(hinges)
    top, top_offsets = random.normal(0, hinges**-0.5, (hinges, outputs)), np.zeros(outputs)
    optimisers = [Adam(each) for each in (slopes, offsets, top, top_offsets)]
    batches = random.choice(len(features), (STEPS, BATCH), p=weights / weights.sum())
    for step, rows in enumerate(batches, 1):
        batch, truth = _with_synthetic_rows(features, kind, rows, random)
        hidden = np.maximum((batch - centre) @ slopes + offsets, 0)
        error = _output_error(hidden @ top + top_offsets, batch, truth)
        hidden_error = error @ top.T * (hidden > 0)
        gradients = (
            (batch - centre).T @ hidden_error,
            hidden_error.sum(0),
            hidden.T @ error,
            error.sum(0),
        )
        for adam, gradient in zip(optimisers, gradients, strict=True):
            adam.step(gradient, LEARNING_RATE * (1 - step / STEPS))
    return FeatureMap(slopes, offsets - centre @ slopes)


def _with_synthetic_rows(
    features: Floats, kind: Array, rows: Array, random: np.random.Generator
) -> tuple[Floats, Array]:
    batch, truth = features[rows], kind[rows]
    shape = SYNTHETIC_ROWS, features.shape[1]
    swapped = random.random(shape) < random.uniform(*SWAPPED_SHARE, (SYNTHETIC_ROWS, 1))
    donated = np.take_along_axis(features, random.integers(len(features), size=shape), axis=0)
    batch[:SYNTHETIC_ROWS] = np.where(swapped, donated, batch[:SYNTHETIC_ROWS])
    truth[:SYNTHETIC_ROWS] = _SYNTHETIC_CLASS
    return batch, truth


def _output_error(output: Floats, batch: Floats, truth: Array) -> Floats:
    """The gradient of cross-entropy on the classes, and of squared error on the reproduction."""
    logits, reproduced = np.hsplit(output, [_CLASSES])
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    shares[np.arange(len(batch)), truth] -= 1
    wanted = batch * (truth != BENIGN)[:, None]
    error: Floats = np.hstack([shares, REPRODUCTION_WEIGHT * (reproduced - wanted)]) / len(batch)
    return error
