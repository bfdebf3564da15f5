"""The handler of `fogward mode`, which `fogward panic` also calls."""

from typing import cast, get_args

from fogward_agent.control.orders import record_order
from fogward_agent.control.parts import AgentParts, order_reply
from fogward_agent.control.service import order
from fogward_agent.notify.events import EventJson
from fogward_agent.store.mode import Mode
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire


@order("SetMode", logged_as="set")
async def set_mode(agent: AgentParts, request: wire.ModeRequest) -> wire.OrderReply:
    if request.mode not in get_args(Mode):
        raise InputError(f"the mode is observe or enforce, not {request.mode!r}")
    before = agent.guard.mode

    async def undo() -> list[EventJson]:
        await agent.guard.set_mode(before)
        return []

    record_order(agent, f"Set the mode to {request.mode}.", subjects=["mode"], undo=undo)
    await agent.guard.set_mode(cast(Mode, request.mode))
    return order_reply(agent)
