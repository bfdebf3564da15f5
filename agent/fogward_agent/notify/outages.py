"""Decides when to say that the agent cannot guard, and when that it can again."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from fogward_agent.notify.news import News, Priority, UnixTime, storable

# For how long a part must work before that is told. It grows with each relapse.
MIN_RECOVERY_SECONDS, RECOVERY_GROWTH, MAX_RECOVERY_SECONDS = 15.0, 4, 3600.0
RELAPSE_SECONDS = 86_400.0  # after an outage's end, within which another counts as a relapse
AGENT, FIREWALL = "agent", "firewall"  # parts; the first stands for the whole process
LOCKS = "names for locks"  # the problem under which locks only report, even in enforce mode
LISTS = "the table of listed destinations"  # the problem under which listed calls may pass


class Fault(NamedTuple):
    """Why a part that guards does not work now."""

    text: str
    grace_seconds: float  # for which it may fail before the operator is told


class Outage(Struct, kw_only=True):
    """The latest outage of one part that the operator was told of."""

    reason: str
    began: UnixTime
    ended: UnixTime | None = None
    recovery_seconds: float = MIN_RECOVERY_SECONDS

    def __post_init__(self) -> None:
        self.reason = storable(self.reason)


class OutageTracker:
    """Turns the faults of each moment into news of outages and recoveries.

    Bad news is never held back beyond a fault's grace, and good news is held back longer at each
    relapse. So a part that flaps, or an agent that restarts in a loop, is one long outage, and the
    last message never says that all is well when it is not. `now` is monotonic, and `date` is not.
    """

    def __init__(self, outages: dict[str, Outage]) -> None:
        self.outages = outages
        self._failing_since: dict[str, float] = {}
        self._working_since: dict[str, float] = {}

    def observe(self, faults: Mapping[str, Fault], now: float, date: float) -> list[News]:
        self._failing_since = {part: self._failing_since.get(part, now) for part in faults}
        self._working_since = {
            part: self._working_since.get(part, now)
            for part, outage in self.outages.items()
            if outage.ended is None and part not in faults
        }
        news = []
        for part, since in self._failing_since.items():
            if now - since >= faults[part].grace_seconds:
                news += self.begin(part, faults[part].text, date - (now - since))
        for part, since in self._working_since.items():
            if now - since >= (outage := self.outages[part]).recovery_seconds:
                outage.ended = date - (now - since)
                seconds = max(outage.ended - outage.began, 0)
                news.append(_news(part, "recovery", outage.reason, outage.ended, seconds))
        return news

    def begin(self, part: str, reason: str, date: float) -> list[News]:
        """Opens an outage, which is news unless the part has one open."""
        last, outage = self._recent(part, date), Outage(reason=reason, began=date)
        if last and last.ended is None:
            return []
        if last:
            grown = RECOVERY_GROWTH * last.recovery_seconds
            outage.recovery_seconds = min(grown, MAX_RECOVERY_SECONDS)
        self.outages[part] = outage
        return [_news(part, "outage", outage.reason, date)]

    def restarted(self, date: float) -> list[News]:
        """Call at a start that follows no orderly stop. Only a relapse counts as an outage."""
        if self._recent(AGENT, date):
            return self.begin(AGENT, "the agent keeps stopping unexpectedly", date)
        reason = "the agent was killed or crashed, or the gateway lost power"
        self.outages[AGENT] = Outage(reason=reason, began=date, ended=date)
        return [_news(AGENT, "restart", reason, date)]

    def _recent(self, part: str, date: float) -> Outage | None:
        last = self.outages.get(part)
        is_past = last and last.ended is not None and date > last.ended + RELAPSE_SECONDS
        return None if is_past else last


def _news(part: str, kind: str, reason: str, date: float, seconds: float = 0) -> News:
    return News(
        priority=Priority.AGENT, time=date, subject=part, kind=kind, reason=reason, seconds=seconds
    )
