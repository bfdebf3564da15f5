"""Asks an aggregator for its state, and prints it."""

import asyncio
import json
import time
from pathlib import Path
from typing import Any

import typer
from google.protobuf.message import Message

from fogward_agent.config.peers import Peer
from fogward_agent.control.client import CALL_TIMEOUT
from fogward_cli.output.exit_codes import FAILED
from fogward_cli.output.text import ago, print_table, say, warn
from fogward_core.errors import InputError
from fogward_proto.pki.identity import Identity, KeyHolder, Role
from fogward_proto.rpc.status import RpcError, Status
from fogward_proto.rpc.tls import secure_channel
from fogward_proto.v1 import aggregation_pb2 as wire

_REFUSALS = Status.INVALID_ARGUMENT, Status.PERMISSION_DENIED


def ask_and_show(which: str, keys: Path, back_to: int | None, as_json: bool) -> None:
    """Prints an aggregator's state, after returning it to the model `back_to` if that is given."""
    try:
        state = asyncio.run(_ask(Peer.parse(which), Identity.load(keys), back_to))
    except RpcError as error:
        if error.status in _REFUSALS:
            raise InputError(str(error)) from None
        warn(
            f"no answer from {which}; is it running under that name, with this fleet's keys? "
            f"({error})"
        )
        raise typer.Exit(FAILED) from None
    if as_json:
        print(json.dumps(state, default=_as_json))
        return
    if back_to is not None:
        say(f"Model {back_to} is restored, as the newest below.")
    _show(state)


async def _ask(peer: Peer, identity: Identity, back_to: int | None) -> wire.AggregatorState:
    expected = KeyHolder(peer.name, Role.AGGREGATOR)
    method = "Aggregation.Describe" if back_to is None else "Aggregation.Revert"
    request = wire.DescribeRequest() if back_to is None else wire.RevertRequest(model=back_to)
    async with secure_channel(identity, peer.endpoint, expected) as channel:
        state: wire.AggregatorState = await channel.call(method, request, CALL_TIMEOUT)
    return state


def _as_json(value: Any) -> object:
    """Turns a message into plain values. Protobuf's own JSON spells 64-bit counts as strings."""
    if isinstance(value, Message):
        return {name: getattr(value, name) for name in value.DESCRIPTOR.fields_by_name}
    return list(value)


def _show(state: wire.AggregatorState) -> None:
    say(f"{state.name} averages {state.basis}: {state.rule}, with a quorum of {state.quorum}.")
    say(f"Round {state.round:,}: {state.state}. Last outcome: {state.outcome}.")
    if state.parent:
        say(f"Parent {state.parent}.")
    print()
    members = [
        (each.name, each.role, f"{each.trust:.2f}", "awaited" * each.awaited, each.why)
        for each in state.members
    ]
    print_table(("Member", "Role", "Trust", "Now", "Why"), members)
    print(end="\n" if members else "No member is connected.\n\n")
    kept = [
        (each.model, each.round, round(each.samples), ago(max(time.time() - each.made, 0)))
        for each in reversed(state.kept)
    ]
    print_table(("Model", "Round", "Samples", "Made"), kept)
