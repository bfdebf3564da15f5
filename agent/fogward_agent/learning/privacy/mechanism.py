"""One step of gradient descent on a node's labels, under the Laplace mechanism.

The mechanism is from Dwork, McSherry, Nissim and Smith, "Calibrating Noise to Sensitivity in
Private Data Analysis", 2006. Gradients are clipped in L1, the norm to which its noise is
calibrated.

Only `measure` reads the labels. All else is worked out from its noisy result and from the base,
which peers already know, and so costs no more of the budget.
"""

from typing import NamedTuple

import numpy as np

from fogward_agent.learning.privacy.budget import PrivacyBudget
from fogward_agent.learning.privacy.noise import LaplaceNoise, require_privacy_extra
from fogward_core.arrays import Array, Floats
from fogward_core.detectors.fedavg.averaging import Contribution, clipped
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.labelled_rows import LabelledRows

_ROW_SHARE = 0.5  # of the sensitivity, for a row's gradient and again for its count


class StepParameters(NamedTuple):
    """The clipping bound, learning rate and noise limit of a private gradient step."""

    clip: float  # the largest L1 norm of one row's gradient
    rate: float  # times the mean gradient
    max_noise: float  # the Euclidean length of a step's noise, beyond which the rate is lowered
    attack_weight: float = 1.0  # beside a benign row's 1; fixed, as the classes' sizes are private


STEPS = {"svm": StepParameters(20.0, 20.0, 10.0, 0.5), "ddql": StepParameters(300.0, 0.3, 4.0)}


def measure(model: FedAvgModel, base: Array, rows: LabelledRows, step: StepParameters) -> Floats:
    """Returns the sum of the rows' gradients, then their count. One row moves it by 1 at most.

    That sensitivity is in L1, and a row has a half in each part. So one more row moves both parts
    by a half, and a row that takes another's place moves the sum by two halves and the count by
    none. `rows.weight` is left out, as a label's weight depends on how many others came with it.
    """
    benign, attacks = (
        model.clipped_gradient(base, rows.features[among], rows.attack[among], step.clip)
        for among in (~rows.attack, rows.attack)
    )
    gradient = (benign + step.attack_weight * attacks) / max(step.attack_weight, 1)
    return np.asarray(np.append(gradient / step.clip, len(rows.attack)) * _ROW_SHARE)


class _Release(NamedTuple):
    base: Array
    samples: int
    contribution: Contribution


class PrivateSteps:
    """Makes a node's contributions, each a noisy gradient step that the budget has paid for.

    With `repeats`, a round that fell short of its quorum gets the same answer again at no cost. It
    is for one thread at a time.
    """

    def __init__(self, budget: PrivacyBudget, step: StepParameters, repeats: bool = False) -> None:
        require_privacy_extra()
        self.budget = budget
        self._step = step
        self._repeats = repeats
        self._last: _Release | None = None

    def release(
        self, model: FedAvgModel, base: Array, rows: LabelledRows, samples: int
    ) -> Contribution | None:
        """Returns a step from `base`, or None if the budget allows none now."""
        if self.budget.pay(samples):
            self._last = _Release(base.copy(), samples, self._noisy_step(model, base, rows))
        elif last := self._last:
            rolled_back = samples < last.samples
            if rolled_back or not (self._repeats and np.array_equal(last.base, base)):
                self._last = None
        return self._last.contribution if self._last else None

    def _noisy_step(self, model: FedAvgModel, base: Array, rows: LabelledRows) -> Contribution:
        noise = LaplaceNoise(len(base) + 1, self.budget.cost)
        noisy = noise(measure(model, base, rows, self._step)) / _ROW_SHARE
        scale = noise.scale / _ROW_SHARE
        # A count that noise has brought near 0 would blow the mean up.
        count = max(float(noisy[-1]), scale, 1.0)
        clip, rate, max_noise, _ = self._step
        noise_length = np.sqrt(2 * len(base)) * scale * clip / count
        update = -min(rate, max_noise / noise_length) * noisy[:-1] * clip / count
        return Contribution(np.asarray(base + clipped(update, model.radius), np.float32), count)
