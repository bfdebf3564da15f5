"""The handler of `fogward undo`."""

from fogward_agent.control.handlers.label import sharing_state
from fogward_agent.control.orders import add_order
from fogward_agent.control.parts import AgentParts, order_reply
from fogward_agent.control.service import order
from fogward_agent.history.orders import Order
from fogward_proto.v1 import control_pb2 as wire


@order("Undo", logged_as="undo")
async def undo(agent: AgentParts, request: wire.UndoRequest) -> wire.OrderReply:
    """An order and its undoing cancel out, so the order before them can be undone next."""
    undone, reverse = agent.guard.orders.take_back(request.order)
    undoing = Order(f"Undid this: {undone.summary}", host=undone.host, mac=undone.mac)
    add_order(agent, undoing)
    was_shared = sharing_state(agent) == "shared"
    reply = order_reply(agent, await reverse())
    if was_shared and sharing_state(agent) != "shared":
        undoing.summary += " The peers keep the label until `fogward label --share` is run."
    if agent.indicators and (shared := agent.indicators.of_order(undone.number)):
        reply.still_shared = undone.number
        reply.indicators.extend(each.destination for each in shared)
    return reply
