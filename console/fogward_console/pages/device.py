"""One device's page. An outside host has one too, without traffic or destinations."""

import asyncio

from starlette.responses import Response

from fogward_agent.control import Answer
from fogward_console.charts.evidence import EvidenceChart
from fogward_console.charts.traffic import TrafficChart
from fogward_console.pages.context import PageContext
from fogward_console.pages.history import newest_first
from fogward_proto.v1 import control_pb2 as wire

MAX_EVENTS, MAX_CONTACTS = 10, 10
MAX_CHARTS = 6  # further findings are listed without one


async def device(page: PageContext) -> Response:
    gateway = page.gateway(page.request.path_params["node"])
    host = page.request.path_params["device"]
    about = wire.HostRequest(host=host)
    explained, detail, evidence, histories = await asyncio.gather(
        gateway.query("Explain", about),
        gateway.query("Device", about),
        gateway.query("Evidence", about),
        page.query_each("History", wire.HistoryRequest(device=host, limit=MAX_EVENTS), [gateway]),
    )
    profiles = await page.query_each("Profile", about, [gateway] if detail["device"] else [])
    findings = _findings(explained)
    samples = {(each["kind"], each["destination"]): each for each in evidence["evidence"]}
    for number, finding in enumerate(findings):
        sample = samples.get((finding["kind"], finding["destination"]))
        is_drawn = sample and sample["calls"] and number < MAX_CHARTS
        finding["chart"] = EvidenceChart(sample) if sample and is_drawn else None
        finding["lookups"] = sample["lookups"] if sample else []
    charts = [TrafficChart(each) for each in detail["traffic"]]
    usual_span = str(len(charts) - 1) if page.replay else None  # a replay's last is the whole
    contacts = sorted(detail["contacts"], key=lambda each: (_is_stray(each), not _is_news(each)))
    return page.render(
        "device.html",
        node=gateway.name,
        host=explained,
        device=detail["device"],
        profile=profiles[0] if profiles else None,
        findings=findings,
        contacts=contacts,
        first_contacts=min(sum(not _is_stray(each) for each in contacts) or 1, MAX_CONTACTS),
        charts=charts,
        chart=_chosen(charts, page.request.query_params.get("span", usual_span), findings),
        events=newest_first(histories),
    )


def _findings(explained: Answer) -> list[Answer]:
    """The open findings. An outside host has only its sanction, which is shown as one.

    That cannot be confirmed, as the agent holds no such finding.
    """
    findings: list[Answer] = explained["findings"]
    sanction = explained["sanction"]
    if sanction and sanction["kind"] and all(e["kind"] != sanction["kind"] for e in findings):
        shown = {"level": "alert", "destination": None, "confirmed": False, "is_sanction": True}
        return [sanction | shown, *findings]
    return findings


def _is_stray(contact: Answer) -> bool:
    """Whether it is a single failed attempt. A scan's would bury the real destinations."""
    return contact["connections"] <= 1 and not contact["answered"]


def _is_news(contact: Answer) -> bool:
    return contact["standing"] in ("accused", "new")


def _chosen(
    charts: list[TrafficChart], span: str | None, findings: list[Answer]
) -> TrafficChart | None:
    """The chart that the reader chose, or else the finest that has traffic and the first alert."""
    alerts = [each["at"] for each in findings if each["level"] == "alert"]
    asked = [each for number, each in enumerate(charts) if str(number) == span]
    useful = [each for each in charts if not each.is_empty]
    whole = [each for each in useful if each.axis.start <= min(alerts, default=each.axis.end)]
    return next(iter(asked + whole + useful + charts), None)
