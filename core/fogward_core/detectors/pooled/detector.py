"""The default detector: one Bayesian linear model over a prior and every origin's labels.

It keeps the model, drift alarm and gossip of F-HATS-RL. But a label tells the reward of every
action, so a single regression on "is an attack" serves all three, and nothing is ever tried out on
a device. docs/how-it-works.md gives the reasons for the constants.

References: "A Comparative Analysis of Self-Aware Reinforcement Learning Models for Real-Time
Intrusion Detection in Fog Networks", section 3.3.4. For Bayesian linear regression, Bishop (2006),
"Pattern Recognition and Machine Learning", section 3.3.
"""

from functools import partial
from typing import ClassVar

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors, constant
from fogward_core.base.teachers import Teacher, is_corrections
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Verdicts, graded_verdicts
from fogward_core.detectors.bounds import bounded
from fogward_core.detectors.drift import DriftAlarm
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.labelled_rows import LabelBuffer
from fogward_core.detectors.pooled.attack_labels import AttackLabels, attack_labels
from fogward_core.detectors.pooled.class_sums import (
    OwnSums,
    cap_factors,
    capped,
    contains,
    no_sums,
    posterior_mean,
    require_possible,
    solve,
)
from fogward_core.detectors.pooled.overlap import overlaps
from fogward_core.detectors.pooled.peer_sums import (
    MAX_ORIGIN_CORRECTIONS,
    MAX_ORIGIN_WEIGHT,
    PeerSums,
    totals,
    validate_peers,
)
from fogward_core.detectors.pooled.peer_weight import PEER_WEIGHTS, PartialPooling, PeerWeightChoice
from fogward_core.detectors.protocols import Influence
from fogward_core.detectors.rewards import (
    ATTACK_ALLOWED,
    ATTACK_STOPPED,
    BENIGN_ALLOWED,
    BENIGN_STOPPED,
    rewards,
)
from fogward_core.detectors.trust import (
    TRUSTED_FROM,
    Trust,
    ValidationSet,
    as_prior_part,
    validation_flows,
)
from fogward_core.jobs import Finish, Job

RIDGE = 2.0
LIMIT_FROM, BLOCK_FROM = 0.35, 0.55
FLAG_REACH = 2.0  # a flag needs less likeness to attack labels than `taught`, which can sanction
FORGETTING = 0.02

MIN_WEIGHT = 0.1  # of a label that the model already agrees with
MISS_WEIGHT, FALSE_ALARM_WEIGHT = 18.0, 3.0
MAX_TOTAL_WEIGHT = np.array([1000.0, 600.0])  # benign, attack; the starter prior weighs about 1,000
MAX_TOTAL_CORRECTIONS = np.full(2, 18_000.0)
_MAPPED_AT_ONCE = 256  # flows, each of which then takes 3 KB
LABELS_AT_ONCE = 64
BUFFER_BYTES = 2**16
LABELS_BETWEEN_TESTS = 20

_CORRECTIONS = "corrections."
# A flow's score is the expected reward of stopping it, less that of allowing it.
_SCORE_OF_BENIGN = constant(BENIGN_STOPPED - BENIGN_ALLOWED)
_SCORE_PER_BELIEF = constant(ATTACK_STOPPED - ATTACK_ALLOWED - (BENIGN_STOPPED - BENIGN_ALLOWED))


