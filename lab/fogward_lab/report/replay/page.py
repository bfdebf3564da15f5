"""Fills the page's template. Every value is escaped, and the page may load and run nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fogward_agent.notify.expect_command import expect_commands
from fogward_core.base.addresses import format_address
from fogward_core.base.text import with_name
from fogward_core.devices.hosts import identify
from fogward_lab.report.replay import wording
from fogward_lab.report.replay.lanes import HEIGHT, WIDTH, LaneRenderer
from fogward_lab.report.replay.summary import DecisionSpan, HostSummary, ReplaySummary
from fogward_lab.report.templating import templates_of

MAX_ACCUSED = {True: 100, False: 50}  # shown, of local devices and of outside hosts
MAX_NOTED, MAX_CLEAN = 50, 200
MAX_PROFILES, MAX_DESTINATIONS = 200, 40


@dataclass(frozen=True, slots=True)
class ReplayInputs:
    """The replay's files and options, as the operator gave them."""

    files: Sequence[Path]
    protected: Sequence[str]
    prior: str
    model: Path | None = None


def render(summary: ReplaySummary, inputs: ReplayInputs) -> str:
    replay = summary.replay
    accused = {side: [each for each in summary.hosts(side) if each.counts] for side in MAX_ACCUSED}
    clean = [each for each in summary.hosts(True) if not each.counts]
    every_lane = summary.lanes(True) + summary.lanes(False)

    def name(entry: HostSummary) -> str:
        host = identify(format_address(entry.address), replay.site).host
        return with_name(host, replay.inventory.name_of(host))

    def exemption(entry: HostSummary) -> str | None:
        return replay.responder.exemptions.why(identify(format_address(entry.address), replay.site))

    templates = templates_of(__package__, "base.css")
    templates.globals.update(
        words=wording,
        name=name,
        expect_commands=expect_commands,
        exemption=exemption,
        box=f"0 0 {WIDTH} {HEIGHT}",
        lanes=LaneRenderer(summary.timeline, every_lane) if replay.flows else None,
    )
    templates.filters["percent"] = lambda share: f"{100 * share:.2f}%"
    return templates.get_template("page.html").render(
        summary=summary,
        replay=replay,
        policy=replay.responder.policy,
        inputs=inputs,
        accused=accused,
        max_accused=MAX_ACCUSED,
        noted=[each for side in MAX_ACCUSED for each in summary.hosts(side) if each.notes],
        max_noted=MAX_NOTED,
        profiles=sorted((each.as_json() for each in replay.devices()), key=_is_idle),
        max_profiles=MAX_PROFILES,
        max_destinations=MAX_DESTINATIONS,
        clean=clean,
        max_clean=MAX_CLEAN,
        drift_marks=[DecisionSpan("drift", each.at, each.at) for each in summary.drifts],
    )


def _is_idle(device: dict[str, Any]) -> bool:
    return not device["destinations"]
