"""The interface of an aggregation rule, whose defaults are plain FedAvg.

Reference: McMahan and others (2017), "Communication-Efficient Learning of Deep Networks from
Decentralized Data".
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fogward_core.arrays import Floats, Tensors

MAX_TIMES_MEDIAN = 2.0

RuleFunction = Callable[["Floats", "Floats"], "Floats"]


class Rule:
    """An aggregation rule. This one is the weighted mean, and a subclass overrides what differs.

    A round asks it three things: `proximal` before the nodes train, `combine` for one update out
    of theirs, and `step` for how far the model then moves. `radius` is the longest update that
    the model allows, from which a rule can take its scale. It may be infinite.

    One rule may serve many nodes, so it keeps nothing on itself. What it must remember belongs in
    the `state` of `step`, which each server keeps for it.

    >>> import numpy as np
    >>> Rule().combine(np.array([[0.0], [4.0]]), np.array([0.25, 0.75])).tolist()
    [3.0]
    """

    max_times_median = MAX_TIMES_MEDIAN  # the most labels that a node's claim counts for

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def proximal(self, radius: float) -> float:
        """The μ of a term μ/2·‖w - base‖² that each node adds to its loss, from 0 to 1."""
        return 0.0

    def combine(self, updates: Floats, weights: Floats) -> Floats:
        """One update from those in the rows of `updates`, whose `weights` add up to 1."""
        return weights @ updates

    def step(self, update: Floats, state: Tensors, radius: float) -> Floats:
        """The model's move for the combined `update`. It may keep arrays in the dict `state`."""
        return update

    @property
    def needs_single_updates(self) -> bool:
        """Whether it needs more than the weighted sum, which is all that masking shows."""
        return type(self).combine is not Rule.combine

    @property
    def has_step(self) -> bool:
        return type(self).step is not Rule.step


class Mean(Rule):
    """The weighted mean, under the name by which it is chosen."""


class FunctionRule(Rule):
    """A rule that is one function of the updates and their weights."""

    def __init__(self, function: RuleFunction, name: str = "") -> None:
        self._function = function
        self._name = name or str(getattr(function, "__name__", type(function).__name__))

    @property
    def name(self) -> str:
        return self._name

    def combine(self, updates: Floats, weights: Floats) -> Floats:
        return self._function(updates, weights)
