"""Sanctions, the allowlist, summaries and examples in SQLite. Only changed rows are written."""

import hashlib
import math
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from fogward_agent.store import checkpoints
from fogward_agent.store.clock import SavedClock
from fogward_agent.store.examples import add_examples, read_examples, sure_room
from fogward_agent.store.folder import damaged
from fogward_agent.store.history import History, Record
from fogward_agent.store.schema import open_database
from fogward_core.addresses import pack_address, parse_network
from fogward_core.arrays import Tensors
from fogward_core.devices.allowlist import Allowance
from fogward_core.devices.macs import is_mac
from fogward_core.examples import Examples
from fogward_core.federation.ledger import Held
from fogward_core.response.sanctions import Sanction, SavedOffender
from fogward_core.teaching import quiet
from fogward_core.teaching.school import Lesson
from fogward_core.verdicts import Action

CLOCK_SAVE_SECONDS = 3600.0  # or a reboot would take an idle spell off the ages of checkpoints

_Row = tuple[Any, ...]
_KEYS = {"offenders": "host", "allowlist": "network", "quiet_period": "ends"}


class Orders(NamedTuple):
    """All that is in force for a time, each with the seconds that it has left."""

    offenders: Sequence[SavedOffender] = ()
    allowlist: Sequence[Allowance] = ()
    quiet_seconds: float = 0.0


class Expelled(NamedTuple):
    """A summary that a revoked key signed."""

    basis: str
    origin: str


