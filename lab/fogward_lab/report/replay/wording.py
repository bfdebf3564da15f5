"""The report's sentences and figures."""

from collections import Counter
from datetime import UTC, datetime

from fogward_agent.replay.decisions import RESPONSES, Response
from fogward_core.base.text import counted
from fogward_lab.report.replay.summary import ReplaySummary

NAMES = {
    "drift": "drift notice",
    "note": "note",
    "alert": "alert",
    "rate_limit": "rate limit",
    "block": "block",
}
SIDES = {True: "local device", False: "outside host"}


def utc_time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    for unit, name in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{round(seconds / unit, 1):,g} {name}"
    return f"{seconds:.0f} s"


def decision_counts(counts: Counter[Response]) -> list[tuple[Response, str]]:
    return [
        (response, counted(counts[response], NAMES[response]))
        for response in RESPONSES[::-1]
        if counts[response]
    ]


def host_count(summary: ReplaySummary, local: bool) -> str:
    """How many hosts of one side opened a flow."""
    inexact = any(side == local for side, _ in summary.forgotten)
    return "over " * inexact + counted(len(summary.hosts(local)), SIDES[local])


def at_least(summary: ReplaySummary, local: bool) -> str:
    """Goes before a count of accused hosts, some of which may have been forgotten."""
    return "at least " * ((local, True) in summary.forgotten)


def headline(summary: ReplaySummary) -> tuple[str, str]:
    """A sentence about the site's own devices, and one about the rest of the world."""
    if not (summary.replay.flows or summary.by_address):
        return "These files hold no flow, so they say nothing about enforcing.", ""
    if summary.hosts(True):
        inside = f"Of {host_count(summary, True)}, Fogward would have {_actions(summary, True)}."
    else:
        inside = "No flow came from a local device."
    if not summary.hosts(False):
        return inside, "No outside host opened a flow."
    return inside, f"Of {host_count(summary, False)}, it would have {_actions(summary, False)}."


def _actions(summary: ReplaySummary, local: bool) -> str:
    most_severe = Counter(
        max(h.counts, key=RESPONSES.index) for h in summary.hosts(local) if h.counts
    )
    about = at_least(summary, local)
    verbs: dict[Response, str] = {
        "block": "blocked",
        "rate_limit": "rate-limited",
        "alert": "raised an alert about",
    }
    actions = [
        f"{verb} {about}{most_severe[response]:,}"
        for response, verb in verbs.items()
        if most_severe[response]
    ]
    if not most_severe["block"] and not most_severe["rate_limit"]:
        actions.insert(0, "sanctioned none")
    return " and ".join([", ".join(actions[:-1]), actions[-1]] if len(actions) > 1 else actions)
