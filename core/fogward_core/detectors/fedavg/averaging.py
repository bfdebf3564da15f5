"""FedAvg, which makes one model of the parameters that several nodes have trained.

Each update is clipped and each weight is bounded, so that no one node can decide the result.

Reference: McMahan and others (2017), "Communication-Efficient Learning of Deep Networks from
Decentralized Data".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule

MAX_TIMES_MEDIAN = 2.0


class Contribution(NamedTuple):
    """The parameters that one node has trained, and the number of labels behind them."""

    parameters: Array  # float32
    samples: float  # the labels behind it, by its maker's word


def aggregate(
    rule: AggregationRule,
    centre: Array,
    radius: float,
    contributions: Sequence[Contribution],
    trust: Floats | None = None,
) -> Array:
    """Combines the contributions by `rule`, weighted by their samples and by `trust`.

    Parameters further than `radius` from `centre` are first drawn in to that distance. Each
    contribution needs samples, and trust if that is given, above 0.

    A node with twice the labels has twice the weight:

    >>> nodes = [Contribution(np.array([0.0]), 10), Contribution(np.array([3.0]), 20)]
    >>> aggregate(AggregationRule.MEAN, np.zeros(1), radius=10, contributions=nodes).tolist()
    [2.0]
    """
    updates = clipped(np.stack([each.parameters for each in contributions]) - centre, radius)
    weights = bounded_weights(np.array([each.samples for each in contributions]))
    if trust is not None:
        weights *= trust
    weights /= weights.sum()
    return np.asarray(centre + rule.combine(updates, weights), np.float32)


def clipped(updates: Array, radius: float) -> Floats:
    """Each row, or one vector, scaled down to that Euclidean length if it is longer."""
    wide = updates.astype(np.float64)
    if radius == np.inf:
        return wide
    lengths = np.linalg.norm(wide, axis=-1, keepdims=True)
    shortened: Floats = wide * (radius / np.maximum(lengths, radius))
    return shortened


def bounded_weights(samples: Floats) -> Floats:
    """Caps each sample count at a multiple of the median count.

    It takes the lower median, so that one node of two cannot raise its own bound.
    """
    median = np.quantile(samples, 0.5, method="lower")
    return np.minimum(samples, MAX_TIMES_MEDIAN * median).astype(np.float64)
