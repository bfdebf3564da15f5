"""The handlers of an operator's blocks of networks and domains."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from fogward_agent.control.orders import length_in_words, record_order, remark
from fogward_agent.control.parts import AgentParts, order_reply
from fogward_agent.control.service import query
from fogward_agent.control.view import NodeView
from fogward_agent.netlink.links import Network, merge_networks
from fogward_agent.notify.events import EventJson
from fogward_agent.site.sides import is_private
from fogward_agent.store.blocks_file import DestinationBlock, is_network
from fogward_core.base.addresses import covers, parse_network
from fogward_core.base.host_text import looks_like_address
from fogward_core.base.macs import is_mac
from fogward_core.devices.hosts import identify
from fogward_core.errors import InputError
from fogward_core.node import Node
from fogward_core.response.responder import require_block_length
from fogward_proto.v1 import control_pb2 as wire

MIN_PREFIX = {4: 8, 6: 16}  # anything wider is a slip of the hand
MAX_NAMED = 5


@query("BlockedDestinations")
async def blocked_destinations(
    agent: NodeView, request: wire.Question
) -> wire.BlockedDestinationsReply:
    return wire.BlockedDestinationsReply(node=agent.node.name, blocked=blocks_in_force(agent))


def blocks_in_force(agent: NodeView, over: str | None = None) -> list[wire.BlockedDestination]:
    """All blocks, or those of the networks that hold the address `over`. A replay has none."""
    blocks = agent.guard.lists.blocks.in_force if isinstance(agent, AgentParts) else {}
    return [
        wire.BlockedDestination(destination=key, seconds_left=left, reason=each.reason)
        for key, each in blocks.items()
        if (left := each.ends - agent.now()) > 0
        if not over or (is_network(key) and not is_mac(over) and covers(key, parse_network(over)))
    ]


def destination_of(node: Node, host: str) -> str | None:
    """The network or domain that a request's `host` means, or None if it means one host."""
    if not looks_like_address(host):
        return host or None  # `takes_domains` has turned every other name into a device
    try:
        identify(host, node.site)
    except InputError:
        return str(parse_network(host))
    return None


async def block_destination(
    agent: AgentParts, destination: str, request: wire.BlockRequest
) -> wire.OrderReply:
    require_block_length(request.seconds)
    terms = f"{length_in_words(request.seconds)}{remark(request.reason)}"
    if is_network(destination):
        spared = _spared_within(agent.node, parse_network(destination), request.fleet)
        summary = f"Blocked the network {destination} {terms}."
        if spared:
            summary += f" What is local, protected or allowed stays reachable: {_some(spared)}."
    else:
        summary = f"Blocked the domain {destination} and its subdomains {terms}."
        summary += _namesake(agent.node, destination)
        if not (agent.settings.reads_conntrack and agent.settings.read_names):
            summary += " That works only as far as this node's sources report DNS answers."
    block = DestinationBlock(time.monotonic() + request.seconds, request.reason)
    return await _change(agent, destination, block, summary)


async def release_destination(agent: AgentParts, destination: str) -> wire.OrderReply:
    if destination not in (blocks := agent.guard.lists.blocks.in_force):
        if is_network(destination):
            wider = [each.destination for each in blocks_in_force(agent, destination)]
        else:
            wider = [each for each in blocks if destination.endswith(f".{each}")]
        advice = f"it lies within {wider[0]}" if wider else "`fogward sanctions` lists the blocks"
        namesake = _namesake(agent.node, destination)
        raise InputError(f"{destination} has no block of its own; {advice}.{namesake}"[:-1])
    return await _change(agent, destination, None, f"Released {destination} from its block.")


async def _change(
    agent: AgentParts, destination: str, block: DestinationBlock | None, summary: str
) -> wire.OrderReply:
    blocks = agent.guard.lists.blocks
    earlier = blocks.in_force.get(destination)

    async def complete() -> list[EventJson]:
        await asyncio.gather(blocks.save_order(), enforce())
        return []

    async def enforce() -> None:
        while agent.node.listed.look_back():  # noqa: ASYNC110 - in steps, so that verdicts go on
            await asyncio.sleep(0)
        await agent.guard.complete_order()

    async def undo() -> list[EventJson]:
        blocks.set(destination, earlier)
        return await complete()

    def obstacle() -> str | None:
        changed = block or earlier
        return "the block has run out" if changed and changed.ends <= time.monotonic() else None

    blocks.set(destination, block)
    record_order(agent, summary, subjects={("block", destination)}, undo=undo, obstacle=obstacle)
    await complete()
    return order_reply(agent)


def _spared_within(node: Node, network: Network, fleet: bool) -> list[Network]:
    """The parts of a network that no block affects. Raises InputError if it cannot be blocked."""
    if network.prefixlen < (shortest := MIN_PREFIX[network.version]):
        raise InputError(
            f"{network} is too wide, and would cut the site off: block a /{shortest} at most"
        )
    if fleet and is_private(network):
        raise InputError(
            f"{network} is a private network, which may be another at each site: "
            "use --node instead of --fleet"
        )
    known = map(parse_network, (*node.site.local_ranges, *node.responder.exemptions.networks()))
    inside = (each for each in known if each.version == network.version and each.overlaps(network))
    spared = [each for family in merge_networks(inside) for each in family]
    if 2 * sum(each.num_addresses for each in spared) >= network.num_addresses:
        raise InputError(
            f"{network} is never blocked: all or much of it is local, protected or allowed "
            f"({_some(spared)}). Block a device by its address or its name"
        )
    return list(spared)


def _namesake(node: Node, destination: str) -> str:
    """A sentence about the device that has a domain as its name, if there is one."""
    with suppress(InputError):
        if (device := node.inventory.resolve(destination)) != destination:
            return f" A device has that name too. If you meant it, give {device} instead."
    return ""


def _some(networks: Iterable[Network]) -> str:
    texts = [str(each if each.num_addresses > 1 else each.network_address) for each in networks]
    return ", ".join(texts[:MAX_NAMED]) + " and more" * (len(texts) > MAX_NAMED)
