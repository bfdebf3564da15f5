"""Flows, names and alerts from logs that another program is writing, and may rotate at any time."""

import asyncio
import math
import os
import secrets
import stat
import time
from pathlib import Path
from typing import Self

from fogward_agent.sources.source import Source, SourceContext
from fogward_core.errors import InputError
from fogward_core.formats.names.lookups import REPLY_TIMEOUT
from fogward_core.formats.pairing.live import PAIRING_TIMEOUT, LivePairing
from fogward_core.formats.text.parser import LogParser
from fogward_core.formats.text.splitters import MAX_LINE_LENGTH, LineSplitter
from fogward_core.formats.text.suricata import event_type
from fogward_core.formats.text.suricata_alerts import read_alert

POLL_SECONDS = 0.1
LINGER_SECONDS = 60.0  # a writer goes on using a rotated or deleted file until it is told
MAX_NAME_BLOCKS = 32  # in a row, so that a flood of names does not hold up the flows
_NAME_LOGS = "dhcp", "dns", "ssl"
_BLOCK_SIZE = 1 << 16  # a few milliseconds of parsing
_OVERLAP = 1024  # several lines, with times that other content will not repeat


class LogSource(Source):
    """Follows one log of `follow` or `follow_alerts`, and the files that it was rotated to.

    With Zeek's conn.log it also follows the logs of names in the same folder. What a log holds at
    the start is history, and is left out.
    """

    def __init__(self, context: SourceContext, path: Path) -> None:
        self.name, self.problem_name, self.path = str(path), f"following {path}", path
        super().__init__(context)
        self.reads_flows = path in context.settings.follow

    @classmethod
    def instances(cls, context: SourceContext) -> list[Self]:
        paths = dict.fromkeys((*context.settings.follow, *context.settings.follow_alerts))
        return [cls(context, path) for path in paths]

    @property
    def failure(self) -> str | None:
        is_unreadable = self.note.startswith(f"cannot read {log_at(self.path)}:")
        return self.note if is_unreadable else super().failure

    async def run(self) -> None:
        self._paths: dict[Path, _FollowedPath] = {}
        self._name_blocks = 0
        try:
            while True:
                if not self._read_some():
                    await asyncio.sleep(POLL_SECONDS)
                await self.drained()
        finally:
            for each in self._paths.values():
                each.close()

    def take_alerts(self, lines: list[str]) -> dict[int, str]:
        """Turns Suricata's alerts into labels. Returns why each bad line was left out, by index."""
        damaged = {}
        for index, line in enumerate(lines):
            kind = event_type(line)
            if kind == "alert":
                try:
                    if label := read_alert(line):
                        self.context.node.claims.add(label, time.monotonic())
                except InputError as error:
                    damaged[index] = str(error)
                else:
                    if not self.reads_flows:
                        self.count_read(1)
            elif not self.reads_flows and kind is None and line.strip():
                damaged[index] = "not an event of a Suricata EVE log"
        return damaged

    def _read_some(self) -> bool:
        """Reads one block, and says whether more waits. Names go before the flows they name."""
        main, *beside = self._followed()
        if self._name_blocks < MAX_NAME_BLOCKS and any(each.read_block() for each in beside):
            self._name_blocks += 1
            return True
        # Reading on after a short block would follow a busy writer a few lines at a time.
        has_more = main.read_block() == _BLOCK_SIZE or self._name_blocks == MAX_NAME_BLOCKS
        self._name_blocks = 0
        # Zeek makes a log only when it has something to write there.
        notes = main.note, *(each.note for each in beside if not each.is_missing)
        self.note = next(filter(None, notes), "")
        return has_more

    def _followed(self) -> list["_FollowedPath"]:
        """The log itself, and then Zeek's logs of names beside it."""
        main = log_at(self.path)
        paths, settings = [main], self.context.settings
        if self.reads_flows and settings.read_names and main.name.startswith("conn."):
            beside = (main.with_name(main.name.replace("conn", kind, 1)) for kind in _NAME_LOGS)
            paths += (path for path in beside if path not in settings.follow)
        is_start = not self._paths
        for path in paths:
            if path not in self._paths:
                self._paths[path] = _FollowedPath(self, path, holds_history=is_start)
        return [self._paths[path] for path in paths]


def log_at(path: Path) -> Path:
    """The log that a setting names. A folder stands for the conn.log in it."""
    return path / "conn.log" if os.path.isdir(path) else path  # noqa: PTH112 (it never raises)


