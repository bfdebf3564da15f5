"""The path that every text format shares: rows of text cells, read a column at a time."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from hashlib import blake2b
from itertools import compress, count
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import words
from fogward_core.base.flows import (
    ACK,
    COLUMNS,
    COUNTERS,
    MAX_TIME,
    RST,
    SYN,
    TCP,
    UNKNOWN,
    FlowBatch,
)
from fogward_core.errors import InputError
from fogward_core.formats.netflow.fields import GatewayMemory
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.text.conventions import CellReader, FileConventions, Runs
from fogward_core.formats.text.numbers import WholeNumber
from fogward_core.formats.text.spellings import ipv4_column, parse_address
from fogward_core.formats.text.times import parse_seconds, parse_time, seconds_column, time_column

MAX_LINE_LENGTH = 65_536  # characters
UNSET_MARKS = frozenset({"", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "null", "NULL"})

Columns = dict[str, Array]
NumberedLines = Iterator[tuple[int, str]]
# A format's field: our column, how a cell is read, and what an unset cell means (None: damage).
Conversions = Mapping[str, tuple[str, CellReader, float | None]]
# The cells of one field, as text or as values of JSON, or None if the rows have no such field.
ColumnPicker = Callable[[str], Sequence[Any] | None]

_EMPTY_HASH = blake2b(digest_size=8)


class ParsedLines(NamedTuple):
    """The flows in some lines of a log, and the lines that were damaged."""

    flows: FlowBatch
    damaged: dict[int, str]  # why each unusable line was left out, by its index in the input


@lru_cache(maxsize=1024)
def plain_name(field: str) -> str:
    """What `id.orig_h`, `id_orig_h` and ` ID.Orig H` have in common."""
    return re.sub(r"[\W_]", "", field).lower()


def cell_text(value: object) -> str:
    """A value of JSON, as a table would hold it."""
    if type(value) is str:
        return value
    if isinstance(value, list):
        return " ".join("..." if isinstance(v, list | dict) else cell_text(v) for v in value)
    return "{...}" if isinstance(value, dict) else "" if value is None else str(value).lower()


class DistinctCells(NamedTuple):
    """A column as its distinct texts, and for each row the place of its text among them."""

    texts: list[str]
    places: Array

    @classmethod
    def of(cls, cells: Sequence[Any]) -> Self:
        first_rows: dict[object, int] = {}
        try:
            rows = np.fromiter(map(first_rows.setdefault, cells, count()), np.intp, len(cells))
        except TypeError:  # a list or an object of JSON
            return cls.of(list(map(cell_text, cells)))
        if (0 in first_rows or 1 in first_rows) and {bool, int} <= set(map(type, cells)):
            return cls.of(list(map(cell_text, cells)))  # to a dict, true is 1
        places = np.empty(len(cells), np.intp)
        places[list(first_rows.values())] = np.arange(len(first_rows))
        texts = [(c if type(c) is str else cell_text(c)).strip() for c in first_rows]
        return cls(texts, places[rows])


class TextCells:
    """Rows of a table or of JSON objects, which are converted a column at a time.

    It notes the first thing found wrong with each row, and leaves such rows out at the end.
    """

    def __init__(
        self, lines: list[int], pick: ColumnPicker, file: FileConventions, unset_mark: str = "-"
    ) -> None:
        self._lines = lines
        self._pick = cache(pick)
        self._file = file
        self._unset_marks = UNSET_MARKS | {unset_mark}
        self._distinct: dict[str, DistinctCells] = {}
        self._faults: dict[int, str] = {}
        # Gives a field's cells in later lines, if a spreadsheet may have saved the times as days.
        self.later_cells: Callable[[str, Runs], Runs] | None = None

    def __len__(self) -> int:
        return len(self._lines)

    def keep(self, wanted: Mask) -> None:
        """Pass over rows that are not meant to be flows. Call it before any row is refused."""
        if not wanted.all():
            pick, kept = self._pick, wanted.tolist()
            self._pick = cache(lambda field: (all_ := pick(field)) and list(compress(all_, kept)))
            self._lines = list(compress(self._lines, kept))
            self._distinct.clear()

    def has(self, field: str) -> bool:
        return self._pick(field) is not None

    def column(self, field: str) -> Sequence[str]:
        cells = self._pick(field) or [""] * len(self)
        return cells if set(map(type, cells)) == {str} else list(map(cell_text, cells))

    def distinct(self, field: str) -> DistinctCells:
        """Most columns repeat a few values, so each of those is read only once."""
        if field not in self._distinct:
            cells = self._pick(field)
            absent = DistinctCells([""], np.zeros(len(self), np.intp))
            self._distinct[field] = DistinctCells.of(cells) if cells else absent
        return self._distinct[field]

    def text(self, cell: str) -> str:
        """Empty if the cell is unset."""
        return "" if cell.strip() in self._unset_marks else cell.strip()

    def convert(
        self, field: str, parse: CellReader, unset: float | bytes | None, dtype: DTypeLike
    ) -> Array:
        """One field as an array. With `unset` as None, an unset cell is damage."""
        if not (cells := self._pick(field)) and unset is not None:
            return np.full(len(self), unset, dtype)
        if cells and parse is parse_time and self.later_cells:
            self._file.decide_unit(cells, partial(self.later_cells, field))
        if cells and (at_once := self._at_once(cells, parse, unset)) is not None:
            return at_once.astype(dtype)
        texts, places = self.distinct(field)
        if parse is parse_address and (addresses := ipv4_column(texts)) is not None:
            return addresses[places]
        read = self._file.reader(parse, texts)
        unset_marks = () if unset is None else self._unset_marks
        values, faults = [], {}
        for text in texts:
            try:
                values.append(unset if text in unset_marks else read(text))
            except InputError as error:
                why = f"{text[:40]!r}, {error}" if text else "missing"
                faults[len(values)] = f"{field} is {why}"
                values.append(np.zeros((), dtype).item())
        if faults:
            for row in np.flatnonzero(np.isin(places, list(faults))).tolist():
                self._faults.setdefault(row, faults[places[row]])
        column: Array = np.fromiter(values, dtype, len(values))[places]
        return column

    def _at_once(self, cells: Sequence[Any], parse: CellReader, unset: object) -> Array | None:
        """The short way through a column that a program wrote and nobody touched."""
        if isinstance(parse, WholeNumber):
            return parse.column(cells, 0 if unset == 0 else None)
        if not self._file.is_plain:
            return None
        if parse is parse_seconds:
            meanings = dict.fromkeys((None, *self._unset_marks), unset)
            with suppress(TypeError):  # a list or an object of JSON
                return seconds_column(list(map(meanings.get, cells, cells)))
        return time_column(cells) if parse is parse_time else None

    def columns(self, conversions: Conversions) -> Columns:
        return {
            name: self.convert(field, parse, unset, COLUMNS[name])
            for field, (name, parse, unset) in conversions.items()
        }

    def where(self, field: str, test: Callable[[str], object]) -> Mask:
        texts, places = self.distinct(field)
        passed: Mask = np.array([bool(test(self.text(text))) for text in texts])[places]
        return passed

    def refuse(self, rows: Mask, reason: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self._faults.setdefault(row, reason)

    def forgive(self, field: str, means_unset: re.Pattern[str]) -> None:
        """Takes back what was found wrong with those cells of a field that begin so."""
        cells = self.column(field) if self._faults else ()
        for row, why in list(self._faults.items()):
            if why.startswith(f"{field} is ") and means_unset.match(cells[row].strip()):
                del self._faults[row]

    @property
    def damaged(self) -> dict[int, str]:
        return {self._lines[row]: why for row, why in self._faults.items()}

    def sound_rows(self, *columns: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
        """The columns' values in each row that is not damaged."""
        rows = enumerate(zip(*columns, strict=True))
        return (values for row, values in rows if row not in self._faults)

    def sound(self, columns: Columns) -> Columns:
        """The columns without their damaged rows."""
        if not self._faults:
            return columns
        kept = np.delete(np.arange(len(self)), list(self._faults))
        return {name: column[kept] for name, column in columns.items()}

    def flow_columns(self, columns: Columns) -> Columns:
        self.refuse(columns["start"] + columns["duration"] > MAX_TIME, "it ends too far ahead")
        return self.sound(columns)


