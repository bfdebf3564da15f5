"""Parses lines of any text format into flows, records and names. The lines tell the format."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.errors import InputError
from fogward_core.formats.names.lookups import LookupTable
from fogward_core.formats.netflow.fields import GatewayMemory
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.text import nfdump
from fogward_core.formats.text.argus import ARGUS
from fogward_core.formats.text.cells import (
    MAX_LINE_LENGTH,
    FieldSet,
    LogLayout,
    NumberedLines,
    ParsedLines,
    RecordLayout,
    cell_text,
    plain_name,
)
from fogward_core.formats.text.conventions import FileConventions, LookAhead
from fogward_core.formats.text.json_records import JsonObject, JsonRecords, decode_record
from fogward_core.formats.text.own_columns import OWN_COLUMNS
from fogward_core.formats.text.suricata import (
    EVE,
    EVE_NETFLOW,
    FLOW_EVENTS,
    event_type,
    is_other_event,
)
from fogward_core.formats.text.suricata_names import NAME_EVENTS, EveNameReader
from fogward_core.formats.text.suricata_netflow import NetflowJoiner
from fogward_core.formats.text.syslog import syslog_message
from fogward_core.formats.text.tables import SEPARATORS, TextTable, split_cells
from fogward_core.formats.text.zeek import ZEEK
from fogward_core.formats.text.zeek_names import NameLayout, name_layout_of

UNKNOWN_FORMAT = "not a known format"

_STRAY = "neither a header, a row under one, nor the JSON of a flow"
_EMPTY_CELLS = SEPARATORS + ' "'
_LAYOUTS = (ZEEK, OWN_COLUMNS, *nfdump.NFDUMP_LAYOUTS, ARGUS, EVE)
_MARKS_OF_FLOWS = frozenset({"conn_state", "event_type", "src", "in_packets"})  # no names have them
_MAY_BE_HEADER = re.compile(r"src|orig|host.name|\bsa\b")
_MAY_BE_RECORD = re.compile(r'\{.*?"(event_type"|ts"|id.orig_h"|src)')
_ZEEK_HEADER = re.compile(r'"?#(?P<key>[a-z_]+)"?(?P<separator>[^"\w])(?P<value>.*)')
# Joining files that were saved with a byte order mark leaves one in front of a later header.
_PADDING = "\ufeff \t"
_MAX_EVENT_TYPES = 5  # named in a message
_MAX_KEYS_CACHED = 64


class LogParser:
    """Reads a log in runs of whole lines, remembering the latest header between them.

    `with_names` makes it also read Zeek's dns, ssl and dhcp logs, and Suricata's events of those
    kinds. The caller then collects their names with `take_names` after each `parse`. It collects
    nfdump's one-way records with `take_records`, and at the end the flows of `take_waiting`.
    """

    def __init__(self, with_names: bool = False, look_ahead: LookAhead | None = None) -> None:
        self.layouts: set[FieldSet] = set()  # that the lines have shown
        self.strays = 0  # lines before the first of those, apart from blanks and comments
        self.refusal: str | None = None  # why it seemed not to be one; None while all is blank
        self.rows = 0  # of flows or records, be they damaged or passed over
        self._table: TextTable | None = None
        self._json: JsonRecords | None = None  # at most one of these two is set
        self._json_mark = ""  # the key by which the next object is known to be of the same layout
        self._runs: list[TextTable | JsonRecords] = []  # that hold rows of the lines at hand
        # Objects that may lie anywhere between flows: names, and Suricata's netflow events.
        self._interspersed: dict[FieldSet, JsonRecords] = {}
        self._other_events: Counter[str] = Counter()
        self._totals_follow = self.is_syslog = False
        self._unset_mark = "-"
        self._log_name = ""
        self._with_names = with_names
        self._wanted_events = (*FLOW_EVENTS, *NAME_EVENTS) if with_names else FLOW_EVENTS
        self._file = FileConventions(look_ahead)
        self._lookups = LookupTable()
        self._eve_names = EveNameReader(self._lookups)
        self._netflow = NetflowJoiner()
        self._gateways = GatewayMemory()
        self._names: list[NameRecord] = []
        self._records: list[RecordBatch] = []

    @property
    def recognised(self) -> bool:
        """Whether some line has shown this to be a log that can be read."""
        return bool(self.layouts)

    @property
    def holds_only_names(self) -> bool:
        return self.recognised and all(isinstance(each, NameLayout) for each in self.layouts)

    @property
    def has_only_other_events(self) -> bool:
        return bool(self._other_events) and not self.rows

    def why_no_flow(self) -> str:
        """The cause, for a log that has given no flow and was not refused."""
        if not self.recognised:
            no_record = "none of its syslog messages is the JSON of a flow or of an EVE event"
            return no_record if self.is_syslog else "the file is empty"
        if self.has_only_other_events:
            kinds = ", ".join(kind for kind, _ in self._other_events.most_common())
            return f"it has events of {kinds}, but none of flow; add `flow` to eve-log's types"
        if self.holds_only_names:
            return "it holds only names; flows are read from conn.log"
        return "none of its rows is a readable IP flow" if self.rows else "it has only a header"

    def take_names(self, now: float | None = None) -> list[NameRecord]:
        """The names read since the last call.

        With `now`, in Unix seconds, also the look-ups that have had no reply for too long. At the
        end of a log that is `math.inf`.
        """
        names, self._names = self._names, []
        if now is not None:
            names += self._eve_names.end_reply() + self._lookups.expire(now)
        return names

    def take_records(self) -> list[RecordBatch]:
        """The one-way records read since the last call."""
        records, self._records = self._records, []
        return records

    def take_waiting(self, only_overdue: bool = False) -> FlowBatch | None:
        """The flows that wait for more events; or only those that did so at the last call too."""
        return self._netflow.take_overdue() if only_overdue else self._netflow.take_all()

    def parse(self, lines: list[str]) -> ParsedLines:
        """Raises AmbiguousFileError, if it was given `look_ahead`, where the times are unclear."""
        damaged: dict[int, str] = {}
        self._runs = [run for run in (self._table, self._json) if run]
        was_recognised = self.recognised
        rest = enumerate(lines)
        while unusual := self._after_usual(rest):
            index, line = unusual
            try:
                if len(line) > MAX_LINE_LENGTH:
                    self._read_long_line(line)
                elif self._table and line[:1].isdigit():
                    self._table.add(index, line)
                elif line[:1] == "{":
                    self._read_json(index, line)
                else:
                    self._read_line(index, line)
            except InputError as error:
                damaged[index] = str(error)
                self.strays += not self.recognised
        if not was_recognised and self._runs and isinstance(first := self._runs[0], TextTable):
            for index in list(damaged)[: self.strays]:
                if index < first.header_line and first.is_remark(lines[index]):
                    del damaged[index]  # a title
        return ParsedLines(self._convert(damaged), damaged)

    def _after_usual(self, lines: NumberedLines) -> tuple[int, str] | None:
        """Leaves the lines that go on as before to the current run, and gives the next other."""
        run = self._table or self._json
        return run.add_usual(lines) if run else next(lines, None)

    def _convert(self, damaged: dict[int, str]) -> FlowBatch:
        batches, directions = [], None
        for run in (*self._runs, *self._interspersed.values()):
            if not run.lines:
                continue
            cells, layout = run.take(self._file), run.layout
            self.rows += 0 if isinstance(layout, NameLayout) else len(cells)
            if isinstance(layout, NameLayout):
                self._names += layout.read(cells, self._lookups)
            elif isinstance(layout, RecordLayout):
                self._records.append(layout.read(cells, self._gateways))
            elif layout is EVE_NETFLOW:
                directions = cells.flow_columns(EVE_NETFLOW.read(cells))
            elif isinstance(layout, LogLayout):
                batches.append(FlowBatch.of(**cells.flow_columns(layout.read(cells))))
            damaged |= cells.damaged
        flows = FlowBatch.concat(batches)
        if EVE in self.layouts and (joined := self._netflow.add(directions, flows.id)):
            return FlowBatch.concat([flows, joined])
        return flows

    def _read_long_line(self, line: str) -> None:
        if not is_other_event(line):
            too_long = f"the line is longer than {MAX_LINE_LENGTH:,} characters"
            self.refusal = self.refusal or f"{UNKNOWN_FORMAT}: {too_long}"
            raise InputError(too_long)

    def _read_line(self, index: int, line: str) -> None:
        text = line.strip(_PADDING)
        if not (content := text.lstrip(_EMPTY_CELLS)):
            return
        if not self._table and (message := syslog_message(text)) is not None:
            self.is_syslog = True
            if _MAY_BE_RECORD.match(message):  # other programs write to the same file
                self._read_json(index, message)
            return
        self.refusal = self.refusal or UNKNOWN_FORMAT
        if text[0] == "{":
            self._read_json(index, text)
        elif self._totals_follow and content[0].isdigit():
            self._totals_follow = False
        elif nfdump.is_summary_header(content):
            self._table, self._totals_follow = None, True
        elif not (self._took_header(index, line.lstrip("\ufeff ")) or nfdump.is_remark(content)):
            self._read_row(index, line, is_comment=text.startswith(("#", '"#')))

    def _read_row(self, index: int, line: str, is_comment: bool) -> None:
        if not self._table and (header := nfdump.header_left_out(line)):
            self._begin_table(index, self._table_layout(header) or ZEEK, header, ",")
        if self._table:
            # A row can begin with a spreadsheet's #REF!, and must not vanish as a comment.
            if not (is_comment and self._table.is_remark(line)):
                self._table.add(index, line)
        elif self._json and not is_comment:
            raise InputError("not a JSON object")
        elif not is_comment:
            raise InputError(_STRAY if self.refusal == UNKNOWN_FORMAT else self.refusal)

    def _read_json(self, index: int, text: str) -> None:
        is_eve = self._json_mark == "event_type"
        # Other events are most of an EVE log, and dear to decode.
        if is_eve and text[-1] == "}" and is_other_event(text, self._wanted_events):
            self._note_other_event(event_type(text))
            return
        try:
            record = decode_record(text)
        except InputError:
            self.refusal = self.refusal or UNKNOWN_FORMAT
            raise
        is_known = self._json_mark in record and not _MARKS_OF_FLOWS.isdisjoint(record)
        if not is_known and self._took_unusual(index, record):
            return
        kind = cell_text(record.get("event_type")).strip().lower()
        if self._json_mark == "event_type" and kind != "flow":
            self._read_event(index, record, kind)
        elif self._json:
            self._json.add(index, record)

    def _took_unusual(self, index: int, record: JsonObject) -> bool:
        """Takes an object that is no flow, or else makes its layout the current one."""
        keys = tuple(record)
        if "MESSAGE" in record and "__CURSOR" in record:  # journalctl -o json
            self.is_syslog = True
            if _MAY_BE_RECORD.match(text := str(record["MESSAGE"]).removeprefix("@cee:").strip()):
                self._read_json(index, text)
            return True
        layout_of = _cached_name_layout if len(keys) <= _MAX_KEYS_CACHED else name_layout_of
        if self._with_names and _MARKS_OF_FLOWS.isdisjoint(keys) and (names := layout_of(keys)):
            self._add_interspersed(names, index, record)
            return True
        if not self._json or self._json_mark not in record:
            self._begin_json(keys)
        return False

    def _begin_json(self, keys: tuple[str, ...]) -> None:
        if not (layout := _layout_of(keys)):
            mark, self.refusal = self._json_mark, self.refusal or UNKNOWN_FORMAT
            raise InputError(f"{mark} is missing" if mark else "not the JSON of a flow")
        spellings = {plain_name(key): key for key in keys}
        if why := layout.why_unusable(spellings):
            self.refusal = why
            raise InputError(why)
        self._table, self._json_mark = None, spellings[plain_name(layout.mark)]
        # nfdump's layouts differ only in their marks, and alternate with the family of addresses.
        if not self._json or self._json.layout.name != layout.name:
            self._json = JsonRecords(layout, min(_MARKS_OF_FLOWS.intersection(keys), default=""))
            self._runs.append(self._json)
            self.layouts.add(layout)

    def _read_event(self, index: int, event: JsonObject, kind: str) -> None:
        if kind == "netflow":
            self._add_interspersed(EVE_NETFLOW, index, event)
            return
        if not kind:
            raise InputError("event_type is missing")
        self._note_other_event(kind)
        if self._with_names and kind in NAME_EVENTS:
            self._names += self._eve_names.read(event)

    def _note_other_event(self, kind: str | None) -> None:
        if kind and not self.rows and len(self._other_events) < _MAX_EVENT_TYPES:
            self._other_events[kind[:20]] += 1

    def _add_interspersed(self, layout: FieldSet, index: int, record: JsonObject) -> None:
        if not (run := self._interspersed.get(layout)):
            run = self._interspersed[layout] = JsonRecords(layout)
            self.layouts.add(layout)
        run.add(index, record)

    def _took_header(self, index: int, line: str) -> bool:
        if zeek := _ZEEK_HEADER.match(line):
            value = zeek["value"].strip(zeek["separator"] + ' "')
            if zeek["key"] == "separator" and (self._table or self._json):
                self._end_form("the row's header has no #fields line")
            elif zeek["key"] == "unset_field":
                self._unset_mark = value
            elif zeek["key"] == "path":
                self._log_name = value
            elif zeek["key"] == "fields":
                names = split_cells(zeek["value"], zeek["separator"])
                layout = self._table_layout(names) or ZEEK
                if table := self._begin_table(index, layout, names, zeek["separator"]):
                    table.is_from_zeek = True
            return True
        if not _MAY_BE_HEADER.search(line.lower()):
            return False
        separator = max(SEPARATORS, key=line.count)
        names = split_cells(line, separator)
        is_row = any(name.strip().isdigit() for name in names)
        if found := len(names) > 1 and not is_row and self._table_layout(names):
            self._begin_table(index, found, names, separator)
        return bool(found)

    def _table_layout(self, names: list[str]) -> FieldSet | None:
        return (name_layout_of(names) if self._with_names else None) or _layout_of(names)

    def _begin_table(
        self, index: int, layout: FieldSet, names: list[str], separator: str
    ) -> TextTable | None:
        self._end_form(self.refusal)
        try:
            self._table = TextTable(layout, names, separator, self._unset_mark)
        except InputError as error:
            self.refusal = str(error)
            if self._log_name not in ("", "conn"):
                self.refusal = f"a Zeek {self._log_name[:40]!r} log; flows are read from conn.log"
        else:
            self._table.header_line = index
            self._runs.append(self._table)
            self.layouts.add(layout)
        self._log_name = ""
        return self._table

    def _end_form(self, refusal: str | None) -> None:
        if self._table:
            self._table.has_ended = True
        self._table, self._json, self._json_mark = None, None, ""
        self._totals_follow, self.refusal = False, refusal


_cached_name_layout = lru_cache(maxsize=64)(name_layout_of)


def _layout_of(fields: Iterable[str]) -> FieldSet | None:
    """Of the layouts whose mark is among the fields, the first that has all it needs, if any."""
    names = set(map(plain_name, fields))
    marked = [layout for layout in _LAYOUTS if plain_name(layout.mark) in names]
    usable = [layout for layout in marked if layout is not EVE and not layout.why_unusable(names)]
    return next(iter(usable or marked), None)
