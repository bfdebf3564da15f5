"""The rewards of HATS-RL (section 3.3.4 of the paper named in `hats.py`)."""

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.base.verdicts import Action, Verdicts

ATTACK_STOPPED = 1.5
BENIGN_ALLOWED = 0.5
ATTACK_ALLOWED = -5.0
BENIGN_STOPPED = -1.0

_ALLOW = Action.ALLOW.value
_ALLOWED = np.array([BENIGN_ALLOWED, ATTACK_ALLOWED])
_STOPPED = np.array([BENIGN_STOPPED, ATTACK_STOPPED])


def logistic(x: Floats) -> Floats:
    """1 / (1 + exp(-x)), in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def rewards(verdicts: Verdicts, attack: Mask) -> Floats:
    """What each verdict earned. A rate limit earns the block's reward times its strength."""
    label = attack.astype(np.intp)
    stopped = _STOPPED[label] * verdicts.strength
    return np.where(verdicts.action == _ALLOW, _ALLOWED[label], stopped)
