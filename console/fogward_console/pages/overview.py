"""The overview: whether the site is all right, and what needs a decision."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from starlette.responses import Response

from fogward_agent.control import Answer
from fogward_console.pages.agents import Gateway
from fogward_console.pages.context import PageContext, is_undecided
from fogward_console.pages.health import problems_of, sees_traffic
from fogward_console.pages.history import newest_first
from fogward_core.base.text import counted
from fogward_proto.v1 import control_pb2 as wire

FIRST_LISTED, MAX_LISTED = 5, 100  # cases or sanctions; the second once the reader asks
MAX_EVENTS = 5
RECENT_EVENTS = "alert", "sanction", "order", "new-device", "drift", "locked"


@dataclass
class DeviceCase:
    """One device's open alerts, and its sanction if it has one."""

    node: str
    mode: str
    sanction: Answer | None
    alerts: list[Answer] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        """Whether an alert has no answer, or a confirmed attack goes on unhindered."""
        return any(map(is_undecided, self.alerts)) or not (self.sanction and self.mode == "enforce")


class Headline(NamedTuple):
    """The answer to "is the site all right?". `tone` is a class of the style sheet."""

    tone: str
    title: str
    text: str


async def overview(page: PageContext) -> Response:
    recent = wire.HistoryRequest(events=RECENT_EVENTS, limit=MAX_EVENTS)
    standing, histories, locks = await asyncio.gather(
        page.query_each("Sanctions", partial(_sanctions_shown, page)),
        page.query_each("History", recent),
        page.query_each("Locks", gateways=[] if page.replay else None),
    )
    sanctions = [
        each | {"node": answer["node"], "mode": answer["mode"]}
        for answer in standing
        for each in answer["sanctions"]
    ]
    sanctions.sort(key=lambda each: not each["local"])
    cases = [each for each in _cases(page, sanctions) if each.is_open]
    cases.sort(key=lambda case: -case.alerts[0]["at"])
    problems = [(each.name, text) for each in page.gateways for text in problems_of(each.status)]
    return page.render(
        "overview.html",
        headline=_headline(page, len(cases), len(problems)),
        problems=problems,
        cases=cases[: _listed(page, "cases")],
        case_count=len(cases),
        sanctions=sanctions[: _listed(page, "sanctions")],
        sanction_count=len(sanctions) + sum(each["omitted"] for each in standing),
        events=newest_first(histories)[:MAX_EVENTS],
        suggested=sum(len(each["suggested"]) for each in locks),
        statuses=[each.status for each in page.gateways],
    )


def _sanctions_shown(page: PageContext, gateway: Gateway) -> wire.SanctionsRequest:
    alerted = [each["mac"] or each["host"] for each in gateway.status["alerts"]]
    return wire.SanctionsRequest(limit=_listed(page, "sanctions"), devices=alerted)


def _listed(page: PageContext, section: str) -> int:
    return MAX_LISTED if page.request.query_params.get("all") == section else FIRST_LISTED


def _cases(page: PageContext, sanctions: list[Answer]) -> Iterator[DeviceCase]:
    held = {(each["node"], each["mac"] or each["host"]): each for each in sanctions}
    for gateway in page.gateways:
        cases: dict[str, DeviceCase] = {}
        for alert in gateway.status["alerts"]:
            device = alert["mac"] or alert["host"]
            case = DeviceCase(
                gateway.name, gateway.status["mode"], held.get((gateway.name, device))
            )
            cases.setdefault(device, case).alerts.append(alert)
        yield from cases.values()


def _headline(page: PageContext, cases: int, problems: int) -> Headline:
    statuses = [each.status for each in page.gateways]
    devices = counted(sum(each["devices"] for each in statuses), "device")
    if cases and page.replay:
        text = f"That is among {devices}, over the whole capture. Nothing was enforced."
        return Headline("bad", f"{counted(cases, 'device')} would need a decision", text)
    if cases:
        title = f"{counted(cases, 'device')} need{'s' * (cases == 1)} a decision"
        return Headline("bad", title, "Say whether what you see below is expected or an attack.")
    if page.silent:
        title = f"{counted(len(page.silent), 'gateway')} cannot be reached"
        return Headline("warn", title, "The others report nothing that needs a decision.")
    if page.gaps:
        return Headline("warn", "This page is incomplete", "What it has needs no decision.")
    if problems:
        text = "No device needs a decision, but Fogward may be missing something."
        return Headline("warn", "Part of Fogward is not working", text)
    if page.replay and not statuses[0]["devices"]:
        if not any(each["read"] for each in statuses[0]["sources"]):
            return Headline("warn", "These files hold no flow", "So there is nothing to judge.")
        text = "If the site's addresses are not private, name them with --local and replay again."
        return Headline("warn", "No flow came from a local device", text)
    if page.replay:
        text = f"That is among {devices}, over the whole capture."
        return Headline("good", "No device drew an alert", text)
    if blind := [each["node"] for each in statuses if not sees_traffic(each)]:
        where = f" at {', '.join(blind)}" if page.is_fleet else ""
        text = "Nothing can be judged until flows arrive. If this lasts, run fogward doctor."
        return Headline("warn", f"No traffic is being seen{where}", text)
    return Headline("good", "All is well", f"Fogward is watching {devices}. None needs a decision.")
