"""The trimmed mean and the median, which drop each parameter's extreme values.

Reference: Yin and others (2018), "Byzantine-Robust Distributed Learning: Towards Optimal
Statistical Rates".

Seven honest nodes and one liar:

>>> import numpy as np
>>> updates, weights = np.array([[1.0]] * 7 + [[81.0]]), np.full(8, 1 / 8)
>>> [rule(updates, weights).round(3).tolist() for rule in (trimmed_mean, Median().combine)]
[[1.0], [1.0]]
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fogward_core.detectors.fedavg.rules.rule import Rule

if TYPE_CHECKING:
    from fogward_core.arrays import Floats

TRIMMED_SHARE = 0.125  # of the weight, at each end


def trimmed_mean(updates: Floats, weights: Floats, share: float = TRIMMED_SHARE) -> Floats:
    """The weighted mean of each column, without that share of the weight at either end."""
    import numpy as np

    order = updates.argsort(axis=0)
    reached = weights[order].cumsum(axis=0).clip(share, 1 - share)
    kept = np.diff(reached, axis=0, prepend=share)
    mean: Floats = (np.take_along_axis(updates, order, axis=0) * kept).sum(axis=0) / (1 - 2 * share)
    return mean


class Median(Rule):
    """The mean of the middle sliver of each column's weight, which also splits a tie evenly."""

    # At twice the usual weight, three liars of eight would hold the majority.
    max_times_median = 1.0

    def combine(self, updates: Floats, weights: Floats) -> Floats:
        return trimmed_mean(updates, weights, share=0.4999)
