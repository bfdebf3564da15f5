"""Fills the report's template. Every value is escaped, and the page may load and run nothing."""

from datetime import UTC
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from fogward_agent.control.evidence import evidence_message
from fogward_agent.control.replies import as_answer
from fogward_agent.notify.expect_command import expect_commands
from fogward_agent.replay.inputs import ReplayInputs
from fogward_agent.replay.node import ReplayNode
from fogward_console.charts.evidence import EvidenceChart
from fogward_console.local_clock import LocalClock
from fogward_console.report import wording
from fogward_console.report.lanes import HEIGHT, WIDTH, LaneRenderer
from fogward_console.report.summary import DecisionSpan, HostSummary, ReplaySummary
from fogward_console.templating import TEMPLATES
from fogward_core.base.addresses import format_address
from fogward_core.base.vendors import vendor_of
from fogward_core.devices.hosts import identify
from fogward_core.response.samples import FindingEvidence
from fogward_lab.report.templating import report_values

MAX_ACCUSED = {True: 100, False: 50}  # shown, of local devices and of outside hosts
MAX_NOTED, MAX_CLEAN = 50, 200
MAX_PROFILES, MAX_DESTINATIONS = 200, 40
MAX_MARKS = 5000  # connections drawn as evidence, at about 170 bytes each

_PACKAGE = "fogward_console"


class ChartBudget:
    """Lays out evidence as the page asks for it, the gravest first, until the page has enough."""

    def __init__(self) -> None:
        self.is_used_up = False
        self._marks = 0

    def chart(self, evidence: FindingEvidence | None) -> EvidenceChart | None:
        if not evidence or not len(evidence.calls):
            return None
        self._marks += len(evidence.calls) + 10  # for its axis and its caption
        self.is_used_up = self._marks > MAX_MARKS
        return None if self.is_used_up else EvidenceChart(as_answer(evidence_message(evidence)))


def render(summary: ReplaySummary, inputs: ReplayInputs) -> str:
    replay = summary.replay
    accused = {side: [each for each in summary.hosts(side) if each.counts] for side in MAX_ACCUSED}
    every_lane = summary.lanes(True) + summary.lanes(False)
    return TEMPLATES.get_template("report/page.html").render(
        report_values(_PACKAGE, "static/console.css", "templates/report/report.css"),
        logo=Markup((files(_PACKAGE) / "static/icon.svg").read_text("utf-8")),
        clock=LocalClock(summary.last, UTC, is_live=False),
        words=wording,
        describe=lambda host: _describe(host, replay),
        expect_commands=expect_commands,
        budget=ChartBudget(),
        box=f"0 0 {WIDTH} {HEIGHT}",
        lanes=LaneRenderer(summary.timeline, every_lane) if replay.flows else None,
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
        clean=[each for each in summary.hosts(True) if not each.counts],
        max_clean=MAX_CLEAN,
        drift_marks=[DecisionSpan("drift", each.at, each.at) for each in summary.drifts],
    )


def _describe(entry: HostSummary, replay: ReplayNode) -> dict[str, str | None]:
    identity = identify(format_address(entry.address), replay.site)
    return {
        "host": identity.host,
        "name": replay.inventory.name_of(identity.host),
        "mac": identity.mac,
        "vendor": vendor_of(identity.mac) if identity.mac else None,
        "exemption": replay.responder.exemptions.why(identity),
    }


def _is_idle(device: dict[str, Any]) -> bool:
    return not device["destinations"]