class Pooled:
    """A ridge regression of "is an attack" on mapped features. Its output is called the belief.

    The regression needs only sums over the labelled flows, and sums add up. So the prior, this
    node's labels, each peer's summary and the operators' corrections are kept apart, capped, and
    added when the model is solved. Any of them can be replaced or taken out exactly. A peer's sums
    count only once a job has tested them, and give way to this node's labels as far as that has
    lately predicted them better (`peer_weight`).

    A whole fleet's attack labels also raise the belief about flows that are unlike them all. So a
    node with peers flags what its prior would allow only if the flow resembles some attack labels.

    A node that has had no label learns of an attack from a peer:

    >>> from fogward_core.jobs import catch_up
    >>> flows, attack = np.array([[0.1, 0.1], [0.9, 0.9]] * 10), np.array([False, True] * 10)
    >>> peer, newcomer = Pooled(dimension=2), Pooled(dimension=2)
    >>> peer.learn(flows, peer.decide(flows), attack)
    >>> newcomer.merge("peer", peer.export())
    >>> catch_up(newcomer)
    >>> newcomer.decide(flows[:2]).action.tolist()
    [0, 2]
    """

    name: ClassVar[str] = "pooled"
    map_type: ClassVar[type[FeatureMap]] = FeatureMap
    ridge: ClassVar[float] = RIDGE
    min_weight: ClassVar[float] = MIN_WEIGHT
    miss_weight: ClassVar[float] = MISS_WEIGHT
    false_alarm_weight: ClassVar[float] = FALSE_ALARM_WEIGHT

    def __init__(
        self,
        dimension: int,
        prior: Tensors | None = None,
        max_own_weight: Floats = MAX_ORIGIN_WEIGHT,
    ) -> None:
        self.dimension = dimension = dimension_with(prior, dimension)
        self._map = (self.map_type.random if prior is None else self.map_type.blank)(dimension)
        self._width = self._map.width
        self._prior = no_sums(self._width)
        self._prior_theta: Floats | None = None
        self._own = OwnSums(self._width, max_own_weight)
        self._corrections = OwnSums(self._width, MAX_ORIGIN_CORRECTIONS)
        if prior is not None:
            template = {**self._map.save(), **self.export()}
            require_like({name: prior[name] for name in prior if name in template}, template)
            require_possible(prior["sums"], self._width)
            self._map, self._prior = FeatureMap(prior["slopes"], prior["offsets"]), prior["sums"]
            self._prior_theta = posterior_mean(self._prior, self._width, self.ridge)
        self.trust: dict[str, Trust] = {}
        self._validation = validation_flows(prior, dimension)
        self._buffer = LabelBuffer(dimension, BUFFER_BYTES)
        self._held: dict[str, PeerSums] = {}
        self._counted: dict[str, PeerSums] = {}  # as they stood at the last test
        self._test_in = 0  # labels
        self._drift = DriftAlarm(dimension)
        self._choice = PeerWeightChoice()  # not saved: later labels make it again
        self._from_peers: Floats | None = None
        self._pooling: PartialPooling | None = None
        self._theta: Floats | None = None
        self._attacks: list[AttackLabels] | None = None  # outdated whenever `_theta` is
        self._began_taught = False

    @property
    def drift_alarms(self) -> int:
        return self._drift.count

    @property
    def peer_weight(self) -> float:
        """How firmly the peers' labels resist this node's own: one of PEER_WEIGHTS."""
        return self._choice.weight if self._has_peers() else PEER_WEIGHTS[0]

    @property
    def space(self) -> str:
        return self._map.fingerprint

    def decide(self, features: Floats) -> Verdicts:
        """`features` may be float32, which gives the same verdicts sooner."""
        self._drift.see(features[:, : self.dimension])
        belief = self.belief(features)
        score = belief * _SCORE_PER_BELIEF + _SCORE_OF_BENIGN
        if self._counted and self._prior_theta is not None:
            rows = (belief > LIMIT_FROM).nonzero()[0]
            if len(rows) and self._has_peers():  # a flag needs the prior, or labels of like flows
                rows = rows[self._map.weighted(features[rows], self._prior_theta) <= LIMIT_FROM]
                belief[rows[~self._near_attack_labels(features[rows], FLAG_REACH)]] = LIMIT_FROM
        return graded_verdicts(belief, LIMIT_FROM, BLOCK_FROM, score)

    def belief(self, features: Floats) -> Floats:
        belief = self._map.weighted(features, self._solved())
        return belief - self._choice.offset if self._choice.offset and self._has_peers() else belief

    def taught(self, features: Floats) -> Mask:
        if self._began_taught:
            return np.ones(len(features), bool)
        return self._near_attack_labels(features)

    def mark_start(self, real_labels: bool) -> None:
        self._began_taught = real_labels

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        self.teach(features, verdicts, attack, Teacher.FEEDBACK, np.ones(len(attack)))

    def teach(
        self, features: Floats, verdicts: Verdicts, attack: Mask, teacher: Teacher, weights: Floats
    ) -> Floats:
        """Learns labels. A surprising one weighs more, so rare ones outvote routine ones."""
        if teacher >= TRUSTED_FROM:
            self._buffer.add(features, attack, teacher, weights, (verdicts.action > 0) != attack)
            self._test_in -= len(attack)
        if teacher is Teacher.OPERATOR:
            self._pooling, self._theta, self._test_in = None, None, 0
            return self._corrections.add(self._map(features), attack, teacher, weights)
        features = features[:, : self.dimension]
        alarms = self._drift.alarms_after(bounded(features), rewards(verdicts, attack))
        receipts = np.empty(len(features))
        for start in range(0, len(features), LABELS_AT_ONCE):
            rows = slice(start, start + LABELS_AT_ONCE)
            mapped, told = self._map(features[rows]), attack[rows]
            belief = (mapped @ self._solved()).clip(0, 1)
            missed, alarmed = self.miss_weight * (1 - belief), self.false_alarm_weight * belief**2
            surprise = np.where(told, missed, alarmed)
            compares = teacher >= TRUSTED_FROM and self._has_peers()
            beliefs = mapped @ self._candidates() if compares else None
            kept = (1 - FORGETTING) ** int(((alarms >= rows.start) & (alarms < rows.stop)).sum())
            self._own.shrink(np.full(2, kept))
            weight = (self.min_weight + surprise) * weights[rows]
            receipts[rows], self._theta = self._own.add(mapped, told, teacher, weight), None
            if beliefs is not None:
                self._choice.add(beliefs, told, receipts[rows])
        return receipts

    def take_back(self, features: Floats, attack: Mask, teacher: Teacher, receipts: Floats) -> None:
        labels = self._corrections if teacher is Teacher.OPERATOR else self._own
        labels.remove(self._map(features), attack, teacher, receipts)
        self._buffer.remove(features, attack, teacher)
        self._choice.remove(receipts)
        self._pooling = self._theta = None

    def export(self) -> Tensors:
        return {"sums": self._own.sums.astype(np.float32)}

    def export_corrections(self) -> Tensors:
        return {"sums": self._corrections.sums.astype(np.float32)}

    def labels_in(self, summary: Tensors) -> tuple[float, float]:
        benign, attack = summary["sums"][:, 0].tolist()
        return benign, attack

    def regain_corrections(self, summary: Tensors, beside_others: bool = False) -> None:
        sums, held = self._checked(summary).astype(np.float64), self._corrections.sums
        if held.any():
            if not beside_others:
                return
            sums[contains(held, sums, self._width)] = 0
        self._corrections.add_sums(sums, Teacher.OPERATOR)
        self._pooling = self._theta = None

    def merge(self, origin: str, summary: Tensors) -> None:
        self._held[origin], self._test_in = PeerSums(self._checked(summary), 1.0), 0
        if is_corrections(origin):  # no test stands between an operator and the fleet
            self._counted[origin] = self._held[origin]
            self._from_peers = self._pooling = self._theta = None

    def weigh(self, origin: str, weight: float) -> None:
        self._held[origin], self._test_in = PeerSums(self._held[origin].sums, weight), 0

    def forget(self, origin: str) -> None:
        if origin in self._counted:  # the weight was chosen with its labels
            self._choice = PeerWeightChoice()
        for held in (self._held, self._counted, self.trust):
            held.pop(origin, None)
        self._from_peers = self._pooling = self._theta = None
        self._test_in = 0

    def job(self) -> Job | None:
        if self._test_in > 0 or not self._held:
            return None
        self._test_in = LABELS_BETWEEN_TESTS
        validation = ValidationSet(self._validation, self._buffer.fair_sample(TRUSTED_FROM))
        own = np.stack([self._own.sums, self._corrections.sums])
        return partial(self._test, dict(self._held), own, validation)

    def influences(self, features: Floats) -> list[Influence]:
        """The belief is a weighted mean of all labels. A share is of those weights."""
        width, both, mapped = self._width, self._totals(), self._map(features[None])[0]
        pools_fully = self.peer_weight == PEER_WEIGHTS[0]
        if pools_fully:
            of_own = kernel = solve(self._combined(both), width, self.ridge, mapped)
        else:
            of_own, kernel = self._partial().kernels(self._own.sums, self.peer_weight, mapped)
            both[0] = self._peer_totals()[0]
        caps = zip(both, (MAX_TOTAL_WEIGHT, MAX_TOTAL_CORRECTIONS), strict=True)
        shrunk = [cap_factors(total, cap) for total, cap in caps]
        of_own_shrunk = shrunk[0] if pools_fully else 1
        masses = {("prior", "prior"): self._prior[:, :width] @ kernel}
        for teacher in Teacher:
            if teacher is Teacher.OPERATOR:
                mass = self._corrections.by_teacher[teacher] @ kernel * shrunk[1]
            else:
                mass = self._own.by_teacher[teacher] @ of_own * of_own_shrunk
            masses[teacher.name.lower(), "teacher"] = mass
        for origin, part in self._counted.items():
            moment = part.counted(origin)[:, :width]
            masses[origin, "peer"] = moment @ kernel * shrunk[is_corrections(origin)]
        masses = {source: mass.clip(0) for source, mass in masses.items()}
        whole = sum(mass.sum() for mass in masses.values()) or 1
        found = [
            Influence(*source, attack, float(mass[int(attack)] / whole))
            for source, mass in masses.items()
            for attack in (True, False)
        ]
        return sorted((each for each in found if each.share), key=lambda each: -each.share)

    def as_prior(self) -> Tensors:
        validation = as_prior_part(self._validation, self._buffer.rows())
        sums = self._combined(self._totals()).astype(np.float32)
        return {**self._map.save(), "sums": sums, **validation}

    def save(self) -> Tensors:
        """This node's own labels. Peers' summaries are stored sealed, and merged again."""
        sums = {**self._own.save(), **self._corrections.save(_CORRECTIONS)}
        return {**sums, **self._buffer.save(), **self._drift.save()}

    def load(self, state: Tensors) -> None:
        require_like(state, self.save())
        self._own.check(state)
        self._corrections.check(state, _CORRECTIONS)
        self._buffer.check(state)
        self._drift.load(state)
        self._buffer.load(state)
        self._own.load(state)
        self._corrections.load(state, _CORRECTIONS)
        self._choice, self._test_in = PeerWeightChoice(), 0
        self._pooling = self._theta = None

    def _checked(self, summary: Tensors) -> Array:
        require_like(summary, self.export())
        require_possible(summary["sums"], self._width)
        return summary["sums"]

    def _test(self, held: dict[str, PeerSums], own: Floats, validation: ValidationSet) -> Finish:
        weigh = self._map.weigher(validation.features)
        trust = validate_peers(
            held,
            own,
            validation,
            lambda both: weigh(self._solve(both)) > LIMIT_FROM,
            lambda both, peers: overlaps(self._combined(both), peers, self._width, self.ridge),
        )
        return partial(self._count, held, trust)

    def _count(self, held: dict[str, PeerSums], trust: dict[str, Trust]) -> None:
        self.trust = {name: trust[name] for name in trust if name in self._held}
        for name, each in self.trust.items():
            self._counted[name] = held[name]._replace(trust=each.by_class)
        self._from_peers = self._pooling = self._theta = None

    def _peer_totals(self) -> Floats:
        if self._from_peers is None:
            self._from_peers = totals(self._counted, self._width)
        return self._from_peers

    def _has_peers(self) -> bool:
        return bool(self._peer_totals()[0, :, 0].any())

    def _totals(self) -> Floats:
        """What all nodes were taught, and what their operators corrected."""
        return self._peer_totals() + np.stack([self._own.sums, self._corrections.sums])

    def _combined(self, both: Floats) -> Floats:
        taught, corrected = both
        combined: Floats = self._prior + capped(taught, MAX_TOTAL_WEIGHT)
        return combined + capped(corrected, MAX_TOTAL_CORRECTIONS)

    def _solve(self, both: Floats) -> Floats:
        return posterior_mean(self._combined(both), self._width, self.ridge)

    def _solved(self) -> Floats:
        if self._theta is None:
            self._theta, self._attacks = self._thetas([self.peer_weight])[0], None
        return self._theta

    def _thetas(self, peer_weights: list[float]) -> list[Floats]:
        """The model at each of these weights, which descend."""
        full = [self._solve(self._totals())] if peer_weights[0] == PEER_WEIGHTS[0] else []
        lower = peer_weights[len(full) :]
        return full + self._partial().thetas(self._own.sums, lower) if lower else full

    def _candidates(self) -> Floats:
        """The model at each of PEER_WEIGHTS, as columns."""
        thetas = self._thetas([each for each in PEER_WEIGHTS if each != self.peer_weight])
        thetas.insert(PEER_WEIGHTS.index(self.peer_weight), self._solved())
        return np.column_stack(thetas)

    def _partial(self) -> PartialPooling:
        if self._pooling is None:
            fixed = self._prior + capped(self._totals()[1], MAX_TOTAL_CORRECTIONS)
            peers = capped(self._peer_totals()[0], MAX_TOTAL_WEIGHT)
            self._pooling = PartialPooling(fixed, peers, self._width, self.ridge)
        return self._pooling

    def _near_attack_labels(self, features: Floats, reach: float = 1.0) -> Mask:
        near = np.zeros(len(features), bool)
        if len(features) and (sources := self._attack_labels()):
            for start in range(0, len(features), _MAPPED_AT_ONCE):
                mapped = self._map(features[start : start + _MAPPED_AT_ONCE])
                for labels in sources:
                    near[start : start + _MAPPED_AT_ONCE] |= labels.speak_of(mapped, reach)
        return near

    def _attack_labels(self) -> list[AttackLabels]:
        self._solved()
        if self._attacks is None:
            taught, corrected = self._totals()
            parts = capped(taught, MAX_TOTAL_WEIGHT), capped(corrected, MAX_TOTAL_CORRECTIONS)
            self._attacks = attack_labels(
                self._prior, *parts, self._width, self.dimension, self.ridge
            )
        return self._attacks