class _FollowedPath:
    """The file at one path, and those that were there before a rotation."""

    def __init__(self, source: LogSource, path: Path, holds_history: bool) -> None:
        self.note = ""
        self.is_missing = False
        self._source = source
        self._path = path
        self._logs: list[_OpenLog] = []  # oldest first
        self._holds_history = holds_history

    def close(self) -> None:
        for log in self._logs:
            log.close()

    def read_block(self) -> int:
        """Reads up to one block, and returns its size."""
        current = None
        try:
            current = self._current()
            self.note, self.is_missing = current.note, False
        except OSError as error:
            self._note_error(error)
            # A file that we may not read yet is as old as it was. Any other is new when it comes.
            self._holds_history &= isinstance(error, PermissionError)
        for log in list(self._logs):
            try:
                if size := log.read_block():
                    return size
            except OSError as error:
                self._note_error(error)
            if log is current:
                log.last_use = time.monotonic()
            elif time.monotonic() - log.last_use > LINGER_SECONDS:
                log.drop_half_line()
                log.close()
                self._logs.remove(log)
        return 0

    def _current(self) -> "_OpenLog":
        status = self._path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        for log in self._logs:
            if os.path.samestat(status, log.status):
                return log
        log = _OpenLog(self._source, self._path)
        self._logs.append(log)
        if self._holds_history:
            self._holds_history = False
            log.skip_history()
        return log

    def _note_error(self, error: OSError) -> None:
        self.note = f"cannot read {self._path}: {error.strerror or error}"
        self.is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)


class _OpenLog:
    """One open file of a log, and how far it has been read."""

    def __init__(self, source: LogSource, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.status = os.fstat(self._descriptor)
        self.last_use = time.monotonic()
        self._source = source
        self._path = path
        self._parser = LogParser(with_names=source.context.settings.read_names)
        self._last_growth = math.inf
        self._pairing: LivePairing | None = None  # only nfdump's records need one
        self._last_release = time.monotonic()
        self._rewind()

    @property
    def note(self) -> str:
        parser = self._parser
        if not self._source.reads_flows:
            return ""
        if parser.has_only_other_events:
            return f"{self._path}: no flow so far: {parser.why_no_flow()}"
        if parser.recognised or not (parser.refusal or parser.is_syslog):
            return ""
        expected = "Zeek's conn.log with its header, Zeek JSON or Suricata EVE"
        return f"{self._path}: {parser.refusal or parser.why_no_flow()}; waiting for {expected}"

    def skip_history(self) -> None:
        """Learns the format from the first lines, and goes on from the last whole one."""
        start = max(self.status.st_size - MAX_LINE_LENGTH, 0)
        ending = os.pread(self._descriptor, self.status.st_size - start, start)
        whole_lines = ending[: ending.rfind(b"\n") + 1]
        self._position, self._last_read = start + len(whole_lines), whole_lines[-_OVERLAP:]
        head = os.pread(self._descriptor, min(self._position, _BLOCK_SIZE), 0)
        self._parser.parse(LineSplitter().feed(head))
        self._parser.take_names(math.inf)
        self._parser.take_records()
        self._parser.take_waiting()
        self._counted_from_start = self._position == 0

    def read_block(self) -> int:
        self._release_waiting()
        # The size alone would miss a file that was truncated and has already grown back.
        known = len(self._last_read)
        block = os.pread(self._descriptor, known + _BLOCK_SIZE, self._position - known)
        if not block.startswith(self._last_read):
            self.drop_half_line()
            self._rewind()  # the parser stays, since Zeek will not write its header again
            return self.read_block()
        if len(block) == known:
            # Only a later line would show that a look-up has had no reply in time.
            if time.monotonic() - self._last_growth > REPLY_TIMEOUT:
                self._source.offer_names(self._parser.take_names(math.inf))
            return 0
        self._position += len(block) - known
        self._last_read = block[-_OVERLAP:]
        self.last_use = self._last_growth = time.monotonic()
        # A writer that keeps its place in a truncated file leaves a hole of zeros before it.
        self._take(self._splitter.feed(block[known:].lstrip(b"\0")))
        return len(block) - known

    def drop_half_line(self) -> None:
        if self._splitter.finish():
            self._skip(1, 0, "the line was never finished")

    def close(self) -> None:
        os.close(self._descriptor)

    def _release_waiting(self) -> None:
        """Offers the flows whose other direction has had its time to come."""
        now = time.monotonic()
        if self._pairing:
            self._source.offer(self._pairing.take(now))
        if now - self._last_release >= PAIRING_TIMEOUT / 2:
            self._last_release = now
            if flows := self._parser.take_waiting(only_overdue=True):
                self._source.offer(flows)

    def _rewind(self) -> None:
        self._position, self._last_read = 0, b""
        self._splitter = LineSplitter()
        self._next_line, self._counted_from_start = 1, True

    def _take(self, lines: list[str]) -> None:
        damaged = self._source.take_alerts(lines)
        if self._source.reads_flows:
            parsed = self._parser.parse(lines)
            self._source.offer_names(self._parser.take_names())
            self._source.offer(parsed.flows)
            for records in self._parser.take_records():
                self._pairing = self._pairing or LivePairing(secrets.randbits(64))
                self._pairing.add(records, time.monotonic())
            damaged |= parsed.damaged
        if damaged:
            self._skip(len(damaged), *min(damaged.items()))
        self._next_line += len(lines)

    def _skip(self, count: int, index: int, reason: str) -> None:
        number = self._next_line + index
        place = number if self._counted_from_start else f" new line {number}"
        self._source.skip(count, f"{self._path}:{place}: {reason}")
