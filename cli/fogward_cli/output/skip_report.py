"""Tells the user which lines of their files were left out, without flooding the terminal."""

import sys
from typing import TYPE_CHECKING

from fogward_core.errors import InputError

if TYPE_CHECKING:
    from fogward_core.formats.files import NoFlows, Skipped

MAX_SHOWN = 20


class SkipReport:
    """Counts the skipped lines or records of flow files, and prints the first few."""

    def __init__(self) -> None:
        self.count = 0
        self._unit = "line"
        self._name_logs: list[NoFlows] = []

    def __call__(self, skipped: "Skipped") -> None:
        self.count += 1
        if skipped.unit != "line":
            self._unit = skipped.unit
        # However many lines came before it, the loss of the rest of a file is never left unsaid.
        if self.count <= MAX_SHOWN or skipped.ends_file:
            print(skipped, file=sys.stderr)

    def no_flows(self, file: "NoFlows") -> None:
        """Names a file that gave no flow. A log of names is named only if no other had one."""
        if file.is_name_log:
            self._name_logs.append(file)
        else:
            print(file, file=sys.stderr)

    def finish(self, flows_read: int, has_names: bool = False) -> None:
        """Prints the count, and raises InputError if there was nothing to work on."""
        if self.count:
            units = self._unit if self.count == 1 else f"{self._unit}s"
            shown = f"; the first {MAX_SHOWN} are shown" if self.count > MAX_SHOWN else ""
            print(f"skipped {self.count:,} {units}{shown}", file=sys.stderr)
        if flows_read:
            return
        for file in self._name_logs[:MAX_SHOWN]:
            print(file, file=sys.stderr)
        if self.count:
            raise InputError(f"no {self._unit} could be read as a flow")
        if not has_names:
            raise InputError("the input holds no flow")
