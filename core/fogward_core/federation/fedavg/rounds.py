"""An aggregator's rounds of FedAvg, with no clock or socket. `now` is monotonic seconds.

    if now >= rounds.next_at:
        current = rounds.open(now)  # members train from current.base, then `submit` or `decline`
    if now >= current.ends_at:
        rounds.close()              # members take rounds.shared

An aggregator with a parent calls `follow` with the parent's model, opens a round when the parent
does, and submits what `close` returns. It calls `cut_off` when the parent is gone.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fogward_core.arrays import Array, Tensors
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE, RuleLike, as_rule
from fogward_core.detectors.fedavg.averaging import (
    Contribution,
    aggregate,
    bounded_weights,
    is_plain,
    server_step,
)
from fogward_core.detectors.fedavg.detector import ROUNDS_TO_SETTLE, FedAvgDetector
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.fedavg.rules.rule import Rule
from fogward_core.detectors.fedavg.updates import (
    MAX_PARAMETER,
    MAX_SAMPLES,
    unpack,
    validate_updates,
)
from fogward_core.detectors.registry import basis_of
from fogward_core.detectors.trust import (
    Trust,
    ValidationSet,
    as_rows,
    counted_origins,
    validation_flows,
)
from fogward_core.errors import InputError

_Answer = TypeVar("_Answer")
MAX_MEMBERS = 256
MAX_REASON_LENGTH = 300  # it may quote what a member sent
SETTLED_SHARE = 0.002  # of the model's radius: a round that moves it less changes nothing

DECLINED = Trust(0.0, "had nothing to contribute, and only receives")
_NO_ROUND_YET = Trust(0.0, "has not been in a round yet")
_SUM = "the sum"


class MemberPoll(Generic[_Answer]):
    """One question to some members of an aggregator, and the answers that come in time."""

    def __init__(self, asked: Iterable[str], closes_at: float) -> None:
        self.asked = frozenset(asked)
        self.waiting = set(self.asked)
        self.closes_at = closes_at
        self.answers: dict[str, _Answer] = {}

    def mark_answered(self, name: str, now: float) -> None:
        """Uses up the one answer that `name` has. Raises InputError if it has none."""
        if name not in self.asked:
            raise InputError("not asked: it joined after the round began, or was dropped from it")
        if name not in self.waiting:
            raise InputError("repeated: it has answered already")
        if now > self.closes_at:
            raise InputError(f"late: {now - self.closes_at:.1f} s after the deadline")
        self.waiting.remove(name)

    @property
    def ends_at(self) -> float:
        """When the poll is over, which is in the past once nobody is awaited."""
        return self.closes_at if self.waiting else -math.inf


@dataclass(frozen=True, slots=True)
class RoundPolicy:
    """The settings by which an aggregator runs its rounds."""

    rule: RuleLike = DEFAULT_RULE  # a name, a function or a `Rule`
    quorum: int = 2  # of updates that count
    deadline: float = 60.0  # seconds that a round may take
    interval: float = 30.0  # the fewest seconds from one round's start to the next's

    def __post_init__(self) -> None:
        as_rule(self.rule)


class FedAvgRound(MemberPoll[Contribution]):
    """One open round, in which members train from `base`, with `proximal` as FedProx's μ."""

    def __init__(self, number: int, base: Array, members: Iterable[str], closes_at: float) -> None:
        super().__init__(members, closes_at)
        self.number, self.base, self.proximal = number, base, 0.0


