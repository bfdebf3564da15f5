"""Reads and writes state.db, which holds sanctions, orders, summaries and examples."""

import hashlib
import math
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.checkpoints import CheckpointList, CheckpointRecord, Spans
from fogward_agent.store.damage import DamagedFile
from fogward_agent.store.database import learning_tables
from fogward_agent.store.database.file import DatabaseFile
from fogward_agent.store.database.rows import (
    Row,
    allowance_from,
    allowance_row,
    expectation_from,
    expectation_row,
    offender_from,
    offender_row,
)
from fogward_agent.store.database.schema import READ_ERRORS, SavedClock
from fogward_core.arrays import Tensors
from fogward_core.devices.allowlist import Allowance
from fogward_core.federation.gossip.ledger import HeldSummary
from fogward_core.labels import quiet_period
from fogward_core.labels.processor import Examples, TeachingResult
from fogward_core.response.expectations import Expectation
from fogward_core.response.sanctions import SavedOffender

FILE = "state.db"
CLOCK_SAVE_SECONDS = 3600.0  # or after a reboot, idle time would not have aged checkpoints

# The tables of orders, each with the first columns, which identify a row.
_KEYS = {
    "offenders": ("host",),
    "allowlist": ("network",),
    "quiet_period": ("ends",),
    "expectations": ("device", "kind", "destination"),
}


class Orders(NamedTuple):
    """The sanctions, allowances, quiet period and exceptions in force, with their seconds left."""

    offenders: Sequence[SavedOffender] = ()
    allowlist: Sequence[Allowance] = ()
    quiet_seconds: float = 0.0
    expectations: Sequence[Expectation] = ()

    @property
    def can_expire(self) -> bool:
        lengths = [each.seconds_left for each in self.allowlist]
        lengths += [each.seconds_left for each in self.expectations]
        return bool(self.offenders or self.quiet_seconds) or any(e is not None for e in lengths)


class RevokedSummary(NamedTuple):
    """The key of a stored summary that a revoked key signed, and that is to be deleted."""

    basis: str
    origin: str


