"""Writes dates and times in the reader's time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from fogward_core.base.text import duration

_MAX_DATE = 2**37  # Unix seconds; a damaged capture can hold any date, and `datetime` cannot


def zone_named(name: str) -> tzinfo | None:
    """The zone of a name such as "Europe/Berlin". None stands for this machine's."""
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        return None


@dataclass(frozen=True, slots=True)
class LocalClock:
    """The present and a time zone. A replay is not live: `now` is its end, and not today.

    >>> clock = LocalClock(1_700_000_000, ZoneInfo("Europe/Berlin"))
    >>> [clock.moment(clock.now - each) for each in (60, 86_400, 400 * 86_400)]
    ['23:12', '13 Nov, 23:13', '11 Oct 2022, 00:13']
    """

    now: float
    zone: tzinfo | None
    is_live: bool = True

    def local(self, at: float) -> datetime:
        return datetime.fromtimestamp(min(max(at, 0), _MAX_DATE), UTC).astimezone(self.zone)

    @property
    def zone_name(self) -> str:
        return str(self.zone or self.local(self.now).tzname())

    def full(self, at: float) -> str:
        return f"{self.local(at):%Y-%m-%d %H:%M:%S %Z}"

    def time(self, at: float) -> str:
        return f"{self.local(at):%H:%M}"

    def date(self, at: float) -> str:
        then = self.local(at)
        return f"{then.day} {then:%b}" + f" {then.year}" * (then.year != self.local(self.now).year)

    def day(self, at: float) -> str:
        """A heading, such as "Yesterday, 13 Nov"."""
        then = self.local(at)
        names = {timedelta(0): "Today", timedelta(1): "Yesterday"} if self.is_live else {}
        name = names.get(self.local(self.now).date() - then.date(), f"{then:%A}")
        return f"{name}, {self.date(at)}"

    def moment(self, at: float) -> str:
        """The time, with as much of the date as differs from today's."""
        is_today = self.is_live and self.local(at).date() == self.local(self.now).date()
        return self.time(at) if is_today else f"{self.date(at)}, {self.time(at)}"

    def ago(self, at: float) -> str:
        if not self.is_live:
            return self.moment(at)
        age = self.now - at
        if age < 120:
            return "just now"
        return f"{duration(age, whole=True)} ago" if age < 7 * 86_400 else self.date(at)
