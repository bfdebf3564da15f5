"""Parses lines of any text format into flows and names. The lines tell the format."""

import re
from collections.abc import Iterable
from typing import Any

from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.errors import InputError
from fogward_core.formats.names.lookups import LookupTable
from fogward_core.formats.text.argus import ARGUS
from fogward_core.formats.text.cells import FieldSet, LogLayout, ParsedLines, TextCells, plain_name
from fogward_core.formats.text.json_records import (
    JsonObject,
    JsonRecords,
    decode_record,
    json_cells,
)
from fogward_core.formats.text.own_columns import OWN_COLUMNS
from fogward_core.formats.text.splitters import MAX_LINE_LENGTH
from fogward_core.formats.text.suricata import EVE, is_other_event
from fogward_core.formats.text.suricata_names import NAME_EVENTS, EveNameReader
from fogward_core.formats.text.tables import SEPARATORS, TextTable, split_cells
from fogward_core.formats.text.zeek import ZEEK
from fogward_core.formats.text.zeek_names import NameLayout, name_layout_of

UNKNOWN_FORMAT = "not a known format"

_STRAY = "neither a header, a row under one, nor the JSON of a flow"
_EMPTY_CELLS = SEPARATORS + ' "'
_LAYOUTS = (ZEEK, ARGUS, OWN_COLUMNS, EVE)
_MARKS_OF_FLOWS = ("conn_state", "event_type", "src")  # which spare most records a closer look
_MAY_BE_HEADER = re.compile("src|orig|host.name")
_ZEEK_HEADER = re.compile(r'"?#(?P<key>[a-z_]+)"?(?P<separator>[^"\w])(?P<value>.*)')
# Joining files that were saved with a byte order mark leaves one in front of a later header.
_PADDING = "\ufeff \t"


