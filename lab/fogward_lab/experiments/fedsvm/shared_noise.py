"""Private training in which the meters share the noise, as only their secure sum is ever seen.

Each round, every meter sums its rows' gradients and adds a part of the Gaussian noise that the
whole sum needs. A row's features have length 1, so one row moves the sum by 1 at most.

Reference: Kairouz, Liu and Steinke (2021), "The Distributed Discrete Gaussian Mechanism for
Federated Learning with Secure Aggregation". Its bound for a sum of discrete Gaussians differs from
that for one by a term that shrinks as exp(-scale²), and the scales here exceed a million.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_lab.experiments.fedsvm.secure_sum import MaskingMeters, meter_name

DIMENSIONS, ROUNDS, MOMENTUM = 64, 20, 0.7
DELTA = 1e-6  # well below one over the number of rows
HONEST_SHARE = 0.8  # of the meters; the guarantee stands if the others reveal or omit their noise

_BIAS = 0.436  # a constant feature, for which the others are shortened
_UNITS = 2**24  # to a row's length, as in the masks' fixed point


class PublicProjection:
    """The main directions of some public rows, in which a noisy model needs far fewer weights.

    It is fitted on rows that no meter holds, without their labels, and so costs no privacy.
    """

    def __init__(self, public: Array) -> None:
        self._pca = PCA(min(DIMENSIONS, *public.shape), svd_solver="covariance_eigh").fit(public)
        # Halfway to equal variances. All the way would lift directions that are mostly noise.
        self._gains = np.maximum(self._pca.explained_variance_, 1e-9) ** -0.25

    def __call__(self, rows: Array) -> Floats:
        """Each row at a length of 1 at most."""
        main = self._pca.transform(rows) * self._gains
        main *= math.sqrt(1 - _BIAS**2) / np.linalg.norm(main, axis=1, keepdims=True).clip(1e-9)
        return np.column_stack([main, np.full(len(main), _BIAS)])


class SharedNoise:
    """One meter's part of the noise that makes ROUNDS sums (ε, DELTA)-private for one row."""

    def __init__(self, epsilon: float, size: int, meters: int) -> None:
        self.total_scale = _scale_for(epsilon, size) / _UNITS  # that the honest meters reach
        honest = math.floor(HONEST_SHARE * meters) or 1
        self._measurement = _gaussian(self.total_scale * _UNITS / math.sqrt(honest), size)

    def __call__(self, values: Floats) -> Floats:
        whole = np.rint(values * _UNITS).astype(np.int64)
        return np.array(self._measurement(whole.tolist()), np.float64) / _UNITS


def train_with_shared_noise(
    meters: Sequence[tuple[Floats, Mask]],
    epsilon: float,
    rate: float,
    masks: MaskingMeters | None = None,
) -> Iterator[Floats]:
    """The weights after each round. `rate` times the sum of the gradients is a first step.

    Masks cancel exactly, so without them the simulation only skips their cost.
    """
    signed = [rows * np.where(attack, 1, -1)[:, None] for rows, attack in meters]
    weights, velocity = np.zeros((2, signed[0].shape[1]))
    noise = SharedNoise(epsilon, len(weights), len(meters))
    for number in range(ROUNDS):
        # The hinge loss falls along each row that is within the margin.
        sums = [noise((rows @ weights < 1) @ rows) for rows in signed]
        if masks:
            # All weigh the same, as a meter's number of rows is private too.
            each = {meter_name(at): Contribution(own, 1) for at, own in enumerate(sums)}
            mean = masks.mean(np.zeros(len(weights)), each).parameters
        else:
            mean = np.mean(sums, axis=0)
        velocity = MOMENTUM * velocity + mean * len(meters)
        weights = weights + rate * (1 - number / ROUNDS) * velocity
        yield weights


@cache
def _scale_for(epsilon: float, size: int) -> float:
    """The least scale, in units, by OpenDP's accounting in zero-concentrated privacy."""
    from opendp.combinators import make_composition, make_zCDP_to_approxDP
    from opendp.mod import binary_search

    # Rounding to integers can widen each value's difference by one.
    sensitivity = _UNITS * (1 + 1e-6) + math.sqrt(size)

    def is_enough(scale: float) -> bool:
        rounds = make_zCDP_to_approxDP(make_composition([_gaussian(scale, size)] * ROUNDS))
        return bool(rounds.map(sensitivity).epsilon(DELTA) <= epsilon)  # type: ignore[no-untyped-call]

    # OpenDP overflows on far less noise than one row's length, which would be of no use either.
    bounds = float(_UNITS), 1e7 * _UNITS
    return bounds[0] if is_enough(bounds[0]) else float(binary_search(is_enough, bounds))


def _gaussian(scale: float, size: int) -> Any:
    from opendp.domains import atom_domain, vector_domain
    from opendp.measurements import make_gaussian
    from opendp.metrics import l2_distance
    from opendp.mod import enable_features

    enable_features("contrib")
    space = vector_domain(atom_domain(T="i64"), size=size), l2_distance(T="f64")
    return make_gaussian(*space, scale)
