"""What a node tells its operator without sanctioning anyone."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Notice:
    """An alert about one host, or news that many devices have changed their behaviour."""

    kind: Literal["alert", "drift"]
    host: str | None  # a drift is about many
    at: float  # Unix seconds, by the traffic's clock
    reason: str
    mac: str | None = None

    def as_json(self) -> dict[str, str | float | None]:
        return {
            "event": self.kind,
            "host": self.host,
            "mac": self.mac,
            "at": self.at,
            "reason": self.reason,
        }
