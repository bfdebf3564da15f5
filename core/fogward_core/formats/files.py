"""Reads flows and names from a file, whose content tells its format, or from a folder of logs."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import BinaryIO

from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.base.text import escape_unprintable
from fogward_core.errors import InputError
from fogward_core.formats.folders import find_logs, merged
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.netflow.messages import Skip, bare_datagrams, exported_records, is_export
from fogward_core.formats.packets.capture import is_capture
from fogward_core.formats.packets.traffic import OnNames, captured_flows
from fogward_core.formats.pairing.recorded import recorded_flows
from fogward_core.formats.replies import ReplyMatcher
from fogward_core.formats.text.parser import UNKNOWN_FORMAT, LogParser
from fogward_core.formats.text.splitters import LineSplitter, ObjectSplitter, is_json_document
from fogward_core.formats.unpacking import UnpackedFile

FREE_LINES = 20_000
LINES_A_FLOW = 10
STORED_BYTES_A_LINE = 4  # a line that says anything new takes more, however well it is packed
_HEAD_SIZE = 64
_BLOCK_SIZE = 1 << 18  # about 2,000 flows: enough to hide the fixed cost of each column
_LINES_AT_ONCE = 8192  # a block of very short lines takes seconds
_LONG_LINE = 1024  # bytes; the work on longer ones counts as that on several
_MAX_STRAY_LINES = 20  # a page that quotes a flow somewhere is not a log
_EXPECTED = (
    "expected Zeek's conn.log, Suricata EVE, Argus binetflow, CSV or JSON in Fogward's columns, "
    "NetFlow, sFlow or a capture; text must be UTF-8, and a table begins with its header"
)
Reader = Callable[[BinaryIO, Skip], Iterator[FlowBatch]]


class JunkLimit:
    """Abandons a file once its lines or records outnumber what its size and flows account for.

    A few kilobytes of gzip can hold millions of useless lines. A real log pays for its own with
    its size on disk, whether they are damaged, of another log, or events that are no flows.
    """

    def __init__(self, content: UnpackedFile) -> None:
        self.reached = False
        self._content = content
        self._lines = self._flows = self._damaged = 0

    def count(self, lines: int = 0, flows: int = 0, damaged: int = 0) -> None:
        """`damaged` lines, which are the slowest, are not paid for by size until a flow comes."""
        self._lines += lines
        self._flows += flows
        self._damaged += damaged
        paid = LINES_A_FLOW * self._flows + self._content.stored_bytes // STORED_BYTES_A_LINE
        if self._lines > FREE_LINES + paid or (self._damaged > FREE_LINES and not self._flows):
            self.reached = True
            self._content.abandon("too little of the file is flows")


@dataclass(frozen=True, slots=True)
class Skipped:
    """A line or record of a file that could not be used, and the reason."""

    path: Path
    line: int | None  # from 1, after decompression; the record's number where `unit` says so
    reason: str
    ends_file: bool = False  # nothing after this line could be read either
    unit: str = "line"

    def __str__(self) -> str:
        if self.line is None:
            return escape_unprintable(f"{self.path}: {self.reason}")
        place = self.line if self.unit == "line" else f" {self.unit} {self.line}"
        return escape_unprintable(f"{self.path}:{place}: {self.reason}")


def read_flows(
    path: Path,
    on_skip: Callable[[Skipped], None],
    batch_size: int = 1024,
    exports: ExportDecoder | None = None,
    progress: bool = True,
    on_names: OnNames | None = None,
) -> Iterator[FlowBatch]:
    """The file's flows in its own order, in full batches but for the last.

    Raises InputError if the file is missing, unreadable or of no known format. Files that are read
    with the same `exports` share their NetFlow templates. Without `progress`, a flow that is put
    together from packets or exports is given once, and not also while it runs.

    `path` may be a folder of Zeek's logs, whose conn logs are merged roughly in order of time.

    `on_names` is given the names in the file, in any order but ahead of the flows that follow them.
    With it, Zeek's dns, ssl and dhcp logs can be read too.
    """
    if batch_size < 1:
        raise ValueError("batch_size must be at least 1")
    orient = ReplyMatcher().orient
    try:
        if path.is_dir():
            yield from _in_batches_of(
                batch_size, map(orient, _read_folder(path, on_skip, on_names))
            )
        else:
            with path.open("rb") as file:
                batches = _read(path, UnpackedFile(file), on_skip, exports, progress, on_names)
                yield from _in_batches_of(batch_size, map(orient, batches))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _read_folder(
    folder: Path, on_skip: Callable[[Skipped], None], on_names: OnNames | None
) -> Iterator[FlowBatch]:
    """A log that cannot be read is reported, and costs none of the others."""

    def skip_file(path: Path, reason: str) -> None:
        on_skip(Skipped(path, None, reason, ends_file=True))

    def read(path: Path) -> Iterator[FlowBatch]:
        try:
            yield from read_flows(path, on_skip, on_names=on_names)
        except InputError as error:
            skip_file(path, str(error).removeprefix(f"{path}: "))

    logs = find_logs(folder, skip_file)
    if not logs.conn_logs and not (on_names and logs.name_logs):
        raise InputError("the folder holds no Zeek conn.log; give other files by their names")
    for path in logs.name_logs if on_names else ():
        yield from read(path)
    yield from merged(logs.conn_logs, read)


def _read(
    path: Path,
    content: UnpackedFile,
    on_skip: Callable[[Skipped], None],
    exports: ExportDecoder | None,
    progress: bool,
    on_names: OnNames | None,
) -> Iterator[FlowBatch]:
    head = content.peek(_HEAD_SIZE)[:_HEAD_SIZE]
    reader, is_document = reader_for(head, exports, on_names), is_json_document(head)
    unit = "record" if reader or is_document else "line"

    def skip(number: int, reason: str) -> None:
        on_skip(Skipped(path, number, reason, unit=unit))

    def skip_record(number: int, reason: str) -> None:
        junk.count(lines=1)
        skip(number, reason)

    junk, first_lost = JunkLimit(content), None
    try:
        if reader:
            for batch in reader(content, skip_record):
                junk.count(flows=len(batch))
                yield batch if progress else batch[batch.phase == Phase.END]
        else:
            splitter = ObjectSplitter() if is_document else LineSplitter()
            blocks = _pieces(content, splitter, junk)
            first_lost = yield from _read_text(blocks, skip, junk, on_names)
    except InputError as error:
        raise InputError(content.fault or error) from None
    if content.fault:
        on_skip(Skipped(path, first_lost, f"{content.fault}; the rest is lost", True, unit))


def _pieces(
    content: UnpackedFile, splitter: LineSplitter | ObjectSplitter, junk: JunkLimit
) -> Iterator[list[str]]:
    has_more = True
    while has_more and not junk.reached:
        block = content.read(_BLOCK_SIZE)
        lines, has_more = splitter.feed(block), len(block) == _BLOCK_SIZE
        # A row that damage has cut could pass for a whole one. An object cannot.
        if not (has_more or (content.fault and isinstance(splitter, LineSplitter))):
            lines += splitter.finish()
        junk.count(lines=max(len(block) // _LONG_LINE - len(lines), 0))
        for first in range(0, len(lines), _LINES_AT_ONCE):
            if not junk.reached:
                yield lines[first : first + _LINES_AT_ONCE]


def _read_text(
    blocks: Iterable[list[str]], skip: Skip, junk: JunkLimit, on_names: OnNames | None
) -> Generator[FlowBatch, None, int]:
    """Returns the number that the next line would have had."""
    parser, next_line = LogParser(with_names=on_names is not None), 1
    for lines in blocks:
        flows, damaged = parser.parse(lines)
        if parser.refusal and (not parser.recognised or parser.strays > _MAX_STRAY_LINES):
            is_unknown = parser.refusal == UNKNOWN_FORMAT
            raise InputError(f"{parser.refusal}; {_EXPECTED}" if is_unknown else parser.refusal)
        for index, reason in sorted(damaged.items()):
            skip(next_line + index, reason)
        names = parser.take_names()
        junk.count(len(lines), len(flows) + len(names), len(damaged))
        if on_names and names:
            on_names(names)
        yield flows
        next_line += len(lines)
    if not parser.recognised:
        raise InputError("the file is empty")
    if on_names and (names := parser.take_names(inf)):
        on_names(names)
    return next_line


def _in_batches_of(size: int, batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
    waiting = FlowBatch.concat([])
    for batch in batches:
        waiting = FlowBatch.concat([waiting, batch])
        whole = len(waiting) - len(waiting) % size
        for first in range(0, whole, size):
            yield waiting[first : first + size]
        waiting = waiting[whole:]
    if len(waiting):
        yield waiting


def reader_for(
    head: bytes, exports: ExportDecoder | None = None, on_names: OnNames | None = None
) -> Reader | None:
    """The reader for a file that is not text, by its first 64 bytes after decompression.

    A reader takes the stream at its start, and a callback for the number (from 1) of each record
    that it skips and the reason. It raises InputError if the file cannot be used at all.
    """
    decoder = exports or ExportDecoder()
    if is_capture(head):
        return lambda stream, skip: captured_flows(stream, decoder, skip, on_names)
    if is_export(head):
        return lambda stream, skip: recorded_flows(
            exported_records(bare_datagrams(stream, skip), decoder, skip)
        )
    return None
