"""Makes one call on several agents at once, prints their replies, and picks the exit code."""

import asyncio
import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from fogward_agent.config.lookup import look_up
from fogward_agent.control import Answer
from fogward_agent.control.block_targets import BLOCK_METHODS, public_name
from fogward_agent.control.client import CALL_TIMEOUT, Agent, NoAnswer, Request, ask
from fogward_cli.control.discovery import find_agents, is_absent
from fogward_cli.control.fleet_names import narrow_to_device
from fogward_cli.control.targets import FleetView, JsonRows, Targets, View
from fogward_cli.output.exit_codes import BAD_INPUT, FAILED
from fogward_cli.output.text import say, warn
from fogward_core.errors import InputError

if TYPE_CHECKING:
    from fogward_proto.pki.identity import Identity

SILENT_NODE_ADVICE = (
    "to command only some nodes, list them in --peers. One that is gone for good stops failing "
    "--fleet after a day, or once its key is revoked; docs/fleet.md says what that costs"
)


@dataclass(frozen=True, repr=False)  # `asyncio.run` spells out its result twice, however long
class CallOutcome:
    """What came of the call to one agent, with the exit code that it calls for."""

    answer: Answer  # `node` and `error`, and the node's reply if it gave one
    replied: bool
    code: int


class RpcCall(NamedTuple):
    """One call of the control service. `Targets.call` explains the fields."""

    method: str
    request: Request
    needs_firewall: bool
    signer: "Identity | None"
    with_detector: bool
    timeout_seconds: float | None
    lifetime: float | None = None
    one_device: bool = False


def load_signer(targets: Targets) -> "Identity | None":
    """Loads the operator's key that signs corrections, if one is named.

    On a gateway the setting `keys` is the node's own, so there only the flag counts.
    """
    from fogward_proto.pki.identity import Identity, Role

    is_remote = targets.node or targets.fleet
    keys = look_up("keys", targets.keys, targets.config) if is_remote else targets.keys
    signer = Identity.load(Path(keys)) if keys else None
    if signer and signer.role is not Role.OPERATOR:
        raise InputError(
            f"{signer.name} has the role {signer.role}; only operators sign corrections and "
            "indicators: pass an operator's folder as --keys"
        )
    return signer


def call_all(
    targets: Targets,
    call: RpcCall,
    view: View,
    fleet_view: FleetView | None,
    json_rows: JsonRows | None = None,
) -> None:
    """Prints the replies and then the errors, and exits with a code if any call failed."""
    outcomes = asyncio.run(_ask_all(targets, call))
    answers = [each.answer for each in outcomes]
    replies = [each.answer for each in outcomes if each.replied]
    if targets.as_json and json_rows and replies:
        print(json.dumps(json_rows(replies), check_circular=False))
    elif targets.as_json:
        print(json.dumps(answers if targets.fleet else answers[0]))
    elif targets.fleet and fleet_view:
        fleet_view(replies)
    else:
        for reply in replies:
            if targets.fleet:
                say(f"== {reply['node']}")
            view(reply)
    for answer in answers:
        if error := answer["error"]:
            warn(f"{answer['node']}: {error}" if targets.fleet and answer["node"] else error)
    silent = any(e.answer["node"] and not e.replied and e.code == FAILED for e in outcomes)
    if silent and targets.fleet and not targets.peers:
        warn(SILENT_NODE_ADVICE)
    if code := max(each.code for each in outcomes):
        raise typer.Exit(FAILED if targets.fleet else code)


async def _ask_all(targets: Targets, call: RpcCall) -> list[CallOutcome]:
    try:
        agents = await find_agents(targets)
    except NoAnswer as error:
        problem = f"cannot learn the fleet, so list it with --peers: {error}"
        return [CallOutcome({"node": None, "error": problem}, False, FAILED)]
    is_domain = call.method in BLOCK_METHODS and public_name(getattr(call.request, "host", ""))
    if targets.fleet and not is_domain:
        try:
            agents, request = await narrow_to_device(agents, call.request, call.one_device)
        except (NoAnswer, InputError) as error:
            return [CallOutcome({"node": None, "error": str(error)}, False, _exit_code(error))]
        call = call._replace(request=request)
    outcomes = await asyncio.gather(*(_ask(agent, call) for agent in agents))
    return _excuse_absent(agents, outcomes)