class LogParser:
    """Reads a log in runs of whole lines, remembering the latest header between them.

    `with_names` makes it also read Zeek's dns, ssl and dhcp logs, and Suricata's events of those
    kinds. The caller then collects their names with `take_names` after each `parse`.
    """

    def __init__(self, with_names: bool = False) -> None:
        self.layouts: set[FieldSet] = set()  # that the lines have shown
        self.strays = 0  # lines before the first of those, apart from blanks and comments
        self.refusal: str | None = None  # why it seemed not to be one; None while all is blank
        self._form: TextTable | JsonRecords | None = None
        self._in_eve_log = False
        self._unset_mark = "-"
        self._log_name = ""
        self._with_names = with_names
        self._wanted_events = ("flow", *NAME_EVENTS) if with_names else ("flow",)
        self._lookups = LookupTable()
        self._eve_names = EveNameReader(self._lookups)
        self._names: list[NameRecord] = []

    @property
    def recognised(self) -> bool:
        """Whether some line has shown this to be a log that can be read."""
        return bool(self.layouts)

    def take_names(self, now: float | None = None) -> list[NameRecord]:
        """The names read since the last call.

        With `now`, in Unix seconds, also the look-ups that have had no reply for too long. At the
        end of a log that is `math.inf`.
        """
        names, self._names = self._names, []
        if now is not None:
            names += self._eve_names.end_reply() + self._lookups.expire(now)
        return names

    def parse(self, lines: list[str]) -> ParsedLines:
        runs: list[tuple[TextTable | JsonRecords, dict[int, Any]]] = []
        name_records: dict[NameLayout, dict[int, Any]] = {}
        damaged: dict[int, str] = {}
        latest = None
        for index, line in enumerate(lines):
            try:
                row = self._row(line)
            except InputError as error:
                damaged[index] = str(error)
                self.strays += not self.recognised
                continue
            if isinstance(row, tuple):
                self.layouts.add(row[0])
                name_records.setdefault(row[0], {})[index] = row[1]
                continue
            form = self._form
            if form is not latest and (latest := form):
                if isinstance(form, TextTable) and not self.recognised:
                    damaged = {i: why for i, why in damaged.items() if not form.is_remark(lines[i])}
                self.layouts.add(latest.layout)
            if form and row:
                if not runs or runs[-1][0] is not form:
                    runs.append((form, {}))
                runs[-1][1][index] = row
        converted = [self._convert(form.layout, form.cells(rows)) for form, rows in runs]
        converted += [self._convert(each, json_cells(rows)) for each, rows in name_records.items()]
        for _, faults in converted:
            damaged |= faults
        return ParsedLines(FlowBatch.concat([flows for flows, _ in converted]), damaged)

    def _convert(self, layout: FieldSet, cells: TextCells) -> ParsedLines:
        if isinstance(layout, LogLayout):
            return cells.parsed(layout.read(cells))
        if isinstance(layout, NameLayout):
            self._names += layout.read(cells, self._lookups)
        return ParsedLines(FlowBatch.concat([]), cells.damaged)

    def _row(self, line: str) -> list[str] | JsonObject | tuple[NameLayout, JsonObject] | None:
        """None for a line that is neither a row nor damage.

        A JSON record of names comes with its layout, as it may lie anywhere between flows.
        """
        if len(line) > MAX_LINE_LENGTH:
            if is_other_event(line):
                return None
            too_long = f"the line is longer than {MAX_LINE_LENGTH:,} characters"
            self.refusal = self.refusal or f"{UNKNOWN_FORMAT}: {too_long}"
            raise InputError(too_long)
        if line[:1].isdigit() and isinstance(self._form, TextTable):
            return self._form.row(line)
        text = line.strip(_PADDING)
        if not text.lstrip(_EMPTY_CELLS):
            return None
        self.refusal = self.refusal or UNKNOWN_FORMAT
        if text[0] == "{":
            # Other events are most of an EVE log, and dear to decode.
            if self._in_eve_log and text[-1] == "}" and is_other_event(text, self._wanted_events):
                return None
            record = decode_record(text)
            if self._with_names and record.keys().isdisjoint(_MARKS_OF_FLOWS):
                return (
                    (layout, record) if (layout := name_layout_of(record)) else self._record(record)
                )
            record = self._record(record)
            if self._with_names and record.get("event_type") in NAME_EVENTS:
                self._names += self._eve_names.read(record)
            return record
        if self._took_header(line.lstrip("\ufeff ")):
            return None
        is_comment = text.startswith(("#", '"#'))
        # A row can begin with a spreadsheet's #REF!, and must not vanish as a comment.
        if isinstance(self._form, TextTable):
            return None if is_comment and self._form.is_remark(line) else self._form.row(line)
        if is_comment:
            return None
        if self._form:
            raise InputError("not a JSON object")
        raise InputError(_STRAY if self.refusal == UNKNOWN_FORMAT else self.refusal)

    def _record(self, record: JsonObject) -> JsonObject:
        current = self._form.mark if isinstance(self._form, JsonRecords) else None
        if current not in record:
            if not (layout := _layout_of(record)):
                raise InputError(f"{current} is missing" if current else "not the JSON of a flow")
            try:
                self._form, self._in_eve_log = JsonRecords(layout, record), layout is EVE
            except InputError as error:
                self.refusal = str(error)
                raise
        return record

    def _took_header(self, line: str) -> bool:
        if zeek := _ZEEK_HEADER.match(line):
            value = zeek["value"].strip(zeek["separator"] + ' "')
            if zeek["key"] == "separator" and self._form:
                self._form, self.refusal = None, "the row's header has no #fields line"
            elif zeek["key"] == "unset_field":
                self._unset_mark = value
            elif zeek["key"] == "path":
                self._log_name = value
            elif zeek["key"] == "fields":
                names = split_cells(zeek["value"], zeek["separator"])
                self._begin_table(self._table_layout(names) or ZEEK, names, zeek["separator"])
            return True
        if not _MAY_BE_HEADER.search(line.lower()):
            return False
        separator = max(SEPARATORS, key=line.count)
        names = split_cells(line, separator)
        is_row = any(name.strip().isdigit() for name in names)
        if layout := len(names) > 1 and not is_row and self._table_layout(names):
            self._begin_table(layout, names, separator)
        return bool(layout)

    def _table_layout(self, names: list[str]) -> FieldSet | None:
        return (name_layout_of(names) if self._with_names else None) or _layout_of(names)

    def _begin_table(self, layout: FieldSet, names: list[str], separator: str) -> None:
        try:
            self._form = TextTable(layout, names, separator, self._unset_mark)
        except InputError as error:
            self._form, self.refusal = None, str(error)
            if self._log_name not in ("", "conn"):
                self.refusal = f"a Zeek {self._log_name[:40]!r} log; flows are read from conn.log"
        self._log_name = ""


def _layout_of(fields: Iterable[str]) -> LogLayout | None:
    names = set(map(plain_name, fields))
    return next((layout for layout in _LAYOUTS if plain_name(layout.mark) in names), None)
