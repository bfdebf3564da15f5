"""Opens an SQLite file of the state folder, checks it, and salvages it if it is damaged."""

import json
import math
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.checkpoints import spans_from
from fogward_agent.store.damage import (
    DamagedFile,
    MissingFile,
    NewerFile,
    Quarantine,
    UnusableFile,
    regular_file_exists,
)
from fogward_agent.store.database.rows import (
    Row,
    allowance_from,
    expectation_from,
    offender_from,
    upgraded_offender,
)
from fogward_agent.store.database.schema import READ_ERRORS, connect, new_database, open_database
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Action
from fogward_proto.runtime.files import sync_folder, write_atomically

_MAX_SECONDS = 1e10  # three centuries
_SINGLE_ROWS = "clock", "history"
_LATEST_MOMENT = """SELECT coalesce(max(moment), 0) FROM (
    SELECT ends - seconds AS moment FROM offenders
    UNION ALL SELECT first_seen FROM summaries UNION ALL SELECT taken FROM checkpoints
)"""


class DatabaseFile:
    """A connection to an SQLite file, or to a stand-in in memory while the file is unusable.

    The stand-in holds what could be salvaged, and `prepare` writes it out as the new file. A file
    of a newer format is never replaced, so its stand-in stays in memory. `expected` says that the
    file has existed before.
    """

    def __init__(self, path: Path, problems: Problems, expected: bool) -> None:
        self.path = path
        self.is_whole = True  # whether the file was found as it had been left
        self.quarantine = Quarantine(problems)
        self._stale = False
        self._open(expected)

    def prepare(self, on_reopening: Callable[[], None]) -> None:
        """Gets ready for a write, or raises OSError. After reopening, the rows may differ."""
        if self._stale:
            self.connection.close()
            self._open(expected=True)
            on_reopening()
        if not (self.on_disk or self.quarantine.is_newer):
            self._write_out()

    def note_failure(self) -> None:
        """Has the file reopened, as a connection stays read-only after its disk has recovered.

        Reopening also finds out whether the file is damaged.
        """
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
        """Saves the stand-in. The old file moves only afterwards, as the disk may be full."""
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
    """Opens a file, or raises UnusableFile. It checks every row, as SQLite checks only pages."""
    connection = open_database(path, mode)
    try:
        for table in _SINGLE_ROWS:
            if connection.execute(f"SELECT count(*) FROM {table}").fetchone() != (1,):
                raise ValueError(f"the table {table} is not one row")
        for table, check in _checks().items():
            for row in connection.execute(f"SELECT * FROM {table}"):
                check(row)
    except READ_ERRORS as error:
        connection.close()
        raise DamagedFile(path, error) from None
    return connection


def inspect_database(path: Path) -> None:
    """Raises UnusableFile if the file has a fault. It changes nothing."""
    # With a journal it is being written, or the next start undoes half a write.
    if regular_file_exists(path) and not (Path(f"{path}-journal").exists() and path.stat().st_size):
        open_verified(path, "ro").close()


def salvage(path: Path) -> tuple[sqlite3.Connection, int]:
    """Returns a database in memory with every usable row of the file, and their number."""
    target, saved = new_database(), 0
    with suppress(*READ_ERRORS), closing(open_as_it_is(path)) as source:
        source.execute("PRAGMA writable_schema = ON")  # which also reads a file that was cut short
        source.text_factory = lambda text: text.decode(errors="replace")
        for table, check in _checks().items():
            for row in _readable_rows(source, table):
                with suppress(*READ_ERRORS):
                    if table == "offenders":
                        row = upgraded_offender(row)
                    check(row)
                    insert = f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})"
                    saved += target.execute(insert, row).rowcount * (table not in _SINGLE_ROWS)
    for table in _SINGLE_ROWS:  # the saved row takes the place of a new database's
        target.execute(f"DELETE FROM {table} WHERE rowid < (SELECT max(rowid) FROM {table})")
    target.execute(f"UPDATE clock SET seconds = ({_LATEST_MOMENT}) WHERE NOT uptime")  # if lost
    target.commit()
    return target, saved


def open_as_it_is(path: Path) -> sqlite3.Connection:
    """Opens a file to read, without a lock and without what its journal may hold."""
    regular_file_exists(path)  # or it may be a pipe
    return connect(path, "mode=ro&immutable=1")  # or it would make a missing file


def _readable_rows(source: sqlite3.Connection, table: str) -> Iterator[Row]:
    """Yields rows from the start up to the damage, and then from the end back to it."""
    for order in ("", "ORDER BY 1 DESC"):
        with suppress(*READ_ERRORS):
            yield from source.execute(f"SELECT * FROM {table} {order}")
            return


def _checks() -> dict[str, Callable[[Row], object]]:
    """Returns for each table a function that raises one of READ_ERRORS for an unusable row."""
    widths: dict[int, int] = {}

    def layout(row: Row) -> None:
        widths[row[0]] = len(set(json.loads(row[1])))

    def example(row: Row) -> None:
        number, flow_id, attack, teacher, weight, its_layout, context, withdrawn = row
        _numbers(number, weight, Teacher[teacher.upper()])
        _require(0 <= int(flow_id) < 2**64 and {attack, withdrawn} <= {0, 1} and weight >= 0)
        _require(isinstance(context, bytes) and len(context) == 4 * widths[its_layout])

    def offender(row: Row) -> None:
        found = offender_from(row, 0.0)
        _numbers(found.seconds_left)
        if given := found.sanction:
            _numbers(given.at, given.seconds)
            _require(0 < given.strength <= 1 and given.action is not Action.ALLOW)

    return {
        "clock": lambda row: _require(abs(row[0]) + abs(row[2]) < _MAX_SECONDS),
        "quiet_period": lambda row: _numbers(*row),
        "offenders": offender,
        "allowlist": lambda row: _numbers(allowance_from(row, 0.0).seconds_left or 0),
        "expectations": lambda row: _numbers(expectation_from(row, 0.0).seconds_left or 0),
        "summaries": lambda row: _require(math.isfinite(row[2]) and isinstance(row[3], bytes)),
        "layouts": layout,
        "examples": example,
        "history": lambda row: _numbers(*row[1:], *chain(*spans_from(row[0]))),
        "checkpoints": lambda row: _numbers(row[0], row[2], *chain(*spans_from(row[3]))),
    }


def _numbers(*values: float) -> None:
    _require(all(map(math.isfinite, values)))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("a row holds an impossible value")
