"""FedProx, which holds each node's training near the shared model.

Reference: Li, Sahu, Zaheer, Sanjabi, Talwalkar and Smith (2020), "Federated Optimization in
Heterogeneous Networks", algorithm 2.
"""

import math
from dataclasses import dataclass

from fogward_core.detectors.fedavg.rules.rule import Rule
from fogward_core.errors import InputError

MAX_MU = 1.0  # the largest that the paper tries; from about 4, the training of `svm` diverges
MU_WITHOUT_RADIUS = 0.01


@dataclass(frozen=True)
class FedProx(Rule):
    """The weighted mean of nodes that each add μ/2·‖w - base‖² to their loss.

    Without `mu`, it is 1/radius², so that the longest update allowed costs any model a half:

    >>> FedProx().proximal(radius=4), FedProx(mu=0.01).proximal(radius=4)
    (0.0625, 0.01)
    """

    mu: float | None = None

    def __post_init__(self) -> None:
        checked_mu(self.mu or 0.0)

    def proximal(self, radius: float) -> float:
        if self.mu is not None:
            return self.mu
        return min(radius**-2, MAX_MU) if radius < math.inf else MU_WITHOUT_RADIUS


def checked_mu(mu: float) -> float:
    """Returns `mu`, or raises InputError if training cannot use it."""
    if not 0 <= mu <= MAX_MU:
        raise InputError(f"the proximal term's mu should be from 0 to {MAX_MU:g}, not {mu:g}")
    return mu
