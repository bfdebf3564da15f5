"""Keeps the mode: the setting `mode`, unless an operator has overridden it by command.

The override holds until the setting next changes. It has a file of its own, so that `fogward panic`
can write it while the agent is dead or hung.
"""

import logging
import math
import os
import time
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
from fogward_core.errors import InputError

Mode = Literal["observe", "enforce"]

_NAME = "mode.json"
_WITHOUT = "A mode that a command chose is lost, so check `fogward mode`"

log = logging.getLogger(__name__)

CHECK_SECONDS = 2.0


class SavedMode(VersionedJson, kw_only=True):
    """The content of mode.json: an operator's override, and the setting that it overrides."""

    setting: Mode | None  # as of the agent's last start
    override: Mode | None


class ModeFile:
    """The file mode.json. A mode that the disk refuses goes to the runtime folder, and wins."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.on_disk = JsonFile(folder / _NAME, SavedMode, _WITHOUT, copied=True)

    def read(self) -> SavedMode | None:
        return self.until_reboot() or self.on_disk.read()

    def until_reboot(self) -> SavedMode | None:
        folder = find_runtime_folder(self._folder)
        return _in(folder).read() if folder else None

    def write(self, modes: SavedMode, problems: Problems) -> None:
        """Saves the mode. Raises OSError unless it reached the disk."""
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
        """Saves an override, for a process that does not know the agent's setting."""
        known = self.read()
        self.write(SavedMode(setting=known.setting if known else None, override=mode), Problems())


def overriding_mode(folder: Path) -> Mode | None:
    """Returns the mode that an operator chose by command, if any."""
    known = ModeFile(folder).read()
    return known.override if known else None


def _in(runtime_folder: Path) -> JsonFile[SavedMode]:
    return JsonFile(runtime_folder / _NAME, SavedMode, _WITHOUT)


class ModeSwitch:
    """A running agent's mode, kept in step with the file in both directions."""

    def __init__(self, folder: Path, setting: Mode, problems: Problems | None = None) -> None:
        self._file, self._setting = ModeFile(folder), setting
        self._problems = problems or Problems()
        self._seen = known = self._file.read()
        self._override = known.override if known and known.setting in (None, setting) else None
        self._check_due = -math.inf
        if (mode := self.read()) != setting:
            log.warning("the mode is %s, as an operator chose; the setting is %s", mode, setting)

    def read(self) -> Mode:
        """Returns the mode. It reads the file, which `fogward panic` may have written."""
        # Decided before the file is read, or a panic written in between would be overwritten.
        needs_saving = self._needs_saving()
        if (found := self._file.read()) != self._seen:
            self._seen = found
            self._override = (found and found.override) or self._override
        if needs_saving:
            self._save()
        return self._override or self._setting

    def override(self, mode: Mode) -> None:
        """Overrides the mode. If that cannot be saved it still holds, and InputError is raised."""
        self._override = mode
        if problem := self._save():
            raise InputError(problem)

    def _needs_saving(self) -> bool:
        """Whether a file is damaged, or the disk has not taken the last choice."""
        if (now := time.monotonic()) < self._check_due:
            return False
        self._check_due = now + CHECK_SECONDS
        return bool(self._file.until_reboot()) or not self._file.on_disk.holds(self._modes())

    def _save(self) -> str | None:
        problem = None
        try:
            # With no choice to keep or to end, nothing has to go to the runtime folder.
            file = self._file if self._override or self._seen else self._file.on_disk
            file.write(self._modes(), self._problems)
        except OSError as error:
            if self._override and self._file.on_disk.read() != self._modes():
                end = "reboot" if self._file.until_reboot() == self._modes() else "restart"
                problem = (
                    f"the mode is {self._override} only until a {end}, "
                    f"as it cannot be saved: {error.strerror}"
                )
            self._seen = self._file.read()
        else:
            self._seen = self._modes()
        self._problems.report("mode", problem)
        return problem

    def _modes(self) -> SavedMode:
        return SavedMode(setting=self._setting, override=self._override)
