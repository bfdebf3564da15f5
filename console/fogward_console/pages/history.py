"""The history of all gateways, with its filters."""

import re
from collections.abc import Iterable
from heapq import merge
from itertools import groupby

from starlette.responses import Response

from fogward_agent.control import Answer
from fogward_agent.notify.advice import ADVICE
from fogward_console.pages.agents import Gateway
from fogward_console.pages.context import PageContext
from fogward_proto.v1 import control_pb2 as wire

PAGE_SIZE = 50
EVENTS = {
    "": ("Everything", ()),
    "serious": ("Alerts and sanctions", ("alert", "sanction")),
    "sanctions": ("Sanctions and releases", ("sanction", "release")),
    "notes": ("Notes", ("note", "drift")),
    "orders": ("Orders", ("order",)),
    "devices": ("New devices", ("new-device",)),
    "locks": ("Suggested and automatic locks", ("lock-suggested", "locked")),
    "problems": ("Problems", ("problem", "recovery")),
}
PERIODS = {
    "": ("Any time", None),
    "1h": ("The last hour", 3600),
    "1d": ("The last day", 86_400),
    "7d": ("The last week", 7 * 86_400),
    "30d": ("The last 30 days", 30 * 86_400),
}


async def history(page: PageContext) -> Response:
    given = page.request.query_params
    _, events = EVENTS.get(given.get("show", ""), EVENTS[""])
    _, seconds = PERIODS.get(given.get("since", ""), PERIODS[""])
    # Each gateway numbers its own entries, so a later page begins at one number for each.
    before = dict(filter(None, map(split_numbered, given.getlist("before"))))

    def request(gateway: Gateway) -> wire.HistoryRequest:
        return wire.HistoryRequest(
            device=given.get("device", "").strip() or None,
            since=wire.Moment(date=page.clock.now - seconds) if seconds else None,
            events=events,
            kind=given.get("kind") or None,
            before=before.get(gateway.name),
            limit=PAGE_SIZE,
        )

    gateways = [each for each in page.gateways if given.get("node", "") in ("", each.name)]
    answers = await page.query_each("History", request, gateways)
    found = newest_first(answers)
    shown = found[:PAGE_SIZE]
    ends = before | {each["node"]: each["id"] for each in shown}
    has_more = len(found) > PAGE_SIZE or any(each["more"] for each in answers)
    return page.render(
        "history.html",
        days=[
            (day, list(each)) for day, each in groupby(shown, lambda e: page.clock.day(e["time"]))
        ],
        older=page.link(before=[f"{n}:{at}" for n, at in ends.items()]) if has_more else None,
        is_filtered=any(given.get(each) for each in ("device", "show", "since", "kind", "node")),
        shows={key: label for key, (label, _) in EVENTS.items()},
        kinds={"": "Any kind"} | {kind: each.title for kind, each in ADVICE.items()},
        nodes={"": "All"} | {each.name: each.name for each in page.gateways},
        periods={key: label for key, (label, _) in PERIODS.items()},
    )


def newest_first(answers: Iterable[Answer]) -> list[Answer]:
    """Merges the gateways' entries by time. Each keeps its own order, whatever its clock did."""
    lists = [[e | {"node": answer["node"]} for e in answer["entries"]] for answer in answers]
    return list(merge(*lists, key=lambda each: each["time"], reverse=True))


def split_numbered(text: str) -> tuple[str, int] | None:
    """Reads "NODE:NUMBER", which names an entry or an order of one gateway."""
    match = re.fullmatch(r"(.+):([0-9]{1,19})", text)
    return (match[1], int(match[2])) if match else None
