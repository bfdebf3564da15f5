"""The operator's actions. A GET says what one will do and asks, and a POST gives the orders."""

import asyncio
from contextlib import suppress
from urllib.parse import parse_qsl, urlencode

from starlette.responses import RedirectResponse, Response

from fogward_agent.control import Answer
from fogward_agent.control.client import Agent, NoAnswer, RemoteAgent, ask
from fogward_console.pages.context import PageContext
from fogward_console.pages.forms import ABOUT_DEVICE, ACTIONS, ActionFields, NodeOrder
from fogward_console.pages.outcomes import ActionOutcome
from fogward_console.wording import sentence
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

MAX_SUMMARIES = 2  # an action on a whole fleet has one from each gateway


async def act(page: PageContext) -> Response:
    name = page.request.path_params["action"]
    if name not in ACTIONS:
        raise InputError(f"there is no action {name}")
    if page.replay:
        raise InputError("this is a replay of recorded traffic, which takes no orders")
    if page.request.method != "POST":
        return await _question(page, name, ActionFields(page.request.query_params))
    form = ActionFields(await page.request.body())
    answers, errors = await _give(page, list(ACTIONS[name](form)), form)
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
    if method := ABOUT_DEVICE.get(name):
        about = wire.HostRequest(host=fields["device"])
        host = await page.gateway(fields["node"]).query(method, about)
    chosen = [each.status for each in page.gateways if each.name in fields.getlist("node")]
    path, query = _way_back(fields)
    return page.render(
        f"questions/{name}.html",
        422 if error else 200,
        action=name,
        fields=fields,
        host=host,
        proposed=await _proposed(page, fields) if name == "confirm" else [],
        statuses=chosen,
        error=error,
        back=f"{path}?{urlencode(query)}" if query else path,
    )


async def _proposed(page: PageContext, fields: ActionFields) -> list[Answer]:
    """The indicators that a confirmation would share. It takes an operator's key to share any."""
    gateway = page.gateway(fields["node"])
    if isinstance(gateway.agent, RemoteAgent):
        with suppress(NoAnswer, InputError):  # an earlier version, or a finding that has closed
            request = next(ACTIONS["confirm"](fields)).request
            return list((await gateway.query("ProposeIndicators", request))["proposed"])
    return []


async def _give(
    page: PageContext, orders: list[NodeOrder], form: ActionFields
) -> tuple[list[Answer], list[str]]:
    """Gives each gateway its orders in turn, up to the first that fails."""
    answers, errors = [], []

    async def sign(agent: Agent, request: object, answer: Answer, via: str) -> None:
        """Shares the indicators that the question showed, or withdraws an undone order's."""
        if not isinstance(agent, RemoteAgent):
            return
        from fogward_agent.control.indicators import share_indicators, withdraw_indicators

        key, reply = agent.operator, None
        try:
            if isinstance(request, wire.ConfirmRequest):
                shown = form.getlist("share")
                reply = await share_indicators(agent, key, request, answer, only=shown, via=via)
            elif order := answer.get("still_shared"):
                reply = await withdraw_indicators(agent, key, order=order, via=via)
        except (NoAnswer, InputError) as error:  # the orders that follow do not depend on it
            errors.append(f"the indicators are not signed: {error}")
        if reply:
            answer["summary"] += f" {reply['summary']}"

    async def give(node: str) -> None:
        try:
            agent, via = page.gateway(node).agent, page.request.state.caller
            for _, method, request in (each for each in orders if each.node == node):
                answers.append(answer := await ask(agent, method, request, via=via))
                await sign(agent, request, answer, via)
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
    is_ours = path in ("/devices", "/prevention", "/history", "/fleet") or path.startswith(
        "/device/"
    )
    return path if is_ours else "/", parse_qsl(query)
