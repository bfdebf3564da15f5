"""Saves the outbox soon after each change, within a budget of disk writes."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fogward_agent.notify.outbox import NotifyOutbox, outbox_file
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.write_budget import WriteBudget

MAX_BURST_BYTES, BYTES_PER_DAY = 1_000_000, 1_000_000
MIN_WRITE_BYTES = 4096  # a block of the disk
RETRY_SECONDS = 30.0
_PART = "saving notifications"


class OutboxSaver:
    """Loads the outbox and keeps its file up to date. Sending never waits for the disk."""

    def __init__(self, state_dir: Path, problems: Problems) -> None:
        self._file, self._problems = outbox_file(state_dir), problems
        self.outbox = self._file.repair(problems) or NotifyOutbox()
        self._changed = asyncio.Event()
        self._writer = ThreadPoolExecutor(1, "outbox")  # with one thread, the last save is last

    def changed(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        budget = WriteBudget(time.monotonic(), MAX_BURST_BYTES, BYTES_PER_DAY)
        while True:
            await self._changed.wait()
            self._changed.clear()
            if not (written := await self.save()):
                self.changed()
                await asyncio.sleep(RETRY_SECONDS)
            budget.spend(now := time.monotonic(), written)
            await asyncio.sleep(budget.seconds_in_debt(now))

    async def save(self) -> int:
        """Returns the bytes that it cost, or 0 if it failed."""
        content = self.outbox.to_json()
        try:
            await asyncio.get_running_loop().run_in_executor(self._writer, self._write, content)
        except OSError as error:
            self._problems.report(
                _PART,
                f"cannot save {self._file.paths[0]}: {error.strerror}. Notifications are still "
                "sent, but a restart would lose those that wait",
            )
            return 0
        self._problems.clear(_PART)
        return max(len(content), MIN_WRITE_BYTES)

    def _write(self, content: bytes) -> None:
        self._file.write(NotifyOutbox.parse(content), self._problems)
