"""Lessons on their way from the node to the disk."""

from collections import deque

from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.base.teachers import Teacher
from fogward_core.labels.processor import Lesson, School


class UnsavedLabels:
    def __init__(self, school: School, metrics: AgentMetrics) -> None:
        self.lessons: deque[Lesson] = deque()
        self.examples = 0  # in all those lessons
        self._uncollected = school.lessons
        self._metrics = metrics

    def collect(self) -> bool:
        """Counts and takes the school's lessons. True if any flow was learned."""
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
        """For a disk that stays full. The oldest go first, and the operator's last."""
        for lesson in sorted(self.lessons, key=lambda each: each.teacher is Teacher.OPERATOR):
            if self.examples <= max_examples:
                return
            self.lessons.remove(lesson)
            self.examples -= len(lesson.learned)


def _outcomes(lesson: Lesson) -> dict[str, int]:
    """Those that replaced an earlier label are among the learned."""
    return {
        "learned": len(lesson.learned),
        "replaced": len(lesson.replaced),
        "repeated": lesson.repeated,
        "hampered": lesson.hampered,
        "unmatched": lesson.unmatched,
    }