def _excuse_absent(agents: Sequence[Agent], outcomes: list[CallOutcome]) -> list[CallOutcome]:
    """Keeps nodes that have long been gone from failing the command.

    Where most of a fleet is absent, this host is more likely the one cut off, so none is excused.
    """
    absent = [
        place
        for place, (agent, outcome) in enumerate(zip(agents, outcomes, strict=True))
        if is_absent(agent) and not outcome.replied and outcome.code == FAILED
    ]
    if 2 * len(absent) <= len(agents):
        for place in absent:
            answer = outcomes[place].answer
            error = f"left out, as it has been gone for over a day: {answer['error']}"
            outcomes[place] = CallOutcome(answer | {"error": error}, False, 0)
    return outcomes


async def _ask(agent: Agent, call: RpcCall) -> CallOutcome:
    try:
        if call.method == "HeldIndicators":
            return CallOutcome(await _withdraw(agent, call) | {"error": None}, True, 0)
        status = await ask(agent, "Status") if call.with_detector else {}
        told = {key: status[key] for key in ("detector", "learner") if status}
        timeout = call.timeout_seconds or CALL_TIMEOUT
        answer = await ask(agent, call.method, call.request, timeout) | told
        if call.method == "History":
            await _add_older_pages(agent, call.request, answer)
    except (NoAnswer, InputError) as error:
        return CallOutcome({"node": agent.name, "error": str(error)}, False, _exit_code(error))
    answer.pop("draft", None)  # bytes to sign, and not to show
    try:
        await _sign_indicators(agent, call, answer)
    except (NoAnswer, InputError) as error:
        answer["error"] = f"the order stands, but its indicators are not signed: {error}"
        return CallOutcome(answer, True, _exit_code(error))
    if call.signer and answer.get("corrections") == "unshared":
        from fogward_cli.control.signing import sign_corrections  # which imports numpy

        try:
            answer["corrections"] = await sign_corrections(agent, call.signer)
        except (NoAnswer, InputError) as error:
            answer["error"] = f"cannot share: {error}"
            return CallOutcome(answer, True, _exit_code(error))
    if call.needs_firewall and (problem := answer["firewall_problem"]):
        error_text = f"the order stands, but the firewall does not have it: {problem}"
        return CallOutcome(answer | {"error": error_text}, True, FAILED)
    return CallOutcome(answer | {"error": None}, True, 0)


async def _withdraw(agent: Agent, call: RpcCall) -> Answer:
    from fogward_agent.control.indicators import withdraw_indicators

    if not call.signer:
        raise InputError("--withdraw needs --keys, an operator's folder from `fogward init`")
    request: Any = call.request
    return await withdraw_indicators(agent, call.signer, request.indicator)


async def _sign_indicators(agent: Agent, call: RpcCall, answer: Answer) -> None:
    """Shares a confirmation's indicators or withdraws an undone one's, and says so in `sharing`."""
    if "proposed" not in answer and call.method != "Undo":
        return
    answer["sharing"] = None
    if call.signer and (answer.get("proposed") or answer.get("still_shared")):
        from fogward_agent.control.indicators import share_indicators, withdraw_indicators

        request: Any = call.request
        reply: Answer | None
        if call.method == "Undo":
            reply = await withdraw_indicators(agent, call.signer, order=answer["still_shared"])
        else:
            reply = await share_indicators(agent, call.signer, request, answer, call.lifetime)
        answer["sharing"] = reply and reply["summary"]


async def _add_older_pages(agent: Agent, request: Any, answer: Answer) -> None:
    """Goes on asking up to the request's limit, as a node gives only so many entries at once."""
    entries, page = answer["entries"], deepcopy(request)
    while answer["more"] and len(entries) < request.limit:
        page.before, page.limit = entries[-1]["id"], request.limit - len(entries)
        older = await ask(agent, "History", page)
        entries += older["entries"]
        answer["more"] = older["more"]


def _exit_code(error: Exception) -> int:
    return BAD_INPUT if isinstance(error, InputError) else FAILED
