"""Tells the verdicts that come from real labels from those that rest on the starter prior alone.

A model that has seen only simulated traffic cannot tell unfamiliar from hostile. So only a verdict
that real labels stand behind, this node's or its trusted peers', is evidence by itself.
"""

from typing import NamedTuple, TypeGuard

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.protocols import Detector, ReportsTaught


class TaughtVerdicts(NamedTuple):
    """Verdicts, and which of them flag a flow because of real labels."""

    verdicts: Verdicts
    taught: Mask


def taught(detector: Detector, features: Floats) -> Mask:
    """Which of these flagged rows the detector flags because of real labels.

    A detector that cannot say is taken to have no prior, so that all it knows was taught.
    """
    if len(features) and _reports_taught(detector):
        return detector.taught(features)
    return np.ones(len(features), bool)


def _reports_taught(detector: Detector) -> TypeGuard[ReportsTaught]:
    """`isinstance` lists a protocol's members anew at each call, which takes 15 µs."""
    return issubclass(type(detector), ReportsTaught)


def taught_verdicts(
    detector: Detector, features: Floats, pretrained: Detector | None = None
) -> TaughtVerdicts:
    """Decides on the rows, and says which verdicts are taught.

    A `pretrained` model gives the verdicts, but for the rows that labels have taught `detector` to
    flag. Labels and gossip would otherwise count for nothing while it runs.
    """
    own = _decide(detector, features)
    if pretrained is None:
        return own
    verdicts, its_taught = _decide(pretrained, features)
    rows = own.taught & (~its_taught | (own.verdicts.strength > verdicts.strength))
    action = np.where(rows, own.verdicts.action, verdicts.action)
    strength = np.where(rows, own.verdicts.strength, verdicts.strength)
    # Two models' scores have no common scale, so one of them ranks all flows.
    return TaughtVerdicts(Verdicts(action, strength, verdicts.score), own.taught | its_taught)


def _decide(detector: Detector, features: Floats) -> TaughtVerdicts:
    verdicts = detector.decide(features)
    flagged = verdicts.action.astype(bool)
    if len(rows := flagged.nonzero()[0]):
        flagged[rows] = taught(detector, features[rows])
    return TaughtVerdicts(verdicts, flagged)
