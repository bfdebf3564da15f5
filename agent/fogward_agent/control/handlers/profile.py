"""The handlers of `fogward profile`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from fogward_agent.control.locks import LockOrder, lock_message
from fogward_agent.control.orders import in_words
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.service import order, query
from fogward_agent.control.view import NodeView
from fogward_core.base.addresses import pack_address
from fogward_core.base.domains import registrable_domain
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.host_text import looks_like_address
from fogward_core.base.ip_protocols import service_name
from fogward_core.base.kinds import Kind
from fogward_core.base.macs import is_mac
from fogward_core.base.shared_hosting import is_shared
from fogward_core.errors import InputError
from fogward_core.locks.coverage import checked, has_destination, is_name
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, Permit
from fogward_core.locks.table import LockProfile
from fogward_proto.v1 import control_pb2 as wire

MAX_NAMED = 5  # entries in a summary

_PLACES = {ANYWHERE: "any destination", LOCAL_NETWORKS: "the local networks"}


@query("Profile")
async def profile(agent: NodeView, request: wire.HostRequest) -> wire.ProfileReply:
    # Refusals are dated by the traffic, whose clock may be behind, as that of an old log is.
    latest = max((each.last_seen or 0 for each in agent.node.profiles), default=0)
    found = agent.node.locks.profile(request.host, min(latest or agent.date(), agent.date()))
    host, name_of = found.host, agent.node.inventory.name_of
    if not host.local:
        raise InputError(f"{host.host} is not a local device, and so has no profile")
    reply = wire.ProfileReply(
        node=agent.node.name,
        mode=agent.mode,
        host=host.host,
        mac=host.mac,
        name=name_of(host.mac or host.host),
        settled=found.settled,
        why_not_lockable=found.why_not_lockable,
        lock_suggested=found.suggested,
        lock=lock_message(agent.node.locks, request.host),
        names=_names_used(agent, found),
    )
    for destination, protocol, ports, source in found.permits:
        reply.entries.add(
            destination=destination,
            peer_name=name_of(destination),
            local=_is_local(agent, destination),
            protocol=protocol,
            port=ports[0] if ports else None,
            last_port=ports[1] if ports and ports[1] != ports[0] else None,
            source=source,
        )
    for each in found.refusals:
        reply.refusals.add(
            destination=each.destination,
            peer_name=name_of(each.destination),
            protocol=each.protocol,
            port=each.port,
            lookup=each.lookup,
            count=each.times,
            first_seen=each.first_seen,
            last_seen=each.last_seen,
            accused=each.accused,
        )
    return reply


@order("AddToProfile", logged_as="add to a profile")
async def add_to_profile(agent: AgentParts, request: wire.ProfileRequest) -> wire.OrderReply:
    locks, device, wanted = agent.node.locks, request.device, _permits(request)
    change = LockOrder(agent, device)
    try:
        added = [locks.add(device, each) for each in wanted]
    except InputError:
        if locks.snapshot(device).added != change.before.added:  # there was room for only one
            locks.restore(device, change.before)
        raise
    summary = f"Allowed {in_words(agent, change.host.host)} to reach {_in_words(agent, added)}."
    remarks = [*_remarks_on(agent, device, added[0].destination), *_standing(agent, device)]
    return await change.complete(summary, remarks)


@order("RemoveFromProfile", logged_as="remove from a profile")
async def remove_from_profile(agent: AgentParts, request: wire.ProfileRequest) -> wire.OrderReply:
    locks, device, wanted = agent.node.locks, request.device, _permits(request)
    change, gone, errors = LockOrder(agent, device), list[Permit](), []
    for each in wanted:
        try:
            gone += locks.remove(device, each, agent.date())
        except InputError as error:
            errors.append(error)
    if not gone:
        raise errors[0]
    who = in_words(agent, change.host.host)
    summary = f"Removed {_in_words(agent, gone)} from the profile of {who}."
    return await change.complete(summary, _standing(agent, device))


def _permits(request: wire.ProfileRequest) -> list[Permit]:
    """What a request names. A port with no protocol is that of both TCP and UDP."""
    destination = request.destination
    if not destination.isascii():
        with suppress(UnicodeError):
            destination = destination.encode("idna").decode()
    ports = (request.port, request.port) if request.HasField("port") else None
    protocols: Sequence[int | None] = (TCP, UDP) if ports else [None]
    if request.HasField("protocol"):
        protocols = [request.protocol]
    return [checked(Permit(destination, each, ports, "operator")) for each in protocols]


def _in_words(agent: AgentParts, permits: Sequence[Permit]) -> str:
    """As in "example.com and every name below it (TCP 443, UDP 443)"."""
    services: dict[str, list[str]] = {}
    for place, protocol, ports, _ in permits[:MAX_NAMED]:
        where = _PLACES.get(place) or in_words(agent, place)
        if place.startswith("*."):
            where = f"{place[2:]} and every name below it"
        services.setdefault(where, []).append(service_name(protocol, *(ports or (None, None))))
    text = "; ".join(f"{where} on {' and '.join(its)}" for where, its in services.items())
    return text + f"; and {len(permits) - MAX_NAMED:,} more" * (len(permits) > MAX_NAMED)


def _remarks_on(agent: AgentParts, device: str, destination: str) -> Iterator[str]:
    for each in agent.node.findings(device):
        # Findings name whole domains.
        peers = [f"*.{peer}" if is_name(peer) else peer for peer in each.peers]
        if each.kind is not Kind.REFUSED and any(
            has_destination(peer, destination) or has_destination(destination, peer)
            for peer in peers
        ):
            yield (
                f"Warning: this opens a destination that is under a {each.kind} finding: "
                f"{each.reason}. `fogward undo` takes the addition back."
            )
            break
    if destination.startswith("*.") and is_shared(destination[2:]):
        yield f"Warning: anybody can get a name under {destination[2:]}, an attacker too."
    elif is_name(destination) and "." not in destination:
        yield f"No device is named {destination}, so it is taken as a name in DNS."
    elif is_name(destination) and registrable_domain(destination) == destination:
        yield f"That is only this one name. '*.{destination}' has the names below it too."


def _standing(agent: AgentParts, device: str) -> Iterator[str]:
    agent.node.inventory.catch_up()
    if not agent.node.inventory.find(device):
        yield "This node has not seen that device yet."
    if not agent.node.locks.lock_of(device):
        yield "The device is not locked, so this counts once it is."


def _names_used(agent: NodeView, found: LockProfile) -> list[str]:
    """The whole names that the device has looked up under its entries such as *.example.com."""
    learned = agent.node.profiles.of(found.host.address)
    names = set(learned.names.answers if learned else ())
    for answers in found.lock.held.values() if found.lock else ():
        names.update(answers.values())
    domains = tuple({e.destination[1:] for e in found.permits if e.destination.startswith("*.")})
    return sorted(each for each in names if f".{each}".endswith(domains))


def _is_local(agent: NodeView, destination: str) -> bool:
    if destination == LOCAL_NETWORKS or is_mac(destination):
        return True
    address = destination.partition("/")[0]
    return looks_like_address(address) and pack_address(address) in agent.node.site.local
