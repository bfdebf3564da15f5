"""The operator's actions. A GET says what one will do and asks, and a POST gives the orders."""

import asyncio
from urllib.parse import parse_qsl, urlencode

from starlette.responses import RedirectResponse, Response

from fogward_agent.control import Answer
from fogward_agent.control.client import NoAnswer, ask
from fogward_console.pages.context import PageContext
from fogward_console.pages.forms import ABOUT_DEVICE, ACTIONS, ActionFields, NodeOrder
from fogward_console.pages.outcomes import ActionOutcome
from fogward_console.pages.signing import proposed_indicators, sign_after, withdraw
from fogward_console.wording import sentence
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

MAX_WARNINGS = 3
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
    proposed = []
    if name == "confirm":
        proposed = await proposed_indicators(page.gateway(fields["node"]), fields)
    chosen = [each.status for each in page.gateways if each.name in fields.getlist("node")]
    path, query = _way_back(fields)
    return page.render(
        f"questions/{name}.html",
        422 if error else 200,
        action=name,
        fields=fields,
        host=host,
        proposed=proposed,
        statuses=chosen,
        error=error,
        back=f"{path}?{urlencode(query)}" if query else path,
    )


async def _give(
    page: PageContext, orders: list[NodeOrder], form: ActionFields
) -> tuple[list[Answer], list[str]]:
    """Gives each gateway its orders in turn, up to the first that fails."""
    answers: list[Answer] = []
    errors: list[str] = []

    async def give(node: str) -> None:
        try:
            agent, via = page.gateway(node).agent, page.request.state.caller
            for _, method, request in (each for each in orders if each.node == node):
                if isinstance(request, wire.HeldIndicatorsRequest):
                    answers.append(await withdraw(agent, request.indicator, via))
                    continue
                answers.append(answer := await ask(agent, method, request, via=via))
                errors.extend(await sign_after(agent, request, answer, form.getlist("share"), via))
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
    warnings += (remark for each in answers for remark in each.get("remarks", ()))
    orders = [f"{each['node']}:{each['order']}" for each in answers if each["order"]]
    return ActionOutcome(text, orders, " ".join(map(sentence, warnings[:MAX_WARNINGS])) or None)


def _way_back(fields: ActionFields) -> tuple[str, list[tuple[str, str]]]:
    """The path and the query of the page that the action was begun on, which is one of ours."""
    path, _, query = fields.get("back").partition("?")
    is_ours = path in ("/devices", "/prevention", "/history", "/fleet") or path.startswith(
        "/device/"
    )
    return path if is_ours else "/", parse_qsl(query)
