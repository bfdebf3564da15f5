"""The path that every text format shares: rows of text cells, read a column at a time."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import compress
from typing import Any, NamedTuple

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
from fogward_core.formats.text.spellings import WholeNumber
from fogward_core.formats.text.times import parse_seconds, parse_time, seconds_column, time_column

UNSET_MARKS = frozenset({"", "-", "NA", "N/A", "n/a", "NaN", "nan", "None", "null", "NULL"})

Columns = dict[str, Array]
CellReader = Callable[[str], object]
# A format's field: our column, how a cell is read, and what an unset cell means (None: damage).
Conversions = Mapping[str, tuple[str, CellReader, float | None]]
# The cells of one field in the given rows, or None if they have no such field.
ColumnPicker = Callable[[list[Any], str], Sequence[str] | None]


class ParsedLines(NamedTuple):
    """The flows in some lines of a log, and the lines that were damaged."""

    flows: FlowBatch
    damaged: dict[int, str]  # why each unusable line was left out, by its index in the input


@lru_cache(maxsize=1024)
def plain_name(field: str) -> str:
    """What `id.orig_h`, `id_orig_h` and ` ID.Orig H` have in common."""
    return re.sub(r"[\W_]", "", field).lower()


def _at_once(parse: CellReader, cells: Sequence[str], unset: Mapping[str, float]) -> Array | None:
    """The short way through a column that a program wrote and nobody touched."""
    if isinstance(parse, WholeNumber):
        return parse.column(cells)
    if parse is parse_seconds:
        return seconds_column(map(unset.get, cells, cells))
    return time_column(cells) if parse is parse_time else None


class TextCells:
    """Rows of text cells that are converted a column at a time.

    It notes the first thing found wrong with each row, and leaves such rows out at the end.
    """

    def __init__(self, rows: Mapping[int, Any], pick: ColumnPicker, unset_mark: str = "-") -> None:
        self._lines, self._rows = list(rows), list(rows.values())
        self._pick = pick
        self._unset_marks = UNSET_MARKS | {unset_mark}
        self._faults: dict[int, str] = {}

    def keep(self, wanted: Sequence[bool]) -> None:
        """Pass over rows that are not meant to be flows. Call it before reading any column."""
        self._lines = list(compress(self._lines, wanted))
        self._rows = list(compress(self._rows, wanted))

    def column(self, field: str) -> Sequence[str]:
        return self._pick(self._rows, field) or [""] * len(self._rows)

    def has(self, field: str) -> bool:
        return self._pick(self._rows, field) is not None

    def text(self, cell: str) -> str:
        """Empty if the cell is unset."""
        return "" if cell.strip() in self._unset_marks else cell.strip()

    def convert(
        self, field: str, parse: CellReader, unset: float | None, dtype: DTypeLike
    ) -> Array:
        """One field as an array. Most columns repeat a few values, so each is read only once."""
        picked = self._pick(self._rows, field)
        if picked is None and unset is not None:
            return np.full(len(self._rows), unset, dtype)
        cells = picked or [""] * len(self._rows)
        meanings = {} if unset is None else dict.fromkeys(self._unset_marks, unset)
        if (at_once := _at_once(parse, cells, meanings)) is not None:
            return at_once.astype(dtype)
        values: dict[str, object] = dict.fromkeys(cells)
        faults = {}
        for cell in values:
            text = cell.strip()
            try:
                is_unset = unset is not None and text in self._unset_marks
                values[cell] = unset if is_unset else parse(text)
            except InputError as error:
                faults[cell] = f"{field} is " + (f"{cell[:40]!r}, {error}" if text else "missing")
        if faults:
            values |= dict.fromkeys(faults, np.zeros((), dtype).item())
            for row, cell in enumerate(cells):
                if cell in faults:
                    self._faults.setdefault(row, faults[cell])
        return np.fromiter(map(values.__getitem__, cells), dtype, len(cells))

    def columns(self, conversions: Conversions) -> Columns:
        return {
            name: self.convert(field, parse, unset, COLUMNS[name])
            for field, (name, parse, unset) in conversions.items()
        }

    def where(self, field: str, test: Callable[[str], bool]) -> Mask:
        return self.convert(field, lambda text: test(self.text(text)), None, np.bool_)

    def refuse(self, rows: Mask, reason: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self._faults.setdefault(row, reason)

    @property
    def damaged(self) -> dict[int, str]:
        return {self._lines[row]: why for row, why in self._faults.items()}

    def sound_rows(self, *columns: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
        """The columns' values in each row that is not damaged."""
        rows = enumerate(zip(*columns, strict=True))
        return (values for row, values in rows if row not in self._faults)

    def parsed(self, columns: Columns) -> ParsedLines:
        self.refuse(columns["start"] + columns["duration"] > MAX_TIME, "it ends too far ahead")
        flows = FlowBatch.of(**columns)
        if self._faults:
            flows = flows[np.delete(np.arange(len(flows)), list(self._faults))]
        return ParsedLines(flows, self.damaged)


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


def hashed_ids(columns: Columns, uids: Sequence[str] | None = None) -> Array:
    """Ids for flows that bring none: the same on every run."""
    names = ("start", "duration", "src_port", "dst_port", "protocol", *COUNTERS)
    numbers = [columns[name].astype("<f8").view("<u8") for name in names]
    table = np.column_stack([words(columns["src"]), words(columns["dst"]), *numbers])
    records = table.view(f"V{table.shape[1] * table.itemsize}").ravel().tolist()
    digests = [
        blake2b(record + uid.strip().encode(errors="replace"), digest_size=8).digest()
        for record, uid in zip(records, uids or [""] * len(records), strict=True)
    ]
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
