"""Keeps history.db usable through damage and a failing disk."""

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from fogward_agent.history.database import FILE, HistoryDatabase, Naming, find_unchecked, is_damage
from fogward_agent.history.entries import Entry, Selection
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.damage import DamagedFile, NewerFile, Quarantine, UnusableFile
from fogward_agent.store.database.schema import READ_ERRORS

PART = "the history"
_T = TypeVar("_T")


class HistoryFile:
    """The file history.db. Every call blocks, and a failure becomes a problem and never an error.

    A damaged file is set aside, and a new one begun. After any other failure but a full disk it is
    opened again, as a connection stays read-only after its disk has recovered.
    """

    def __init__(self, folder: Path, problems: Problems) -> None:
        self._path = folder / FILE
        self._had_log = os.path.lexists(f"{self._path}-wal")  # with entries that the file lacks
        self._problems = problems
        self._quarantine = Quarantine(problems)
        self._database: HistoryDatabase | None = None

    def saved_mode(self) -> str | None:
        """The mode that the agent was in when it last wrote."""
        return self._use(lambda database: database.mode)

    def append(
        self, entries: Sequence[Entry], elapsed: float, mode: str, namings: Sequence[Naming]
    ) -> bool:
        """Returns whether they are saved."""

        def write(database: HistoryDatabase) -> bool:
            database.append(entries, elapsed, mode, namings)
            self._problems.clear(PART)
            return True

        return bool(self._use(write))

    def find(self, selection: Selection, unsaved: Sequence[Entry]) -> list[Entry]:
        if (found := self._use(lambda database: database.find(selection, unsaved))) is not None:
            return found
        with suppress(UnusableFile, *READ_ERRORS):  # a read-only disk can still be read
            return find_unchecked(self._path, selection, unsaved)
        with closing(HistoryDatabase.in_memory()) as empty:
            return empty.find(selection, unsaved)

    def find_while_opening(
        self, selection: Selection, unsaved: Sequence[Entry]
    ) -> list[Entry] | None:
        """Any thread may call this before the first write. None means to wait for `find`."""
        with suppress(UnusableFile, *READ_ERRORS):
            return None if self._had_log else find_unchecked(self._path, selection, unsaved)
        return None

    def close(self) -> None:
        if self._database:
            with suppress(*READ_ERRORS):
                self._database.close()
        self._database = None

    def _use(self, work: Callable[[HistoryDatabase], _T]) -> _T | None:
        for _ in range(2):  # the second time on a new file
            if self._quarantine.is_newer:
                break
            try:
                if not os.path.lexists(self._path):  # somebody has deleted it
                    self.close()
                if not self._database:
                    self._quarantine.move_aside()
                    self._database = HistoryDatabase.open(self._path)
                return work(self._database)
            except NewerFile as fault:
                self._quarantine.report(fault, "The agent guards on, and saves no history")
            except (UnusableFile, *READ_ERRORS) as error:
                if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
                    self.close()
                if not is_damage(error):
                    cause = getattr(error, "strerror", None) or error
                    text = f"cannot save {self._path}: {cause}. What happens now is kept in memory"
                    self._problems.report(PART, f"{text}, and is lost at a restart")
                    break
                damage = error if isinstance(error, DamagedFile) else DamagedFile(self._path, error)
                self._quarantine.report(damage, "The history begins anew")
        return None
