"""The handler of `fogward history`."""

from fogward_agent.control.parts import date_of
from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_agent.history.entries import EVENTS, LEVELS, Entry, Selection
from fogward_core.base.macs import is_mac
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire

DEFAULT_LIMIT, MAX_LIMIT = 100, 500  # a longer reply would hold up the verdicts
MAX_ID = 2**63 - 1  # that SQLite takes


@query("History")
async def history(agent: NodeView, request: wire.HistoryRequest) -> wire.HistoryReply:
    limit = min(request.limit or DEFAULT_LIMIT, MAX_LIMIT)
    selection = Selection(
        limit + 1,
        events=_events(request),
        kind=request.kind or None,
        since=date_of(request.since, agent.date(), 0.0) if request.HasField("since") else None,
        until=request.until if request.HasField("until") else None,
        before=min(request.before, MAX_ID) if request.HasField("before") else None,
    )
    if request.HasField("device"):
        selection = _of_device(agent, selection, request.device)
    found = await agent.find_history(selection)
    reply = wire.HistoryReply(node=agent.node.name, more=len(found) > limit)
    for entry in found[:limit]:
        reply.entries.add(**_fields(agent, entry))
    return reply


def _events(request: wire.HistoryRequest) -> tuple[str, ...] | None:
    if unknown := set(request.events) - set(EVENTS):
        raise InputError(f"{min(unknown)[:40]!r} is not an event: {', '.join(EVENTS)}")
    wanted = tuple(set(request.events))
    if not request.HasField("level"):
        return wanted or None
    if request.level not in LEVELS:
        raise InputError(f"{request.level[:40]!r} is not a level: {', '.join(LEVELS)}")
    at_least = LEVELS[LEVELS.index(request.level) :]
    return tuple(each for each in at_least if each in (wanted or EVENTS))


def _of_device(agent: NodeView, selection: Selection, given: str) -> Selection:
    """A MAC or a name means that device alone. An address also means what it did with no MAC."""
    identity = identify(given, agent.node.site)
    return selection._replace(mac=identity.mac, address=None if is_mac(given) else identity.host)


def _fields(agent: NodeView, entry: Entry) -> dict[str, object]:
    fields = entry._asdict()
    del fields["rank"]
    if entry.mac:  # a bare address may be another device's by now
        fields["name"] = agent.node.inventory.name_of(entry.mac) or entry.name
    if entry.order and not agent.can_undo(entry.order):
        fields["order"] = None
    return fields
