"""Collects what happens at a node, and writes it to the history within a budget."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from cachetools import TTLCache

from fogward_agent.history.database import Naming
from fogward_agent.history.entries import Entry, Rank, Selection, entry_of_event
from fogward_agent.history.file import HistoryFile
from fogward_agent.history.orders import Order, current_call
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.write_budget import WriteBudget
from fogward_core.base.addresses import pack_address
from fogward_core.base.macs import is_mac
from fogward_core.devices.site import Site
from fogward_proto.runtime.waiting import wait_for_event

log = logging.getLogger(__name__)

POLL_SECONDS = 5.0
PAUSE_SECONDS = 0.1  # after a write, so that what comes together is written together
BATCH_SECONDS = 1800.0  # that a note may wait
BATCH_ENTRIES = 500  # which are written at once, whatever they are
IDLE_SECONDS = 86_400.0  # between writes with nothing new, which drop old entries
RETRY_SECONDS = 15.0
MAX_ORDER_WAIT = 1.0  # for the disk; `fogward panic` gives the agent only two seconds

MAX_UNSAVED_PER_RANK = 2500
# A storm uses up a burst, and then goes on at the daily rate.
MAX_WRITE_BURST, WRITES_PER_DAY = 200, 288
MAX_ENTRY_BURST, ENTRIES_PER_DAY = 5000, 1500  # of each rank but orders

# An address that was given to another device so soon after an entry would be a rare accident.
NAMING_SECONDS = 3600.0
MAX_UNNAMED = 256  # local addresses with entries and no MAC

_ABOUT = {
    Rank.OUTSIDE: "outside hosts' sanctions",
    Rank.NOTE: "notes",
    Rank.SITE: "new devices, drifts and problems",
    Rank.DEVICE: "devices' alerts and sanctions",
    Rank.ORDER: "orders",
}
_T = TypeVar("_T")


class History:
    """A running agent's history: it takes entries at once, and a thread of its own saves them.

    Orders, alerts and sanctions are written promptly, and notes with the next batch. What a storm
    brings beyond the budget is left out, and one entry says how much. `find` also sees what is not
    saved yet. `mode` gives the agent's mode.
    """

    def __init__(
        self, folder: Path, site: Site, problems: Problems, mode: Callable[[], str]
    ) -> None:
        self._file = HistoryFile(folder, problems)
        self._site, self._problems, self._mode = site, problems, mode
        self._thread = ThreadPoolExecutor(1, "history")
        self._lock, self._wake = asyncio.Lock(), asyncio.Event()
        self._is_opening = True
        self._unsaved: list[Entry] = []
        self._counts, self._left_out = Counter[int](), Counter[int]()  # by rank
        self._unnamed: MutableMapping[str, bytes] = TTLCache(MAX_UNNAMED, NAMING_SECONDS)
        self._namings: list[Naming] = []
        self._saved_at = self._retry_at = self._counted_at = now = time.monotonic()
        self._writes = WriteBudget(now, MAX_WRITE_BURST, WRITES_PER_DAY)
        self._entries = [WriteBudget(now, MAX_ENTRY_BURST, ENTRIES_PER_DAY) for _ in Rank]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Records problems and saves in the background. It does not wait for the file to open."""
        loop = asyncio.get_running_loop()

        def hear(part: str, text: str | None) -> None:
            loop.call_soon_threadsafe(self._add_problem, part, text)

        for each in self._problems.listed():
            self._add_problem(*each)
        self._problems.listeners.append(hear)
        resumed = asyncio.create_task(self._resume(self._mode()))
        try:
            async with self._problems.looping("the history's writer", self._save_when_due):
                yield
        finally:
            await resumed
            self._problems.listeners.remove(hear)
            self._count_left_out()
            await self._save()
            await self._in_thread(self._file.close)
            self._thread.shutdown()

    def add_event(self, event: dict[str, Any]) -> None:
        """Takes an event's whole JSON. If an order's handler reports it, that order caused it."""
        host, call = event.get("host"), current_call.get()
        is_bare = host and not event.get("mac") and not is_mac(host)
        address = pack_address(host.partition("/")[0]) if host and is_bare else None
        is_local = not address or address in self._site.local
        self._add(entry_of_event(event, is_local, call.by if call else None))
        if host and address and is_local and not self._site.bindings.get(address):
            self._unnamed[host] = address

    def add_order(self, order: Order) -> None:
        entry = self._entry("order", Rank.ORDER, order.summary)
        about = entry._replace(host=order.host, mac=order.mac, name=order.name)
        self._add(about._replace(by=order.by, order=order.number))

    async def flush(self) -> None:
        """Saves now, and waits for that unless the disk hangs."""
        await asyncio.wait([asyncio.create_task(self._save())], timeout=MAX_ORDER_WAIT)

    async def find(self, selection: Selection) -> list[Entry]:
        if self._note_namings():
            await self.flush()
        elif self._is_opening:  # which checks the whole file, and takes a second for a large one
            search, unsaved = self._file.find_while_opening, self._unsaved + self._gaps()
            if (found := await asyncio.to_thread(search, selection, unsaved)) is not None:
                return found
        async with self._lock:
            return await self._in_thread(self._file.find, selection, self._unsaved + self._gaps())

    def _add(self, entry: Entry) -> None:
        rank = entry.rank
        fits = self._counts[rank] < MAX_UNSAVED_PER_RANK
        if fits and (rank == Rank.ORDER or self._entries[rank].take(time.monotonic())):
            self._unsaved.append(entry)
            self._counts[rank] += 1
            self._wake.set()
        else:
            self._left_out[rank] += 1

    def _add_problem(self, part: str, text: str | None) -> None:
        event = "problem" if text else "recovery"
        self._add(self._entry(event, Rank.SITE, text or f"The problem with {part} is over."))

    def _entry(self, event: str, rank: Rank, reason: str) -> Entry:
        return Entry(round(time.time(), 3), event, rank, reason, self._mode())

    async def _resume(self, mode: str) -> None:
        """Opens the file, and records a change of mode that the agent slept through."""
        async with self._lock:
            saved = await self._in_thread(self._file.saved_mode)
            self._is_opening = False
        if saved and saved != mode:
            text = f"The mode was set to {mode} while the agent was not running."
            by = "somebody who changed the setting or ran fogward panic"
            self._add(self._entry("order", Rank.ORDER, text)._replace(by=by))
        if saved != mode:
            await self._save()

    async def _save_when_due(self) -> None:
        while True:
            await wait_for_event(self._wake, POLL_SECONDS)
            self._wake.clear()
            self._note_namings()
            if (now := time.monotonic()) >= self._counted_at + BATCH_SECONDS:
                self._count_left_out()
            if now >= self._retry_at and self._is_due(now):
                await self._save()
            await asyncio.sleep(PAUSE_SECONDS)

    def _is_due(self, now: float) -> bool:
        counts, waited = self._counts, now - self._saved_at
        if waited >= (BATCH_SECONDS if self._unsaved or self._namings else IDLE_SECONDS):
            return True
        if counts[Rank.ORDER] or len(self._unsaved) >= BATCH_ENTRIES:
            return True
        # What is not about a device may use only half of the budget.
        is_prompt = len(self._unsaved) > counts[Rank.NOTE]
        return is_prompt and self._writes.take(now, minor=not counts[Rank.DEVICE])

    async def _save(self) -> None:
        await asyncio.shield(self._write())  # a write that is under way must leave the queue

    async def _write(self) -> None:
        async with self._lock:
            entries, namings, now = list(self._unsaved), list(self._namings), time.monotonic()
            batch = entries, now - self._saved_at, self._mode(), namings
            if await self._in_thread(self._file.append, *batch):
                del self._unsaved[: len(entries)], self._namings[: len(namings)]
                self._counts.subtract(each.rank for each in entries)
                self._saved_at = now
            else:
                self._namings.clear()
                self._retry_at = now + RETRY_SECONDS

    def _note_namings(self) -> bool:
        """Finds the addresses with recent entries whose MAC has become known since."""
        for host, address in list(self._unnamed.items()):
            if mac := self._site.mac_of(address):
                self._unnamed.pop(host, None)
                self._namings.append(Naming(host, mac, NAMING_SECONDS))
        return bool(self._namings)

    def _count_left_out(self) -> None:
        self._counted_at = time.monotonic()
        for gap in self._gaps():
            if self._counts[gap.rank] <= MAX_UNSAVED_PER_RANK:  # past the budget, which is used up
                log.warning("%s", gap.reason)
                self._unsaved.append(gap)
                self._counts[gap.rank] += 1
                del self._left_out[gap.rank]

    def _gaps(self) -> list[Entry]:
        """An entry for each rank of which some have been left out lately."""
        lack = "Too much happened, so the history lacks {:,} of the {}."
        counts = ((Rank(rank), count) for rank, count in self._left_out.items())
        return [self._entry("problem", rank, lack.format(n, _ABOUT[rank])) for rank, n in counts]

    async def _in_thread(self, work: Callable[..., _T], *arguments: object) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
