"""Tells the user which lines of their files were left out, without flooding the terminal."""

import sys
from typing import TYPE_CHECKING

from fogward_core.errors import InputError

if TYPE_CHECKING:
    from fogward_core.formats.files import Skipped

MAX_SHOWN = 20


class SkipReport:
    """Counts the skipped lines or records of flow files, and prints the first few."""

    def __init__(self) -> None:
        self.count = 0
        self._unit = "line"

    def __call__(self, skipped: "Skipped") -> None:
        self.count += 1
        if skipped.unit != "line":
            self._unit = skipped.unit
        # However many lines came before it, the loss of the rest of a file is never left unsaid.
        if self.count <= MAX_SHOWN or skipped.ends_file:
            print(skipped, file=sys.stderr)

    def finish(self, flows_read: int) -> None:
        """Prints the count, and raises InputError if something was skipped and nothing was read."""
        if self.count:
            units = self._unit if self.count == 1 else f"{self._unit}s"
            shown = f"; the first {MAX_SHOWN} are shown" if self.count > MAX_SHOWN else ""
            print(f"skipped {self.count:,} {units}{shown}", file=sys.stderr)
            if not flows_read:
                raise InputError(f"no {self._unit} could be read as a flow")
