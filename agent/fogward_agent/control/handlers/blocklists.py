"""The handler of `fogward blocklists`."""

from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_core.listed.ranges import AddressRanges
from fogward_proto.v1 import control_pb2 as wire


@query("Blocklists")
async def blocklists(agent: NodeView, request: wire.Question) -> wire.BlocklistsReply:
    return wire.BlocklistsReply(node=agent.node.name, lists=blocklist_states(agent))


def blocklist_states(agent: NodeView) -> list[wire.BlocklistState]:
    listed, found = agent.node.listed, []
    spared = AddressRanges.of(listed.spared() if agent.blocklists else ())
    for each in agent.blocklists:
        state = wire.BlocklistState(
            title=each.location.title, age=each.age, problem=each.problem, calls=each.calls(listed)
        )
        if (current := each.current) is not None:
            state.networks, state.domains = len(current.entries.ranges), len(current.entries.names)
            state.left_out = current.left_out + current.entries.ranges.count_touching(spared)
            state.unreadable = current.unreadable
        found.append(state)
    return found
