"""Asks the chosen agents side by side, prints what they said, and picks the exit code."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import typer
from google.protobuf.message import Message

from fogward_agent.control.client import CALL_TIMEOUT, Agent, Answer, NoAnswer, Request, ask
from fogward_cli.control.discovery import Targets, is_absent
from fogward_cli.output.text import say, warn
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Identity

FAILED, REFUSED = 1, 2
PAST_THE_DEAD = (
    "to command only some nodes, list them in --peers. One that is gone for good stops failing "
    "--fleet after a day, or once its key is revoked; docs/fleet.md says what that costs"
)


class Outcome(NamedTuple):
    answer: Answer  # `node` and `error`, and the node's reply if it gave one
    replied: bool
    code: int


class _Call(NamedTuple):
    method: str
    request: Request
    is_order: bool
    signer: Identity | None
    tells_detector: bool
    patience: float


def command(
    options: Mapping[str, Any],
    method: str,
    show: Callable[[Answer], None],
    order: Message | None = None,
    *,
    question: Request = None,
    show_fleet: Callable[[Sequence[Answer]], None] | None = None,
    signs: bool = False,
    tells_detector: bool = False,
    patience: float | None = None,
) -> None:
    """`options` are the command's parameters, by name. An `order` fails if the firewall does.

    With `signs` and an operator's key, each node's corrections are then shared.
    """
    targets = Targets.of(options, signs)
    signer = targets.signer() if signs else None
    patience = patience or CALL_TIMEOUT
    call = _Call(method, order or question, order is not None, signer, tells_detector, patience)
    outcomes = asyncio.run(_ask_all(targets, call))
    answers = [each.answer for each in outcomes]
    replies = [each.answer for each in outcomes if each.replied]
    if options["as_json"]:
        print(json.dumps(answers if targets.fleet else answers[0]))
    elif targets.fleet and show_fleet:
        show_fleet(replies)
    else:
        for reply in replies:
            if targets.fleet:
                say(f"== {reply['node']}")
            show(reply)
    for answer in answers:
        if error := answer["error"]:
            warn(f"{answer['node']}: {error}" if targets.fleet and answer["node"] else error)
    silent = any(e.answer["node"] and not e.replied and e.code == FAILED for e in outcomes)
    if silent and targets.fleet and not targets.peers:
        warn(PAST_THE_DEAD)
    if code := max(each.code for each in outcomes):
        raise typer.Exit(FAILED if targets.fleet else code)


async def _ask_all(targets: Targets, call: _Call) -> list[Outcome]:
    try:
        agents = await targets.agents()
    except NoAnswer as error:
        problem = f"cannot learn the fleet, so list it with --peers: {error}"
        return [Outcome({"node": None, "error": problem}, False, FAILED)]
    outcomes = await asyncio.gather(*(_ask(agent, call) for agent in agents))
    return _excusing_the_absent(agents, outcomes)


def _excusing_the_absent(agents: Sequence[Agent], outcomes: list[Outcome]) -> list[Outcome]:
    """Where most of a fleet is absent, it is more likely we who are cut off."""
    absent = [
        place
        for place, (agent, outcome) in enumerate(zip(agents, outcomes, strict=True))
        if is_absent(agent) and not outcome.replied and outcome.code == FAILED
    ]
    if 2 * len(absent) <= len(agents):
        for place in absent:
            answer = outcomes[place].answer
            error = f"left out, as it has been gone for over a day: {answer['error']}"
            outcomes[place] = Outcome(answer | {"error": error}, False, 0)
    return outcomes


async def _ask(agent: Agent, call: _Call) -> Outcome:
    try:
        status = await ask(agent, "Status") if call.tells_detector else {}
        told = {key: status[key] for key in ("detector", "learner") if status}
        answer = await ask(agent, call.method, call.request, call.patience) | told
    except (NoAnswer, InputError) as error:
        return Outcome({"node": agent.name, "error": str(error)}, False, _code(error))
    answer.pop("draft", None)  # bytes to sign, and not to show
    if call.signer and answer["corrections"] == "unshared":
        from fogward_cli.control.signing import sign_corrections  # which imports numpy

        try:
            answer["corrections"] = await sign_corrections(agent, call.signer)
        except (NoAnswer, InputError) as error:
            return Outcome(answer | {"error": f"cannot share: {error}"}, True, _code(error))
    if call.is_order and (problem := answer["firewall_problem"]):
        error_text = f"the order stands, but the firewall does not have it: {problem}"
        return Outcome(answer | {"error": error_text}, True, FAILED)
    return Outcome(answer | {"error": None}, True, 0)


def _code(error: Exception) -> int:
    return REFUSED if isinstance(error, InputError) else FAILED
