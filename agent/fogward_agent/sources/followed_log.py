"""Flows and alerts from a log that another program is still writing, and may rotate at any time."""

import asyncio
import os
import stat
import time
from pathlib import Path
from typing import Self

from fogward_agent.sources.source import Source, SourceContext
from fogward_core.errors import InputError
from fogward_core.formats.text.parser import LogParser
from fogward_core.formats.text.splitters import MAX_LINE_LENGTH, LineSplitter
from fogward_core.formats.text.suricata import event_type
from fogward_core.formats.text.suricata_alerts import read_alert

POLL_SECONDS = 0.1
LINGER_SECONDS = 60.0  # a writer goes on using a rotated or deleted file until it is told
_BLOCK_SIZE = 1 << 16  # a few milliseconds of parsing
_OVERLAP = 1024  # several lines, with times that other content will not repeat


class LogSource(Source):
    """Follows one log of `follow` or `follow_alerts`, and the files that it was rotated to.

    What the log holds at the start is history, and is left out.
    """

    def __init__(self, context: SourceContext, path: Path) -> None:
        self.name, self.problem_name, self.path = str(path), f"following {path}", path
        super().__init__(context)
        self.reads_flows = path in context.settings.follow

    @classmethod
    def instances(cls, context: SourceContext) -> list[Self]:
        paths = dict.fromkeys((*context.settings.follow, *context.settings.follow_alerts))
        return [cls(context, path) for path in paths]

    async def run(self) -> None:
        self._logs: list[_OpenLog] = []  # oldest first
        self._holds_history = True
        try:
            while True:
                if not self._read_some():
                    await asyncio.sleep(POLL_SECONDS)
                await self.drained()
        finally:
            for log in self._logs:
                log.close()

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
        """Reads one block, and says whether there was any."""
        current = None
        try:
            current = self._current()
            self.note = current.note
        except OSError as error:
            self._note_error(error)
            # A file that we may not read yet is as old as it was. Any other is new when it comes.
            self._holds_history &= isinstance(error, PermissionError)
        for log in list(self._logs):
            try:
                if log.read_block():
                    return True
            except OSError as error:
                self._note_error(error)
            if log is current:
                log.last_use = time.monotonic()
            elif time.monotonic() - log.last_use > LINGER_SECONDS:
                log.drop_half_line()
                log.close()
                self._logs.remove(log)
        return False

    def _current(self) -> "_OpenLog":
        status = self.path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        for log in self._logs:
            if os.path.samestat(status, log.status):
                return log
        log = _OpenLog(self)
        self._logs.append(log)
        if self._holds_history:
            self._holds_history = False
            log.skip_history()
        return log

    def _note_error(self, error: OSError) -> None:
        self.note = f"cannot read {self.path}: {error.strerror or error}"


class _OpenLog:
    """One open file of a log, and how far it has been read."""

    def __init__(self, source: LogSource) -> None:
        self._descriptor = os.open(source.path, os.O_RDONLY | os.O_NONBLOCK)
        self.status = os.fstat(self._descriptor)
        self.last_use = time.monotonic()
        self._source = source
        self._parser = LogParser()
        self._rewind()

    @property
    def note(self) -> str:
        if not self._source.reads_flows or self._parser.recognised or not self._parser.refusal:
            return ""
        expected = "Zeek's conn.log with its header, Zeek JSON or Suricata EVE"
        return f"{self._source.path}: {self._parser.refusal}; waiting for {expected}"

    def skip_history(self) -> None:
        """Learns the format from the first lines, and goes on from the last whole one."""
        start = max(self.status.st_size - MAX_LINE_LENGTH, 0)
        ending = os.pread(self._descriptor, self.status.st_size - start, start)
        whole_lines = ending[: ending.rfind(b"\n") + 1]
        self._position, self._last_read = start + len(whole_lines), whole_lines[-_OVERLAP:]
        head = os.pread(self._descriptor, min(self._position, _BLOCK_SIZE), 0)
        self._parser.parse(LineSplitter().feed(head))
        self._counted_from_start = self._position == 0

    def read_block(self) -> bool:
        # The size alone would miss a file that was truncated and has already grown back.
        known = len(self._last_read)
        block = os.pread(self._descriptor, known + _BLOCK_SIZE, self._position - known)
        if not block.startswith(self._last_read):
            self.drop_half_line()
            self._rewind()  # the parser stays, since Zeek will not write its header again
            return True
        if len(block) == known:
            return False
        self._position += len(block) - known
        self._last_read = block[-_OVERLAP:]
        self.last_use = time.monotonic()
        # A writer that keeps its place in a truncated file leaves a hole of zeros before it.
        self._take(self._splitter.feed(block[known:].lstrip(b"\0")))
        return True

    def drop_half_line(self) -> None:
        if self._splitter.finish():
            self._skip(1, 0, "the line was never finished")

    def close(self) -> None:
        os.close(self._descriptor)

    def _rewind(self) -> None:
        self._position, self._last_read = 0, b""
        self._splitter = LineSplitter()
        self._next_line, self._counted_from_start = 1, True

    def _take(self, lines: list[str]) -> None:
        damaged = self._source.take_alerts(lines)
        if self._source.reads_flows:
            parsed = self._parser.parse(lines)
            self._source.offer(parsed.flows)
            damaged |= parsed.damaged
        if damaged:
            self._skip(len(damaged), *min(damaged.items()))
        self._next_line += len(lines)

    def _skip(self, count: int, index: int, reason: str) -> None:
        number = self._next_line + index
        place = number if self._counted_from_start else f" new line {number}"
        self._source.skip(count, f"{self._source.path}:{place}: {reason}")
