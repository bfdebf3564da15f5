"""The handlers of `fogward devices`."""

from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import query
from fogward_proto.v1 import control_pb2 as wire


@query("Devices")
async def devices(agent: AgentParts, request: wire.DevicesRequest) -> wire.DevicesReply:
    return wire.DevicesReply(node=agent.node.name)


@query("Device")
async def device(agent: AgentParts, request: wire.HostRequest) -> wire.DeviceReply:
    return wire.DeviceReply(node=agent.node.name)
