"""The networks and domains that operators have blocked, and their file blocks.json."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.database.schema import BootMoment
from fogward_agent.store.json_file import JsonFile, VersionedJson
from fogward_agent.store.unsaved import unsaved_order
from fogward_core.base.host_text import parse_network
from fogward_core.base.validation import MAX_FLOAT
from fogward_core.errors import InputError
from fogward_core.listed.entries import Entries
from fogward_core.response.policy import MAX_MANUAL_BLOCK_SECONDS
from fogward_proto.runtime.state_folder import why_unwritable

MAX_BLOCKS = 1000
POLL_SECONDS = 1.0
REFRESH_SECONDS = 3600.0  # after a power cut, a block may last this much too long


class DestinationBlock(NamedTuple):
    """An operator's block of a network or a domain."""

    ends: float  # in monotonic seconds
    reason: str


class SavedBlock(NamedTuple):
    """A block as the file has it."""

    destination: str
    seconds_left: Annotated[float, Meta(ge=-MAX_FLOAT, le=MAX_MANUAL_BLOCK_SECONDS + 1)]
    reason: str


class SavedBlocks(VersionedJson, kw_only=True):
    """The content of blocks.json. No date is involved, so a wrong one cannot end a block."""

    at: BootMoment
    blocks: list[SavedBlock]

    def check(self) -> None:
        Entries.of(destinations := [each.destination for each in self.blocks])
        for network in filter(is_network, destinations):
            if network != str(parse_network(network)):
                raise InputError(f"{network!r} is not a network in its shortest form")


def is_network(destination: str) -> bool:
    return "/" in destination


def blocks_file(folder: Path) -> JsonFile[SavedBlocks]:
    without = "The networks and domains that operators blocked are open again"
    return JsonFile(folder / "blocks.json", SavedBlocks, without, copied=True)


class DestinationBlocks:
    """The blocks in force, as restored from the state folder. `tell` hears each change."""

    def __init__(
        self, folder: Path, problems: Problems, tell: Callable[[str, DestinationBlock | None], None]
    ) -> None:
        self.in_force: dict[str, DestinationBlock] = {}
        self._folder, self._problems, self._tell = folder, problems, tell
        self._file, self._lock = blocks_file(folder), asyncio.Lock()
        saved, now = self._file.repair(problems), time.monotonic()
        if saved:
            then = now - saved.at.seconds_since()
            for destination, left, reason in saved.blocks[:MAX_BLOCKS]:
                self.set(destination, DestinationBlock(then + left, reason))
        self._is_saved, self._saved_at = not saved or len(saved.blocks) == len(self.in_force), now

    def set(self, destination: str, block: DestinationBlock | None) -> None:
        """Sets or lifts a block. Raises InputError if there is no room."""
        if not block or block.ends <= time.monotonic():
            block = None
            self.in_force.pop(destination, None)
        elif len(self.in_force) >= MAX_BLOCKS and destination not in self.in_force:
            raise InputError(
                f"a node holds {MAX_BLOCKS:,} blocks of networks and domains at most; "
                "put more into a file under the setting `blocklists`"
            )
        self._tell(destination, block)
        if block:
            self.in_force[destination] = block
        self._is_saved = False

    async def save_order(self) -> None:
        """Saves at once. Raises InputError if that fails."""
        if not await self.save():
            raise unsaved_order(self._folder)

    async def keep(self) -> None:
        """Ends the blocks whose time is up, and keeps the file up to date."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            now = time.monotonic()
            for destination in [key for key, each in self.in_force.items() if each.ends <= now]:
                self.set(destination, None)
            if not self._is_saved or now > self._saved_at + REFRESH_SECONDS:
                await asyncio.shield(self.save())

    async def save(self) -> bool:
        async with self._lock:
            now = self._saved_at = time.monotonic()
            if self._is_saved and not self.in_force:
                return True
            blocks = [SavedBlock(key, e.ends - now, e.reason) for key, e in self.in_force.items()]
            content = SavedBlocks(at=BootMoment.now(), blocks=blocks)
            self._is_saved, problem = True, None
            try:
                await asyncio.to_thread(self._file.write, content, self._problems)
            except OSError as error:
                cause = why_unwritable(self._folder) or error.strerror
                self._is_saved = False
                problem = (
                    f"cannot save the blocked networks and domains to {self._folder}: {cause}. "
                    "The agent guards on and keeps trying, and a restart would lose what is new"
                )
            self._problems.report("saving blocks", problem)
            return not problem
