"""The file that holds the open findings with their evidence, and when it is due to be written."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.compressed import (
    compress,
    compress_json,
    decompress,
    decompress_json,
    size_of,
)
from fogward_agent.store.database.schema import BootMoment
from fogward_agent.store.tensor_file import TensorFile
from fogward_agent.store.write_budget import WriteBudget
from fogward_core.arrays import Array, Tensors
from fogward_core.base.addresses import pack_address
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.macs import is_mac
from fogward_core.base.notices import Notice
from fogward_core.base.validation import MAX_FLOAT, FiniteFloat, from_plain
from fogward_core.devices.contacts import describe_destination
from fogward_core.devices.hosts import RecordKey
from fogward_core.errors import InputError
from fogward_core.response.finding_table import FindingTable, OpenFinding
from fogward_core.response.samples import CALL, FORGOTTEN, MAX_CALLS, Sample

NAME = "findings"
ROUTINE_SECONDS = 3600.0
# A budget of bytes, to spare an SD card. Routine saves leave half of it to those of new alerts.
MAX_BURST_BYTES, BYTES_PER_DAY = 4_000_000, 500_000
BYTES_PER_WRITE = 8192  # for the rest of its last block, and for the folder's entry

_Age = Annotated[float, Meta(ge=0, le=MAX_FLOAT)]
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_SAVED_COLUMNS = [name for name in CALL.names or () if name != "id"]


class _SavedFinding(NamedTuple):
    """One finding in the file. Its times are dates to show, and ages to compute with."""

    key: str  # the host's MAC or address
    is_outside: bool
    host: str | None
    kind: Kind
    level: Level
    destination: str | None
    reason: str
    told_peers: tuple[str, ...]
    peers: tuple[str, ...]
    first: FiniteFloat
    last: FiniteFloat
    seen_age: _Age
    told_age: _Age | None
    confirmed: bool
    excused: bool
    contact: tuple[str, bool, _Count] | None  # destination, whether that is a name, and service
    sample: tuple[Annotated[int, Meta(ge=0, le=MAX_CALLS)], _Count, tuple[str, ...]] | None


class FindingsSnapshot(NamedTuple):
    """A copy of the table, for the writer's thread."""

    uptime: BootMoment
    now: float
    entries: list[tuple[RecordKey, bool, OpenFinding]]


class FindingsFile:
    """Holds the findings as compressed JSON, and their calls as compressed columns.

    Findings age while the agent is down and stand still across a reboot, as sanctions do. So no
    wrong date closes an alert that nobody has seen. `now` is monotonic seconds.
    """

    def __init__(self, folder: Path, table: FindingTable, problems: Problems, now: float) -> None:
        self._file = TensorFile(folder, NAME, "zlib-json", problems)
        self._table = table
        self._saved = table.revision, table.news
        self._saved_at, self._had_open = now, False
        self._budget = WriteBudget(now, MAX_BURST_BYTES, BYTES_PER_DAY)
        table.advance(now)

    @property
    def lacks_news(self) -> bool:
        """Whether a new alert or an order about a finding has yet to be saved."""
        return self._table.news != self._saved[1]

    @property
    def is_behind(self) -> bool:
        return self._table.revision != self._saved[0]

    def is_due(self, now: float) -> bool:
        if self.lacks_news:
            return self._budget.allows(now)
        # Open findings are saved as they age, or each reboot would make them young again.
        is_time = (self.is_behind or self._had_open) and now >= self._saved_at + ROUTINE_SECONDS
        return is_time and self._budget.allows(now, minor=True)

    def restore(self) -> None:
        """Fills the table. An unusable file is set aside, and becomes a problem."""
        without = "The open notes and alerts are lost, and those that go on are told again"
        self._file.restore(self._load, without)
        self._had_open = bool(self._table.open())

    def snapshot(self, now: float) -> FindingsSnapshot:
        """Takes the table as saved. If the write fails, the saver tries again in any case."""
        table = self._table
        self._saved_at = now
        self._saved, self._had_open = (table.revision, table.news), bool(table.open())
        entries = [(key, key in table.outside, each.copy()) for key, each in table.entries()]
        return FindingsSnapshot(BootMoment.now(), max(table.now, now), entries)

    def write(self, snapshot: FindingsSnapshot) -> None:
        rows, samples = [], [np.empty(0, CALL)]
        for key, is_outside, each in snapshot.entries:
            samples.append(each.sample.calls() if each.sample else samples[0])
            rows.append(_saved_form(key, is_outside, each, len(samples[-1]), snapshot.now))
        calls = np.frombuffer(b"".join(each.tobytes() for each in samples), CALL)
        content = {"uptime": snapshot.uptime, NAME: rows}
        state = {name: compress(calls[name].tobytes()) for name in _SAVED_COLUMNS}
        state[NAME] = compress_json(content)
        self._file.write_if_changed(state)
        self._budget.spend(self._saved_at, BYTES_PER_WRITE + size_of(state))

    def _load(self, state: Tensors) -> None:
        try:
            content = decompress_json(state, NAME)
            uptime = from_plain(content["uptime"], BootMoment)
            rows = from_plain(content[NAME], list[_SavedFinding])
            calls = np.empty(sum(each.sample[0] for each in rows if each.sample), CALL)
            calls["id"] = FORGOTTEN
            for name in _SAVED_COLUMNS:
                calls[name] = np.frombuffer(decompress(state, name), CALL[name])
            entries = list(_restored(rows, calls, self._table.now - uptime.seconds_since()))
        except (KeyError, TypeError, ValueError):
            raise InputError("it holds no list of findings") from None
        self._table.load((key, each) for key, is_outside, each in entries if not is_outside)
        self._table.outside.update((key, each) for key, is_outside, each in entries if is_outside)


def _saved_form(
    key: RecordKey, is_outside: bool, each: OpenFinding, calls: int, now: float
) -> _SavedFinding:
    notice, sample, contact = each.notice, each.sample, None
    if each.contact:
        destination, service = each.contact
        contact = describe_destination(destination), isinstance(destination, str), service
    assert notice.kind
    return _SavedFinding(
        key=describe_destination(key),
        is_outside=is_outside,
        host=notice.host,
        kind=notice.kind,
        level=each.level,
        destination=notice.destination,
        reason=notice.reason,
        told_peers=notice.peers,
        peers=each.peers,
        first=notice.at,
        last=each.last,
        seen_age=round(max(now - each.seen, 0)),
        told_age=None if each.told is None else round(max(now - each.told, 0)),
        confirmed=notice.confirmed,
        excused=each.excused,
        contact=contact,
        sample=(calls, sample.total, sample.lookups) if sample else None,
    )


def _restored(
    rows: list[_SavedFinding], calls: Array, saved_at: float
) -> Iterator[tuple[RecordKey, bool, OpenFinding]]:
    for row in rows:
        mac = row.key if is_mac(row.key) else None
        about = row.first, row.reason, mac, row.kind, row.told_peers, row.destination, row.confirmed
        notice = Notice("alert" if row.level > Level.NOTE else "note", row.host, *about)
        each = OpenFinding(notice, row.level, row.peers, row.last, saved_at - row.seen_age)
        each.told = None if row.told_age is None else saved_at - row.told_age
        each.excused = row.excused
        if row.contact:
            destination, is_name, service = row.contact
            each.contact = destination if is_name else pack_address(destination), service
        if row.sample:
            count, total, lookups = row.sample
            each.sample, calls = Sample(calls[:count].tobytes(), total, lookups), calls[count:]
        yield mac or pack_address(row.key), row.is_outside, each
