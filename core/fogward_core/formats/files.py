"""Reads flows and names from a file, whose content tells its format, or from a folder of logs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.base.text import escape_unprintable
from fogward_core.errors import InputError
from fogward_core.formats.folders import find_logs, merged
from fogward_core.formats.junk_limit import JunkLimit
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.netflow.messages import Skip, bare_datagrams, exported_records, is_export
from fogward_core.formats.packets.capture import is_capture
from fogward_core.formats.packets.traffic import OnNames, captured_flows
from fogward_core.formats.pairing.recorded import recorded_flows
from fogward_core.formats.replies import ReplyMatcher
from fogward_core.formats.text import nfdump
from fogward_core.formats.text.splitters import is_json_document
from fogward_core.formats.text_file import TextFile
from fogward_core.formats.unpacking import UnpackedFile

_HEAD_SIZE = 64
_NO_IP_FLOW = "it has no IPv4 or IPv6 packet that could be read"
_NO_EXPORTED_FLOW = "its exports hold only templates, options, counters or what was skipped"
Reader = Callable[[BinaryIO, Skip], Iterator[FlowBatch]]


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


@dataclass(frozen=True, slots=True)
class NoFlows:
    """A file or folder that could be read and gave no flow, and the cause."""

    path: Path
    reason: str
    is_name_log: bool = False  # such as Zeek's dns.log, which is not meant to have any

    def __str__(self) -> str:
        return escape_unprintable(f"{self.path}: no flow: {self.reason}")


def read_flows(
    path: Path,
    on_skip: Callable[[Skipped], None],
    batch_size: int = 1024,
    exports: ExportDecoder | None = None,
    progress: bool = True,
    on_names: OnNames | None = None,
    on_no_flows: Callable[[NoFlows], None] | None = None,
) -> Iterator[FlowBatch]:
    """The file's flows in its own order, in full batches but for the last.

    Raises InputError if the file is missing, unreadable or of no known format. Files that are read
    with the same `exports` share their NetFlow templates. Without `progress`, a flow that is put
    together from packets or exports is given once, and not also while it runs.

    `path` may be a folder of Zeek's logs, whose conn logs are merged roughly in order of time.

    `on_names` is given the names in the file, in any order but ahead of the flows that follow them.
    With it, Zeek's dns, ssl and dhcp logs can be read too.

    `on_no_flows` is told at the end if there was no flow. That is no error in one of many files.
    """
    if batch_size < 1:
        raise ValueError("batch_size must be at least 1")
    orient, has_flows = ReplyMatcher().orient, False
    cause: list[NoFlows] = []  # what the reader would blame, once it has read everything
    try:
        with ExitStack() as stack:
            if path.is_dir():
                batches = _read_folder(path, on_skip, on_names, cause)
            else:
                content = UnpackedFile(stack.enter_context(path.open("rb")))
                batches = _read(path, content, on_skip, exports, progress, on_names, cause)
            for batch in _in_batches_of(batch_size, map(orient, batches)):
                has_flows = True
                yield batch
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if on_no_flows and not has_flows:
        on_no_flows(cause[0])


def _read_folder(
    folder: Path, on_skip: Callable[[Skipped], None], on_names: OnNames | None, cause: list[NoFlows]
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
        if next(folder.rglob("nfcapd.*"), None):
            raise InputError(f"it holds nfdump's files; convert them with `{nfdump.CONVERSION}`")
        raise InputError("the folder holds no Zeek conn.log; give other files by their names")
    for path in logs.name_logs if on_names else ():
        yield from read(path)
    yield from merged(logs.conn_logs, read)
    why = "its conn logs have no readable row" if logs.conn_logs else "it has no conn.log"
    cause.append(NoFlows(folder, why))


def _read(
    path: Path,
    content: UnpackedFile,
    on_skip: Callable[[Skipped], None],
    exports: ExportDecoder | None,
    progress: bool,
    on_names: OnNames | None,
    cause: list[NoFlows],
) -> Iterator[FlowBatch]:
    head = content.peek(_HEAD_SIZE)[:_HEAD_SIZE]
    if why := nfdump.why_unreadable(head):
        raise InputError(why)
    exports = exports or ExportDecoder()
    exports_before = exports.datagrams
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
            are_exports = exports.datagrams > exports_before
            cause.append(NoFlows(path, _NO_EXPORTED_FLOW if are_exports else _NO_IP_FLOW))
        else:
            text = TextFile(content, junk, is_document, on_names)
            yield from text.flows(skip, progress)
            first_lost = text.next_line
            cause.append(NoFlows(path, text.parser.why_no_flow(), text.parser.holds_only_names))
    except InputError as error:
        raise InputError(content.fault or error) from None
    if content.fault:
        on_skip(Skipped(path, first_lost, f"{content.fault}; the rest is lost", True, unit))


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
