"""The handler of `fogward name`."""

from fogward_agent.control.orders import record_order
from fogward_agent.control.parts import AgentParts, order_reply
from fogward_agent.control.service import order
from fogward_agent.notify.events import EventJson
from fogward_core.base.macs import is_mac
from fogward_core.devices.device_names import key_of_text
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_proto.v1 import control_pb2 as wire


@order("Name", logged_as="name")
async def name(agent: AgentParts, request: wire.NameRequest) -> wire.OrderReply:
    inventory, store = agent.node.inventory, agent.guard.saver.inventory
    if request.fleet and not is_mac(request.device):
        raise InputError(
            "an address or a name may be another device's at each site: give the MAC, "
            "or use --node instead of --fleet"
        )
    device, earlier = inventory.set_name(inventory.resolve(request.device), request.text)
    names, identity = inventory.given_names, identify(device, agent.node.site)
    given = names.get(key_of_text(device))
    if not (given or earlier):
        raise InputError(f"{identity.host} has no name from an operator to remove")

    def obstacle() -> str | None:
        holder = names.holder_of(earlier) if earlier else None
        is_taken = holder and holder != inventory.key_of(key_of_text(device))
        return f"another device is now named {earlier!r}" if is_taken else None

    async def undo() -> list[EventJson]:
        inventory.set_name(device, earlier)
        await store.save_names()
        return []

    if given:
        summary = f'Named {identity.host} "{given}"' + f' in place of "{earlier}"' * bool(earlier)
    else:
        summary = f'Removed the name "{earlier}" from {identity.host}'
    subjects = {("name", each) for each in (device, identity.host, identity.mac) if each}
    record_order(agent, f"{summary}.", identity, subjects=subjects, undo=undo, obstacle=obstacle)
    await store.save_names()
    return order_reply(agent)
