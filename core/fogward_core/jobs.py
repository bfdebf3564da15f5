"""Jobs are a detector's work that is too slow for the verdict path: training, and testing peers."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

Finish = Callable[[], None]
Job = Callable[[], Finish]


@runtime_checkable
class HasJobs(Protocol):
    """A detector that leaves its slow work to jobs, which its owner must run."""

    def job(self) -> Job | None:
        """The work that is due. It may run in any thread, as it touches only what it was given.

        Call what it returns in the thread that owns the detector, before asking for another job.
        """


def catch_up(detector: object) -> None:
    """Runs the detector's due job, if it has one, in the calling thread."""
    if isinstance(detector, HasJobs) and (job := detector.job()):
        job()()
