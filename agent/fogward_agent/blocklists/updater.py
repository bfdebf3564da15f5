"""Keeps each blocklist in `node.listed` up to date."""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from fogward_agent.blocklists.blocklist import Blocklist
from fogward_agent.blocklists.cache import ListCache, remove_other_caches
from fogward_agent.blocklists.locations import list_locations
from fogward_agent.blocklists.reading import read_in_child
from fogward_agent.blocklists.state import ListState
from fogward_agent.config.settings import Settings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.write_budget import WriteBudget
from fogward_core.errors import InputError
from fogward_core.listed.destinations import ListedDestinations

log = logging.getLogger(__name__)

REFRESH_SECONDS = 3600.0  # Spamhaus asks for at least an hour between downloads
MIN_RETRY_SECONDS = 60.0  # which doubles up to that
FILE_POLL_SECONDS, FILE_QUIET_SECONDS = 1.0, 0.5
MAX_READ_SECONDS = 300
MAX_TOTAL_BYTES = 32 * 2**20  # of all lists, in memory and on disk
MAX_BYTES_WRITTEN_PER_DAY = 32 * 2**20
MAX_DOWNLOADS = 2  # at a time, beside one file


class BlocklistUpdater:
    """Follows the files and URLs of the setting `blocklists`.

    The cached copies are in force before the first flow is judged. A URL is asked at the start and
    then hourly, and a file is read when it has changed. Whatever goes wrong with a list, its last
    good copy stays in force, and `Problems` says so.
    """

    def __init__(
        self, listed: ListedDestinations, settings: Settings, metrics: AgentMetrics
    ) -> None:
        self._listed, self._metrics, self._folder = listed, metrics, settings.state_dir
        self._problems = metrics.problems
        self.lists = list(map(ListState, list_locations(settings.blocklists)))
        self._caches = {
            each: ListCache(self._folder, each.location.name, self._problems) for each in self.lists
        }
        self._budget = WriteBudget(time.monotonic(), MAX_TOTAL_BYTES, MAX_BYTES_WRITTEN_PER_DAY)
        self._downloads, self._file_reads = asyncio.Semaphore(MAX_DOWNLOADS), asyncio.Semaphore()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await asyncio.to_thread(remove_other_caches, self._folder, self._caches.values())
        async with AsyncExitStack() as stack:
            for position, state in enumerate(self.lists, 1):
                if saved := await asyncio.to_thread(self._caches[state].read):
                    state.put(saved[0], self._listed)
                    state.confirmed, state.is_cached = time.monotonic() - saved[1], True
                self._add_metrics(state, position)
            for state in self.lists:
                follow = self._follow_url if state.location.is_url else self._follow_file
                part = f"the updates of blocklist {state.location.title}"
                await stack.enter_async_context(
                    self._problems.looping(part, partial(follow, state))
                )
            yield

    async def refresh(self, state: ListState) -> bool:
        """Reads a list once, and returns whether that worked."""
        location, known = state.location, state.current
        try:
            async with self._downloads if location.is_url else self._file_reads:
                found = await read_in_child(location, known, MAX_READ_SECONDS)
            if found is not None:
                self._take(state, found)
        except InputError as error:
            state.problem = str(error)
            kept = "It lists nothing yet" if known is None else "Its last good copy stays in force"
            text = f"the blocklist {location.title} cannot be used: {error}. {kept}"
            self._problems.report(location.name, text)
            return False
        state.problem, state.confirmed = None, time.monotonic()
        self._problems.clear(location.name)
        await self._save(state)
        return True

    async def _follow_url(self, state: ListState) -> None:
        failures = 0
        while True:
            failures = 0 if await self.refresh(state) else failures + 1
            await asyncio.sleep(seconds_to_wait(failures) * random.uniform(1, 1.1))

    async def _follow_file(self, state: ListState) -> None:
        read, failures, retry = None, 0, 0.0
        earlier = await asyncio.to_thread(_version_of, state.location.place)
        while True:
            version = await asyncio.to_thread(_version_of, state.location.place)
            # A file that has changed since the last look may still be being written.
            if version == earlier and (version != read or time.monotonic() >= retry):
                read, failures = version, 0 if await self.refresh(state) else failures + 1
                is_done = not failures and state.is_cached
                retry = math.inf if is_done else time.monotonic() + seconds_to_wait(failures)
            elif version == read and not failures:
                state.confirmed = time.monotonic()
            await asyncio.sleep(FILE_POLL_SECONDS if version == earlier else FILE_QUIET_SECONDS)
            earlier = version

    def _take(self, state: ListState, found: Blocklist) -> None:
        if state.current is not None and found.has_entries_of(state.current):
            state.current = replace(found, entries=state.current.entries)
            return
        others = (each.current for each in self.lists if each is not state)
        if sum(each.size for each in (found, *others) if each) > MAX_TOTAL_BYTES:
            raise InputError(f"with it, the lists would take over {MAX_TOTAL_BYTES >> 20} MiB")
        state.put(found, self._listed)
        state.is_cached = False
        log.info("the blocklist %s has %d entries", state.location.title, len(found))

    async def _save(self, state: ListState) -> None:
        """Over the budget, the older copy stays on the disk until a later refresh."""
        if state.current is None:
            return
        if state.is_cached:
            await asyncio.to_thread(self._caches[state].mark_current)
        elif self._budget.allows(time.monotonic()):
            self._budget.spend(time.monotonic(), state.current.size)
            try:
                await asyncio.to_thread(self._caches[state].write, state.current)
                state.is_cached = True
            except OSError as error:
                cost = "It is in force, and after a restart only once it has been read again"
                text = f"the blocklist {state.location.title} cannot be saved: {error.strerror}"
                self._problems.report(state.location.name, f"{text}. {cost}")

    def _add_metrics(self, state: ListState, position: int) -> None:
        metrics, label = self._metrics, str(position)
        metrics.blocklist_entries.labels(label).set_function(lambda: len(state.current or ()))
        metrics.blocklist_calls.labels(label).set_function(partial(state.calls, self._listed))
        age = metrics.blocklist_age.labels(label)
        age.set_function(lambda: math.inf if state.age is None else state.age)


def seconds_to_wait(failures: int) -> float:
    """Until the next try, after so many failures in a row.

    >>> list(map(seconds_to_wait, (0, 1, 2, 5000)))
    [3600.0, 60.0, 120.0, 3600.0]
    """
    if not failures:
        return REFRESH_SECONDS
    return min(MIN_RETRY_SECONDS * 2.0 ** min(failures - 1, 16), REFRESH_SECONDS)


def _version_of(path: str) -> tuple[int, ...]:
    try:
        status = Path(path).stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
