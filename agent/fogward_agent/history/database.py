"""Stores the history's entries in SQLite, finds them, and drops the old ones."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, Self

from fogward_agent.history.entries import Entry, Rank, Selection
from fogward_agent.store.damage import DamagedFile, check_format, regular_file_exists
from fogward_agent.store.database.file import open_as_it_is
from fogward_agent.store.database.schema import READ_ERRORS, connect
from fogward_proto.runtime.files import write_atomically

FILE = "history.db"
FORMAT_VERSION = 1

KEPT_SECONDS = 90 * 86_400.0
MAX_BYTES = 64 * 2**20
MIN_ROWS_PER_RANK = 1000  # so that a full file still takes a new note
ROWS_DROPPED_AT_ONCE = 500
PAGE_BYTES = 1024  # a commit writes each page that it changes whole

# Both indexes hold every column that is filtered on, so no search reads a row that it rejects.
_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
CREATE TABLE entries (
    time REAL NOT NULL, event TEXT NOT NULL, rank INTEGER NOT NULL, reason TEXT NOT NULL,
    mode TEXT NOT NULL, host TEXT, mac TEXT, name TEXT, kind TEXT, peers TEXT NOT NULL,
    destination TEXT, action TEXT, effect TEXT, seconds REAL, who TEXT, number INTEGER,
    id INTEGER PRIMARY KEY, device TEXT, running INTEGER NOT NULL
);
CREATE INDEX by_id ON entries (id, event, kind, time, rank, host);
CREATE INDEX by_device ON entries (device, id, event, kind, time);
CREATE TABLE agent (running REAL NOT NULL, mode TEXT, last_id INTEGER NOT NULL);
INSERT INTO agent VALUES (0, NULL, 0);
PRAGMA user_version = {FORMAT_VERSION};
"""


class Naming(NamedTuple):
    """News that the latest entries under a bare address were about the device with this MAC."""

    address: str
    mac: str
    seconds: float  # how far back


class HistoryDatabase:
    """The history's tables, in a file or in memory. Every call blocks, and may raise READ_ERRORS.

    Entries age by `running`, the seconds for which the agent has run, so no wrong date wipes them.
    A full file drops the oldest entries of the lowest rank.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.text_factory = lambda text: text.decode(errors="replace")
        running, self.mode, last_id = connection.execute("SELECT * FROM agent").fetchone()
        self._running, self.last_id = float(running), int(last_id)

    @classmethod
    def in_memory(cls, last_id: int = 0) -> Self:
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        connection.executescript(_SCHEMA)
        connection.execute("UPDATE agent SET last_id = ?", (last_id,))
        connection.commit()
        return cls(connection)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Opens a file, or makes it. Raises UnusableFile for one that is damaged or newer."""
        if not regular_file_exists(path):
            Path(f"{path}-wal").unlink(missing_ok=True)  # of a file that was deleted
            with closing(cls.in_memory()) as empty:
                write_atomically(path, empty._connection.serialize())
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(connect(path, "mode=rw")))
            # A write-ahead log writes a page once. With one user it needs no shared memory.
            _check(path, connection, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256")
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
                "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 2097152"
            )
            database = cls(connection)
            on_failure.pop_all()
        return database

    def close(self) -> None:
        self._connection.close()

    def append(
        self,
        entries: Iterable[Entry],
        elapsed: float = 0.0,
        mode: str | None = None,
        namings: Sequence[Naming] = (),
    ) -> None:
        """Stores entries in one transaction. `elapsed` is the time since the last one."""
        running = self._running + elapsed
        with self._connection as connection:
            rows = (_row(each, n, running) for n, each in enumerate(entries, self.last_id + 1))
            insert = f"INSERT INTO entries VALUES ({','.join('?' * (len(Entry._fields) + 2))})"
            last_id = self.last_id + connection.executemany(insert, rows).rowcount
            connection.executemany(
                "UPDATE entries SET mac = ?, device = ? WHERE device = ? AND running >= ?",
                ((mac, mac, address, running - seconds) for address, mac, seconds in namings),
            )
            connection.execute(
                "UPDATE agent SET running = ?, mode = ?, last_id = ?", (running, mode, last_id)
            )
            self._drop_older_than(running - KEPT_SECONDS)
            self._make_room()
        self._running, self.mode, self.last_id = running, mode, last_id

    def find(self, selection: Selection, unsaved: Sequence[Entry] = ()) -> list[Entry]:
        """The newest entries that fit, the newest first, as if `unsaved` had been appended."""
        with closing(self.in_memory(self.last_id)) as newer:
            newer.append(unsaved)
            if (address := selection.address) and not selection.mac:
                holder = newer._latest_holder(address) or self._latest_holder(address)
                selection = selection._replace(mac=holder)
            return (newer._select(selection) + self._select(selection))[: selection.limit]

    def _select(self, selection: Selection) -> list[Entry]:
        tests = {
            "kind = ?": selection.kind,
            "time >= ?": selection.since,
            "time < ?": selection.until,
            "id < ?": selection.before,
            "event IN (SELECT value FROM json_each(?))": (
                None if selection.events is None else json.dumps(selection.events)
            ),
        }
        ids: list[int] = []
        for device in {selection.mac, selection.address} - {None} or {None}:
            given = {k: v for k, v in (tests | {"device = ?": device}).items() if v is not None}
            query = (
                f"SELECT id FROM entries INDEXED BY {'by_device' if device else 'by_id'} "
                f"WHERE {' AND '.join(given) or 'id > 0'} ORDER BY id DESC LIMIT ?"
            )
            rows = self._connection.execute(query, (*given.values(), selection.limit))
            ids += (each for (each,) in rows)
        query = (
            "SELECT * FROM entries WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
        )
        return list(map(_entry, self._connection.execute(query, (json.dumps(ids),))))

    def _latest_holder(self, address: str) -> str | None:
        query = (
            "SELECT device FROM entries INDEXED BY by_id WHERE host = ? ORDER BY id DESC LIMIT 1"
        )
        row = self._connection.execute(query, (address,)).fetchone()
        return row[0] if row else None

    def _drop_older_than(self, running: float) -> None:
        self._connection.execute(
            "DELETE FROM entries WHERE id < coalesce("
            "(SELECT id FROM entries WHERE running >= ? ORDER BY id LIMIT 1), "
            "(SELECT last_id + 1 FROM agent))",
            (running,),
        )

    def _make_room(self) -> None:
        execute = self._connection.execute
        used = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        oldest = "SELECT id FROM entries INDEXED BY by_id WHERE rank = ? ORDER BY id LIMIT ?"
        for rank in Rank:
            spare = None
            while spare != 0 and execute(used).fetchone()[0] * PAGE_BYTES > MAX_BYTES:
                if spare is None:
                    count = "SELECT count(*) FROM entries INDEXED BY by_id WHERE rank = ?"
                    spare = max(execute(count, (rank,)).fetchone()[0] - MIN_ROWS_PER_RANK, 0)
                dropped = min(spare, ROWS_DROPPED_AT_ONCE)
                execute(f"DELETE FROM entries WHERE id IN ({oldest})", (rank, dropped))
                spare -= dropped


