"""x"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule

MAX_TIMES_MEDIAN = 2.0


class Contribution(NamedTuple):
    parameters: Array  # float32
    samples: float  # the labels behind it, by its maker's word


def aggregate(
    rule: AggregationRule,
    centre: Array,
    radius: float,
    contributions: Sequence[Contribution],
    trust: Floats | None = None,
) -> Array:
    """Parameters further than `radius` from `centre` are first drawn in to that distance.

    Each contribution needs samples, and trust if that is given, above 0.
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
    lengths = np.linalg.norm(wide, axis=-1, keepdims=True)
    shortened: Floats = wide * (radius / np.maximum(lengths, radius))
    return shortened


def bounded_weights(samples: Floats) -> Floats:
    """The lower median, so that one of two cannot raise its own bound."""
    median = np.quantile(samples, 0.5, method="lower")
    weights: Floats = np.minimum(samples, MAX_TIMES_MEDIAN * median).astype(np.float64)
    return weights
