"""The connections that a finding rests on, drawn so that what is odd about them shows."""

from ipaddress import ip_address
from itertools import pairwise
from statistics import median, quantiles
from typing import Literal, NamedTuple

from fogward_agent.control import Answer
from fogward_console.charts.time_axis import ChartAxis
from fogward_console.wording import service
from fogward_core.base.kinds import Kind
from fogward_core.base.text import byte_size, counted, duration

Shape = Literal["rhythm", "spread", "lengths", "sizes"]

MIN_GAPS_FOR_A_PACE = 4
_SHAPES: dict[str, Shape] = {
    Kind.SCAN: "spread",
    Kind.SPAM: "spread",
    Kind.LONG_CONNECTION: "lengths",
    Kind.UPLOAD: "sizes",
}
_LEGENDS: dict[Shape, str] = {
    "rhythm": "Each stroke is one connection.",
    "spread": "Each dot is one connection.",
    "lengths": "Each line is one connection, from its start to its end.",
    "sizes": "Each stroke is one connection, and its height is what it sent.",
}
_PADDING = 0.02  # of the time, at each end


class CallMark(NamedTuple):
    """One connection, as a line from one point to another. `y` counts from the top."""

    x1: float
    y1: float
    x2: float
    y2: float
    call: Answer


class EvidenceChart:
    """The marks and the caption of one FindingEvidence of control.proto, which has calls."""

    def __init__(self, evidence: Answer) -> None:
        self.shape = _SHAPES.get(evidence["kind"], "rhythm")
        self.legend = _LEGENDS[self.shape]
        self._calls = calls = evidence["calls"]
        self._total = evidence["total_calls"]
        self._first, self._last = calls[0]["at"], max(map(self._end_of, calls))
        padding = max(_PADDING * (self._last - self._first), 0.5)
        self.axis = ChartAxis(self._first - padding, self._last + padding)
        self._targets = {each: rank for rank, each in enumerate(sorted(set(map(_target, calls))))}
        self._most_sent = max(each["sent"] for each in calls)
        self.marks = [self._mark(number, call) for number, call in enumerate(calls)]
        self.answered = sum(each["answered"] for each in calls)
        self.unanswered = len(calls) - self.answered

    @property
    def caption(self) -> str:
        shown = counted(len(self._calls), "connection")
        if self._total > len(self._calls):
            shown = f"{len(self._calls):,} of {self._total:,} connections"
        if self._last - self._first >= 1:
            shown += f" in {duration(self._last - self._first)}"
        return ", ".join(filter(None, (shown, self._measure())))

    @property
    def extremes(self) -> list[str]:
        """The targets at the top and the bottom of a spread."""
        ends = max(self._calls, key=_target), min(self._calls, key=_target)
        return [f"{each['address']}, {service(each['protocol'], each['port'])}" for each in ends]

    def _measure(self) -> str | None:
        calls = self._calls
        match self.shape:
            case "spread":
                hosts, ports = ({each[key] for each in calls} for key in ("address", "port"))
                return f"to {counted(len(hosts), 'host')} on {counted(len(ports), 'port')}"
            case "lengths":
                return f"open for up to {duration(max(each['seconds'] for each in calls))}"
            case "sizes":
                return f"sending {byte_size(sum(each['sent'] for each in calls))}"
            case "rhythm":
                return _pace([after["at"] - before["at"] for before, after in pairwise(calls)])

    def _end_of(self, call: Answer) -> float:
        return float(call["at"] + call["seconds"] * (self.shape == "lengths"))

    def _mark(self, number: int, call: Answer) -> CallMark:
        x = self.axis.x(call["at"])
        match self.shape:
            case "spread":
                y = _level(self._targets[_target(call)], len(self._targets))
                return CallMark(x, y, x, y, call)
            case "lengths":
                y = _level(number, len(self._calls))
                return CallMark(x, y, self.axis.x(self._end_of(call)), y, call)
            case "sizes":
                top = round(95 - 90 * call["sent"] / max(self._most_sent, 1), 1)
                return CallMark(x, top, x, 98, call)
            case "rhythm":
                return CallMark(x, 15, x, 98, call)


def _target(call: Answer) -> tuple[bytes, int]:
    return ip_address(call["address"]).packed, call["port"]


def _level(rank: int, count: int) -> float:
    return round(95 - 90 * (rank + 0.5) / count, 1)


def _pace(gaps: list[float]) -> str | None:
    """
    >>> _pace([240, 241, 239, 240, 900]), _pace([0.1] * 5), _pace([10, 20, 40, 80, 160])
    ('one every 4 min', 'about 10 a second', 'mostly 20 s to 80 s apart')
    """
    if len(gaps) < MIN_GAPS_FOR_A_PACE or not sum(gaps):
        return None
    if (usual := median(gaps)) < 1:
        rate = len(gaps) / sum(gaps)
        return f"about {rate:,.0f} a second" if rate >= 1 else "in bursts"
    low, _, high = quantiles(gaps, method="inclusive")
    if high - low <= usual / 10:
        return f"one every {duration(usual)}"
    return f"mostly {duration(low)} to {duration(high)} apart"
