"""Keeps the inventory in the state folder: operators' names at once, and the rest rarely."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.compressed import (
    compress,
    compress_json,
    decompress,
    decompress_json,
    size_of,
)
from fogward_agent.store.json_file import JsonFile, VersionedJson
from fogward_agent.store.tensor_file import TensorFile
from fogward_agent.store.unsaved import unsaved_order
from fogward_agent.store.write_budget import WriteBudget
from fogward_core.arrays import Tensors
from fogward_core.base.tensors import decode_tensors, encode_tensors
from fogward_core.devices import saved_inventory
from fogward_core.devices.device_names import OperatorNames
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_proto.runtime.state_folder import StateFolder, why_unwritable

NAME = "inventory"
POLL_SECONDS = 5.0
FIRST_SAVE_SECONDS, ROUTINE_SECONDS = 30.0, 3600.0
MAX_BURST_BYTES, BYTES_PER_DAY = 200_000, 750_000  # a larger file is written once a day
WRITE_OVERHEAD = 12_000  # bytes, of the file system's blocks and journal


class SavedNames(VersionedJson, kw_only=True):
    """The content of names.json."""

    names: dict[str, str]  # by MAC or address

    def check(self) -> None:
        OperatorNames().load(self.names)


def names_file(folder: Path) -> JsonFile[SavedNames]:
    without = "The names that operators gave to devices are not shown"
    return JsonFile(folder / "names.json", SavedNames, without, copied=True)


class InventoryStore:
    """Restores the node's inventory, and then saves it.

    Operators' names are orders, so they have a file of their own, with a copy. The rest is written
    every hour, or soon after a new device so that a crash does not make it new again, as far as
    the budget of writes allows. A new site has its whole list to lose, so it starts sooner.
    """

    def __init__(self, node: Node, path: Path, folder: StateFolder, problems: Problems) -> None:
        self._inventory = inventory = node.inventory
        self._path, self._folder, self._problems = path, folder, problems
        self._names = names_file(path)
        self._file = TensorFile(path, NAME, "zlib", problems)
        self._lock = asyncio.Lock()
        self._cost = float(WRITE_OVERHEAD)  # of the latest write
        inventory.date = time.time()
        self._file.restore(self._load, "The devices are listed anew, and keep their given names")
        saved_inventory.adopt_profiles(inventory, node.profiles)
        if saved := self._names.repair(problems):
            inventory.load_names(saved.names)
        self._saved = {"names": inventory.given_names.revision, NAME: inventory.revision}

    async def save_names(self) -> None:
        """Saves an operator's order at once. Raises InputError if that fails."""
        if not await self._save_names():
            raise unsaved_order(self._path)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._problems.looping("the store of devices", self._save_periodically):
            yield
        await self._save_devices()
        await self._save_names()

    async def _save_periodically(self) -> None:
        saved_at, news = time.monotonic(), self._inventory.news
        budget = WriteBudget(saved_at, MAX_BURST_BYTES, BYTES_PER_DAY)
        budget.spend(saved_at, self._cost)  # for the write at the last stop
        pause = min(max(self._inventory.newcomers.watched, FIRST_SAVE_SECONDS), ROUTINE_SECONDS)
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.shield(self._save_names())  # a name follows its device to its MAC
            now, latest = time.monotonic(), self._inventory.news
            is_due = now >= saved_at + pause or news != latest
            if is_due and budget.allows(now) and await asyncio.shield(self._save_devices()):
                budget.spend(now, self._cost)
                saved_at, news, pause = now, latest, min(2 * pause, ROUTINE_SECONDS)

    async def _save_names(self) -> bool:
        names = self._inventory.given_names

        def prepare() -> Callable[[], None]:
            content = SavedNames(names=names.save())
            return partial(self._names.write, content, self._problems)

        return await self._save("names", lambda: names.revision, prepare)

    async def _save_devices(self) -> bool:
        def prepare() -> Callable[[], None]:
            return partial(self._write, *saved_inventory.saved_form(self._inventory))

        self._inventory.catch_up()
        return await self._save(NAME, lambda: self._inventory.revision, prepare)

    async def _save(
        self, what: str, revision: Callable[[], int], prepare: Callable[[], Callable[[], None]]
    ) -> bool:
        """`prepare` copies what is to be saved, and returns what writes it in another thread."""
        async with self._lock:
            if revision() == self._saved[what]:
                return True
            write, written = prepare(), revision()
            try:
                self._folder.claim()
                await asyncio.to_thread(write)
            except (OSError, InputError) as error:
                cause = why_unwritable(self._path) or getattr(error, "strerror", None) or error
                self._problems.report(
                    f"saving {what}",
                    f"cannot save the devices' {what} to {self._path}: {cause}. The agent guards "
                    "on and keeps trying, and a restart would lose what is new",
                )
                return False
            self._saved[what] = written
            self._problems.clear(f"saving {what}")
            return True

    def _write(self, devices: list[saved_inventory.SavedDevice], arrays: Tensors) -> None:
        state = {"devices": compress_json(devices), "traffic": compress(encode_tensors(arrays))}
        self._file.write_if_changed(state)
        self._note_size(state)

    def _load(self, state: Tensors) -> None:
        devices = decompress_json(state, "devices")
        arrays = decode_tensors(decompress(state, "traffic"))
        saved_inventory.load(self._inventory, devices, arrays)
        self._note_size(state)

    def _note_size(self, state: Tensors) -> None:
        self._cost = min(size_of(state) + WRITE_OVERHEAD, BYTES_PER_DAY)
