"""The handler that says which device has a name here, for a command to a whole fleet."""

from fogward_agent.control.device_names import resolve_for_order
from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_core.base.host_text import looks_like_address
from fogward_core.devices.inventory import UnknownName
from fogward_proto.v1 import control_pb2 as wire


@query("Resolve")
async def resolve_name(agent: NodeView, request: wire.ResolveRequest) -> wire.ResolveReply:
    try:
        device = resolve_for_order(agent.node.inventory, request.text)
    except UnknownName as error:
        return wire.ResolveReply(node=agent.node.name, why_not=str(error))
    agent.node.inventory.catch_up()
    is_unseen = looks_like_address(request.text) and not agent.node.inventory.find(device)
    return wire.ResolveReply(node=agent.node.name, device=device, unseen=is_unseen)
