"""What every page knows: the gateways, the reader's clock, and the outcome of the last action."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse

from fogward_agent.control import Answer
from fogward_agent.control.client import NoAnswer
from fogward_agent.control.client import Request as RpcRequest
from fogward_agent.notify.expect_command import destinations_to_excuse
from fogward_console.local_clock import LocalClock, zone_named
from fogward_console.pages.agents import Gateway, SilentGateway
from fogward_console.pages.outcomes import Outcomes
from fogward_console.pages.rendering import render
from fogward_core.errors import InputError

ZONE_COOKIE = "fogward_zone"  # console.js sets it


@dataclass
class PageContext:
    """One request for a page. Templates know it as `page`."""

    request: Request
    gateways: list[Gateway]
    silent: list[SilentGateway]
    outcomes: Outcomes
    gaps: list[str] = field(default_factory=list)  # why something is missing from the page

    def __post_init__(self) -> None:
        now = max((each.status["time"] for each in self.gateways), default=0) or time.time()
        zone = zone_named(unquote(self.request.cookies.get(ZONE_COOKIE, "")))
        self.clock = LocalClock(now, zone, is_live=not self.replay)

    @property
    def is_fleet(self) -> bool:
        return len(self.gateways) + len(self.silent) > 1

    @property
    def replay(self) -> str | None:
        """The files, if the console shows a replay. That takes no orders."""
        return self.gateways[0].status["replay"] if self.gateways else None

    @property
    def undecided(self) -> int:
        """How many devices have an alert that nobody has answered."""
        alerts = ((g.name, each) for g in self.gateways for each in g.status["alerts"])
        return len({(name, each["host"]) for name, each in alerts if is_undecided(each)})

    def gateway(self, name: str) -> Gateway:
        for each in self.gateways:
            if each.name == name:
                return each
        for silent in self.silent:
            if silent.name in (name, None):
                raise NoAnswer(silent.why)
        raise InputError(f"this console shows no gateway named {name}")

    async def query_each(
        self,
        method: str,
        request: RpcRequest | Callable[[Gateway], RpcRequest] = None,
        gateways: Sequence[Gateway] | None = None,
    ) -> list[Answer]:
        """The replies of all gateways. One that fails is left out, and the page says so."""
        asked = self.gateways if gateways is None else gateways
        calls = (e.query(method, request(e) if callable(request) else request) for e in asked)
        answers: list[Answer] = []
        refusals: list[str] = []
        replies = await asyncio.gather(*calls, return_exceptions=True)
        for gateway, reply in zip(asked, replies, strict=True):
            if isinstance(reply, NoAnswer | InputError):
                listed = refusals if isinstance(reply, InputError) else self.gaps
                listed.append(f"at {gateway.name}, {reply}" if self.is_fleet else str(reply))
            elif isinstance(reply, BaseException):
                raise reply
            else:
                answers.append(reply)
        # A device's name is known at one gateway, and refused by the others.
        self.gaps += [] if answers else refusals[:1]
        return answers

    def link(self, **changes: str | int | Sequence[str] | None) -> str:
        """This page's address with other parameters. None removes one."""
        given = self.request.query_params
        kept = {key: given.getlist(key) for key in given if key != "done"}
        query = urlencode({k: v for k, v in (kept | changes).items() if v is not None}, doseq=True)
        return quote(self.request.scope["path"], safe="/:") + (f"?{query}" if query else "")

    @staticmethod
    def device_link(node: str, about: Answer) -> str:
        """The page of the host that a finding, a sanction or an event is about."""
        return f"/device/{quote(node, safe='')}/{quote(about['mac'] or about['host'], safe=':/')}"

    @staticmethod
    def excused_destinations(finding: Answer) -> list[str]:
        """Where the exceptions for a finding would hold. None listed means anywhere."""
        return list(filter(None, destinations_to_excuse(finding)))

    def action(self, name: str, node: str, **fields: str | int | Sequence[str] | None) -> str:
        """The address of the question that comes before an action."""
        given = {key: value for key, value in fields.items() if value is not None}
        return f"/act/{name}?" + urlencode({"node": node, **given, "back": self.link()}, doseq=True)

    def render(self, template: str, status: int = 200, **values: object) -> HTMLResponse:
        outcome = self.outcomes.get(self.request.query_params.get("done", ""))
        return render(
            self.request, template, status, page=self, clock=self.clock, outcome=outcome, **values
        )


def is_undecided(finding: Answer) -> bool:
    return bool(finding["level"] == "alert" and not finding["confirmed"])
