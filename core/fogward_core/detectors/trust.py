"""Tests what a peer teaches, on flows whose labels this node can rely on.

A prior comes with some labelled flows, so that a node with no labels can test its peers too.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.teachers import Teacher
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.errors import InputError

TRUSTED_FROM = Teacher.DECOY  # Suricata's and a quiet period's labels are too unsure to test with

# How much a peer may add to the share of wrong verdicts in one group of flows.
BENIGN_TOLERANCE, ATTACK_TOLERANCE = 0.04, 0.15
SPARE_ROWS = 3  # so that a small group decides nothing by chance
# In tolerances. Past these, nothing that the peer says is believed.
GROSS_FLAGGING, GROSS_MISSING = 5.0, 1.0
DISTRUSTED_BELOW = 0.5
BENIGN = "benign"
PREFIX = "validation."
TRAINED = "trained-on attack"


class Trust(NamedTuple):
    """How much an origin's update counts, and the reason in words."""

    weight: float  # from 0, not counted at all, to 1
    why: str
    by_class: tuple[float, float] = 1.0, 1.0  # where benign and attack labels can be told apart


class _Group(NamedTuple):
    title: str
    attack: bool
    features: Array
    weight: Floats


class ValidationSet:
    """Labelled flows, in groups, on which a peer's update is tested.

    Each kind of flow is scored apart, or a lie about one attack would drown in the others.
    """

    def __init__(self, validation: Tensors, own: LabelledRows) -> None:
        groups = [
            _Group(f"the prior's {kind} flows", kind != BENIGN, rows, np.ones(len(rows)))
            for kind, rows in validation.items()
        ]
        for title, attack in (("benign flows", False), ("attacks", True)):
            if (rows := own.attack == attack).any():
                title = f"the {title} labelled here"
                groups.append(_Group(title, attack, own.features[rows], own.weight[rows]))
        self._titles = [group.title for group in groups]
        self._attack = np.array([group.attack for group in groups], bool)
        self._sizes = np.array([len(group.weight) for group in groups], int)
        tolerance = np.where(self._attack, ATTACK_TOLERANCE, BENIGN_TOLERANCE)
        self._tolerance = tolerance + SPARE_ROWS / self._sizes
        self._shares = np.concatenate([[], *(each.weight / each.weight.sum() for each in groups)])
        features = [own.features[:0], *(group.features for group in groups)]
        self.features: Array = np.concatenate(features, dtype=np.float32)

    def errors(self, flagged: Mask) -> Floats:
        """The share of each group that a model gets wrong, given what it flags of `features`."""
        group = np.repeat(np.arange(len(self._sizes)), self._sizes)
        return np.bincount(group, self._shares * (flagged != self._attack[group])).astype(float)

    def grade(self, errors: Mapping[str, Floats], reference: Floats) -> dict[str, Trust]:
        """The trust in each origin, given the errors of a model with its update.

        Each is held against the median, as some harm comes with any honest teaching. The median
        counts only so far above the reference, in case most origins lie.
        """
        median = np.quantile([reference, *errors.values()], 0.5, axis=0, method="lower")
        usual = median.clip(reference, reference + self._tolerance)
        return {origin: self._trust(each, usual) for origin, each in errors.items()}

    def _trust(self, errors: Floats, usual: Floats) -> Trust:
        """One origin's trust, from its errors in each group. It falls beyond the tolerance."""
        if not self._titles:
            return Trust(1.0, "untested: there are no labelled flows to test it on")
        harm = (errors - usual) / self._tolerance
        worst = int(harm.argmax())
        if harm[worst] <= 1:
            return Trust(1.0, f"does no harm on {self._sizes.sum():,} labelled flows")
        verb = "misses" if self._attack[worst] else "flags"
        why = f"{verb} {errors[worst]:.0%} of {self._titles[worst]}, against {usual[worst]:.0%}"
        missing, flagging = (harm[self._attack == each].max(initial=1) for each in (True, False))
        missing_widely = harm[self._attack].sum() > GROSS_MISSING * max(self._attack.sum(), 3)
        if missing_widely or flagging > GROSS_FLAGGING:
            return Trust(0.0, why, (0.0, 0.0))
        by_class = float(missing**-3), float(flagging**-3)
        return Trust(min(by_class), why, by_class)


def counted_origins(trust: Mapping[str, Trust]) -> list[str]:
    """The origins whose updates go into the average.

    Weights are relative, so distrusted updates are left out where they would outnumber the rest.
    """
    trusted = [name for name, each in trust.items() if each.weight >= DISTRUSTED_BELOW]
    weighted = [name for name, each in trust.items() if each.weight]
    return weighted if len(weighted) <= 2 * len(trusted) else trusted


def validation_flows(prior: Tensors | None, dimension: int) -> Tensors:
    """Rows of features by kind: BENIGN, or an attack's name."""
    kinds = {
        name.removeprefix(PREFIX): rows
        for name, rows in sorted((prior or {}).items())
        if name.startswith(PREFIX)
    }
    for kind, rows in kinds.items():
        if rows.shape[1:] != (dimension,) or not len(rows) or not np.isfinite(rows).all():
            raise InputError(f"{PREFIX}{kind} should hold finite rows of {dimension} features")
    return kinds


def as_prior_part(kinds: Tensors, trained_on: LabelledRows) -> Tensors:
    """The validation flows for a new prior.

    They gain some rows of the model's training, so that tests and rehearsal guard what it learned.
    """
    features, attack, _ = trained_on
    joined = dict(kinds)
    for kind, rows in ((BENIGN, features[~attack]), (TRAINED, features[attack])):
        if len(rows):
            joined[kind] = np.concatenate([kinds.get(kind, rows[:0]), rows], dtype=np.float16)
    return {PREFIX + kind: rows for kind, rows in joined.items()}


def as_rows(kinds: Tensors, dimension: int) -> LabelledRows:
    features = np.concatenate([np.empty((0, dimension)), *kinds.values()], dtype=np.float32)
    attack = np.repeat([kind != BENIGN for kind in kinds], [len(rows) for rows in kinds.values()])
    return LabelledRows(features, attack.astype(bool), np.ones(len(features)))
