"""Tests what a peer teaches, on flows whose labels this node can rely on.

A prior comes with some labelled flows, so that a node with no labels can test its peers too.

Each peer is first tried alone, where no other can cover for it. An honest peer can fail that, as a
model errs on traffic that its labels say nothing about. So a peer that may only be ignorant is
tried again together with the others, and loses trust only as far as the harm remains.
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
        self.labelled_here: Mask = np.arange(len(groups)) >= len(validation)
        self._titles = [group.title for group in groups]
        self.attack: Mask = np.array([group.attack for group in groups], bool)
        self._sizes = np.array([len(group.weight) for group in groups], int)
        tolerance = np.where(self.attack, ATTACK_TOLERANCE, BENIGN_TOLERANCE)
        self._tolerance = tolerance + SPARE_ROWS / self._sizes
        self._group = np.repeat(np.arange(len(groups)), self._sizes)  # of each row
        self._shares = np.concatenate([[], *(each.weight / each.weight.sum() for each in groups)])
        features = [own.features[:0], *(group.features for group in groups)]
        self.features: Array = np.concatenate(features, dtype=np.float32)

    def errors(self, flagged: Mask) -> Floats:
        """The share of each group that a model gets wrong, given what it flags of `features`."""
        wrong = flagged != self.attack[self._group]
        return np.bincount(self._group, self._shares * wrong).astype(float)

    def usual(self, errors: Mapping[str, Floats], reference: Floats) -> Floats:
        """The errors that each origin's are held against.

        They are the median, as some harm comes with any honest teaching. The median counts only so
        far above the reference, in case most origins lie.
        """
        median = median_errors(errors, reference)
        return np.asarray(median.clip(reference, reference + self._tolerance))

    def harm(self, errors: Floats, usual: Floats) -> Floats:
        """For each group, how many tolerances the errors lie above the usual ones."""
        return np.asarray((errors - usual) / self._tolerance)

    def grade(self, errors: Mapping[str, Floats], reference: Floats) -> dict[str, Trust]:
        """The trust that each origin earns alone, given the errors of a model with its update."""
        usual = self.usual(errors, reference)
        return {origin: self.trust(each, usual) for origin, each in errors.items()}

    def trust(self, errors: Floats, usual: Floats, harm: Floats | None = None) -> Trust:
        """One origin's trust, from its errors in each group. It falls beyond the tolerance.

        `harm` is what the origin is blamed for, if that is less than the errors show.
        """
        if not self._titles:
            return Trust(1.0, "untested: there are no labelled flows to test it on")
        shown = self.harm(errors, usual)
        if shown.max() <= 1:
            return Trust(1.0, f"does no harm on {self._sizes.sum():,} labelled flows")
        harm = shown if harm is None else harm
        worst = int((harm if harm.max() > 1 else shown).argmax())
        verb = "misses" if self.attack[worst] else "flags"
        why = f"{verb} {errors[worst]:.0%} of {self._titles[worst]}, against {usual[worst]:.0%}"
        if harm.max() <= 1:
            return Trust(1.0, differs(why))
        missing, flagging = (harm[self.attack == each].max(initial=1) for each in (True, False))
        missing_widely = harm[self.attack].sum() > GROSS_MISSING * max(self.attack.sum(), 3)
        if missing_widely or flagging > GROSS_FLAGGING:
            return Trust(0.0, why, (0.0, 0.0))
        by_class = weight_at(missing), weight_at(flagging)
        return Trust(min(by_class), why, by_class)


def median_errors(errors: Mapping[str, Floats], reference: Floats) -> Floats:
    """The origins' lower median, which a minority cannot set. Nor can a lone origin set its own."""
    each = [*errors.values()] if len(errors) > 1 else [reference]
    return np.asarray(np.sort(each, axis=0)[(len(each) - 1) // 2])


def weight_at(excess: float) -> float:
    """How much teaching counts that is at that multiple of a limit, such as a tolerance."""
    return float(max(excess, 1) ** -3)


def differs(complaint: str) -> str:
    """The reason for counting a peer in spite of a complaint."""
    return f"only differs, and does no harm beside the others; alone it {complaint}"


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
