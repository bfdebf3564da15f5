"""The last good copy of a list, in the state folder."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fogward_agent.blocklists.blocklist import Blocklist
from fogward_agent.runtime.problems import Problems
from fogward_agent.store.tensor_file import TensorFile

CACHE_FILES = f"blocklist-{'[0-9a-f]' * 16}.safetensors"


class ListCache:
    """One list's file, whose date says when the list was last found current. Its methods block."""

    def __init__(self, folder: Path, name: str, problems: Problems) -> None:
        self.path = cache_path(folder, name)
        self._file = TensorFile(folder, name, "blocklist", problems)

    def read(self) -> tuple[Blocklist, float] | None:
        """The copy, and its age in seconds."""
        found: list[Blocklist] = []
        without = "The list is read anew from its source"
        if not self._file.restore(lambda saved: found.append(Blocklist.of_tensors(saved)), without):
            return None
        return found[0], max(time.time() - self.path.stat().st_mtime, 0)

    def write(self, blocklist: Blocklist) -> None:
        self._file.write_if_changed(blocklist.tensors())

    def mark_current(self) -> None:
        with suppress(OSError):
            os.utime(self.path)


def remove_other_caches(folder: Path, kept: Iterable[ListCache]) -> None:
    with suppress(OSError):
        for path in set(folder.glob(CACHE_FILES)) - {each.path for each in kept}:
            path.unlink()


def cache_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"
