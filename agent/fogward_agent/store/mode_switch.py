"""Whether the agent enforces: its setting, unless an operator has overridden that."""

import logging
import math
import time
from pathlib import Path

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.mode import Mode, ModeFile, SavedMode
from fogward_core.errors import InputError

log = logging.getLogger(__name__)

CHECK_SECONDS = 2.0


class ModeSwitch:
    def __init__(self, folder: Path, setting: Mode, problems: Problems | None = None) -> None:
        self._file, self._setting = ModeFile(folder), setting
        self._problems = problems or Problems()
        self._seen = known = self._file.read()
        self._override = known.override if known and known.setting in (None, setting) else None
        self._check_due = -math.inf
        if (mode := self.read()) != setting:
            log.warning("the mode is %s, as an operator chose; the setting is %s", mode, setting)

    def read(self) -> Mode:
        """Looks at the file, which `fogward panic` may have written while the agent hung."""
        # Decided before that look, or a panic that came just after it would be saved over.
        needs_saving = self._needs_saving()
        if (found := self._file.read()) != self._seen:
            self._seen = found
            self._override = (found and found.override) or self._override
        if needs_saving:
            self._save()
        return self._override or self._setting

    def turn(self, mode: Mode) -> None:
        """Takes effect even if it cannot be saved."""
        self._override = mode
        if problem := self._save():
            raise InputError(problem)

    def _needs_saving(self) -> bool:
        """As when a file is damaged, or the disk has not taken the last choice."""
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
