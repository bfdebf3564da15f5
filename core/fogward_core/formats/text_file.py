"""Reads a whole file of text, in any of the formats that LogParser knows."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from math import inf
from tempfile import SpooledTemporaryFile
from typing import IO, cast

from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.errors import InputError
from fogward_core.formats.junk_limit import JunkLimit
from fogward_core.formats.netflow.messages import Skip
from fogward_core.formats.packets.traffic import OnNames
from fogward_core.formats.pairing.recorded import recorded_flows
from fogward_core.formats.pairing.records import RecordBatch
from fogward_core.formats.text.parser import UNKNOWN_FORMAT, LogParser
from fogward_core.formats.text.splitters import LineSplitter, ObjectSplitter
from fogward_core.formats.unpacking import UnpackedFile

_LINES_A_BLOCK = 2000  # enough to hide the fixed cost of each column
_MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE = 1 << 18, 3 << 18
_LINES_AT_ONCE = 8192  # a block of very short lines takes seconds
_LONG_LINE = 1024  # bytes; the work on longer ones counts as that on several
_MAX_STRAY_LINES = 20  # a page that quotes a flow somewhere is not a log
_EXPECTED = (
    "expected Zeek's conn.log, Suricata EVE, Argus binetflow, CSV or JSON from nfdump or in "
    "Fogward's columns, NetFlow, sFlow or a capture; text must be UTF-8 or UTF-16, and a table "
    "begins with its header"
)
_MAX_AHEAD_IN_MEMORY = 1 << 22


class TextFile:
    """The flows and names in a file of text.

    The parser may look ahead, to learn the order of day and month. The file may be a pipe, so the
    lines that it has looked at wait in a temporary file.
    """

    def __init__(
        self, content: UnpackedFile, junk: JunkLimit, is_document: bool, on_names: OnNames | None
    ) -> None:
        self.parser = LogParser(with_names=on_names is not None, look_ahead=self._look_ahead)
        self.next_line = 1
        self._junk, self._on_names = junk, on_names
        self._unread = _pieces(content, ObjectSplitter() if is_document else LineSplitter(), junk)
        self._ahead: IO[str] | None = None
        self._open_files = ExitStack()

    def flows(self, skip: Skip, progress: bool) -> Iterator[FlowBatch]:
        with self._open_files:
            for kind, batches in groupby(filter(len, self._batches(skip)), type):
                if kind is FlowBatch:
                    yield from cast("Iterator[FlowBatch]", batches)
                else:
                    for paired in recorded_flows(cast("Iterator[RecordBatch]", batches)):
                        yield paired if progress else paired[paired.phase == Phase.END]

    def _batches(self, skip: Skip) -> Iterator[FlowBatch | RecordBatch]:
        parser = self.parser
        for lines in self._lines():
            flows, damaged = parser.parse(lines)
            if parser.refusal and (not parser.recognised or parser.strays > _MAX_STRAY_LINES):
                is_unknown = parser.refusal == UNKNOWN_FORMAT
                raise InputError(f"{parser.refusal}; {_EXPECTED}" if is_unknown else parser.refusal)
            for index, reason in sorted(damaged.items()):
                skip(self.next_line + index, reason)
            names, records = parser.take_names(), parser.take_records()
            useful = len(flows) + len(names) + sum(map(len, records))
            self._junk.count(flows=useful, damaged=len(damaged))
            if self._on_names and names:
                self._on_names(names)
            self.next_line += len(lines)
            yield flows
            yield from records
        if not parser.recognised:
            raise InputError(parser.why_no_flow())
        if self._on_names and (names := parser.take_names(inf)):
            self._on_names(names)
        if waiting := parser.take_waiting():
            yield waiting

    def _lines(self) -> Iterator[list[str]]:
        for lines in self._unread:
            yield lines
            if ahead := self._ahead:
                self._ahead = None
                ahead.seek(0)
                yield from map(json.loads, ahead)

    def _look_ahead(self) -> Iterator[list[str]]:
        """The parser calls it at most once."""
        spool = SpooledTemporaryFile(_MAX_AHEAD_IN_MEMORY, "w+", encoding="ascii")  # noqa: SIM115
        self._ahead = self._open_files.enter_context(spool)
        for lines in self._unread:
            print(json.dumps(lines), file=spool)
            yield lines


def _pieces(
    content: UnpackedFile, splitter: LineSplitter | ObjectSplitter, junk: JunkLimit
) -> Iterator[list[str]]:
    has_more, size = True, _MIN_BLOCK_SIZE
    while has_more and not junk.reached:
        block = content.read(size)
        lines, has_more = splitter.feed(block), len(block) == size
        wanted = size * _LINES_A_BLOCK // len(lines) if lines[1:] else 0
        size = min(max(wanted, _MIN_BLOCK_SIZE), _MAX_BLOCK_SIZE)
        # A row that damage has cut could pass for a whole one. An object cannot.
        if not (has_more or (content.fault and isinstance(splitter, LineSplitter))):
            lines += splitter.finish()
        junk.count(lines=max(len(block) // _LONG_LINE - len(lines), 0))
        for first in range(0, len(lines), _LINES_AT_ONCE):
            if not junk.reached:
                yield (piece := lines[first : first + _LINES_AT_ONCE])
                junk.count(lines=len(piece))
