"""What a detector says about flows, and what it is told about them afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from fogward_core.arrays import Array, Floats, Mask

MIN_STRENGTH = 0.1


class Action(IntEnum):
    """What to do with a flow or a host, from the mildest to the strictest."""

    ALLOW = 0
    RATE_LIMIT = 1
    BLOCK = 2


@dataclass(frozen=True, slots=True, eq=False)
class Verdicts:
    """A detector's decisions, one for each row of its input."""

    action: Array  # uint8 values of Action
    strength: Floats  # how much to hold back: 0 for allow, 1 for block, between for a rate limit
    score: Floats  # ranks flows for ROC and PR curves; higher is more like an attack

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([np.empty(0, np.uint8), *(part.action for part in parts)]),
            np.concatenate([np.empty(0), *(part.strength for part in parts)]),
            np.concatenate([np.empty(0), *(part.score for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.action)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.action[rows], self.strength[rows], self.score[rows])


def graded_verdicts(level: Floats, limit_from: float, block_from: float, score: Floats) -> Verdicts:
    """Verdicts from two thresholds: a rate limit that tightens between them, and then a block."""
    if not np.count_nonzero(flagged := level > limit_from) and block_from > limit_from:
        return Verdicts(flagged.view(np.uint8), np.zeros(len(level)), score)
    action = flagged.astype(np.uint8) + (level >= block_from)
    strength = np.interp(level, [limit_from, block_from], [MIN_STRENGTH, 1]) * (action > 0)
    return Verdicts(action, strength, score)


@dataclass(frozen=True, slots=True, eq=False)
class Labels:
    """The truth about some flows, told after their verdicts."""

    id: Array  # uint64 flow ids
    attack: Mask

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.id[rows], self.attack[rows])
