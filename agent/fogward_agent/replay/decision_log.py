"""Every decision of a replay, kept on disk once there are many."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fogward_agent.replay.decisions import ReplayDecision
from fogward_core.errors import InputError

MAX_BYTES_IN_MEMORY = 1 << 22  # bytes


class DecisionLog:
    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def add(self, decisions: Iterable[ReplayDecision]) -> None:
        try:
            self._file.writelines(f"{json.dumps(each.json)}\n" for each in decisions)
            self._file.flush()
        except OSError as error:
            raise InputError(f"cannot keep the results in TMPDIR: {error.strerror}") from None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each decision's JSON, in order. One reader at a time, after the last `add`."""
        self._file.seek(0)
        return map(json.loads, self._file)


@contextmanager
def open_decision_log() -> Iterator[DecisionLog]:
    file = SpooledTemporaryFile(MAX_BYTES_IN_MEMORY, "w+")  # noqa: SIM115
    try:
        yield DecisionLog(file)
    finally:
        with suppress(OSError):  # closing tries once more to write what a full disk refused
            file.close()
