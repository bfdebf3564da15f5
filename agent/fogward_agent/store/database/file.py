"""An SQLite file of the state folder, with a stand-in in memory while it cannot be used."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.damage import (
    DamagedFile,
    MissingFile,
    NewerFile,
    Quarantine,
    UnusableFile,
    regular_file_exists,
)
from fogward_agent.store.database.schema import new_database, open_database
from fogward_agent.store.salvage import salvage, verify
from fogward_proto.runtime.files import sync_folder, write_atomically


class DatabaseFile:
    """`connection` is to the file if that is whole, and else to what was salvaged, in memory.

    `prepare` then writes that out as the new file. A file of a newer format is never replaced, so
    its stand-in stays in memory. `expected` says that the file has existed before.
    """

    def __init__(self, path: Path, problems: Problems, expected: bool) -> None:
        self.path = path
        self.is_whole = True  # whether the file was found as it had been left
        self.quarantine = Quarantine(problems)
        self._stale = False
        self._open(expected)

    def prepare(self, on_reopening: Callable[[], None]) -> None:
        """Call before a write. Raises OSError. After reopening, the rows may differ from before."""
        if self._stale:
            self.connection.close()
            self._open(expected=True)
            on_reopening()
        if not (self.on_disk or self.quarantine.is_newer):
            self._write_out()

    def note_failure(self) -> None:
        """A connection stays read-only after its disk has recovered, or the file may be damaged."""
        self._stale = self.on_disk

    def _open(self, expected: bool) -> None:
        self._stale = self.on_disk = False
        try:
            if regular_file_exists(self.path):
                self.connection = open_verified(self.path)
                # An older format that could not be migrated in place is now a copy in memory.
                self.on_disk = bool(self.connection.execute("PRAGMA database_list").fetchone()[2])
                return
            self.connection = new_database()
            if expected:
                self._lost(MissingFile(self.path), "A new one takes its place")
        except NewerFile as fault:
            self.connection = new_database()
            self._lost(fault, "The agent guards without it, and saves nothing there")
        except DamagedFile as fault:
            self.connection, rows = salvage(self.path)
            self._lost(fault, f"{rows:,} of its rows were recovered")

    def _lost(self, fault: UnusableFile, outcome: str) -> None:
        self.is_whole = False
        self.quarantine.report(fault, outcome)

    def _write_out(self) -> None:
        """The old file moves only once the new one is complete, as the disk may be full."""
        complete = self.path.with_name(f".{self.path.name}.new")
        try:
            write_atomically(complete, self.connection.serialize())
            self.quarantine.move_aside()
            Path(f"{self.path}-journal").unlink(missing_ok=True)  # of a file that went missing
            complete.replace(self.path)
        finally:
            with suppress(OSError):
                complete.unlink(missing_ok=True)
        sync_folder(self.path.parent)
        try:
            on_disk = open_database(self.path)
        except UnusableFile as fault:
            raise OSError(str(fault)) from None
        self.connection.close()
        self.connection, self.on_disk = on_disk, True


def open_verified(path: Path, mode: str = "rw") -> sqlite3.Connection:
    connection = open_database(path, mode)
    try:
        verify(connection, path)
    except UnusableFile:
        connection.close()
        raise
    return connection


def inspect_database(path: Path) -> None:
    """Raises UnusableFile, and changes nothing."""
    # With a journal it is being written, or the next start undoes half a write.
    if regular_file_exists(path) and not (Path(f"{path}-journal").exists() and path.stat().st_size):
        with closing(open_verified(path, "ro")):
            pass
