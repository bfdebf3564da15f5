"""What gossiping nodes say of themselves, to and from protobuf."""

from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from typing import Any

from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import Offer, check_size
from fogward_core.federation.gossip.summary import Version
from fogward_proto.runtime.names import Endpoint, is_name
from fogward_proto.v1 import gossip_pb2 as wire

WIRE_VERSION = 1

_MAX_ADDRESS_LENGTH = 253 + len(":65535")


def offer_fields(offer: Offer) -> dict[str, Any]:
    """Returns an offer as the keyword arguments of a SwapRequest or a SwapReply."""
    return {
        "basis": offer.basis,
        "digest": {name: wire.Version(**each._asdict()) for name, each in offer.digest.items()},
        "members": [wire.Member(name=n, address=at, age=age) for n, at, age in offer.rumours],
    }


def read_offer(message: wire.SwapRequest | wire.SwapReply, same_host: bool) -> Offer:
    """Returns the offer in a message. `same_host` says that the message came over loopback."""
    check_size(len(message.digest), len(message.members))
    return Offer(
        message.basis,
        {name: Version(each.incarnation, each.counter) for name, each in message.digest.items()},
        [
            (each.name, callable_address(each.address, same_host), each.age)
            for each in message.members
            if is_name(each.name)
        ],
    )


def callable_address(text: str, same_host: bool) -> str:
    """Returns an address that a peer sent, or "" if it cannot reach the same node from here."""
    return _checked(text, same_host) if len(text) <= _MAX_ADDRESS_LENGTH else ""


@lru_cache(maxsize=2048)
def _checked(text: str, same_host: bool) -> str:
    try:
        endpoint = Endpoint.parse(text)
    except InputError:
        return ""
    try:
        host = ip_address(endpoint.host)
    except ValueError:
        usable = same_host or not endpoint.is_loopback
    else:
        scoped = isinstance(host, IPv6Address) and host.scope_id
        host = getattr(host, "ipv4_mapped", None) or host
        special = scoped or host.is_link_local or host.is_multicast or host.is_unspecified
        usable = not special and (same_host or not host.is_loopback)
    return str(endpoint) if usable and endpoint.port else ""
