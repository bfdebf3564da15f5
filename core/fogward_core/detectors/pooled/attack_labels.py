"""Which flows the attack labels of `pooled` speak of, told from their sums alone.

A linear model reaches far beyond its labels: twenty of one infection make it flag four in ten
clean flows. So labels must not only raise the belief about a flow, but also resemble the flow.
"""

from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.detectors.labelled_rows import MAX_LABEL_DISTANCE, stated
from fogward_core.detectors.pooled.class_sums import attack_moments, attack_spread, solve

MIN_BELIEF = 0.1  # which about three labels reach, even of flows that were flagged already
ENOUGH_BENIGN_WEIGHT = 100.0  # about a thousand routine labels


class AttackLabels(NamedTuple):
    """Some attack labels, as weights on a mapped flow.

    A belief is a weighted sum of labels. The first column gives the part of these labels, and the
    others give their features in the same sum. The ratio is the mean of those that matter there.
    """

    weights: Floats
    max_distance: float  # of a flow from that mean

    def speak_of(self, mapped: Floats, reach: float) -> Mask:
        """Which flows they speak of, at up to `reach` times their greatest distance."""
        sums = mapped @ self.weights
        belief = sums[:, 0]
        labels = sums[:, 1:] / belief.clip(MIN_BELIEF)[:, None]
        offsets = (mapped[:, 1 : sums.shape[1]] - labels) * stated(labels)
        near: Mask = np.linalg.norm(offsets, axis=1) < reach * self.max_distance
        return near & (belief > MIN_BELIEF)


def attack_labels(
    prior: Floats, taught: Floats, corrected: Floats, width: int, dimension: int, ridge: float
) -> list[AttackLabels]:
    """The operators' attack labels and the others', from the class sums that make up the model.

    Labels of many attacks blur their mean, so a flow may lie as far from it as they do themselves.
    That holds only as far as benign labels show the model where to stop, and never for an
    operator's, each of which is about one behaviour.
    """
    model = taught + corrected
    model[0] += prior[0]  # without its attacks, or labels that it agrees with would hardly show
    bounded = min(taught[0, 0] / ENOUGH_BENIGN_WEIGHT, 1)
    spread = bounded * attack_spread(taught, width, 1 + dimension)
    return [
        AttackLabels(
            solve(model, width, ridge, attack_moments(sums, width, 1 + dimension)),
            max(MAX_LABEL_DISTANCE, distance),
        )
        for sums, distance in ((taught, spread), (corrected, 0))
        if sums[1, 0]
    ]