@dataclass(frozen=True, slots=True)
class FieldSet:
    """The fields by which one kind of log is known, be they in a table or in JSON."""

    name: str
    mark: str  # a field that no other layout has
    needs: tuple[tuple[str, ...], ...]  # at least one field of each group

    def why_unusable(self, plain_names: Collection[str]) -> str | None:
        lacking = [
            group[0]
            for group in self.needs
            if not any(plain_name(field) in plain_names for field in group)
        ]
        return f"it lacks {', '.join(lacking)}, which {self.name} has" if lacking else None


@dataclass(frozen=True, slots=True)
class LogLayout(FieldSet):
    """What one program calls the fields of its flows, and what they mean."""

    read: Callable[[TextCells], Columns]


@dataclass(frozen=True, slots=True)
class RecordLayout(FieldSet):
    """The same for a program that lists one-way records, which have yet to be paired."""

    read: Callable[[TextCells, GatewayMemory], RecordBatch]


def hashed_ids(columns: Columns, uids: Sequence[str] | None = None) -> Array:
    """Ids for flows that bring none: the same on every run."""
    names = ("start", "duration", "src_port", "dst_port", "protocol", *COUNTERS)
    numbers = [columns[name].astype("<f8").view("<u8") for name in names]
    table = np.column_stack([words(columns["src"]), words(columns["dst"]), *numbers])
    records = table.view(f"V{table.shape[1] * table.itemsize}").ravel().tolist()
    if uids:
        records = map(add, records, [uid.strip().encode("utf-8", "replace") for uid in uids])
    digests = []
    for record in records:
        hasher = _EMPTY_HASH.copy()  # which is quicker than to make one
        hasher.update(record)
        digests.append(hasher.digest())
    return np.frombuffer(b"".join(digests), COLUMNS["id"])


