"""Claims from the alerts in a followed EVE log."""

import time
from dataclasses import dataclass

from fogward_agent.sources.source import Source
from fogward_core.errors import InputError
from fogward_core.formats.text.suricata import event_type
from fogward_core.formats.text.suricata_alerts import read_alert
from fogward_core.labels.untrusted import Claims


@dataclass(frozen=True, slots=True)
class Alerts:
    claims: Claims
    alone: bool  # the log's flows are not wanted, so nothing else looks at its lines

    def take(self, lines: list[str], intake: Source) -> dict[int, str]:
        """Why each unusable line was left out, by its index."""
        damaged = {}
        for index, line in enumerate(lines):
            kind = event_type(line)
            if kind == "alert":
                try:
                    self._take_alert(line, intake)
                except InputError as error:
                    damaged[index] = str(error)
            elif self.alone and kind is None and line.strip():
                damaged[index] = "not an event of a Suricata EVE log"
        return damaged

    def _take_alert(self, line: str, intake: Source) -> None:
        if claim := read_alert(line):
            self.claims.add(claim, time.monotonic())
        if self.alone:
            intake.count_read(1)
