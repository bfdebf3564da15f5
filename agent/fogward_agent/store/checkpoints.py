"""Decides which earlier states of the model are kept, and tracks the labels that each knows."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fogward_core.arrays import Tensors
from fogward_core.errors import InputError
from fogward_core.labels.processor import TeachingResult

SECONDS_APART = 3600.0
NEWEST_KEPT, DAYS_KEPT, UNDOS_KEPT = 5, 8, 2

# A set of labels, as ranges [start, end) of the numbers that they got in the order of learning.
# The ranges ascend, and only a rollback or an undone label makes a gap.
Spans = tuple[tuple[int, int], ...]


def extended(spans: Spans, start: int, end: int) -> Spans:
    if spans and spans[-1][1] == start:
        return *spans[:-1], (spans[-1][0], end)
    return *spans, (start, end)


def count_missing(spans: Spans, among: Spans) -> int:
    """Returns how many labels of `spans` are not `among` the others."""
    shared = sum(
        max(min(end, other_end) - max(start, other_start), 0)
        for start, end in spans
        for other_start, other_end in among
    )
    return sum(end - start for start, end in spans) - shared


def spans_from(text: str) -> Spans:
    return tuple((int(start), int(end)) for start, end in json.loads(text))


class Checkpoint(NamedTuple):
    """An earlier state of the model: when it was taken, and which labels it knew."""

    id: int
    taken: float | None  # on the clock of state.db, which no date can move
    labels: Spans
    before_rollback: bool = False
    earlier_basis: str = ""  # that of its state, if the features have changed since


UNTAUGHT = Checkpoint(0, None, ())


class CheckpointStatus(NamedTuple):
    """How a checkpoint compares with the present model."""

    id: int
    age: float | None
    labels_since: int
    labels_withdrawn: int  # which it knows, and a rollback has taken from the present model
    before_rollback: bool


@dataclass(frozen=True, slots=True)
class CheckpointRecord:
    """What state.db keeps of the checkpoints, with the states and labels yet to be written."""

    basis: str
    labels: Spans  # that the model knows
    next_label: int
    rollbacks: int
    next_id: int
    checkpoints: tuple[Checkpoint, ...]  # the oldest first
    unsaved: Mapping[int, Tensors] = field(default_factory=dict)
    first_labels: Mapping[TeachingResult, int] = field(default_factory=dict)


class CheckpointList:
    """The checkpoints to which `fogward rollback` can return the model.

    It numbers every label, takes a checkpoint at most once an hour while labels come, and keeps the
    newest few and the last of each day. It does no I/O: `record` gives what is to be written. `now`
    is monotonic seconds, which `clock` turns into the time of state.db.
    """

    def __init__(
        self, saved: CheckpointRecord, untaught: Tensors, clock: Callable[[float], float]
    ) -> None:
        self._basis = saved.basis
        self._labels = saved.labels
        self._next_label = saved.next_label
        self._rollbacks = saved.rollbacks
        self._next_id = saved.next_id
        self._checkpoints = [UNTAUGHT, *saved.checkpoints]
        self.untaught = untaught
        self._clock = clock
        self._unsaved: dict[int, Tensors] = {}
        self._first_labels: dict[TeachingResult, int] = {}

    def note(self, lessons: Iterable[TeachingResult]) -> None:
        """Takes all the lessons that are not yet saved, and numbers the new ones."""
        known = self._first_labels
        self._first_labels = {each: known.get(each) or self._number(each) for each in lessons}

    def span_of(self, lesson: TeachingResult) -> tuple[int, int]:
        """The numbers of a lesson's labels. It must be noted, and not yet saved."""
        return (first := self._first_labels[lesson]), first + len(lesson.learned)

    def withdraw(self, first: int, after: int) -> None:
        """Records that the model has unlearned the labels with these numbers."""
        cut = (((start, min(end, first)), (max(start, after), end)) for start, end in self._labels)
        self._labels = tuple((start, end) for pair in cut for start, end in pair if start < end)
        self._rollbacks += 1

    def statuses(self, now: float) -> list[CheckpointStatus]:
        """Returns the status of each checkpoint, the newest first."""
        return [self._status(each, now) for each in reversed(self._checkpoints)]

    def with_id(self, wanted: int, now: float) -> CheckpointStatus:
        for each in self.statuses(now):
            if each.id == wanted:
                return each
        raise InputError(f"there is no checkpoint {wanted}; `fogward rollback` lists them")

    def at_least(self, age: float, now: float) -> CheckpointStatus:
        """Returns the newest checkpoint of at least this age that has no withdrawn label."""
        earlier = (each for each in self.statuses(now) if not each.labels_withdrawn)
        return next(each for each in earlier if each.age is None or each.age >= age)

    def outdated(self, wanted: int) -> Checkpoint | None:
        """Returns the checkpoint if its state is for earlier features."""
        return next((e for e in self._checkpoints if e.id == wanted and e.earlier_basis), None)

    def unwritten_state(self, wanted: int) -> Tensors | None:
        return self.untaught if wanted == UNTAUGHT.id else self._unsaved.get(wanted)

    def keep_if_due(self, state: Tensors, now: float) -> None:
        waited = self._clock(now) - (self._checkpoints[-1].taken or 0.0)
        if waited >= SECONDS_APART and not self._present():
            self._add(state, now, before_rollback=False)
            self._prune()

    def go_back(self, target: int, leaving: Tensors, now: float) -> int:
        """Records a rollback to `target`, and returns the checkpoint that undoes it."""
        undo = self._present() or self._add(leaving, now, before_rollback=True)
        self._labels = next(each.labels for each in self._checkpoints if each.id == target)
        self._rollbacks += 1
        self._prune(undo)
        return undo.id

    def record(self) -> CheckpointRecord:
        """Returns a copy for the writer's thread."""
        counts = self._next_label, self._rollbacks, self._next_id
        new = dict(self._unsaved), dict(self._first_labels)
        return CheckpointRecord(
            self._basis, self._labels, *counts, tuple(self._checkpoints[1:]), *new
        )

    def saved(self, record: CheckpointRecord) -> None:
        for each in record.unsaved:
            self._unsaved.pop(each, None)

    def _number(self, lesson: TeachingResult) -> int:
        first = self._next_label
        self._next_label += len(lesson.learned)
        self._labels = extended(self._labels, first, self._next_label)
        return first

    def _status(self, checkpoint: Checkpoint, now: float) -> CheckpointStatus:
        number, taken, labels, before_rollback, _ = checkpoint
        age = None if taken is None else max(self._clock(now) - taken, 0.0)
        since, withdrawn = count_missing(self._labels, labels), count_missing(labels, self._labels)
        return CheckpointStatus(number, age, since, withdrawn, before_rollback)

    def _present(self) -> Checkpoint | None:
        return next((each for each in self._checkpoints if each.labels == self._labels), None)

    def _add(self, state: Tensors, now: float, before_rollback: bool) -> Checkpoint:
        added = Checkpoint(self._next_id, self._clock(now), self._labels, before_rollback)
        self._checkpoints.append(added)
        self._unsaved[added.id] = state
        self._next_id += 1
        return added

    def _prune(self, *needed: Checkpoint) -> None:
        """Drops checkpoints by count and not by age, so that an idle node loses none."""
        every = self._checkpoints[1:]
        last_of_day = {(each.taken or 0.0) // 86_400: each for each in every}
        kept = {
            *needed,
            *every[-NEWEST_KEPT:],
            *list(last_of_day.values())[-DAYS_KEPT:],
            *[each for each in every if each.before_rollback][-UNDOS_KEPT:],
            *[each for each in every if not count_missing(each.labels, self._labels)][-1:],
        }
        self._checkpoints = [UNTAUGHT, *(each for each in every if each in kept)]
        self._unsaved = {e.id: self._unsaved[e.id] for e in kept if e.id in self._unsaved}
