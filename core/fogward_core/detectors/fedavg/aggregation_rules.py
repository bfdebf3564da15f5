"""The rules by which FedAvg combines several nodes' updates into one.

A rule is one function. It takes the updates, one in each row, and their weights, which add up to
1, and returns the combined update. To add a rule, write its function and give it a line in
`AggregationRule`. The settings, the command line and the aggregator then accept its name.

The command line reads the names as it starts, so this module loads numpy only when a rule runs.

References: the mean is from McMahan and others (2017), "Communication-Efficient Learning of Deep
Networks from Decentralized Data". The trimmed mean and the median are from Yin and others (2018),
"Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates".

Seven honest nodes and one liar:

>>> import numpy as np
>>> updates, weights = np.array([[1.0]] * 7 + [[81.0]]), np.full(8, 1 / 8)
>>> rules = weighted_mean, trimmed_mean, weighted_median
>>> [rule(updates, weights).round(3).tolist() for rule in rules]
[[11.0], [1.0], [1.0]]
"""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from fogward_core.arrays import Floats

TRIMMED_SHARE = 0.125  # of the weight, at each end


def weighted_mean(updates: Floats, weights: Floats) -> Floats:
    return weights @ updates


def trimmed_mean(updates: Floats, weights: Floats, share: float = TRIMMED_SHARE) -> Floats:
    """The weighted mean of each column, without that share of the weight at either end."""
    import numpy as np

    order = updates.argsort(axis=0)
    reached = weights[order].cumsum(axis=0).clip(share, 1 - share)
    kept = np.diff(reached, axis=0, prepend=share)
    mean: Floats = (np.take_along_axis(updates, order, axis=0) * kept).sum(axis=0) / (1 - 2 * share)
    return mean


def weighted_median(updates: Floats, weights: Floats) -> Floats:
    """The mean of the middle sliver of each column's weight, which also splits a tie evenly."""
    return trimmed_mean(updates, weights, share=0.4999)


class AggregationRule(StrEnum):
    """The registry of rules. A member is the rule's name, and its `combine` is the function."""

    MEAN = "mean", weighted_mean
    TRIMMED = "trimmed", trimmed_mean
    MEDIAN = "median", weighted_median

    combine: Callable[[Floats, Floats], Floats]

    def __new__(cls, name: str, *function: Callable[[Floats, Floats], Floats]) -> Self:
        rule = str.__new__(cls, name)
        rule._value_, (rule.combine,) = name, function
        return rule


DEFAULT_RULE = AggregationRule.TRIMMED