def handshake_columns(columns: Columns, src_flags: Array, dst_flags: Array) -> Columns:
    """The columns `handshake`, `refused` and `tcp_flags`, from each side's flags and packets.

    Flags are all that a side sent, or 0 where the log does not show them.
    """
    tcp = columns["protocol"] == TCP
    # Some logs count only the bytes of each side.
    sent, answers = (
        np.maximum(columns[f"{side}_packets"], columns[f"{side}_bytes"]) for side in ("src", "dst")
    )
    asked, went_on, accepted = src_flags & SYN != 0, src_flags & ACK != 0, dst_flags & SYN != 0
    # Without a SYN, or with one side unseen, the opening happened out of sight.
    completed = np.where(tcp, asked & accepted & went_on, (sent > 0) & (answers > 0))
    failed = np.where(tcp, asked & ~went_on, (sent > 0) & (answers == 0))
    # A port-unreachable is not in these counts, so outside TCP silence may hide a refusal.
    refused = np.where(tcp & failed, (dst_flags & RST != 0) & ~accepted, UNKNOWN)
    # An ACK, FIN or Xmas scan. An ACK with other flags belongs to an older connection.
    is_probe = (src_flags == ACK) | ((src_flags != 0) & ~asked & ~went_on)
    refused[tcp & is_probe & (dst_flags | ACK == RST | ACK)] = 1
    return {
        "handshake": np.select([completed, failed], [1, 0], UNKNOWN),
        "refused": np.where(completed, 0, refused),
        "tcp_flags": np.where(tcp & (src_flags != 0), src_flags, UNKNOWN),
    }
