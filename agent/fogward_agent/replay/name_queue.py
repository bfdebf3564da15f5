"""Keeps a replay's names until their time has come, on the disk if there are many."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from math import inf

from fogward_core.base.addresses import ADDRESS
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.errors import InputError
from fogward_core.features.habits import PERIOD

MAX_NAMES_AT_ONCE = 2048

_KINDS, _RESULTS = tuple(NameKind), tuple(LookupResult)  # faster than calling the enum
_COLUMNS = ", ".join(NameRecord._fields)
_INSERT = f"INSERT INTO names VALUES ({', '.join('?' * len(NameRecord._fields))})"
_EARLIEST = f"FROM names WHERE at <= ? ORDER BY at, rowid LIMIT {MAX_NAMES_AT_ONCE}"


class NameQueue:
    """Names in order of time, however they were added.

    Names are read far ahead of flows, which wait to be completed and sorted, and a tunnel can put
    millions into one flow. So they lie in a temporary SQLite database, which has a bounded cache.
    """

    def __init__(self) -> None:
        self._earliest = inf
        self._database = sqlite3.connect("")
        with _disk_errors():
            self._database.executescript(
                f"PRAGMA journal_mode = OFF; CREATE TABLE names ({_COLUMNS});"
                "CREATE INDEX by_time ON names (at)"
            )

    def __bool__(self) -> bool:
        return self._earliest < inf

    def add(self, names: list[NameRecord]) -> None:
        rows = (
            (at, int(kind), device, name, b"".join(addresses), int(result), *rest)
            for at, kind, device, name, addresses, result, *rest in names
        )
        with _disk_errors():
            self._database.executemany(_INSERT, rows)
        self._earliest = min([self._earliest, *(each.at for each in names)])

    def take(self, until: float = inf) -> Iterator[list[NameRecord]]:
        """Removes the names up to a time, in bounded runs that each lie within one period."""
        while self and self._earliest <= until:
            with _disk_errors():
                execute = self._database.execute
                rows = execute(f"SELECT * {_EARLIEST}", [until]).fetchall()
                execute(f"DELETE FROM names WHERE rowid IN (SELECT rowid {_EARLIEST})", [until])
                (earliest,) = execute("SELECT min(at) FROM names").fetchone()
            self._earliest = inf if earliest is None else earliest
            names = [
                NameRecord(at, _KINDS[kind], device, name, _split(joined), _RESULTS[end], *rest)
                for at, kind, device, name, joined, end, *rest in rows
            ]
            for _, run in groupby(names, lambda each: each.at // PERIOD):
                yield list(run)

    def close(self) -> None:
        self._database.close()


def _split(addresses: bytes) -> tuple[bytes, ...]:
    size = ADDRESS.itemsize
    if len(addresses) == size:
        return (addresses,)
    return tuple(addresses[at : at + size] for at in range(0, len(addresses), size))


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot keep the names in TMPDIR: {error}") from None
