"""Keeps the locks in the state folder: operators' orders at once, and the rest rarely."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from msgspec import field

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.compressed import compress, decompress_json, json_list, size_of
from fogward_agent.store.json_file import JsonFile, VersionedJson
from fogward_agent.store.tensor_file import TensorFile
from fogward_agent.store.unsaved import unsaved_order
from fogward_agent.store.write_budget import WriteBudget
from fogward_core.arrays import Tensors
from fogward_core.errors import InputError
from fogward_core.locks.record import read_records
from fogward_core.locks.table import Locks
from fogward_proto.runtime.state_folder import StateFolder, why_unwritable

NAME = "lock-activity"
POLL_SECONDS, ROUTINE_SECONDS = 30.0, 3600.0
MAX_BURST_BYTES, BYTES_PER_DAY = 200_000, 750_000  # a larger file is written once a day
WRITE_OVERHEAD = 12_000  # bytes, of the file system's blocks and journal
MAX_SUGGESTED = 4096  # devices that are remembered, the latest
MAX_TURN_SECONDS = 0.01  # for which copying many locks keeps flows waiting

# The keys of a saved lock that change with traffic, as they are at first.
_NO_ACTIVITY = {"passed": 0, "refused": 0, "addresses": {}, "other_addresses": {}}

_Json = dict[str, Any]


class SavedLocks(VersionedJson, kw_only=True):
    """The content of locks.json. A lock holds its own permits, and so needs no other file."""

    devices: list[_Json]
    suggested: list[str] = field(default_factory=list)  # MACs or addresses, the oldest first

    def check(self) -> None:
        try:
            read_records([_joined(each, {}) for each in self.devices])
        except (LookupError, TypeError) as error:
            raise ValueError(error) from None


def locks_file(folder: Path) -> JsonFile[SavedLocks]:
    without = "No device is locked, and the operators' changes to profiles are lost"
    return JsonFile(folder / "locks.json", SavedLocks, without, copied=True)


class LockStore:
    """Restores the node's locks, and then saves them.

    What operators have ordered has a file with a copy. The addresses that locks follow, and their
    counts and refusals, have another. That is written with each order, every hour, and soon after
    a new address, which a device may still have cached after a crash, as the budget of writes
    allows. A node that has never had a lock or a suggestion writes neither.
    """

    def __init__(self, locks: Locks, path: Path, folder: StateFolder, problems: Problems) -> None:
        self._locks, self._path, self._folder, self._problems = locks, path, folder, problems
        self._orders, self._activity = locks_file(path), TensorFile(path, NAME, "zlib", problems)
        self._writing = asyncio.Lock()
        self._cost = float(WRITE_OVERHEAD)  # of the latest write
        saved = self._orders.repair(problems) or SavedLocks(devices=[])
        self.suggested = dict.fromkeys(saved.suggested)  # of which the operator has been told

        def load_activity(state: Tensors) -> None:
            try:
                found = dict(decompress_json(state, NAME))
                locks.load([_joined(e, found.get(e["device"], {})) for e in saved.devices])
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise InputError(str(error)) from None

        if saved.devices:
            locks.load([_joined(each, {}) for each in saved.devices])
            without = "The locks hold, and learn their names' addresses anew"
            self._activity.restore(load_activity, without)
        self._saved, self._has_failed = self._version(), False

    async def save_order(self) -> None:
        """Saves at once. Raises InputError if that fails."""
        if not await self.save():
            raise unsaved_order(self._path)

    async def save(self) -> bool:
        """Returns whether the disk has all that there is. A failure is a problem."""
        async with self._writing:
            if (version := self._version()) == self._saved:
                return True
            devices, activity = await self._copy()
            suggested = list(self.suggested)[-MAX_SUGGESTED:]
            orders = SavedLocks(devices=devices, suggested=suggested)
            try:
                self._folder.claim()
                await asyncio.to_thread(self._write, orders, activity)
            except (OSError, InputError) as error:
                cause = why_unwritable(self._path) or getattr(error, "strerror", None) or error
                self._problems.report(
                    "saving locks",
                    f"cannot save the locks to {self._path}: {cause}. They hold and the agent "
                    "keeps trying, but a restart would lose what is new",
                )
                self._has_failed = True
                return False
            self._saved, self._has_failed = version, False
            self._problems.clear("saving locks")
            return True

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._problems.looping("the store of locks", self._save_periodically):
            yield
        await self.save()

    async def _save_periodically(self) -> None:
        saved_at, revision = time.monotonic(), self._locks.revision
        budget = WriteBudget(saved_at, MAX_BURST_BYTES, BYTES_PER_DAY)
        while True:
            await asyncio.sleep(POLL_SECONDS)
            now, latest = time.monotonic(), self._locks.revision
            is_due = now >= saved_at + ROUTINE_SECONDS or latest != revision
            is_due &= self._version() != self._saved and budget.allows(now)
            if (is_due or self._has_failed) and await asyncio.shield(self.save()):
                budget.spend(now, self._cost)
                saved_at, revision = now, latest

    def _version(self) -> tuple[int, int]:
        return self._locks.changes, len(self.suggested)

    async def _copy(self) -> tuple[list[_Json], list[tuple[str, _Json]]]:
        """Each device's orders, and its activity."""
        devices, activity, began = [], [], time.monotonic()
        for each in self._locks.saved_forms():
            lock = each["lock"]
            counts = lock and {key: lock.pop(key) for key in _NO_ACTIVITY} | {"at": lock["at"]}
            activity.append((each["device"], {"refusals": each.pop("refusals"), "lock": counts}))
            devices.append(each)
            if time.monotonic() - began > MAX_TURN_SECONDS:
                await asyncio.sleep(0)
                began = time.monotonic()
        return devices, activity

    def _write(self, orders: SavedLocks, activity: list[tuple[str, _Json]]) -> None:
        self._orders.write(orders, self._problems)
        state = {NAME: compress(json_list(activity))}
        self._activity.write_if_changed(state)
        self._cost = min(size_of(state) + WRITE_OVERHEAD, BYTES_PER_DAY)


def _joined(orders: _Json, activity: _Json) -> _Json:
    """A device as `Locks.load` takes it. The activity of an earlier lock is left out."""
    lock, counts = orders["lock"], activity.get("lock")
    is_current = lock and counts and counts["at"] == lock["at"]
    lock = lock and _NO_ACTIVITY | (counts if counts and is_current else {}) | lock
    return orders | {"refusals": activity.get("refusals", []), "lock": lock}
