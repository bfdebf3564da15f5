"""The sums that `pooled` holds from its peers, and the test that each must pass to count."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.base.teachers import is_corrections
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.pooled.class_sums import capped, no_sums
from fogward_core.detectors.pooled.overlap import Overlap
from fogward_core.detectors.trust import Trust, ValidationSet, differs, weight_at

MAX_ORIGIN_WEIGHT = np.array([400.0, 200.0])  # benign, attack
MAX_ORIGIN_CORRECTIONS = np.full(2, 9000.0)

# The weight of a peer's contrary labels that may lie on the flows that it harms. Honest peers had
# up to 11 on an attack of NSL-KDD, and those that hid an attack mostly had 15 to 120.
MAX_OVERLAP = 12.0
MAX_TIMES_ORDINARY = 2.0  # the median peer's overlap, where all together do harm
MAX_GROUPS_EXAMINED, MAX_ROWS_EXAMINED = 3, 100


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
    feature_map: FeatureMap,
) -> dict[str, Trust]:
    """The trust that each origin earns, tried on top of this node's own model.

    `flags` gives a model's verdicts on the validation set, from sums in the form of `totals`, as
    `own` is.
    """
    taught, corrected = own.copy()
    for origin in sorted(filter(is_corrections, held)):
        corrected += held[origin].counted(origin)
    peers = {origin: held[origin] for origin in sorted(filterfalse(is_corrections, held))}
    if not peers:
        return {}
    test = _PeerTest(
        peers, taught, validation, lambda sums: flags(np.stack([sums, corrected])), feature_map
    )
    test.lower_those_that_harm_together()
    test.raise_those_that_only_differ()
    return {origin: _by_class_average(each) for origin, each in test.trust.items()}


class _PeerTest:
    """One test of all peers. `trust` starts as what each earns alone, where none covers for it.

    Benign labels can only hide attacks, and attack labels can only raise false alarms. So harm to a
    group is laid to the peer's labels of the other class.
    """

    def __init__(
        self,
        peers: Mapping[str, PeerSums],
        own: Floats,
        validation: ValidationSet,
        flags: Callable[[Floats], Mask],
        feature_map: FeatureMap,
    ) -> None:
        self._peers, self._validation = peers, validation
        self._flags, self._map = flags, feature_map
        self._before = flags(own)
        self._alone = {origin: flags(own + part.counted(origin)) for origin, part in peers.items()}
        errors = {origin: validation.errors(each) for origin, each in self._alone.items()}
        reference = validation.errors(self._before)
        self._usual = validation.usual(errors, reference)
        self._harm = {origin: validation.harm(each, self._usual) for origin, each in errors.items()}
        self._alone_trust = validation.grade(errors, reference)
        self.trust = dict(self._alone_trust)
        self._together = own + sum(self._sums(name, self.trust[name].by_class) for name in peers)
        self._faulted: dict[str, list[Overlap]] = {origin: [] for origin in peers}

    def lower_those_that_harm_together(self) -> None:
        """Liars can share out the hiding of an attack, but their labels still lie on it.

        False alarms are not traced so: honest attack labels lie near benign flows, and liars could
        get them blamed.
        """
        validation, flagged = self._validation, self._flags(self._together)
        errors = validation.errors(flagged)
        harm = validation.harm(errors, self._usual)
        if not (groups := _harmed(harm * validation.attack)):
            return
        overlap = self._overlap(groups[0], flagged)
        weights = {name: overlap.weight(self._sums(name)) for name in self._peers}
        ordinary = np.quantile(list(weights.values()), 0.5, method="lower")
        limit = MAX_TIMES_ORDINARY * max(ordinary, 1)
        suspects = [name for name in weights if weights[name] > limit]
        if len(suspects) < 2:  # one was judged alone
            return
        why = "with others it " + validation.complaint(groups[0], errors, self._usual)
        for origin in suspects:
            trust = self.trust[origin]
            by_class = list(trust.by_class)
            by_class[overlap.contrary] *= weight_at(harm[groups[0]])
            self._set(origin, by_class, why if trust.weight == 1 else trust.why)
            self._faulted[origin].append(overlap)

    def raise_those_that_only_differ(self) -> None:
        """A peer only differs if its labels lie elsewhere than the flows that it harms."""
        doubted = [origin for origin, trust in self.trust.items() if trust.weight < 1]
        if not doubted:
            return
        without = self._validation.errors(self._flags(self._together))
        for origin in sorted(doubted, key=lambda name: self._harm[name].max()):
            trust = self.trust[origin]
            if self._contradicts(origin):
                why = f"{trust.why}, and its labels contradict those here"
                self.trust[origin] = trust._replace(why=why)
                continue
            errors_at = partial(self._errors_with, origin)
            share = self._validation.harmless_share(errors_at, trust.weight, without, self._usual)
            why = trust.why
            if share > trust.weight and self._harm[origin].max() > 1:
                why = differs(why)
            elif share == 1:
                why = self._alone_trust[origin].why
            self._set(origin, np.maximum(trust.by_class, share).tolist(), why)

    def _contradicts(self, origin: str) -> bool:
        groups = _harmed(self._harm[origin])[:MAX_GROUPS_EXAMINED]
        alone = (self._overlap(group, self._alone[origin]) for group in groups)
        overlaps, sums = chain(self._faulted[origin], alone), self._sums(origin)
        return any(overlap.weight(sums) > MAX_OVERLAP for overlap in overlaps)

    def _overlap(self, group: int, flagged: Mask) -> Overlap:
        rows = self._validation.spoiled(group, flagged, self._before)
        sample = rows[:: 1 + len(rows) // MAX_ROWS_EXAMINED].astype(np.float64)
        return Overlap(self._map(sample), bool(self._validation.attack[group]))

    def _errors_with(self, origin: str, share: float) -> Floats:
        raised = np.maximum(self.trust[origin].by_class, share).tolist()
        return self._validation.errors(self._flags(self._together_with(origin, raised)))

    def _together_with(self, origin: str, by_class: Sequence[float]) -> Floats:
        change = np.subtract(by_class, self.trust[origin].by_class)
        return self._together + self._sums(origin, change.tolist())

    def _set(self, origin: str, by_class: Sequence[float], why: str) -> None:
        self._together = self._together_with(origin, by_class)
        self.trust[origin] = Trust(min(by_class), why, (by_class[0], by_class[1]))

    def _sums(self, origin: str, by_class: Sequence[float] = (1.0, 1.0)) -> Floats:
        weights: Floats = np.array(by_class)
        return weights[:, None] * self._peers[origin].counted(origin)


def _harmed(harm: Floats) -> list[int]:
    """The groups harmed beyond the tolerance, the worst first."""
    return [group for group in np.argsort(-harm, kind="stable").tolist() if harm[group] > 1]


def _by_class_average(trust: Trust) -> Trust:
    if trust.by_class in ((0, 0), (1, 1)):
        return trust
    counts = "its benign labels count {:.0%}, and its attacks {:.0%}".format(*trust.by_class)
    return Trust(sum(trust.by_class) / 2, f"{trust.why}; {counts}", trust.by_class)
