"""Runs tasks on several cores, each with one thread, and follows their progress."""

import contextlib
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from fogward_core.arrays import Array
from fogward_core.errors import InputError
from fogward_lab.learning.protocol import Progress

_Outcome = TypeVar("_Outcome")
Task = Callable[[Progress], _Outcome]

POLL_SECONDS = 0.2


def run_tasks(
    tasks: Iterable[Task[_Outcome]], count: int, workers: int | None, progress: Progress
) -> list[_Outcome]:
    """The outcomes of `count` tasks, in their order. With one worker, they run in this process.

    joblib's workers do not import the caller's script again, and map its large arrays read-only.
    """
    workers = min(workers or joblib.cpu_count(), count)
    if workers == 1:
        return [
            _on_one_thread(task, partial(_overall, progress, at, count))
            for at, task in enumerate(tasks)
        ]
    with (
        tempfile.TemporaryDirectory() as folder,
        joblib.parallel_config("loky", inner_max_num_threads=1),
    ):
        done, ended = np.memmap(Path(folder, "done"), float, "w+", shape=count), threading.Event()

        def report() -> None:
            while not ended.wait(POLL_SECONDS):
                progress(float(done.mean()))

        reporter = threading.Thread(target=report, daemon=True)
        reporter.start()
        try:
            in_worker, here = joblib.delayed(_in_worker), Path.cwd()
            calls = (in_worker(task, done, at, here) for at, task in enumerate(tasks))
            outcomes: list[_Outcome] = joblib.Parallel(workers, batch_size=1)(calls)
        except BrokenExecutor:
            raise InputError(
                "a worker process died, perhaps for lack of memory; try a smaller `sample`"
            ) from None
        finally:
            ended.set()
            reporter.join()
    return outcomes


def _overall(progress: Progress, finished: int, count: int, share: float) -> None:
    progress((finished + share) / count)


def _in_worker(task: Task[_Outcome], done: Array, at: int, folder: Path) -> _Outcome:
    # Workers outlive a call, and FILE.py is relative to the folder that the caller is in now.
    with contextlib.chdir(folder), contextlib.redirect_stdout(sys.stderr):
        return _on_one_thread(task, partial(done.put, at))


def _on_one_thread(task: Task[_Outcome], progress: Progress) -> _Outcome:
    """Sums taken by several threads round differently, so a result would depend on the cores."""
    with threadpool_limits(1):
        outcome = task(progress)
    progress(1.0)
    return outcome
