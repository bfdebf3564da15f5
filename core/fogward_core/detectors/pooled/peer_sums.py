"""The sums that `pooled` holds from its peers, and the test that each must pass to count."""

from collections.abc import Callable, Mapping
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.base.teachers import is_corrections
from fogward_core.detectors.pooled.class_sums import capped, no_sums
from fogward_core.detectors.trust import Trust, ValidationSet

MAX_ORIGIN_WEIGHT = np.array([400.0, 200.0])  # benign, attack
MAX_ORIGIN_CORRECTIONS = np.full(2, 9000.0)


class PeerSums(NamedTuple):
    """One origin's class sums, with the weights by which they count."""

    sums: Array  # as they travelled
    weight: float
    trust: tuple[float, float] = 1.0, 1.0  # in its benign labels, and in those of attacks

    def counted(self, origin: str) -> Floats:
        cap = MAX_ORIGIN_CORRECTIONS if is_corrections(origin) else MAX_ORIGIN_WEIGHT
        weights: Floats = self.weight * np.array(self.trust)
        return weights[:, None] * capped(self.sums, cap)


def totals(parts: Mapping[str, PeerSums], width: int) -> Floats:
    """What the peers were taught, and what their operators corrected."""
    both = np.stack([no_sums(width)] * 2)
    for origin in sorted(parts):
        both[int(is_corrections(origin))] += parts[origin].counted(origin)
    return both


def validate_peers(
    held: Mapping[str, PeerSums],
    own: Floats,
    validation: ValidationSet,
    flags: Callable[[Floats], Mask],
) -> dict[str, Trust]:
    """The trust that each origin earns, tried alone on top of this node's own model.

    Alone, no other origin can cover for it. `flags` gives a model's verdicts on the validation set,
    from sums in the form of `totals`, as `own` is.
    """
    taught, corrected = own.copy()
    for origin in sorted(filter(is_corrections, held)):
        corrected += held[origin].counted(origin)

    def errors(sums: Floats) -> Floats:
        return validation.errors(flags(np.stack([sums, corrected])))

    peers = sorted(filterfalse(is_corrections, held))
    alone = {origin: errors(taught + held[origin].counted(origin)) for origin in peers}
    return {
        origin: _by_class_average(each)
        for origin, each in validation.grade(alone, errors(taught)).items()
    }


def _by_class_average(trust: Trust) -> Trust:
    if trust.by_class in ((0, 0), (1, 1)):
        return trust
    counts = "its benign labels count {:.0%}, and its attacks {:.0%}".format(*trust.by_class)
    return Trust(sum(trust.by_class) / 2, f"{trust.why}; {counts}", trust.by_class)
