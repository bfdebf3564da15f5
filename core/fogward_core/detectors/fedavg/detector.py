"""A detector that trains a model on its own labels, and averages it with its peers' (FedAvg).

A node keeps each origin's latest parameters apart. Their average is the shared model, which is
the same wherever the same origins are held and trusted. The node trains on from there, and
offers the result for the next round. It decides with the shared model, adapted to its own labels.
"""

from functools import partial
from typing import ClassVar

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.teachers import Teacher
from fogward_core.base.tensors import require_like
from fogward_core.base.verdicts import Verdicts, graded_verdicts
from fogward_core.detectors.bounds import require_within
from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE, RuleLike, as_rule
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.ddql import Ddql
from fogward_core.detectors.fedavg.gossip_round import (
    SELF,
    GossipRound,
    GossipRoundResult,
    NodeParameters,
    RuleMemory,
)
from fogward_core.detectors.fedavg.local_training import LocalTraining, PrivacyMechanism
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.fedavg.svm import Svm
from fogward_core.detectors.fedavg.updates import MAX_PARAMETER, pack, space_of, starter_of, unpack
from fogward_core.detectors.labelled_rows import LabelBuffer
from fogward_core.detectors.trust import (
    DISTRUSTED_BELOW,
    TRUSTED_FROM,
    Trust,
    ValidationSet,
    as_prior_part,
    as_rows,
    validation_flows,
)
from fogward_core.jobs import Job

MODELS: dict[str, type[Svm | Ddql]] = {"svm": Svm, "ddql": Ddql}
BUFFER_BYTES = 2**18
ROUNDS_TO_SETTLE = 40  # after the fleet's last label
MIN_TAUGHT_RISE = 1.0  # of a margin, in steps from a rate limit to a block; training drifts by less


