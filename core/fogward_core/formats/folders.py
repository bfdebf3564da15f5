"""Finds the logs in one of Zeek's folders, and merges their flows."""

import heapq
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from math import inf
from pathlib import Path
from typing import NamedTuple

from fogward_core.base.flows import FlowBatch
from fogward_core.errors import InputError
from fogward_core.formats.text.parser import LogParser
from fogward_core.formats.text.splitters import LineSplitter, ObjectSplitter, is_json_document
from fogward_core.formats.text.zeek import ZEEK
from fogward_core.formats.unpacking import UnpackedFile

MAX_OPEN_LOGS = 16  # more overlap in time only where as many sensors write to one folder

_HEAD_SIZE = 1 << 14
_MAX_BLOCKS_COUNTED = 1 << 18  # 4 GiB, since a small archive can unpack to any size
_WANTED_NAME = re.compile(r"(conn|dns|ssl|dhcp)\.")
# Zeek packages write these beside conn.log and ssl.log, about connections that are still open.
_REPEATS_ANOTHER = re.compile(r"open_(conn|ssl)|conn_long")
_COPY_ENDING = re.compile(r"(\.labeled|\.gz|\.xz)+$")


class ConnLog(NamedTuple):
    """A conn.log, and about when its flows begin to be observed."""

    start: float
    path: Path


class ZeekFolder(NamedTuple):
    """The logs that Fogward reads in a folder and its subfolders."""

    conn_logs: list[ConnLog]
    name_logs: list[Path]


def holds_only_names(path: Path) -> bool:
    """Whether a file is one of Zeek's logs of names. A pipe is not looked into."""
    try:
        return path.is_file() and _read_head(path)[0].holds_only_names
    except (InputError, OSError):
        return False


def find_logs(folder: Path, on_unreadable: Callable[[Path, str], None]) -> ZeekFolder:
    """Tells the logs by their content. Of packed or labelled copies, the longest is taken."""
    copies: dict[tuple[str, float | None], list[Path]] = {}  # by name and first time
    starts: dict[Path, float] = {}
    for path in _files_under(folder, on_unreadable):
        try:
            parser, flows = _read_head(path)
            if ZEEK in parser.layouts:
                starts[path] = float(flows.observed.min(initial=inf))
            elif not parser.holds_only_names:
                if parser.refusal:
                    raise InputError(parser.refusal)
                continue
        except (InputError, OSError) as error:
            if _WANTED_NAME.match(path.name):
                why = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
                on_unreadable(path, str(why))
            continue
        first = [*flows.start[:1].tolist(), *(each.at for each in parser.take_names(inf)), None][0]
        copies.setdefault((_COPY_ENDING.sub("", str(path)), first), []).append(path)
    paths = [max(each, key=_count_lines) if len(each) > 1 else each[0] for each in copies.values()]
    conn_logs = [ConnLog(starts[path], path) for path in paths if path in starts]
    return ZeekFolder(conn_logs, [path for path in paths if path not in starts])


def merged(logs: list[ConnLog], read: Callable[[Path], Iterator[FlowBatch]]) -> Iterator[FlowBatch]:
    """The batches of all logs, by their earliest flows. A log is opened when its time has come."""
    closed = sorted(logs, reverse=True)
    opened: list[tuple[float, int, FlowBatch, Iterator[FlowBatch]]] = []
    while closed or opened:
        has_room = closed and len(opened) < MAX_OPEN_LOGS
        if not opened or (has_room and closed[-1].start <= opened[0][0]):
            number, rest = -len(closed), read(closed.pop().path)
        else:
            _, number, batch, rest = heapq.heappop(opened)
            yield batch
        if following := next(rest, None):
            heapq.heappush(opened, (float(following.observed.min()), number, following, rest))


def _read_head(path: Path) -> tuple[LogParser, FlowBatch]:
    with path.open("rb") as file:
        content = UnpackedFile(file)
        head = content.read(_HEAD_SIZE)
    if content.fault and not head:
        raise InputError(content.fault)
    parser, is_document = LogParser(with_names=True), is_json_document(head)
    splitter = ObjectSplitter() if is_document else LineSplitter()
    lines = splitter.feed(head)
    if is_document or len(head) < _HEAD_SIZE:  # half a row could pass for a whole one
        lines += splitter.finish()
    return parser, parser.parse(lines).flows


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        blocks = iter(partial(UnpackedFile(file).read, _HEAD_SIZE), b"")
        return sum(block.count(b"\n") for block in islice(blocks, _MAX_BLOCKS_COUNTED))


def _files_under(folder: Path, on_unreadable: Callable[[Path, str], None]) -> Iterator[Path]:
    """Links are followed, since Zeek's `current` is one, and no file comes twice."""
    seen = {folder.resolve()}

    def are_new(parent: str, names: list[str]) -> Iterator[Path]:
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if (real := Path(os.path.realpath(path))) not in seen:
                seen.add(real)
                yield path

    def tell(error: OSError) -> None:
        on_unreadable(Path(error.filename), f"cannot be read: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=tell, followlinks=True):
        folders[:] = [path.name for path in are_new(parent, folders)]
        for path in are_new(parent, files):
            if os.path.isfile(path) and not _REPEATS_ANOTHER.match(path.name):  # noqa: PTH113
                yield path
