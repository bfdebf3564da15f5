"""FedAvg: how the parameters that several nodes trained become one model."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats

MAX_TIMES_MEDIAN = 2.0
TRIMMED_SHARE = 0.125  # of the weight, at each end


class AggregationRule(StrEnum):
    MEAN = "mean"
    TRIMMED = "trimmed"
    MEDIAN = "median"


DEFAULT_RULE = AggregationRule.TRIMMED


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
    if rule is AggregationRule.MEAN:
        update = weights @ updates
    else:
        # The median is the middle sliver of the weight, which also splits a tie evenly.
        update = trimmed_mean(
            updates, weights, TRIMMED_SHARE if rule is AggregationRule.TRIMMED else 0.4999
        )
    return np.asarray(centre + update, np.float32)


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


def trimmed_mean(rows: Floats, weights: Floats, share: float) -> Floats:
    """Of each column, without that share of the weight at either end. The weights add up to 1."""
    order = rows.argsort(axis=0)
    reached = weights[order].cumsum(axis=0).clip(share, 1 - share)
    kept = np.diff(reached, axis=0, prepend=share)
    mean: Floats = (np.take_along_axis(rows, order, axis=0) * kept).sum(axis=0) / (1 - 2 * share)
    return mean
