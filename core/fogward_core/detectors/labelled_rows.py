"""A detector's latest labelled rows, in a fixed number of bytes."""

from functools import cache
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.teachers import Teacher
from fogward_core.detectors.bounds import require_within
from fogward_core.detectors.feature_map import MAX_INPUT
from fogward_core.features.scaling import DIMENSION_BY_VERSION

# How far a flow's features may lie from an attack label's, for that label to speak of the flow.
MAX_LABEL_DISTANCE = 1.25

_NOTHING = 0.05  # of a feature, with room for a mean of many labels
_RINGS = 4  # benign, attack, and the same for labels that surprised the model
_ATTACK = np.array([False, True, False, True])[:, None]


def stated(labels: Array) -> Mask:
    """Which features of labelled rows say anything.

    A label that has none of the later features is from before an upgrade, and fits a flow with any.
    """
    known, first = np.ones(labels.shape, bool), DIMENSION_BY_VERSION[1]
    known[:, first:] = (np.abs(labels[:, first:]) > _NOTHING).any(axis=1, keepdims=True)
    return known


def buffer_bytes_for(rows: int, dimension: int) -> int:
    """The size of a `LabelBuffer` that keeps that many rows, whichever rings they fall in."""
    return rows * _RINGS * 2 * dimension


@cache
def _every_float16() -> Array:
    """Each as float32, by its bits. To look one up takes a third of the time of `astype`."""
    with np.errstate(invalid="ignore"):  # some are NaN
        return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


class LabelledRows(NamedTuple):
    """Rows of features, each with its label and its weight."""

    features: Array
    attack: Mask
    weight: Floats


class LabelBuffer:
    """A replay buffer of the latest labelled rows, in four ring buffers.

    Each class has its own ring, and so have the labels of each class that surprised the model,
    which routine labels therefore never push out. Its saved arrays are named "shelf.*".
    """

    def __init__(self, dimension: int, size_bytes: int) -> None:
        shape = _RINGS, max(size_bytes // buffer_bytes_for(1, dimension), 1)
        self._features = np.zeros((*shape, dimension), np.float16)
        self._weight = np.zeros(shape, np.float32)  # 0 in an empty slot
        self._teacher = np.zeros(shape, np.int8)
        self._added = np.zeros(_RINGS, np.int64)

    def add(
        self, features: Floats, attack: Mask, teacher: Teacher, weights: Floats, surprising: Mask
    ) -> None:
        room, rings = self._weight.shape[1], attack + 2 * surprising
        for ring in set(rings.tolist()):
            rows = np.flatnonzero(rings == ring)[-room:]
            slots = ring, (self._added[ring] + np.arange(len(rows))) % room
            self._features[slots] = self._narrow(features[rows])
            self._weight[slots], self._teacher[slots] = weights[rows], teacher
            self._added[ring] += len(rows)

    def remove(self, features: Floats, attack: Mask, teacher: Teacher) -> None:
        """Removes these rows and all equal ones, about which that teacher was as wrong."""
        for label in set(attack.tolist()):
            candidates = (self._teacher == teacher) & (label == _ATTACK) & (self._weight > 0)
            gone = {row.tobytes() for row in self._narrow(features[attack == label])}
            kept = [row.tobytes() not in gone for row in self._features[candidates]]
            self._weight[candidates] *= np.array(kept, bool)

    def rows(self) -> LabelledRows:
        """A copy, in which surprises are as common as they can be."""
        return self._rows(self._weight)

    def fair_sample(self, min_teacher: Teacher) -> LabelledRows:
        """A copy, in which each row also weighs for those that its ring had no room for."""
        stands_for = np.maximum(self._added / self._weight.shape[1], 1)[:, None]
        return self._rows(self._weight * stands_for * (self._teacher >= min_teacher))

    def near_attack(self, features: Floats) -> Mask:
        """Which rows resemble an attack that it holds."""
        attacks = self._features[_ATTACK & (self._weight > 0)].astype(np.float32)
        rows = self._narrow(features).astype(np.float32)
        known = stated(attacks).astype(np.float32)
        attacks *= known
        squares = np.square(rows) @ known.T - 2 * rows @ attacks.T + np.square(attacks).sum(axis=1)
        near: Mask = (squares < MAX_LABEL_DISTANCE**2).any(axis=1)
        return near

    def save(self) -> Tensors:
        return {
            "shelf.features": self._features.copy(),
            "shelf.weight": self._weight.copy(),
            "shelf.teacher": self._teacher.copy(),
            "shelf.added": self._added.copy(),
        }

    def check(self, state: Tensors) -> None:
        require_within(state, "shelf.weight", 0)

    def load(self, state: Tensors) -> None:
        self._features, self._weight, self._teacher, self._added = (
            state[name].copy() for name in self.save()
        )

    def _rows(self, weight: Array) -> LabelledRows:
        held = weight > 0
        attack = np.broadcast_to(_ATTACK, held.shape)[held]
        features = _every_float16().take(self._features[held].view(np.uint16))
        return LabelledRows(features, attack, weight[held].astype(float))

    def _narrow(self, features: Floats) -> Array:
        dimension = self._features.shape[-1]
        return features[:, :dimension].clip(-MAX_INPUT, MAX_INPUT).astype(np.float16)
