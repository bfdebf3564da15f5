"""The mode that an operator chose by command. It holds until the setting `mode` next changes.

It has a file of its own, so that `fogward panic` can write it with the agent dead or hung.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.json_file import JsonFile, VersionedJson
from fogward_agent.store.runtime_folder import (
    find_runtime_folder,
    make_runtime_folder,
    remove_runtime_folder,
)

Mode = Literal["observe", "enforce"]

_NAME = "mode.json"
_WITHOUT = "A mode that a command chose is lost, so check `fogward mode`"


class SavedMode(VersionedJson):
    setting: Mode | None  # as of the agent's last start
    override: Mode | None


class ModeFile:
    """What the disk does not take goes to the runtime folder, which then has the last word."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.on_disk = JsonFile(folder / _NAME, SavedMode, _WITHOUT, copied=True)

    def read(self) -> SavedMode | None:
        return self.until_reboot() or self.on_disk.read()

    def until_reboot(self) -> SavedMode | None:
        folder = find_runtime_folder(self._folder)
        return _in(folder).read() if folder else None

    def write(self, modes: SavedMode, problems: Problems) -> None:
        """Raises OSError unless it is on the disk."""
        try:
            self.on_disk.write(modes, problems)
        except OSError:
            # With neither folder there is no agent, and the path is a mistake.
            if os.path.isdir(self._folder) or find_runtime_folder(self._folder):  # noqa: PTH112
                with suppress(OSError):
                    if self.read() != modes:
                        _in(make_runtime_folder(self._folder)).write(modes, problems)
            raise
        if folder := find_runtime_folder(self._folder):
            (folder / _NAME).unlink(missing_ok=True)
            remove_runtime_folder(self._folder)

    def write_override(self, mode: Mode) -> None:
        """For a process that does not know the agent's setting."""
        known = self.read()
        self.write(SavedMode(setting=known.setting if known else None, override=mode), Problems())


def overriding_mode(folder: Path) -> Mode | None:
    known = ModeFile(folder).read()
    return known.override if known else None


def _in(runtime_folder: Path) -> JsonFile[SavedMode]:
    return JsonFile(runtime_folder / _NAME, SavedMode, _WITHOUT)