class StateDatabase:
    """The agent's SQLite database, which opens whatever state its file is in.

    It remembers what is on the disk and writes only the rows that have changed, to spare an SD
    card. `now` is monotonic seconds.
    """

    def __init__(
        self,
        folder: Path,
        now: float,
        max_examples: int,
        problems: Problems | None = None,
        *,
        name: str = FILE,
        expected: bool = False,
    ) -> None:
        self.path = folder / name
        self.file = DatabaseFile(self.path, problems or Problems(), expected)
        self._max_examples = max_examples
        self._clock = SavedClock(self._connection, now)
        self._clock_due = -math.inf
        self._seals: dict[tuple[str, str], bytes] = {}  # digests, by basis and origin
        self._read_saved_rows()

    @property
    def _connection(self) -> sqlite3.Connection:
        return self.file.connection

    def read_orders(self) -> Orders:
        """Returns the saved orders. Some may have run out while the agent was down."""
        rows, clock = self._rows, self._clock.at_start
        with self._reading():
            quiet_left = max([0.0, *(ends - clock for (ends,) in rows["quiet_period"])])
            return Orders(
                [offender_from(row, clock) for row in rows["offenders"]],
                [allowance_from(row, clock) for row in sorted(rows["allowlist"], key=str)],
                min(quiet_left, quiet_period.MAX_QUIET_SECONDS),
                [expectation_from(row, clock) for row in sorted(rows["expectations"], key=str)],
            )

    def read_summaries(self, now: float) -> list[tuple[bytes, float]]:
        """Returns each sealed summary, with its age."""
        with self._reading():
            rows = self._connection.execute("SELECT * FROM summaries").fetchall()
            self._seals = {(basis, origin): _digest(sealed) for basis, origin, _, sealed in rows}
            return [(bytes(sealed), self._clock.read(now) - seen) for *_, seen, sealed in rows]

    def read_examples(self, first: int = 0, within: Spans | None = None) -> Examples:
        with self._reading():
            return learning_tables.read_examples(self._connection, first, within)

    def read_checkpoint_list(self, basis: str, untaught: Tensors) -> CheckpointList:
        with self._reading():
            saved = learning_tables.read_checkpoint_list(self._connection, basis)
        return CheckpointList(saved, untaught, self._clock.read)

    def read_checkpoint(self, wanted: int) -> Tensors:
        return learning_tables.read_checkpoint(self._connection, wanted)

    def write_checkpoints(self, now: float, checkpoints: CheckpointRecord) -> None:
        with self._writing() as connection:
            learning_tables.write_checkpoints(connection, checkpoints)
            self._clock.save(connection, now)

    def stage(self, now: float, orders: Orders) -> None:
        """Puts `orders` in a salvaged database, so that its new file never lacks them."""
        assert not self.file.on_disk
        with self._connection:
            self._rows = self._replace_orders(self._clock.read(now), orders)

    def write(
        self,
        now: float,
        orders: Orders,
        summaries: Sequence[HeldSummary] = (),
        lessons: Sequence[TeachingResult] = (),
        checkpoints: CheckpointRecord | None = None,
        revoked: Collection[RevokedSummary] = (),
    ) -> None:
        """Saves in one transaction. `orders` replace the old, `revoked` go, the rest is added."""
        clock = self._clock.read(now)
        ageing = checkpoints and checkpoints.checkpoints and now >= self._clock_due
        with self._writing() as connection:
            rows = self._replace_orders(clock, orders)
            seals = {key: seal for key, seal in self._seals.items() if key not in revoked}
            connection.executemany("DELETE FROM summaries WHERE basis = ? AND origin = ?", revoked)
            for held in summaries:
                whose, sealed = (held.summary.basis, held.summary.origin), held.summary.sealed
                if seals.get(whose) != (digest := _digest(sealed)):
                    seals[whose] = digest
                    self._replace_summary(*whose, clock - held.age, sealed)
            if lessons:
                first_labels, limit = (
                    checkpoints.first_labels if checkpoints else {},
                    self._max_examples,
                )
                learning_tables.add_examples(connection, lessons, first_labels, limit)
                self.guaranteed_room = learning_tables.guaranteed_room(connection, limit)
            if checkpoints:
                learning_tables.write_checkpoint_list(connection, checkpoints)
            if orders.can_expire or summaries or lessons or ageing:
                self._clock.save(connection, now)
                self._clock_due = now + CLOCK_SAVE_SECONDS
        self._rows, self._seals = rows, seals

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except READ_ERRORS as error:
            self.file.note_failure()
            raise DamagedFile(self.path, error) from None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """Runs the block as one transaction."""
        try:
            self.file.prepare(self._read_saved_rows)
            with self._connection as connection:
                yield connection
        except sqlite3.Error:
            self.file.note_failure()
            raise

    def _read_saved_rows(self) -> None:
        connection = self._connection
        self.guaranteed_room = learning_tables.guaranteed_room(connection, self._max_examples)
        self._rows = {name: set(connection.execute(f"SELECT * FROM {name}")) for name in _KEYS}
        self._seals = {}

    def _replace_orders(self, clock: float, orders: Orders) -> dict[str, set[Row]]:
        offenders, allowlist, quiet_seconds, expectations = orders
        rows: dict[str, set[Row]] = {
            "offenders": {offender_row(each, clock) for each in offenders},
            "allowlist": {allowance_row(each, clock) for each in allowlist},
            "quiet_period": {(round(clock + quiet_seconds, 2),)} if quiet_seconds else set(),
            "expectations": {expectation_row(each, clock) for each in expectations},
        }
        for table, key in _KEYS.items():
            self._replace(table, key, self._rows[table], rows[table])
        return rows

    def _replace_summary(self, basis: str, origin: str, first_seen: float, sealed: bytes) -> None:
        """Replaces a summary without REPLACE, which would copy its old pages to the journal.

        A change of case keeps the old row's length, so it frees the key without being rewritten.
        """
        execute, whose = self._connection.execute, (basis, origin)
        execute("UPDATE summaries SET basis = upper(basis) WHERE basis = ? AND origin = ?", whose)
        execute("INSERT INTO summaries VALUES (?, ?, ?, ?)", (*whose, first_seen, sealed))
        execute("DELETE FROM summaries WHERE basis = upper(?) AND origin = ?", whose)

    def _replace(self, table: str, key: Sequence[str], old: set[Row], new: set[Row]) -> None:
        is_it = " AND ".join(f"{column} = ?" for column in key)
        for row in old - new:
            self._connection.execute(f"DELETE FROM {table} WHERE {is_it}", row[: len(key)])
        for row in new - old:
            marks = ",".join("?" * len(row))
            self._connection.execute(f"INSERT INTO {table} VALUES ({marks})", row)


def _digest(sealed: bytes) -> bytes:
    return hashlib.sha256(sealed).digest()