class FedAvgRounds:
    """An aggregator's state: its members, the shared model and the open round.

    It tests each update before the average, and rests once the model has settled.
    """

    def __init__(
        self,
        detector: str,
        dimension: int,
        prior: Tensors | None,
        terms: RoundPolicy | None = None,
        model: FedAvgModel | None = None,
    ) -> None:
        like_members = FedAvgDetector(detector, dimension, prior=prior, model=model)
        self.model, self.starter = like_members.model, like_members.starter
        self.basis, dimension = basis_of(like_members), like_members.dimension
        self.terms = terms or RoundPolicy()
        self.shared = Contribution(self.starter, 0)  # replaced, never changed in place
        self.rule_state: Tensors = {}  # what the rule keeps between rounds; it goes with `shared`
        self.number = self.era = 0
        self.current: FedAvgRound | None = None
        self.members: dict[str, Trust] = {}  # those present, and how each did in its last round
        self.outcome = "there has been no round yet"
        self.led = False  # by a parent
        self._validation = ValidationSet(validation_flows(prior, dimension), as_rows({}, dimension))
        self._rounds_left, self._news, self._opened_at = 0, False, -math.inf

    @property
    def rule(self) -> Rule:
        return as_rule(self.terms.rule)

    @property
    def settled(self) -> bool:
        return not (self._news or self._rounds_left)

    @property
    def state(self) -> str:
        if self.current:
            return "a round is open"
        if self.led:
            return "the parent calls the rounds"
        if len(self.members) < self.terms.quorum:
            return "too few members for the quorum"
        return "at rest until a member has new labels" if self.settled else "between rounds"

    @property
    def next_at(self) -> float:
        """When a round is due, unless something happens first."""
        if self.current or self.led or self.settled or len(self.members) < self.terms.quorum:
            return math.inf
        return self._opened_at + self.terms.interval

    def join(self, name: str, basis: str) -> None:
        """Adds a member, which takes part from the next round on."""
        self._require_basis(basis)
        if name not in self.members and len(self.members) >= MAX_MEMBERS:
            raise InputError(f"full: an aggregator takes {MAX_MEMBERS} members; add a tier")
        self.members.setdefault(name, _NO_ROUND_YET)

    def leave(self, name: str) -> None:
        """Removes a member. An update that it has sent still counts."""
        self.members.pop(name, None)
        if self.current:
            self.current.waiting.discard(name)

    def note_new_labels(self) -> None:
        """Notes that a member has labels that no round has seen."""
        self._news = True

    def open(self, now: float, within: float = math.inf, proximal: float = 0.0) -> FedAvgRound:
        """Opens a round. A parent may shorten the deadline to `within`, and set the μ."""
        self._rounds_left = ROUNDS_TO_SETTLE if self._news else max(self._rounds_left, 1)
        self._rounds_left -= 1
        self.number, self._news, self._opened_at = self.number + 1, False, now
        closes_at = now + min(self.terms.deadline, within)
        self.current = FedAvgRound(self.number, self.shared.parameters, self.members, closes_at)
        self.current.proximal = proximal or self.rule.proximal(self.model.radius)
        return self.current

    def decline(self, name: str, number: int, now: float) -> None:
        self._answered(name, number, now)
        self.note(name, DECLINED)

    def submit(self, name: str, number: int, basis: str, update: Tensors, now: float) -> None:
        """Takes an update from `updates.pack`. Raises InputError with the reason for a refusal."""
        current = self._answered(name, number, now)
        try:
            self._require_basis(basis)
            contribution, era = unpack(update, self.starter)
            if era != self.era:
                raise InputError(f"other era: it knows of {era} revoked keys, not {self.era}")
            if not contribution.samples:
                raise InputError("samples should be at least 1")
        except InputError as error:
            self.note(name, Trust(0.0, f"refused: {error}"[:MAX_REASON_LENGTH]))
            raise
        current.answers[name] = contribution

    def close(self) -> Contribution | None:
        """Ends the round. Returns the average and its bounded samples, or None below the quorum."""
        current = self._end()
        updates = dict(sorted(current.answers.items()))
        trust = self._validate(updates)
        for name, each in trust.items():
            self.note(name, each)
        counted = {name: updates[name] for name in counted_origins(trust)}
        if len(counted) < self.terms.quorum:
            if not current.waiting and len(updates) < self.terms.quorum:
                self._rounds_left = 0  # all have had their say, so asking again is no use
            self.outcome = f"below the quorum: {len(counted)} of {self.terms.quorum} updates"
            return None
        self.outcome = f"averaged {len(counted)} of {len(updates)} updates"
        weights = np.array([trust[name].weight for name in counted])
        return self._average(current, self.rule, list(counted.values()), weights)

    def close_on_mean(self, mean: Contribution, participants: Iterable[str]) -> Contribution | None:
        """As `close`, for secure aggregation, which shows only the mean. All share its trust."""
        current, names = self._end(), list(participants)
        weight, why, _ = self._validate({_SUM: mean})[_SUM]
        for name in names:
            self.note(name, Trust(weight, f"masked; the sum of {len(names)} {why}"))
        if not weight:
            self.outcome = f"refused the sum of {len(names)} masked updates, which {why}"
            return None
        self.outcome = f"averaged {len(names)} masked updates"
        step = Contribution(current.base + weight * (mean.parameters - current.base), mean.samples)
        return self._average(current, Rule(), [step], np.ones(1))

    def abandon(self, why: str, *, retry: bool = True) -> None:
        """Ends the open round, if there is one, and leaves the model as it was."""
        if self.current:
            self.current.waiting.clear()
            self.current, self.outcome = None, why
            self._rounds_left *= retry

    def note(self, name: str, trust: Trust) -> None:
        if name in self.members:
            self.members[name] = trust

    def follow(self, parents: Contribution) -> None:
        """Takes the parent's model, and from now on leaves it to the parent to call rounds."""
        self.abandon("abandoned for the parent's model")
        self.led, self.rule_state = True, {}
        same = np.array_equal(parents.parameters, self.shared.parameters)
        if not same or parents.samples != self.shared.samples:
            self.shared = parents

    def cut_off(self) -> None:
        """Goes back to calling its own rounds, as the parent is gone."""
        self.led = False

    def roll_back(self, earlier: Contribution) -> None:
        """Returns to an earlier model, which stays until a member has new labels."""
        if self.led:
            raise InputError("this aggregator hands on its parent's model: roll back the parent")
        self.abandon("abandoned for a roll-back")
        # Members pass over a model without samples, as the starter is.
        self.shared = earlier._replace(samples=max(earlier.samples, 1))
        self._rounds_left, self._news, self.rule_state = 0, False, {}

    def start_over(self, era: int) -> None:
        """Returns to the starter, as a revoked key's part cannot be taken out of an average."""
        if era > self.era:
            self.abandon("abandoned, as a key was revoked")
            self.era, self.shared, self._news = era, Contribution(self.starter, 0), True
            self.rule_state = {}

    def _answered(self, name: str, number: int, now: float) -> FedAvgRound:
        """Uses up the member's one answer in that round. Raises InputError if it has none."""
        if not self.current or number != self.current.number:
            raise InputError(f"late: round {number} is not open")
        self.current.mark_answered(name, now)
        return self.current

    def _require_basis(self, basis: str) -> None:
        if basis != self.basis:
            raise InputError(
                f"other basis: the member runs {basis[:60]!r}, and the aggregator {self.basis!r}; "
                "give both the same detector, prior and version"
            )

    def _end(self) -> FedAvgRound:
        current, self.current = self.current, None
        assert current, "no round is open"
        for name in current.waiting:
            self.note(name, Trust(0.0, f"missed the deadline of round {current.number}"))
        return current

    def _validate(self, updates: Mapping[str, Contribution]) -> dict[str, Trust]:
        offered = {name: update.parameters for name, update in updates.items()}
        return validate_updates(self.model, self._validation, offered, self.starter)

    def _average(
        self, current: FedAvgRound, rule: Rule, updates: list[Contribution], trust: Array
    ) -> Contribution:
        base, radius = current.base, self.model.radius
        parameters = combined = aggregate(rule, base, radius, updates, trust)
        if not self.led:  # only the root steps, or each tier would add its own momentum
            parameters, self.rule_state = server_step(
                self.rule, base, combined, self.rule_state, radius
            )
        parameters = parameters.clip(-MAX_PARAMETER, MAX_PARAMETER)
        samples = np.array([update.samples for update in updates])
        total = (samples if is_plain(rule, radius) else bounded_weights(samples)) @ trust
        average = Contribution(parameters, float(np.clip(total, 1, MAX_SAMPLES)))
        scale = radius if radius < math.inf else np.linalg.norm(parameters)
        # A step with momentum starts short, so the members' own update must be small as well.
        if (
            np.linalg.norm([combined - base, parameters - base], axis=1).max()
            < SETTLED_SHARE * scale
        ):
            self._rounds_left = 0
        if not self.led:
            self.shared = average
        return average