def find_unchecked(path: Path, selection: Selection, unsaved: Sequence[Entry]) -> list[Entry]:
    """Searches a file as it is, with no lock. Raises UnusableFile or one of READ_ERRORS."""
    with closing(open_as_it_is(path)) as connection:
        _check_version(path, connection)
        return HistoryDatabase(connection).find(selection, unsaved)


def inspect_history(path: Path) -> None:
    """Raises UnusableFile if the file has a fault. It changes nothing."""
    # With a log, an agent has the file open and checks it, or the next start finishes a write.
    if regular_file_exists(path) and not Path(f"{path}-wal").exists():
        try:
            with closing(open_as_it_is(path)) as connection:
                _check(path, connection)
        except READ_ERRORS as error:
            raise DamagedFile(path, error) from None


def is_damage(error: Exception) -> bool:
    """Whether an error of READ_ERRORS comes from the file's content, and not from the disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # SQLITE_ERROR is for a missing table
    is_corrupt = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
    return is_corrupt or isinstance(error, DamagedFile | sqlite3.DataError)


def _check_version(path: Path, connection: sqlite3.Connection) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    check_format(path, found, FORMAT_VERSION)
    return found


def _check(path: Path, connection: sqlite3.Connection, setup: str = "") -> None:
    connection.executescript(setup)
    found = _check_version(path, connection)
    (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise DamagedFile(path, " ".join(finding.split()))
    agent = "SELECT typeof(running), typeof(last_id) FROM agent"
    if found < 1 or connection.execute(agent).fetchall() != [("real", "integer")]:
        raise DamagedFile(path, "it is not a history of Fogward's")


def _row(entry: Entry, number: int, running: float) -> tuple[object, ...]:
    fields = entry._asdict() | {"peers": json.dumps(entry.peers), "id": number}
    return *fields.values(), entry.mac or entry.host, int(running)


def _entry(row: tuple[object, ...]) -> Entry:
    entry = Entry._make(row[: len(Entry._fields)])
    try:
        return entry._replace(peers=tuple(json.loads(str(entry.peers))))
    except (ValueError, TypeError):
        raise sqlite3.DataError("a row holds an impossible value") from None
