"""The sums that `pooled` holds from its peers, and the test that each must pass to count."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Mask
from fogward_core.base.teachers import is_corrections
from fogward_core.detectors.pooled.class_sums import capped, no_sums
from fogward_core.detectors.pooled.overlap import MIN_OVERLAP
from fogward_core.detectors.trust import (
    DISTRUSTED_BELOW,
    GROSS_FLAGGING,
    Trust,
    ValidationSet,
    weight_at,
)

MAX_ORIGIN_WEIGHT = np.array([400.0, 200.0])  # benign, attack
MAX_ORIGIN_CORRECTIONS = np.full(2, 9000.0)

MAX_COPIES = 3  # of a peer that is tried alone; more would only meet the cap on all labels
ALLOWANCE = 0.25  # in tolerances: the harm that all peers together may do before any is blamed
MAX_TIMES_MEDIAN_OVERLAP = 3.0

_CONTRADICTS = "its benign labels contradict the attacks known here or at other peers"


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
    overlaps: Callable[[Floats, Sequence[Floats]], list[float]],
) -> dict[str, Trust]:
    """The trust that each origin earns, tried on top of this node's own model.

    `flags` gives a model's verdicts on the validation set, from sums in the form of `totals`, as
    `own` is. `overlaps` is the function of that name, and takes what is known in that form too.

    Attack labels can only raise false alarms, which this node's benign flows show. Benign labels
    can only hide attacks, most of which it has never met. So they are also held against the attack
    labels of the other peers.
    """
    taught, corrected = own.copy()
    for origin in sorted(filter(is_corrections, held)):
        corrected += held[origin].counted(origin)
    peers = {name: held[name].counted(name) for name in sorted(held) if not is_corrections(name)}
    if not peers:
        return {}
    test = _PeerTest(peers, taught, validation, lambda sums: flags(np.stack([sums, corrected])))
    trust = {origin: test.trust(origin) for origin in peers}
    passed = {origin: sums for origin, sums in peers.items() if not test.accuses_benign(origin)}

    known = np.stack([taught, corrected])
    known[0, 1] += sum(sums[1] for sums in passed.values())
    shares = _benign_shares(passed, partial(overlaps, known))

    # Those that fail alone but contradict nothing may be ignorant of what the others know.
    consistent = (origin for origin in passed if shares[origin] >= DISTRUSTED_BELOW)
    if doubted := [origin for origin in consistent if trust[origin].weight < 1]:
        counted = {name: np.array([[shares[name]], [1]]) * sums for name, sums in passed.items()}
        trust |= test.trust_together(doubted, counted)
    for origin, share in shares.items():
        if share < 1:
            weight, complaint, (benign, attack) = trust[origin]
            why = f"{complaint}, and {_CONTRADICTS}" if weight < 1 else _CONTRADICTS
            trust[origin] = Trust(min(weight, share), why, (min(benign, share), attack))
    return {origin: _over_classes(each, peers[origin][:, 0]) for origin, each in trust.items()}


class _PeerTest:
    """Tries peers' sums on the validation set, on top of this node's own.

    The labels here would cover for one liar, but not for several. So a peer is tried alone in as
    many copies as a minority of the peers could send.
    """

    def __init__(
        self,
        peers: Mapping[str, Floats],
        own: Floats,
        validation: ValidationSet,
        flags: Callable[[Floats], Mask],
    ) -> None:
        self._peers, self._own, self._validation, self._flags = peers, own, validation, flags
        self._copies = min(max(len(peers) // 2, 1), MAX_COPIES)
        self._alone = {name: self._errors(self._copies * sums) for name, sums in peers.items()}
        self._usual = validation.usual(self._alone, validation.errors(flags(own)))

    def trust(self, origin: str, blamed: Floats | None = None) -> Trust:
        """What it earns alone, or if it is blamed only for that harm."""
        return self._validation.trust(self._alone[origin], self._usual, blamed)

    def accuses_benign(self, origin: str) -> bool:
        """Whether it raises gross false alarms, even if the benign labels here have full weight.

        An honest peer with only attacks can outweigh a few benign labels, but not many.
        """

        def gross(errors: Floats) -> bool:
            return bool((self._harm(errors)[~self._validation.attack] > GROSS_FLAGGING).any())

        if not gross(self._alone[origin]):
            return False
        sums, benign = self._copies * self._peers[origin], self._own[0]
        sums[0] += max(MAX_ORIGIN_WEIGHT[0] / (benign[0] or 1) - 1, 0) * benign
        return gross(self._errors(sums))

    def trust_together(
        self, doubted: Sequence[str], peers: Mapping[str, Floats]
    ) -> dict[str, Trust]:
        """Blames each doubted peer for its harm alone only as far as all `peers` together do harm.

        It first answers for one copy. If the peers then still hide an attack, the copies were real.
        Of false alarms it answers only for one copy's part, as all benign labels oppose them.
        """
        attack, together = self._validation.attack, np.sum([*peers.values()], axis=0)
        alone = {name: self._harm(self._alone[name]) for name in doubted}
        remaining, blamed = self._harm(self._errors(together)) / ALLOWANCE, {}
        for name in doubted:
            once = self._harm(self._errors(self._peers[name]))
            blamed[name] = np.minimum(np.where(attack, once, alone[name] / self._copies), remaining)
            lost = 1 - np.array(self.trust(name, blamed[name]).by_class)
            together -= lost[:, None] * peers[name]
        hidden = self._harm(self._errors(together)) * attack
        shared = {name: np.minimum(alone[name], hidden) for name in doubted}
        return {name: self.trust(name, np.maximum(blamed[name], shared[name])) for name in doubted}

    def _errors(self, sums: Floats) -> Floats:
        return self._validation.errors(self._flags(self._own + sums))

    def _harm(self, errors: Floats) -> Floats:
        return self._validation.harm(errors, self._usual)


def _benign_shares(
    peers: Mapping[str, Floats], overlaps: Callable[[Sequence[Floats]], list[float]]
) -> dict[str, float]:
    """How far each peer's benign labels count, given how much of them lies on attacks.

    Some of any honest peer's do. The median is by count or by weight, whichever is higher, so that
    only a minority of the peers, with a minority of the labels, is ever overruled.
    """
    shares = dict.fromkeys(peers, 1.0)
    weights = {origin: sums[0, 0] for origin, sums in peers.items() if sums[0, 0] > 0}
    if len(weights) < 3:  # there is no minority
        return shares
    found = overlaps([peers[origin] for origin in weights])
    by_weight = np.quantile(found, 0.5, weights=[*weights.values()], method="inverted_cdf")
    median = max(sorted(found)[len(found) // 2], float(by_weight))
    limit = max(MIN_OVERLAP, MAX_TIMES_MEDIAN_OVERLAP * median)
    # What matters is how much a minority can hide, so one unusual site may use all of its limits.
    of_minority = sum(sorted(found)[-MAX_COPIES:]) / MAX_COPIES
    counted = (weight_at(min(each, of_minority) / limit) for each in found)
    return shares | dict(zip(weights, counted, strict=True))


def _over_classes(trust: Trust, weights: Floats) -> Trust:
    """The same trust, whose weight is the share of the origin's labels that counts."""
    if trust.by_class in ((0, 0), (1, 1)):
        return trust
    counts = "its benign labels count {:.0%}, and its attacks {:.0%}".format(*trust.by_class)
    share = float(np.average(trust.by_class, weights=weights if weights.any() else None))
    return Trust(share, f"{trust.why}; {counts}", trust.by_class)
