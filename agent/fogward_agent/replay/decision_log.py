"""Every decision of a replay, kept on disk once there are many."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fogward_agent.replay.decisions import Decision
from fogward_core.errors import InputError

MOST_IN_MEMORY = 1 << 22  # bytes


class Journal:
    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def add(self, decisions: Iterable[Decision]) -> None:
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
def open_journal() -> Iterator[Journal]:
    file = SpooledTemporaryFile(MOST_IN_MEMORY, "w+")  # noqa: SIM115
    try:
        yield Journal(file)
    finally:
        with suppress(OSError):  # closing tries once more to write what a full disk refused
            file.close()
