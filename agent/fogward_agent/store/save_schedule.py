"""What a routine save leaves out to spare an SD card, because a crash would not lose it.

`pooled` learns again from the stored examples, and gossip brings a peer's latest summary again.
"""

import math
from collections.abc import Sequence

from fogward_core.base.teachers import Teacher, is_corrections
from fogward_core.federation.gossip.ledger import Held
from fogward_core.labels.processor import Lesson

MODEL_SECONDS = 6 * 3600.0
MAX_LABELS_BEHIND = 200
SUMMARY_SECONDS = 3600.0


class SaveSchedule:
    """`now` is monotonic seconds."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._behind = 0  # labels that the model's file lacks
        self._model_due = self._summary_due = -math.inf
        self._saved_at: dict[str, float] = {}

    def can_skip_model(self, lessons: Sequence[Lesson], room: int, now: float) -> bool:
        """The examples are sure to keep `room` labels. They do not tell what one replaced."""
        return (
            now < self._model_due
            and self._behind + _labels(lessons) <= min(MAX_LABELS_BEHIND, room)
            and not any(len(each.replaced) or each.teacher is Teacher.OPERATOR for each in lessons)
        )

    def require_model(self) -> None:
        """Its file and the examples no longer add up to the model."""
        self._model_due = -math.inf

    def choose(self, summaries: Sequence[Held], now: float) -> list[Held]:
        """Peers that have been saved before take turns, so a large fleet costs no more."""
        in_turn = sorted(filter(self._may_wait, summaries), key=self._last_saved)
        needed = [each for each in summaries if not self._may_wait(each)]
        return needed + in_turn[: int(now >= self._summary_due)]

    def saved(self, summaries: Sequence[Held], lessons: Sequence[Lesson], now: float) -> None:
        """After a routine save."""
        if now < self._model_due:
            self._behind += _labels(lessons)
        else:
            self._behind, self._model_due = 0, now + MODEL_SECONDS
        if any(map(self._may_wait, summaries)):
            self._summary_due = now + SUMMARY_SECONDS
        self._saved_at |= {each.summary.origin: now for each in summaries}

    def _may_wait(self, held: Held) -> bool:
        origin = held.summary.origin
        return origin in self._saved_at and origin != self._name and not is_corrections(origin)

    def _last_saved(self, held: Held) -> float:
        return self._saved_at[held.summary.origin]


def _labels(lessons: Sequence[Lesson]) -> int:
    return sum(len(each.learned) for each in lessons)
