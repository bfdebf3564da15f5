"""Teaches the detector about remembered flows: once a flow, by the highest teacher's label."""

from collections import deque
from dataclasses import dataclass, fields
from typing import Protocol, Self

import numpy as np

from fogward_core.arrays import Array, Floats, Ints, Mask
from fogward_core.base.teachers import MAX_FLOW_WEIGHT, ORDER_WEIGHT, WEIGHTS, Teacher
from fogward_core.detectors.protocols import Detector, SharesCorrections, UnlearnsLabels
from fogward_core.features.flow_memory import FlowMemory
from fogward_core.features.scaling import scale
from fogward_core.jobs import catch_up

RELEARN_AT_ONCE = 256
MAX_UNCOLLECTED = 256


@dataclass(frozen=True, slots=True, eq=False)
class Examples:
    """Labelled flows, kept so that a model can be rebuilt or a peer tested."""

    id: Array
    attack: Mask
    context: Array  # float32, unscaled; its columns are fogward_core.features.context.CONTEXT
    teacher: Array  # values of Teacher
    weight: Floats  # what the teacher's word is worth

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(slots=True, eq=False)
class TeachingResult:
    """What came of one batch of labels: the flows that were learned, and counts of the others."""

    teacher: Teacher
    learned: Examples
    replaced: Array  # the ids among them that had another label before
    unmatched: int  # labels for flows that were never seen, or are forgotten
    repeated: int  # labels for flows that already had one
    hampered: int  # labels for flows that were seen only under an enforced sanction
    receipts: Floats | None = None  # of `learned`, for as long as it can be unlearned
    rollbacks: int = 0  # that the detector had been through


class LabelCounter(Protocol):
    """Whoever decides when new labels are worth sharing. On a node that is the gossip ledger."""

    def note_labels(self, count: int, now: float, urgent: bool, missed: bool) -> None: ...


class LabelProcessor:
    """Joins labels to remembered flows, and passes them to the detector.

    Every result also waits in `lessons`, for whoever stores and counts them.
    """

    def __init__(
        self, memory: FlowMemory, detector: Detector, counter: LabelCounter | None
    ) -> None:
        self.lessons: deque[TeachingResult] = deque(maxlen=MAX_UNCOLLECTED)
        self.rollbacks = 0  # each makes the earlier lessons' receipts worthless
        self._memory = memory
        self._detector = detector
        self._counter = counter

    def teach(self, rows: Ints, attack: Mask, teacher: Teacher, now: float) -> TeachingResult:
        """Labels `rows` of the flow memory, or -1. Each has the features of its last verdict."""
        memory, told = self._memory, len(rows)
        unmatched = int((rows < 0).sum())
        firsts = np.sort(np.unique(rows, return_index=True)[1])
        firsts = firsts[rows[firsts] >= 0]
        hampered = memory.hampered[rows[firsts]]
        rows, attack = rows[firsts[~hampered]], attack[firsts[~hampered]]
        earlier = memory.teacher[rows]
        overruled = (teacher is Teacher.OPERATOR) & (memory.attack[rows] != attack)
        fresh = (earlier < teacher) | overruled
        rows, attack = rows[fresh], attack[fresh]

        replaced = rows[earlier[fresh] >= 0]
        self._take_back(replaced)
        weight = WEIGHTS.get(teacher) or min(ORDER_WEIGHT / max(len(rows), 1), MAX_FLOW_WEIGHT)
        examples = Examples(
            memory.id[rows],
            attack,
            memory.context[rows],
            np.full(len(rows), teacher, np.int8),
            np.full(len(rows), weight),
        )
        features, verdicts = scale(examples.context), memory.verdicts[rows]
        receipts = None
        if len(rows) and isinstance(self._detector, UnlearnsLabels):
            memory.receipt[rows] = receipts = self._detector.teach(
                features, verdicts, attack, teacher, examples.weight
            )
        elif len(rows):
            self._detector.learn(features, verdicts, attack)
        memory.teacher[rows], memory.attack[rows] = teacher, attack
        if self._counter:
            # Corrections travel apart, and a quiet period's labels would make a summary a minute.
            apart = teacher is Teacher.OPERATOR and isinstance(self._detector, SharesCorrections)
            count = len(replaced) if apart else len(rows)
            missed = bool((attack & (verdicts.action == 0)).any())
            self._counter.note_labels(count, now, teacher is not Teacher.QUIET, missed)
        skipped = int(hampered.sum())
        repeated = told - unmatched - skipped - len(rows)
        counts = unmatched, repeated, skipped
        lesson = TeachingResult(
            teacher, examples, memory.id[replaced], *counts, receipts, self.rollbacks
        )
        self.lessons.append(lesson)
        return lesson

    def can_withdraw(self, lesson: TeachingResult) -> bool:
        """Whether a lesson replaced no label, and none has replaced its own.

        Its flows may be forgotten, as on a busy gateway they are within seconds.
        """
        memory, rows = self._memory, self._memory.find(lesson.learned.id)
        stands = memory.teacher[rows] == lesson.teacher
        stands &= memory.attack[rows] == lesson.learned.attack
        stands |= (rows < 0) | (memory.teacher[rows] < 0)
        can_unlearn = lesson.receipts is not None and lesson.rollbacks == self.rollbacks
        return can_unlearn and not len(lesson.replaced) and bool(stands.all())

    def withdraw(self, lesson: TeachingResult) -> Ints:
        """Unlearns a lesson that `can_withdraw`, and returns the rows of its remembered flows."""
        assert isinstance(self._detector, UnlearnsLabels) and lesson.receipts is not None
        learned, rows = lesson.learned, self._memory.find(lesson.learned.id)
        self._detector.take_back(
            scale(learned.context), learned.attack, lesson.teacher, lesson.receipts
        )
        rows, lesson.receipts = rows[rows >= 0], None
        self._memory.teacher[rows] = -1
        return rows

    def relearn(self, examples: Examples) -> None:
        """Brings a new detector up to date with labels that an earlier one was taught."""
        teach_examples(self._detector, examples)
        catch_up(self._detector)

    def repeat(self, examples: Examples) -> None:
        """As `relearn`, but quickly: it takes many at once, and leaves any training for later."""
        teach_examples(self._detector, examples, RELEARN_AT_ONCE)

    def _take_back(self, rows: Ints) -> None:
        memory = self._memory
        if isinstance(self._detector, UnlearnsLabels):
            for teacher in sorted(set(memory.teacher[rows].tolist())):
                own = rows[memory.teacher[rows] == teacher]
                features = scale(memory.context[own])
                self._detector.take_back(
                    features, memory.attack[own], Teacher(teacher), memory.receipt[own]
                )


def teach_examples(detector: Detector, examples: Examples, at_once: int | None = None) -> None:
    """Teaches stored labels, the lowest teacher's first, and leaves any training for later."""
    # Labels that come together all surprise, and would outweigh what they did at first.
    few = isinstance(detector, SharesCorrections) and len(examples) <= RELEARN_AT_ONCE
    at_once = at_once or (1 if few else RELEARN_AT_ONCE)
    for teacher in Teacher:
        taught = examples[examples.teacher == teacher]
        for start in range(0, len(taught), at_once):
            part = taught[start : start + at_once]
            features = scale(part.context)
            verdicts = detector.decide(features)
            if isinstance(detector, UnlearnsLabels):
                detector.teach(features, verdicts, part.attack, teacher, part.weight)
            else:
                detector.learn(features, verdicts, part.attack)
