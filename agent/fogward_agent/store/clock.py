"""The clock of state.db. It follows the kernel's uptime, and stands still across a reboot.

No date is involved, so a wrong one cannot end a sanction.
"""

import sqlite3
import time
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class SavedClock:
    """`now` is monotonic seconds."""

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._boot = _boot_id()
        query = "SELECT seconds, boot, uptime FROM clock"
        seconds, boot, uptime = connection.execute(query).fetchone()
        since_saved = max(_uptime() - uptime, 0) if boot and boot == self._boot else 0
        self.at_start: float = seconds + since_saved
        self._offset: float = self.at_start - now

    def read(self, now: float) -> float:
        return now + self._offset

    def save(self, connection: sqlite3.Connection, now: float) -> None:
        row = self.read(now), self._boot, _uptime()
        connection.execute("UPDATE clock SET seconds = ?, boot = ?, uptime = ?", row)


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _boot_id() -> str | None:
    try:
        return _BOOT_ID.read_text().strip()
    except OSError:  # systemd's ProcSubset=pid hides it; then every restart counts as a reboot
        return None
