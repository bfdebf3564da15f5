"""FedAvg, which makes one model of the parameters that several nodes have trained.

Each update is clipped and each weight is bounded, so that no one node can decide the result.

Reference: McMahan and others (2017), "Communication-Efficient Learning of Deep Networks from
Decentralized Data".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors
from fogward_core.detectors.fedavg.aggregation_rules import RuleLike, as_rule
from fogward_core.detectors.fedavg.rules.rule import MAX_TIMES_MEDIAN, Rule
from fogward_core.errors import InputError


class Contribution(NamedTuple):
    """The parameters that one node has trained, and the number of labels behind them."""

    parameters: Array  # float32
    samples: float  # the labels behind it, by its maker's word


def aggregate(
    rule: RuleLike,
    centre: Array,
    radius: float,
    contributions: Sequence[Contribution],
    trust: Floats | None = None,
) -> Array:
    """Combines the contributions by `rule`, weighted by their samples and by `trust`.

    Parameters further than `radius` from `centre` are first drawn in to that distance. Each
    contribution needs samples, and trust if that is given, above 0. A rule that keeps state goes on
    from the result in `server_step`.

    A node with twice the labels has twice the weight:

    >>> nodes = [Contribution(np.array([0.0]), 10), Contribution(np.array([3.0]), 20)]
    >>> aggregate("mean", np.zeros(1), radius=10, contributions=nodes).tolist()
    [2.0]
    """
    updates = clipped(np.stack([each.parameters for each in contributions]) - centre, radius)
    rule, samples = as_rule(rule), np.array([each.samples for each in contributions], float)
    weights = samples if is_plain(rule, radius) else bounded_weights(samples, rule.max_times_median)
    if trust is not None:
        weights *= trust
    weights /= weights.sum()
    return _moved(centre, rule.combine(updates, weights), rule)


def is_plain(rule: Rule, radius: float) -> bool:
    """Whether this is the papers' weighted mean of unclipped updates, in which every label counts.

    One liar can move that anywhere, so to bound the weights would only slight the larger nodes.
    """
    return radius == np.inf and not rule.needs_single_updates


def server_step(
    rule: Rule, base: Array, average: Array, state: Tensors, radius: float
) -> tuple[Array, Tensors]:
    """Where `rule` moves the model from `base`, given the round's average, and its next state."""
    if not rule.has_step:
        return average, {}
    state = {name: each.copy() for name, each in state.items()}
    step = rule.step(average.astype(np.float64) - base, state, radius)
    return _moved(base, step, rule), {name: np.asarray(each) for name, each in state.items()}


def _moved(base: Array, update: object, rule: Rule) -> Array:
    """`base` plus what a rule has returned. Raises InputError unless that is a sound update."""
    returned = np.asarray(update)
    if returned.shape != base.shape or returned.dtype.kind not in "fiu":
        raise InputError(
            f"the rule {rule.name} should return numbers of the shape {base.shape}, and returned "
            f"{type(update).__name__} of the shape {returned.shape}"
        )
    with np.errstate(over="ignore"):
        moved = np.asarray(base + returned, np.float32)
    if not np.isfinite(moved).all():
        raise InputError(f"the rule {rule.name} returned numbers that are not finite")
    return moved


def clipped(updates: Array, radius: float) -> Floats:
    """Each row, or one vector, scaled down to that Euclidean length if it is longer."""
    wide = updates.astype(np.float64)
    if radius == np.inf:
        return wide
    lengths = np.linalg.norm(wide, axis=-1, keepdims=True)
    shortened: Floats = wide * (radius / np.maximum(lengths, radius))
    return shortened


def bounded_weights(samples: Floats, times_median: float = MAX_TIMES_MEDIAN) -> Floats:
    """Caps each sample count at a multiple of the median count.

    It takes the lower median, so that one node of two cannot raise its own bound.
    """
    median = np.quantile(samples, 0.5, method="lower")
    return np.minimum(samples, times_median * median).astype(np.float64)
