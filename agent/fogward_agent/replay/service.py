"""Serves the control service's queries about a finished replay, so that the console can show it."""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf.message import Message

from fogward_agent.control.client import LocalAgent
from fogward_agent.control.handlers.blocked_destinations import blocked_destinations
from fogward_agent.control.handlers.blocklists import blocklists
from fogward_agent.control.handlers.devices import device, devices
from fogward_agent.control.handlers.evidence import evidence
from fogward_agent.control.handlers.expect import expectations
from fogward_agent.control.handlers.explain import explain
from fogward_agent.control.handlers.history import history
from fogward_agent.control.handlers.lock import locks
from fogward_agent.control.handlers.peers import report_peers
from fogward_agent.control.handlers.profile import profile
from fogward_agent.control.handlers.resolve import resolve_name
from fogward_agent.control.handlers.sanctions import sanctions
from fogward_agent.control.handlers.status import node_status
from fogward_agent.control.server import admit_local, bind_private, serving_locally
from fogward_agent.control.service import ControlService
from fogward_agent.control.socket_path import socket_path
from fogward_agent.history.database import FILE, HistoryDatabase
from fogward_agent.replay.decisions import DecisionLog
from fogward_agent.replay.inputs import ReplayInputs
from fogward_agent.replay.review import ReviewNode
from fogward_agent.replay.view import ReplayView, history_entries
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

REFUSAL = "this is a replay of recorded traffic, which takes no orders and has no agent to ask"


async def _status(replay: ReplayView, request: wire.Question) -> wire.StatusReply:
    reply = await node_status(replay)
    reply.replay, reply.detector = replay.inputs.title, replay.node.deciding.name
    reply.sources.add(name=reply.replay, read=replay.node.flows, skipped=replay.skipped)
    return reply


async def _peers(replay: ReplayView, request: wire.Question) -> wire.PeersReply:
    return report_peers(replay.node, None, None)


_QUERIES: dict[str, Callable[[ReplayView, Any], Awaitable[Message]]] = {
    "Status": _status,
    "Sanctions": sanctions,
    "BlockedDestinations": blocked_destinations,
    "Expectations": expectations,
    "Peers": _peers,
    "Explain": explain,
    "Devices": devices,
    "Device": device,
    "History": history,
    "Evidence": evidence,
    "Blocklists": blocklists,
    "Profile": profile,
    "Locks": locks,
    "Resolve": resolve_name,
}


@asynccontextmanager
async def serve_replay(
    node: ReviewNode, decisions: DecisionLog, inputs: ReplayInputs, skipped: int
) -> AsyncIterator[LocalAgent]:
    """Serves until the block ends, from a folder of this user's alone, which is then removed."""
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="fogward-replay-")))
            database = stack.enter_context(closing(HistoryDatabase.open(folder / FILE)))
            database.append(history_entries(decisions, node.site))
            listener = bind_private(stack.enter_context(socket_path(folder)))
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot keep the console's files in TMPDIR: {cause}") from None
        view = ReplayView(node, database, inputs, skipped)
        service = ControlService.read_only(view, admit_local, _QUERIES, REFUSAL)
        async with serving_locally(listener, {"Control": service}):
            yield LocalAgent(folder, node.name)
