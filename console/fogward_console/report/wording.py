"""The report's sentences and figures."""

from collections import Counter

from fogward_agent.replay.decisions import RESPONSES, Response
from fogward_console.report.summary import ReplaySummary
from fogward_core.base.text import counted

NAMES = {
    "drift": "drift notice",
    "note": "note",
    "alert": "alert",
    "rate_limit": "rate limit",
    "block": "block",
}
TONES = {"note": "faint", "alert": "warn", "rate_limit": "bad", "block": "bad"}  # of a badge
SIDES = {True: "local device", False: "outside host"}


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


def tone(summary: ReplaySummary) -> str:
    """The headline's class in the style sheet. The internet's scanners are no news."""
    counts = summary.counts[True]
    if counts["alert"] or counts["rate_limit"] or counts["block"]:
        return "bad"
    return "good" if summary.hosts(True) else "warn"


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
