"""The operator's actions. A GET asks, saying what the action will do, and a POST gives the orders.

Each action has a function here, which turns its form into orders, and a template in questions/.
"""

import asyncio
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from google.protobuf.message import Message
from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

from fogward_agent.control import Answer
from fogward_agent.control.client import NoAnswer, ask
from fogward_console.pages.context import PageContext
from fogward_console.pages.history import split_numbered
from fogward_console.pages.outcomes import ActionOutcome
from fogward_console.wording import sentence
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

LENGTHS = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "30d": 30 * 86_400}
MAX_SUMMARIES = 2  # an action on a whole fleet has one from each gateway


class NodeOrder(NamedTuple):
    """One call of the control service, to one gateway."""

    node: str
    method: str
    request: Message


class ActionFields(QueryParams):
    """The parameters of a question, or the fields of its form."""

    def __getitem__(self, key: str) -> str:
        if key not in self:
            raise InputError(f"the request has no {key}")
        return super().__getitem__(key)

    def get(self, key: str, default: str = "") -> str:  # type: ignore[override]
        return self[key] if key in self else default  # noqa: SIM401


def _confirm(form: ActionFields) -> Iterator[NodeOrder]:
    node, device = form["node"], form["device"]
    request = wire.ConfirmRequest(
        device=device, kind=form["kind"], destination=form.get("to") or None
    )
    yield NodeOrder(node, "Confirm", request)
    if form.get("length"):
        yield from _block(form)


def _expect(form: ActionFields) -> Iterator[NodeOrder]:
    seconds = _seconds(form) if form.get("length") else None
    for request in _exceptions(form, seconds):
        yield NodeOrder(form["node"], "Expect", request)


def _remove_exception(form: ActionFields) -> Iterator[NodeOrder]:
    for request in _exceptions(form, None):
        yield NodeOrder(form["node"], "RemoveExpectation", request)


def _block(form: ActionFields) -> Iterator[NodeOrder]:
    request = wire.BlockRequest(host=form["device"], seconds=_seconds(form))
    request.reason = form.get("reason").strip()
    yield NodeOrder(form["node"], "Block", request)


def _release(form: ActionFields) -> Iterator[NodeOrder]:
    yield NodeOrder(form["node"], "Release", wire.HostRequest(host=form["device"]))


def _rename(form: ActionFields) -> Iterator[NodeOrder]:
    request = wire.NameRequest(device=form["device"], text=form["text"].strip())
    yield NodeOrder(form["node"], "Name", request)


def _mode(form: ActionFields) -> Iterator[NodeOrder]:
    for node in form.getlist("node"):
        yield NodeOrder(node, "SetMode", wire.ModeRequest(mode=form["mode"]))


def _undo(form: ActionFields) -> Iterator[NodeOrder]:
    for node, number in filter(None, map(split_numbered, reversed(form.getlist("order")))):
        if number:  # 0 would mean the latest order, whoever gave it
            yield NodeOrder(node, "Undo", wire.UndoRequest(order=number))


ACTIONS: dict[str, Callable[[ActionFields], Iterator[NodeOrder]]] = {
    "confirm": _confirm,
    "expect": _expect,
    "remove-exception": _remove_exception,
    "block": _block,
    "release": _release,
    "rename": _rename,
    "mode": _mode,
    "undo": _undo,
}


async def act(page: PageContext) -> Response:
    name = page.request.path_params["action"]
    if name not in ACTIONS:
        raise InputError(f"there is no action {name}")
    if page.replay:
        raise InputError("this is a replay of recorded traffic, which takes no orders")
    if page.request.method != "POST":
        return await _question(page, name, ActionFields(page.request.query_params))
    form = ActionFields(await page.request.body())
    answers, errors = await _give(page, list(ACTIONS[name](form)))
    if not answers:
        return await _question(page, name, form, errors[0] if errors else "nothing was ordered")
    done = page.outcomes.add(_outcome(answers, errors))
    path, query = _way_back(form)
    return RedirectResponse(f"{path}?{urlencode([*query, ('done', done)])}", 303)


async def _question(
    page: PageContext, name: str, fields: ActionFields, error: str | None = None
) -> Response:
    """Says what the action will do, from what the gateway knows now and not from the link."""
    host = None
    if name not in ("mode", "undo"):
        about = wire.HostRequest(host=fields["device"])
        host = await page.gateway(fields["node"]).query("Explain", about)
    chosen = [each.status for each in page.gateways if each.name in fields.getlist("node")]
    path, query = _way_back(fields)
    return page.render(
        f"questions/{name}.html",
        422 if error else 200,
        action=name,
        fields=fields,
        host=host,
        statuses=chosen,
        error=error,
        back=f"{path}?{urlencode(query)}" if query else path,
    )


async def _give(page: PageContext, orders: list[NodeOrder]) -> tuple[list[Answer], list[str]]:
    """Gives each gateway its orders in turn, up to the first that fails."""
    answers, errors = [], []

    async def give(node: str) -> None:
        try:
            agent, via = page.gateway(node).agent, page.request.state.caller
            for _, method, request in (each for each in orders if each.node == node):
                answers.append(await ask(agent, method, request, via=via))
        except (NoAnswer, InputError) as error:
            errors.append(f"at {node}, {error}" if page.is_fleet else str(error))

    await asyncio.gather(*map(give, dict.fromkeys(each.node for each in orders)))
    return answers, errors


def _outcome(answers: list[Answer], errors: list[str]) -> ActionOutcome:
    summaries = list(dict.fromkeys(sentence(each["summary"] or "done") for each in answers))
    more = len(summaries) - MAX_SUMMARIES
    text = " ".join(summaries[:MAX_SUMMARIES] + [f"The history lists {more} more."] * (more > 0))
    warnings = [f"the rest failed: {each}" for each in errors] + [
        f"the firewall does not have it: {each['firewall_problem']}"
        for each in answers
        if each["firewall_problem"]
    ]
    orders = [f"{each['node']}:{each['order']}" for each in answers if each["order"]]
    return ActionOutcome(text, orders, warnings[0] if warnings else None)


def _way_back(fields: ActionFields) -> tuple[str, list[tuple[str, str]]]:
    """The path and the query of the page that the action was begun on, which is one of ours."""
    path, _, query = fields.get("back").partition("?")
    is_ours = path in ("/devices", "/history", "/fleet") or path.startswith("/device/")
    return path if is_ours else "/", parse_qsl(query)


def _seconds(form: ActionFields) -> int:
    if form["length"] not in LENGTHS:
        raise InputError(f"the length is one of {', '.join(LENGTHS)}")
    return LENGTHS[form["length"]]


def _exceptions(form: ActionFields, seconds: int | None) -> Iterator[wire.ExpectRequest]:
    for to in filter(None, form.getlist("to")) if form.get("to") else [None]:
        yield wire.ExpectRequest(
            device=form["device"], kind=form["kind"], destination=to, seconds=seconds
        )
