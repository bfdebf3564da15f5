"""Work that is too slow for the verdict path: training, and testing peers."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

Finish = Callable[[], None]
Job = Callable[[], Finish]


@runtime_checkable
class HasJobs(Protocol):
    def job(self) -> Job | None:
        """The work that is due. It may run in any thread, as it touches only what it was given.

        Call what it returns in the thread that owns the detector, before asking for another job.
        """


def catch_up(detector: object) -> None:
    """Does the work that is due, here and now."""
    if isinstance(detector, HasJobs) and (job := detector.job()):
        job()()