class FedAvgDetector:
    """The detectors `svm` and `ddql`: one of MODELS, trained here and averaged with the peers'.

    Labels only fill a buffer. Training, testing peers and averaging all happen in `job`. Set
    `rule`, `privacy` and `gossips` before the first job.
    """

    drift_alarms: ClassVar[int] = 0

    def __init__(
        self,
        name: str,
        dimension: int,
        seed: int = 0,
        prior: Tensors | None = None,
        buffer_bytes: int = BUFFER_BYTES,
        model: FedAvgModel | None = None,  # in place of the one of that name
    ) -> None:
        self.name = name
        self.dimension = dimension = dimension_with(prior, dimension)
        self.model: FedAvgModel = model or MODELS[name](dimension)
        self.starter = starter_of(name, self.model, prior)
        self.space = space_of(self.starter, dimension)
        self._rule: RuleLike = DEFAULT_RULE
        self._rule_memory: RuleMemory | None = None  # not saved: it starts afresh from the average
        self.privacy: PrivacyMechanism | None = None
        self.gossips = True  # False where an aggregator asks for `local_training` instead
        self.era = 0
        self.trust: dict[str, Trust] = {}
        self._models = NodeParameters(self.starter, self.starter, self.starter)
        self._validation = validation_flows(prior, dimension)
        self._rehearsed = as_rows(self._validation, dimension)
        self._buffer = LabelBuffer(dimension, buffer_bytes)
        self._origins: dict[str, tuple[Contribution, int]] = {}
        self._fading: dict[str, float] = {}
        self._offer = Contribution(self.starter, 0)
        self._seed, self.samples, self._rounds_left = seed % 2**62, 0, 0
        self._due = self.has_news = False
        self._began_taught = False
        self._generation = 0  # rises when a job under way must be thrown away

    @property
    def rule(self) -> RuleLike:
        """The rule in gossip: a name, a function or a `Rule`. Any other raises InputError."""
        return self._rule

    @rule.setter
    def rule(self, rule: RuleLike) -> None:
        as_rule(rule)
        self._rule, self._rule_memory = rule, None

    @property
    def shared(self) -> Array:
        return self._models.shared

    def decide(self, features: Floats) -> Verdicts:
        margin = self.model.margins(self._models.own[None], features)[0].astype(np.float64)
        return graded_verdicts(margin, self.model.limit_from, self.model.block_from, score=margin)

    def taught(self, features: Floats) -> Mask:
        """Where a row resembles an attack labelled here, or the average has turned against it.

        Parameters show no trace of a peer's labels for what the starter flagged already.
        """
        if self._began_taught:
            return np.ones(len(features), bool)
        taught = self._buffer.near_attack(features)
        if not self.gossips or self._origins.keys() - {SELF}:
            model = self.model
            before, now = model.margins(np.stack([self.starter, self.shared]), features)
            risen = now - before > MIN_TAUGHT_RISE * (model.block_from - model.limit_from)
            taught |= (before <= model.limit_from) & (now > model.limit_from) & risen
        return taught

    def mark_start(self, real_labels: bool) -> None:
        self._began_taught = real_labels

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask) -> None:
        self.teach(features, verdicts, attack, Teacher.FEEDBACK, np.ones(len(attack)))

    def teach(
        self, features: Floats, verdicts: Verdicts, attack: Mask, teacher: Teacher, weights: Floats
    ) -> Floats:
        if len(attack):
            # Under privacy, one label must not sway which of the later ones are kept.
            mistaken = ((verdicts.action > 0) != attack) & (self.privacy is None)
            surprising = mistaken | (teacher is Teacher.OPERATOR)
            self._buffer.add(features, attack, teacher, weights, surprising)
            self.samples += len(attack)
            self._due, self._rounds_left = True, ROUNDS_TO_SETTLE
        return weights

    def take_back(self, features: Floats, attack: Mask, teacher: Teacher, receipts: Floats) -> None:
        self._buffer.remove(features, attack, teacher)

    def export(self) -> Tensors:
        return pack(self._offer, self.era)

    def may_repeat(self, summary: Tensors) -> bool:
        """Whether this node's saved summary may go out again. It may be from before privacy."""
        parameters = unpack(summary, self.starter)[0].parameters
        return not self.privacy or np.array_equal(parameters, self._offer.parameters)

    def released(self, summary: Tensors) -> None:
        contribution, _ = self._origins[SELF] = unpack(summary, self.starter)
        self.has_news &= not np.array_equal(contribution.parameters, self._offer.parameters)
        self._rounds_left, self._due = max(self._rounds_left - 1, 0), True

    def merge(self, origin: str, summary: Tensors) -> None:
        contribution, era = unpack(summary, self.starter)
        held, held_era = self._origins.get(origin, (Contribution(self.starter, 0), era))
        distrusted = origin in self.trust and self.trust[origin].weight < DISTRUSTED_BELOW
        if (contribution.samples, era) != (held.samples, held_era) and not distrusted:
            self._rounds_left = ROUNDS_TO_SETTLE
        self._origins[origin], self._fading[origin], self._due = (contribution, era), 1.0, True
        if held.samples and not any(each.samples for each, _ in self._origins.values()):
            self._return_to_starter()  # the last origin has taken back all that it taught

    def weigh(self, origin: str, weight: float) -> None:
        self._fading[origin] = weight

    def forget(self, origin: str) -> None:
        for held in (self._origins, self._fading, self.trust):
            held.pop(origin, None)
        self._due, self._generation = True, self._generation + 1

    def start_over(self, era: int) -> None:
        """Trains anew from its labels, as what a revoked key taught is in everyone's parameters."""
        if era != self.era:  # it is lower in another fleet
            self.era, self._rounds_left = era, ROUNDS_TO_SETTLE
            self._return_to_starter()
            self._withdraw_offer()

    def local_training(self) -> LocalTraining:
        self._seed += 1
        rows, rehearsed = self._buffer.rows(), self._rehearsed
        return LocalTraining(self.model, rows, rehearsed, self.samples, self._seed, self.privacy)

    def job(self) -> Job | None:
        if not self._due:
            return None
        self._due = False
        offered = {
            origin: contribution
            for origin, (contribution, era) in sorted(self._origins.items())
            if era >= self.era and contribution.samples
        }
        own_rows = self._buffer.fair_sample(TRUSTED_FROM)
        if self.privacy:  # a private step must start from a model that no label here has shaped
            own_rows = as_rows({}, self.dimension)
        # A private offer that waits is paid for, and is not made again.
        offers = self.gossips and self._rounds_left > 0 and not (self.privacy and self.has_news)
        validation = ValidationSet(self._validation, own_rows)
        training, generation = self.local_training(), self._generation
        rule = self.rule if self.gossips else DEFAULT_RULE  # an aggregator has applied its own
        fading, memory = dict(self._fading), self._rule_memory
        due = GossipRound(offered, fading, rule, validation, training, self._models, offers, memory)
        return lambda: partial(self._finish, due.run(), generation)

    def as_prior(self) -> Tensors:
        validation = as_prior_part(self._validation, self._buffer.rows())
        return {self.name: self._models.own.copy(), **validation}

    def save(self) -> Tensors:
        """The detector's own state. Peers' parameters are stored sealed, and merged again."""
        counts = self._seed, self.samples, self._rounds_left
        flags = self._due, self.has_news, self.privacy is not None
        return {
            **self.export(),
            **self._buffer.save(),
            "models": np.stack([self.shared, self._models.own]),
            "counts": np.array(counts, np.int64),
            "flags": np.array(flags, bool),
        }

    def load(self, state: Tensors) -> None:
        """Drops the peers' parameters, which after a rollback hold what is being taken back."""
        require_like(state, self.save())
        require_within(state, "models", -MAX_PARAMETER, MAX_PARAMETER)
        require_within(state, "counts", 0)
        self._buffer.check(state)
        latest_era, offer = self.era, {name: state[name].copy() for name in self.export()}
        self._offer, self.era = unpack(offer, self.starter)
        self._buffer.load(state)
        self._models = NodeParameters(self.starter, *state["models"].copy())
        self._seed, self.samples, self._rounds_left = state["counts"].tolist()
        self._due, self.has_news, was_private = state["flags"].tolist()
        self._origins, self.trust, self._generation = {}, {}, self._generation + 1
        self._rule_memory = None
        if self.privacy and not was_private:  # labels shaped these, and nothing was paid
            self._models, self._due = self._models._replace(shared=self.starter), True
            self._withdraw_offer()
        self.start_over(max(latest_era, self.era))

    def _return_to_starter(self) -> None:
        self._models = NodeParameters(self.starter, self.starter, self.starter)
        self._rule_memory = None
        self._due, self._generation = True, self._generation + 1

    def _withdraw_offer(self) -> None:
        self._offer, self.has_news = Contribution(self.starter, 0), False

    def _finish(self, outcome: GossipRoundResult, generation: int) -> None:
        if generation == self._generation:
            self.trust, self._models, offer, self._rule_memory = outcome
            if offer:
                self._offer, self.has_news = offer, True
