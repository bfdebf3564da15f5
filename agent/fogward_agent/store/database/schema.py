"""The tables of state.db, their migration, and the clock on which their times are kept."""

import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from fogward_agent.store.damage import DamagedFile, UnusableFile, check_format
from fogward_agent.store.database.rows import OFFENDER_COLUMNS, upgraded_offender

FORMAT_VERSION = 3
# What reading a damaged file can raise, from its pages to the values in its rows.
READ_ERRORS = (
    *(sqlite3.Error, OSError, MemoryError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)

_OFFENDERS = """CREATE TABLE offenders (
    host TEXT PRIMARY KEY, -- an address, or a device's MAC
    offences INTEGER NOT NULL,
    blocks INTEGER NOT NULL, -- of those
    ends REAL NOT NULL,
    -- The sanction in force, or all NULL.
    action TEXT, strength REAL, at REAL, seconds REAL, reason TEXT, address TEXT,
    by_operator INTEGER,
    scope TEXT, -- a JSON object with the lists `addresses`, `later_macs` and `spared`
    kind TEXT, -- NULL for an operator's block, and for a sanction from before format 3
    peers TEXT, -- a JSON list
    stops TEXT, keeps TEXT -- JSON lists of [address, protocol, port], with null for any
) WITHOUT ROWID"""

_EXPECTATIONS = """CREATE TABLE expectations (
    device TEXT NOT NULL, -- a MAC or an address
    kind TEXT NOT NULL,
    destination TEXT NOT NULL, -- empty for any
    ends REAL, -- NULL for good
    PRIMARY KEY (device, kind, destination)
) WITHOUT ROWID"""

_SCHEMA = f"""
BEGIN;
-- The times below are on this clock, so the passing of time changes one row and not all. It read
-- `seconds` when the kernel of that `boot` had been up for `uptime`.
CREATE TABLE clock (seconds REAL NOT NULL, boot TEXT, uptime REAL NOT NULL);
INSERT INTO clock VALUES (0, NULL, 0);

CREATE TABLE quiet_period (ends REAL NOT NULL); -- one row while it runs

{_OFFENDERS};
{_EXPECTATIONS};

-- `ends` is NULL for good.
CREATE TABLE allowlist (network TEXT PRIMARY KEY, ends REAL, note TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE summaries (
    basis TEXT NOT NULL,
    origin TEXT NOT NULL,
    first_seen REAL NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (basis, origin)
);

-- `columns` is a JSON list that names the little-endian float32 values of a context.
CREATE TABLE layouts (id INTEGER PRIMARY KEY, columns TEXT NOT NULL UNIQUE);
CREATE TABLE examples (
    number INTEGER PRIMARY KEY, -- counts up
    flow_id TEXT NOT NULL,
    attack INTEGER NOT NULL,
    teacher TEXT NOT NULL,
    weight REAL NOT NULL,
    layout INTEGER NOT NULL REFERENCES layouts,
    context BLOB NOT NULL,
    withdrawn INTEGER NOT NULL DEFAULT 0 -- by a rollback, which may yet be undone
);

-- `labels` lists the numbers of the examples that a model knows, as JSON pairs [from, until).
CREATE TABLE history (
    labels TEXT NOT NULL, next_label INTEGER NOT NULL, rollbacks INTEGER NOT NULL
);
INSERT INTO history VALUES ('[]', 1, 0);
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY,
    basis TEXT NOT NULL,
    taken REAL NOT NULL,
    labels TEXT NOT NULL,
    before_rollback INTEGER NOT NULL,
    state BLOB NOT NULL -- safetensors, in zlib
);

PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def connect(path: Path, option: str) -> sqlite3.Connection:
    """Opens a connection that may move between threads, but serves one at a time."""
    uri = f"{path.absolute().as_uri()}?{option}"
    return sqlite3.connect(uri, uri=True, check_same_thread=False)


def new_database() -> sqlite3.Connection:
    """Returns an empty database in memory."""
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.executescript(_SCHEMA)
    return connection


def open_database(path: Path, mode: str = "rw") -> sqlite3.Connection:
    """Opens and migrates a file, or raises UnusableFile and leaves it unharmed.

    On a read-only disk, `rw` gives a connection that can only read.
    """
    with ExitStack() as on_failure:
        try:
            if not path.stat().st_size:  # which SQLite takes for a new database
                raise DamagedFile(path, "it is empty")
            connection = on_failure.enter_context(closing(connect(path, f"mode={mode}")))
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            check_format(path, found, FORMAT_VERSION)
            (finding,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if finding != "ok":
                raise DamagedFile(path, " ".join(finding.split()))
            if 0 < found < FORMAT_VERSION:
                connection = on_failure.enter_context(closing(_migrated(connection)))
            if found < 1 or not _has_our_tables(connection):
                raise DamagedFile(path, "it is not a database of Fogward's")
            connection.execute("PRAGMA secure_delete = FAST")  # or freed pages are written twice
            connection.execute("PRAGMA cache_size = -256")  # KiB; the kernel caches the file too
        except UnusableFile:
            raise
        except READ_ERRORS as error:
            raise DamagedFile(path, error) from None
        on_failure.pop_all()
    return connection


def _migrated(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Migrates the file in one transaction. If it cannot be written, migrates a copy in memory."""
    try:
        _upgrade(connection)
    except sqlite3.OperationalError:
        copy = sqlite3.connect(":memory:", check_same_thread=False)
        with closing(connection):
            connection.backup(copy)
        _upgrade(copy)
        return copy
    return connection


def _upgrade(connection: sqlite3.Connection) -> None:
    """Takes format 1 or 2 to the present one. Both lack exceptions and some offenders' columns."""
    with connection:
        connection.execute("BEGIN")
        rows = connection.execute("SELECT * FROM offenders").fetchall()
        for statement in ("DROP TABLE offenders", _OFFENDERS, _EXPECTATIONS):
            connection.execute(statement)
        insert = f"INSERT INTO offenders VALUES ({','.join('?' * OFFENDER_COLUMNS)})"
        connection.executemany(insert, map(upgraded_offender, rows))
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _has_our_tables(connection: sqlite3.Connection) -> bool:
    """Whether it has all our tables and columns. Only names count, whatever migration made them."""
    query = (
        "SELECT tables.name, columns.name FROM sqlite_master AS tables, "
        "pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'"
    )
    with closing(new_database()) as ours:
        return set(ours.execute(query)) <= set(connection.execute(query))


class BootMoment(NamedTuple):
    """A moment on the kernel's clock, which no date can move."""

    boot: str | None
    seconds: float

    @classmethod
    def now(cls) -> "BootMoment":
        return cls(_boot_id(), _uptime())

    def seconds_since(self) -> float:
        """The time from then until now, or 0 if a reboot lies between."""
        return max(_uptime() - self.seconds, 0) if self.boot and self.boot == _boot_id() else 0


class SavedClock:
    """The clock of state.db, which follows the kernel's uptime and stands still across a reboot.

    No date is involved, so a wrong one cannot end a sanction. `now` is monotonic seconds.
    """

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._boot = _boot_id()
        query = "SELECT seconds, boot, uptime FROM clock"
        seconds, boot, uptime = connection.execute(query).fetchone()
        self.at_start: float = seconds + BootMoment(boot, uptime).seconds_since()
        self._offset: float = self.at_start - now

    def read(self, now: float) -> float:
        return now + self._offset

    def save(self, connection: sqlite3.Connection, now: float) -> None:
        row = self.read(now), self._boot, _uptime()
        connection.execute("UPDATE clock SET seconds = ?, boot = ?, uptime = ?", row)


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _boot_id() -> str | None:
    try:
        return _BOOT_ID.read_text().strip()
    except OSError:  # systemd's ProcSubset=pid hides it; then every restart counts as a reboot
        return None
