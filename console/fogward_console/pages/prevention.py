"""What is stopped before it happens: locks, blocked destinations, indicators and blocklists."""

import asyncio
from collections import defaultdict

from starlette.responses import Response

from fogward_agent.control import Answer
from fogward_console.pages.context import PageContext

MAX_LISTED = 100  # in each section


async def prevention(page: PageContext) -> Response:
    live = [] if page.replay else page.gateways
    locks, lists, blocked, indicators = await asyncio.gather(
        page.query_each("Locks"),
        page.query_each("Blocklists"),
        page.query_each("BlockedDestinations", gateways=live),
        page.query_each("Indicators", gateways=live),
    )
    return page.render(
        "prevention.html",
        locked=_rows(locks, "locked"),
        suggested=_rows(locks, "suggested"),
        blocked=_by_destination(_rows(blocked, "blocked")),
        indicators=_by_destination(_rows(indicators, "indicators")),
        lists=_rows(lists, "lists"),
        max_listed=MAX_LISTED,
    )


def _rows(answers: list[Answer], key: str) -> list[Answer]:
    return [each | {"node": answer["node"]} for answer in answers for each in answer[key]]


def _by_destination(rows: list[Answer]) -> list[list[Answer]]:
    """The gateways' rows about each destination, so that a fleet lists it once."""
    groups = defaultdict(list)
    for each in rows:
        groups[each["destination"]].append(each)
    return list(groups.values())
