"""The detectors that the experiments compare, all under the same evidence and sanctions."""

from typing import ClassVar

import numpy as np

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.detectors.protocols import Detector
from fogward_core.detectors.registry import make_detector
from fogward_core.features.context import CONTEXT
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.priors import read_prior


class FailedConnections:
    """A baseline detector that flags each flow that was refused or got no answer."""

    name: ClassVar[str] = "failures"
    drift_alarms = 0

    def decide(self, features: Floats) -> Verdicts:
        failed = features[:, CONTEXT.index("unanswered")] > 0
        action = np.where(failed, Action.BLOCK, Action.ALLOW).astype(np.uint8)
        return Verdicts(action, failed.astype(float), failed.astype(float))

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        pass

    def save(self) -> Tensors:
        return {}

    def load(self, state: Tensors) -> None:
        require_like(state, {})


DETECTORS = ("pooled", "threshold", FailedConnections.name)


def make_compared(name: str) -> Detector:
    if name == FailedConnections.name:
        return FailedConnections()
    return make_detector(name, DIMENSION, prior=read_prior("starter"))
