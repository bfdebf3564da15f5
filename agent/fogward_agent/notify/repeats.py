"""Tells of a sanction that keeps coming back ever more rarely."""

from dataclasses import dataclass

from fogward_agent.notify.events import EventJson
from fogward_agent.notify.news import UnixTime
from fogward_core.base.kinds import Kind

DEVICE_QUIET_SECONDS = 3600.0
OUTSIDE_QUIET_SECONDS = 86_400.0  # the internet tries every address all day
QUIET_GROWTH, MAX_QUIET_SECONDS = 4, 7 * 86_400.0
FORGOTTEN_SECONDS = 2 * 86_400.0  # without a sanction; the longest lasts a day by default
MAX_REMEMBERED = 500  # beyond which only the rate limit holds the messages back


@dataclass(slots=True)
class ToldSanction:
    """The last sanction of one device and kind that the operator was told of."""

    told: UnixTime
    seen: UnixTime  # the latest, told or not
    quiet_seconds: float
    severity: int
    untold: int = 0


class RepeatFilter:
    """Decides which sanctions are news.

    The first of a device and kind is, and so is a harsher one. After that, one gets through as a
    reminder after an hour, then after four, and so on up to a week. All outside hosts count as one
    device. Times are dates, as they outlast restarts; a step of the clock costs one more message.
    """

    def __init__(self, remembered: dict[str, ToldSanction]) -> None:
        self.remembered = remembered  # the least recently seen first

    def admit(self, event: EventJson, is_local: bool) -> int | None:
        """Returns None if the sanction is no news, and else how many went untold before it."""
        key = f"{event['mac'] or event['host'] if is_local else 'outside'} {event['kind']}"
        now, severity = event["time"], _severity(event) if is_local else 0
        quiet = DEVICE_QUIET_SECONDS if is_local else OUTSIDE_QUIET_SECONDS
        last = self.remembered.pop(key, None)
        if last and last.told <= now < last.seen + FORGOTTEN_SECONDS:
            quiet = last.quiet_seconds
            if severity <= last.severity:
                if now < last.told + quiet:
                    last.seen, last.untold = now, last.untold + 1
                    self.remembered[key] = last
                    return None
                quiet, severity = min(QUIET_GROWTH * quiet, MAX_QUIET_SECONDS), last.severity
        if len(self.remembered) >= MAX_REMEMBERED:
            del self.remembered[next(iter(self.remembered))]
        told = ToldSanction(told=now, seen=now, quiet_seconds=quiet, severity=severity)
        self.remembered[key] = told
        return last.untold if last else 0

    def forget(self, device: str) -> bool:
        """Makes the device's next sanction news again. Returns whether it would not have been."""
        forgotten = [self.remembered.pop(f"{device} {kind}", None) for kind in Kind]
        return any(forgotten)


def _severity(event: EventJson) -> int:
    """A rate limit, a narrow block or a whole one; and above them all, the same enforced."""
    extent = 0 if event["action"] != "block" else 1 if event["stops"] else 2
    return extent + (3 if event["mode"] == "enforce" else 0)
