"""The scaling and the features F = [IG, H, IMI, raw] of the paper named in `hybrid.py`.

See its sections 3.1.1 and 3.1.2. Here the second class lies in the middle one of three bins. The
bins tell the class exactly, but no single cut does:

>>> counts = np.array([[10, 0], [0, 20], [10, 0]])
>>> mutual_information(counts), round(information_gain(counts), 2)
(1.0, 0.31)
"""

import numpy as np
import torch
from torch import Tensor, nn

from fogward_core.arrays import Array, Floats, Ints
from fogward_lab.deep.columns import ColumnLayout, bin_edges
from fogward_lab.deep.training import as_tensor
from fogward_lab.learning.protocol import Lesson

_BINS = 16
# Of a column's range. Many columns are constant over half their rows, and have no deviation.
DEVIATION_FLOOR = 0.1
_MIN_DIVISOR = 1e-6


def improved_z_score(numbers: Array) -> tuple[Array, Array]:
    """What equation 2 subtracts from each column, and divides it by."""
    mean_absolute_deviation = np.abs(numbers - numbers.mean(axis=0)).mean(axis=0)
    first, third = np.quantile(numbers, [0.25, 0.75], axis=0)
    floor = DEVIATION_FLOOR * np.ptp(numbers, axis=0)
    deviation = np.maximum((third - first) / 2, floor)
    return mean_absolute_deviation, np.where(deviation > _MIN_DIVISOR, deviation, 1)


def plain_z_score(numbers: Array) -> tuple[Array, Array]:
    deviation = numbers.std(axis=0)
    return numbers.mean(axis=0), np.where(deviation > _MIN_DIVISOR, deviation, 1)


def entropy_terms(counts: Array) -> Floats:
    """The terms -p log2 p, for the shares along the last axis."""
    shares = counts / counts.sum(axis=-1, keepdims=True).clip(1)
    return np.asarray(-shares * np.log2(np.where(shares > 0, shares, 1)))


def mutual_information(counts: Array) -> float:
    """The bits that a bin tells of the class, from counts of bins by classes.

    Equation 7 adds about 1e-23, which no float can hold.
    """
    within = entropy_terms(counts).sum(axis=1) @ counts.sum(axis=1) / counts.sum()
    return float(entropy_terms(counts.sum(axis=0)).sum() - within)


def information_gain(counts: Array) -> float:
    """The mutual information of the best single cut between two bins."""
    below, whole = counts.cumsum(axis=0), counts.sum(axis=0)
    return max(mutual_information(np.stack([part, whole - part])) for part in below)


class HybridFeatures(nn.Module):
    """A layer that makes the paper's four features of each number, and passes one-hot columns."""

    centres: Tensor
    deviations: Tensor
    gains: Tensor
    informations: Tensor
    cuts: Tensor
    entropy_steps: Tensor

    def __init__(self, layout: ColumnLayout, lesson: Lesson, improved: bool, derived: bool) -> None:
        super().__init__()
        self._derived = derived
        self._numbers = list(layout.numbers.values())
        self._words = [column for columns in layout.categories.values() for column in columns]
        numbers = lesson.features[:, self._numbers].astype(float)
        centres, deviations = (improved_z_score if improved else plain_z_score)(numbers)
        gains, informations = np.zeros((2, len(self._numbers)))
        cuts, steps = np.zeros((2, len(self._numbers), _BINS), np.float32)
        for index, values in enumerate(numbers.T if derived else ()):
            inner = bin_edges(values, lesson.targets, _BINS)[1:-1]
            counts = _counts(np.searchsorted(inner, values), lesson.targets, len(inner) + 1)
            gains[index], informations[index] = information_gain(counts), mutual_information(counts)
            cuts[index, : len(counts)] = np.finfo(np.float32).min, *inner
            steps[index, : len(counts)] = np.diff(entropy_terms(counts.sum(axis=1)), prepend=0)
        for name, fitted in {
            "centres": centres,
            "deviations": deviations,
            "gains": gains / gains.max(initial=_MIN_DIVISOR),
            "informations": informations / informations.max(initial=_MIN_DIVISOR),
            "cuts": cuts,
            "entropy_steps": 4 * steps,  # a term is at most 0.53, and the other features reach 2
        }.items():
            self.register_buffer(name, as_tensor(fitted))

    def forward(self, rows: Tensor) -> Tensor:
        parts = [rows[:, self._words]] if self._words else []
        if self._numbers:
            numbers = rows[:, self._numbers]
            parts.append(scaled := (numbers - self.centres) / self.deviations)
            if self._derived:
                # The term of the column's entropy that belongs to the bin of this value.
                entropy = ((numbers[:, :, None] > self.cuts) * self.entropy_steps).sum(dim=2)
                parts += [scaled * self.gains, entropy, scaled * self.informations]
        return torch.cat(parts, dim=1)


def _counts(bins: Ints, targets: Ints, size: int) -> Array:
    classes = targets.max() + 1
    return np.bincount(bins * classes + targets, minlength=size * classes).reshape(size, classes)
