"""What waits to be saved, and what a routine save may leave out."""

import math
from collections import deque
from collections.abc import Sequence

from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.base.teachers import Teacher, is_corrections
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.labels.processor import LabelProcessor, TeachingResult

MODEL_SECONDS = 6 * 3600.0  # between routine saves of a model that can be relearned
MAX_LABELS_BEHIND = 200
SUMMARY_SECONDS = 3600.0  # between routine saves of a known peer's summary


class SaveSchedule:
    """Decides what a routine save may leave out, because a crash would not lose it.

    `pooled` learns again from the stored examples, and gossip brings a peer's latest summary again.
    `now` is monotonic seconds.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._behind = 0  # labels that the model's file lacks
        self._model_due = self._summary_due = -math.inf
        self._saved_at: dict[str, float] = {}

    def can_skip_model(self, lessons: Sequence[TeachingResult], room: int, now: float) -> bool:
        """Whether the stored examples can make up for the labels that the model's file lacks.

        They are sure to keep `room` labels, and do not record what a label replaced.
        """
        return (
            now < self._model_due
            and self._behind + _labels(lessons) <= min(MAX_LABELS_BEHIND, room)
            and not any(len(each.replaced) or each.teacher is Teacher.OPERATOR for each in lessons)
        )

    def require_model(self) -> None:
        """Makes the next save write the model, as its file and the examples no longer add up."""
        self._model_due = -math.inf

    def choose(self, summaries: Sequence[HeldSummary], now: float) -> list[HeldSummary]:
        """Returns the summaries to save. Known peers take turns, so a large fleet costs no more."""
        in_turn = sorted(filter(self._may_wait, summaries), key=self._last_saved)
        needed = [each for each in summaries if not self._may_wait(each)]
        return needed + in_turn[: int(now >= self._summary_due)]

    def saved(
        self, summaries: Sequence[HeldSummary], lessons: Sequence[TeachingResult], now: float
    ) -> None:
        """Records a routine save."""
        if now < self._model_due:
            self._behind += _labels(lessons)
        else:
            self._behind, self._model_due = 0, now + MODEL_SECONDS
        if any(map(self._may_wait, summaries)):
            self._summary_due = now + SUMMARY_SECONDS
        self._saved_at |= {each.summary.origin: now for each in summaries}

    def _may_wait(self, held: HeldSummary) -> bool:
        origin = held.summary.origin
        return origin in self._saved_at and origin != self._name and not is_corrections(origin)

    def _last_saved(self, held: HeldSummary) -> float:
        return self._saved_at[held.summary.origin]


def _labels(lessons: Sequence[TeachingResult]) -> int:
    return sum(len(each.learned) for each in lessons)


class UnsavedLabels:
    """The queue of lessons that the node has learned and the disk does not have yet."""

    def __init__(self, label_processor: LabelProcessor, metrics: AgentMetrics) -> None:
        self.lessons: deque[TeachingResult] = deque()
        self.examples = 0  # in all those lessons
        self._uncollected = label_processor.lessons
        self._metrics = metrics

    def collect(self) -> bool:
        """Takes and counts the node's new lessons. Returns whether any flow was learned."""
        before = self.examples
        while self._uncollected:
            lesson = self._uncollected.popleft()
            for outcome, count in _outcomes(lesson).items():
                self._metrics.labels.labels(lesson.teacher.name.lower(), outcome).inc(count)
            if len(lesson.learned):
                self.lessons.append(lesson)
                self.examples += len(lesson.learned)
        return self.examples > before

    def saved(self, lessons: int) -> None:
        for _ in range(lessons):
            self.examples -= len(self.lessons.popleft().learned)

    def shed(self, max_examples: int) -> None:
        """Drops lessons while the disk is full: the oldest first, and the operator's last."""
        for lesson in sorted(self.lessons, key=lambda each: each.teacher is Teacher.OPERATOR):
            if self.examples <= max_examples:
                return
            self.lessons.remove(lesson)
            self.examples -= len(lesson.learned)


def _outcomes(lesson: TeachingResult) -> dict[str, int]:
    """Counts a lesson's labels by outcome. The replaced are also among the learned."""
    return {
        "learned": len(lesson.learned),
        "replaced": len(lesson.replaced),
        "repeated": lesson.repeated,
        "hampered": lesson.hampered,
        "unmatched": lesson.unmatched,
    }
