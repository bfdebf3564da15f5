"""FedAdam, in which the server takes the mean update for a gradient, and steps by Adam.

Reference: Reddi and others (2021), "Adaptive Federated Optimization", algorithm 2. As there, the
moments have no bias correction. Both start at 0, as in Flower.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fogward_core.detectors.fedavg.rules.rule import Rule
from fogward_core.errors import InputError

if TYPE_CHECKING:
    from fogward_core.arrays import Floats, Tensors

ETA_WITHOUT_RADIUS = 0.1  # Flower's default
TAU_WITHOUT_RADIUS = 0.001  # the paper's


@dataclass(frozen=True)
class FedAdam(Rule):
    """The weighted mean Δ, and then a step of η·m/(√v + τ), where m and v average Δ and Δ².

    Without `eta`, η is one parameter's even share of the longest update, radius/√parameters.
    Without `tau`, τ is η. Small updates then move the model as far as the mean would, with
    momentum, and large ones by about η. A model with no radius gets the usual constants.

    Here m is 2 and v is 4 after the first update, and m carries on after it:

    >>> import numpy as np
    >>> rule, state = FedAdam(eta=3, tau=1, beta_1=0.5, beta_2=0.75), {}
    >>> [rule.step(np.array([each]), state, radius=9).round(1).tolist() for each in (4.0, 0.0)]
    [[2.0], [1.1]]
    """

    eta: float | None = None
    tau: float | None = None
    beta_1: float = 0.9
    beta_2: float = 0.99

    def __post_init__(self) -> None:
        if not all(each is None or each > 0 for each in (self.eta, self.tau)):
            raise InputError("FedAdam's eta and tau should be above 0")
        if not (0 <= self.beta_1 < 1 and 0 <= self.beta_2 < 1):
            raise InputError("FedAdam's beta_1 and beta_2 should be at least 0, and below 1")

    def step(self, update: Floats, state: Tensors, radius: float) -> Floats:
        eta = self.eta or (radius / len(update) ** 0.5 if radius < math.inf else ETA_WITHOUT_RADIUS)
        tau = self.tau or (eta if radius < math.inf else TAU_WITHOUT_RADIUS)
        m = state["m"] = self.beta_1 * state.get("m", 0) + (1 - self.beta_1) * update
        v = state["v"] = self.beta_2 * state.get("v", 0) + (1 - self.beta_2) * update**2
        step: Floats = eta * m / (v**0.5 + tau)
        return step