class Database:
    """`now` is monotonic seconds."""

    def __init__(self, folder: Path, now: float, max_examples: int) -> None:
        self.path = folder / "state.db"
        self._connection = connection = open_database(self.path)
        self._max_examples = max_examples
        with self._reading():
            self._clock = SavedClock(connection, now)
            self.sure_room = sure_room(connection, max_examples)
            self._rows = {name: set(connection.execute(f"SELECT * FROM {name}")) for name in _KEYS}
        self._seals: dict[tuple[str, str], bytes] = {}  # digests, by basis and origin
        self._clock_due = -math.inf

    def read_orders(self) -> Orders:
        """Some may have run out while the agent was down."""
        rows, clock = self._rows, self._clock.at_start
        with self._reading():
            quiet_left = max([0.0, *(ends - clock for (ends,) in rows["quiet_period"])])
            return Orders(
                [_offender(row, clock) for row in rows["offenders"]],
                [_allowance(row, clock) for row in sorted(rows["allowlist"])],
                min(quiet_left, quiet.LONGEST),
            )

    def read_summaries(self, now: float) -> list[tuple[bytes, float]]:
        """Each sealed summary, with its age."""
        with self._reading():
            rows = self._connection.execute("SELECT * FROM summaries").fetchall()
            self._seals = {(basis, origin): _digest(sealed) for basis, origin, _, sealed in rows}
            return [(bytes(sealed), self._clock.read(now) - seen) for *_, seen, sealed in rows]

    def read_examples(self, first: int = 0) -> Examples:
        with self._reading():
            return read_examples(self._connection, first)

    def read_history(self, basis: str, untaught: Tensors) -> History:
        with self._reading():
            saved = checkpoints.read_history(self._connection, basis)
        return History(saved, untaught, self._clock.read)

    def read_checkpoint(self, wanted: int) -> Tensors:
        return checkpoints.read_state(self._connection, wanted)

    def write_checkpoints(self, now: float, history: Record) -> None:
        with self._connection as connection:
            checkpoints.write_checkpoints(connection, history)
            self._clock.save(now)

    def write(
        self,
        now: float,
        orders: Orders,
        summaries: Sequence[Held] = (),
        lessons: Sequence[Lesson] = (),
        history: Record | None = None,
        expelled: Collection[Expelled] = (),
    ) -> None:
        """All or nothing. `orders` replace those saved, `expelled` go, and the others are added."""
        clock, (offenders, allowlist, quiet_seconds) = self._clock.read(now), orders
        rows: dict[str, set[_Row]] = {
            "offenders": {_offender_row(each, clock) for each in offenders},
            "allowlist": {_allowed_row(each, clock) for each in allowlist},
            "quiet_period": {(round(clock + quiet_seconds, 2),)} if quiet_seconds else set(),
        }
        seals = {key: seal for key, seal in self._seals.items() if key not in expelled}
        allowed_for_a_time = any(each.seconds_left is not None for each in allowlist)
        ageing = history and history.checkpoints and now >= self._clock_due
        with self._connection as connection:
            for table, key in _KEYS.items():
                self._replace(table, key, self._rows[table], rows[table])
            connection.executemany("DELETE FROM summaries WHERE basis = ? AND origin = ?", expelled)
            for held in summaries:
                whose, sealed = (held.summary.basis, held.summary.origin), held.summary.sealed
                if seals.get(whose) != (digest := _digest(sealed)):
                    seals[whose] = digest
                    self._replace_summary(*whose, clock - held.age, sealed)
            if lessons:
                first_labels = history.first_labels if history else {}
                add_examples(connection, lessons, first_labels, self._max_examples)
                self.sure_room = sure_room(connection, self._max_examples)
            if history:
                checkpoints.write_history(connection, history)
            if offenders or summaries or lessons or allowed_for_a_time or quiet_seconds or ageing:
                self._clock.save(now)
                self._clock_due = now + CLOCK_SAVE_SECONDS
        self._rows, self._seals = rows, seals

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, KeyError, TypeError, ValueError) as error:
            raise damaged(self.path, error) from None

    def _replace_summary(self, basis: str, origin: str, first_seen: float, sealed: bytes) -> None:
        """REPLACE would reuse the old row's pages, and so copy them all to the journal first.

        A change of case keeps the row's length, which lets it make way without being rewritten.
        """
        execute, whose = self._connection.execute, (basis, origin)
        execute("UPDATE summaries SET basis = upper(basis) WHERE basis = ? AND origin = ?", whose)
        execute("INSERT INTO summaries VALUES (?, ?, ?, ?)", (*whose, first_seen, sealed))
        execute("DELETE FROM summaries WHERE basis = upper(?) AND origin = ?", whose)

    def _replace(self, table: str, key: str, old: set[_Row], new: set[_Row]) -> None:
        for row in old - new:
            self._connection.execute(f"DELETE FROM {table} WHERE {key} = ?", row[:1])
        for row in new - old:
            self._connection.execute(
                f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row
            )


def _digest(sealed: bytes) -> bytes:
    return hashlib.sha256(sealed).digest()


def _offender_row(offender: SavedOffender, clock: float) -> _Row:
    ends = round(clock + offender.seconds_left, 2)
    record = offender.host, offender.offences, offender.blocks, ends
    if not (given := offender.sanction):
        return *record, None, None, None, None, None, None
    action = given.action.name.lower()
    return *record, action, given.strength, given.at, given.seconds, given.reason, given.host


def _offender(row: _Row, clock: float) -> SavedOffender:
    host, offences, blocks, ends, action, strength, at, seconds, reason, address = row
    mac = host if is_mac(host) else None
    if not mac:
        pack_address(host)
    sanction = None
    if action is not None:
        numbers = float(strength), float(at), float(seconds)
        parse_network(address)
        sanction = Sanction(address, Action[str(action).upper()], *numbers, str(reason), mac)
    return SavedOffender(host, int(offences), ends - clock, sanction, int(blocks))


def _allowed_row(allowance: Allowance, clock: float) -> _Row:
    left = allowance.seconds_left
    return allowance.network, None if left is None else round(clock + left, 2), allowance.note


def _allowance(row: _Row, clock: float) -> Allowance:
    network, ends, note = row
    return Allowance(str(parse_network(network)), None if ends is None else ends - clock, str(note))
