"""Turns a sanction into elements of nftables sets.

Each element carries its own timeout, token bucket and counter. So there is no shared meter that
many sources could fill, and a change to one sanction leaves the others' state alone.
"""

import logging
import math
import socket
from collections.abc import Iterator
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from fogward_agent.firewall.matches import MatchSet, Role, match_sets
from fogward_core.base.addresses import parse_network
from fogward_core.base.macs import is_mac
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.errors import InputError
from fogward_core.response.sanctions import ActiveSanction, Sanction

log = logging.getLogger(__name__)

DAY = 86_400
MAX_TIMEOUT_SECONDS = 365 * DAY
CONNECTION_BURST = 5


class RateTier(NamedTuple):
    """The rates that a rate limit allows, from a given strength of the sanction upwards."""

    from_strength: float
    connections: int  # new ones a second; never 0, as they are all that conntrack sees of a scan
    packets: int  # a second


TIERS = RateTier(0.0, 8, 200), RateTier(0.7, 6, 100), RateTier(0.85, 4, 50), RateTier(0.95, 3, 25)


class SanctionTarget(NamedTuple):
    """What a sanction matches in a packet: a MAC, an address or an IPv6 /64."""

    kind: str  # mac, ip, ip6 or prefix
    key: str


class SetElement(NamedTuple):
    """One element of an nftables set, with its limit and counter if it has them."""

    set_name: str
    key: str  # spelled as `nft -n` lists it
    statements: str = ""


@lru_cache(maxsize=32_768)
def target_of(name: str) -> SanctionTarget:
    """Parses a MAC, an address or an IPv6 /64. Anything else raises InputError."""
    if is_mac(name):
        return SanctionTarget("mac", name.lower())
    network = parse_network(name)
    key = address_text(network.network_address)
    if network.num_addresses == 1:
        return SanctionTarget("ip" if network.version == 4 else "ip6", key)
    if network.prefixlen == 64:
        return SanctionTarget("prefix", key)
    raise InputError(f"{network} is neither one address nor an IPv6 /64")


def address_text(address: IPv4Address | IPv6Address) -> str:
    """Returns an address as `nft -n` lists it."""
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    return socket.inet_ntop(family, address.packed)


def tier_of(strength: float) -> RateTier:
    return max((tier for tier in TIERS if strength >= tier.from_strength), default=TIERS[0])


def elements_of(target: SanctionTarget, standing: ActiveSanction) -> list[SetElement]:
    kind, key = target
    sanction, is_device = standing.sanction, standing.local and kind != "prefix"
    if sanction.action is not Action.BLOCK:
        tier = tier_of(sanction.strength)
        elements = [
            SetElement(f"connections_{kind}", key, over_rate(tier.connections, CONNECTION_BURST)),
            SetElement(f"packets_{kind}", key, over_rate(tier.packets, tier.packets)),
        ]
    elif is_device and sanction.stops:
        elements = []
    else:
        roles = ("blocked", "isolated") if standing.isolates else ("blocked",)
        elements = [SetElement(f"{role}_{kind}", key) for role in roles]
    if is_device:
        # A bucket for each protocol, so that a flood of DNS does not cost a device its broker.
        elements += [
            SetElement(f"spared_{kind}", f"{key} . {protocol}")
            for protocol in (socket.IPPROTO_TCP, socket.IPPROTO_UDP, socket.IPPROTO_ICMPV6)
        ]
        if sanction.stops or sanction.keeps or sanction.barred:
            elements.append(SetElement(f"selective_{kind}", key))
            elements += dict.fromkeys(_match_elements(target, sanction))
    return elements


def _match_elements(target: SanctionTarget, sanction: Sanction) -> Iterator[SetElement]:
    lists: dict[Role, tuple[TrafficMatch, ...]] = {"stops": sanction.stops, "keeps": sanction.keeps}
    lists["barred"] = sanction.barred
    for role, matches in lists.items():
        sets = match_sets(role, target.kind)
        for match in matches:
            try:
                fields = _fields_of(match)
            except InputError as error:  # it must not keep the rest from being enforced
                log.error("cannot enforce a part of the sanction on %s: %s", target.key, error)
                continue
            # An IPv4 address has no set for IPv6 destinations, nor the reverse.
            if (found := MatchSet(role, target.kind, tuple(fields))) in sets:
                yield SetElement(found.name, " . ".join((target.key, *fields.values())))


def _fields_of(match: TrafficMatch) -> dict[str, str]:
    """Returns the fields that a match gives, as nft lists them. Raises InputError."""
    match.check()
    fields = dict([target_of(match.address)]) if match.address else {}
    numbers = {"protocol": match.protocol, "port": match.port}
    return fields | {name: f"{value:d}" for name, value in numbers.items() if value is not None}


def timeout(seconds: float) -> str:
    """Returns a timeout statement of at least a second, as the kernel takes 0 to mean for ever."""
    days, rest = divmod(math.ceil(min(max(1, seconds), MAX_TIMEOUT_SECONDS)), DAY)
    return f"timeout {days}d{rest}s"


def over_rate(rate: int, burst: int) -> str:
    """Returns the statements by which an element matches, and counts, only what exceeds a rate."""
    return f"limit rate over {rate}/second burst {burst} packets counter"
