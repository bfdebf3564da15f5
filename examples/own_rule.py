"""Two aggregation rules of one's own: a function, and a class that keeps state between rounds.

fogward federate svm --dataset generator --rule examples/own_rule.py:geometric_median
fogward federate svm --dataset generator --rule examples/own_rule.py:Momentum --topology server
"""

import numpy as np

from fogward_lab.federated import Rule


def geometric_median(updates, weights):
    """The point with the least weighted distance to the updates, by Weiszfeld's iteration."""
    median = weights @ updates
    for _ in range(20):
        pull = weights / np.maximum(np.linalg.norm(updates - median, axis=1), 1e-6)
        median = pull @ updates / pull.sum()
    return median


class Momentum(Rule):
    """The weighted mean, with momentum at the server."""

    def step(self, update, state, radius):
        state["velocity"] = 0.5 * state.get("velocity", 0) + update
        return state["velocity"]
