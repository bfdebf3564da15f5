"""What a node knows about the addresses around it."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import (
    ADDRESS,
    GROUP_RANGES,
    PRIVATE_RANGES,
    Networks,
    covers,
    is_ipv4,
    is_ipv4_address,
    pack_address,
    parse_network,
    words,
)
from fogward_core.base.macs import device_key, is_mac, mac_in
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.devices.allowlist import Allowlist
from fogward_core.devices.bindings import Bindings

EVERYWHERE = ("0.0.0.0/0", "::/0")


class Protection(NamedTuple):
    """A network or a device that is never sanctioned."""

    network: str  # or the device's MAC
    reason: str  # completes "it is ...", as in "this gateway's router"


class Route(NamedTuple):
    """A network that the gateway reaches through a router."""

    network: str
    router: str
    advertised: bool = False  # by a router advertisement, which any device can send


NEVER_A_HOST = (
    *(Protection(cidr, "not a host's address") for cidr in ("0.0.0.0/8", "::/128", *GROUP_RANGES)),
    *(Protection(cidr, "loopback") for cidr in ("127.0.0.0/8", "::1/128")),
)


class Site:
    """The local networks, the protected and allowed addresses, and the devices behind them.

    `now` is monotonic seconds.
    """

    def __init__(
        self, local: Iterable[str] = PRIVATE_RANGES, protected: Iterable[Protection] = ()
    ) -> None:
        self._surveys = 0
        self.brokers: frozenset[TrafficMatch] = frozenset()  # the lifelines that are MQTT brokers
        self.allowlist = Allowlist()
        self.bindings = Bindings()
        self.survey(local, protected)

    @property
    def revision(self) -> int:
        """Rises with every change."""
        return self._surveys + self.allowlist.revision + self.bindings.revision

    def survey(
        self,
        local: Iterable[str],
        protected: Iterable[Protection],
        own: Iterable[str] = (),
        lifelines: Iterable[tuple[str, int]] = (),
        announced: Iterable[str] = (),
        routes: Iterable[Route] = (),
        addresses: Iterable[str] = (),
    ) -> None:
        """Replaces what is known of the gateway's networks.

        `own` is every network that the gateway is on, whether or not its hosts are local.
        `lifelines` are the addresses and ports that a sanctioned device can still reach.
        `announced` are the protected networks that the gateway knows only from DHCP, DNS or a
        router advertisement, where a device may have named itself. `addresses` are the gateway's.
        """
        self._surveys += 1
        self.lifelines = {(pack_address(address), port) for address, port in lifelines}
        self.local_ranges = tuple(local)
        self.local = Networks(self.local_ranges)
        given = (*NEVER_A_HOST, *protected)
        self.protections = tuple(each for each in given if not is_mac(each.network))
        self.protected_macs = {each.network: each.reason for each in given if is_mac(each.network)}
        self.protected = Networks(each.network for each in self.protections)
        self.configured = Networks({each.network for each in self.protections} - set(announced))
        self.own = Networks([*own, "fe80::/10"])
        self.routes = tuple(routes)
        self._addresses = set(map(pack_address, addresses))
        self.bindings.next_hops = {pack_address(r.router) for r in self.routes if not r.advertised}
        self._default_routers = {pack_address(r.router) for r in self.routes if _is_default(r)}

    def load_neighbours(self, macs: Mapping[str, str], now: float = 0.0) -> None:
        """Starts anew from the MAC behind each address, as "aa:bb:cc:dd:ee:ff".

        There is no telling which claim came first, so the ordinary addresses are taken to have.
        """
        self.bindings.clear(now)
        claims = [(pack_address(address), mac) for address, mac in macs.items()]
        for address, mac in sorted(claims, key=lambda each: self.is_exempt(each[0])):
            self.claim(address, mac, now, at_start=True)
        self.bindings.mark_working(each for each, held in self.bindings if not held.separate)

    def claim(self, address: bytes, mac: str, now: float, *, at_start: bool = False) -> None:
        """A MAC says that an address is its own, as by ARP. That earns it no exemption."""
        bindings = self.bindings
        held = bindings.hear(mac, now).addresses
        if address in held:
            held[address].inferred = False
            return bindings.note_use(address, now)
        if address in self._addresses:
            return None
        sanctioned, exempt = bindings.is_sanctioned(mac), self.is_exempt(address)
        is_next_hop, holder = address in bindings.next_hops, bindings.get(address)
        doubtful = exempt and (sanctioned or self.has_ordinary_ipv4(mac))
        # A router or container host may show an exempt address after an ordinary one. It may
        # bind that address, which then exempts only itself and not the whole MAC.
        plausible = at_start or (is_next_hop and not holder) or bindings.is_shared(mac)
        plausible |= not is_ipv4_address(address) and self.is_configured(address)
        is_barred = bindings.is_restricted(mac) or (doubtful and not plausible)
        refused = (exempt or is_next_hop) and is_barred
        is_left = holder and not exempt and bindings.has_moved_from(holder.mac, address)
        if refused or not (is_left or bindings.is_free_for(address, mac, now)):
            return bindings.challenge(address, mac, now)
        bindings.bind(address, mac, now, exempts_device=not (sanctioned or doubtful))
        held[address].separate = doubtful
        return None

    def may_be_router(self, mac: str) -> bool:
        """Whether it forwards from outside, or contests the default route, as a stand-by does."""
        contested = (self.bindings.get(address) for address in self._default_routers)
        has_claimed = any(each and each.challenger == mac for each in contested)
        return self.bindings.neighbours[mac].has_forwarded or (
            has_claimed and not self.bindings.is_sanctioned(mac)
        )

    def is_gateway(self, address: bytes) -> bool:
        return address in self._addresses

    def is_exempt(self, address: bytes) -> bool:
        return address in self.protected or address in self.allowlist.networks

    @property
    def exempt_macs(self) -> Collection[str]:
        """The MACs that the operator has protected or allowed.

        Their addresses are not exempt as such, or the next holder of one would be.
        """
        return self.protected_macs.keys() | self.allowlist.macs

    def is_configured(self, address: bytes) -> bool:
        """Whether it is exempt on grounds that no device can make up."""
        return address in self.configured or address in self.allowlist.networks

    def has_ordinary_ipv4(self, mac: str) -> bool:
        """Whether it is known as a local device that has no exemption."""
        held = [each for each in self.bindings.addresses_of(mac) if is_ipv4_address(each)]
        return any(each in self.local for each in held) and not any(map(self.is_exempt, held))

    def networks_behind(self) -> dict[str, list[str]]:
        """What each router's MAC forwards from. A default router forwards from anywhere."""
        behind: dict[str, list[str]] = {}
        for route in self.routes:
            binding = self.bindings.get(pack_address(route.router))
            if binding and not (route.advertised and self.has_ordinary_ipv4(binding.mac)):
                networks = EVERYWHERE if _is_default(route) else [route.network]
                behind.setdefault(binding.mac, []).extend(networks)
        return behind

    def mac_of(self, host: bytes) -> str | None:
        """The device that a host key stands for, or that has an address to itself."""
        return mac_in(host) or self.bindings.mac_of(host)

    def keys_of(self, host: bytes) -> list[bytes]:
        """Every host key under which the flows of this host may be remembered."""
        if (mac := self.mac_of(host)) is None:
            return [host]
        held = self.bindings.addresses_of(mac)
        return [device_key(mac), *(each for each in held if self.mac_of(each) == mac)]

    def sender_of(self, host: bytes) -> Hashable:
        """Whose share of a full table a host key counts towards.

        That is its MAC, or else its /16 or /48. MACs with no address may be made up, and share one.
        """
        if mac := mac_in(host):
            return mac if self.bindings.addresses_of(mac) else None
        if binding := self.bindings.get(host):
            return binding.mac
        return host[:14] if is_ipv4_address(host) else host[:6]

    def protection_over(self, network: IPv4Network | IPv6Network) -> Protection | None:
        """The narrowest protection that covers all of `network`."""
        covering = [each for each in self.protections if covers(each.network, network)]
        return max(covering, key=lambda each: parse_network(each.network).prefixlen, default=None)

    def hosts(self, addresses: Array, local: Mask) -> Array:
        """Each address's host. For outside IPv6 that is the /64, in which it picks at will."""
        if np.count_nonzero(local) == len(local):
            return addresses
        roaming = ~(local | is_ipv4(addresses))
        if not np.count_nonzero(roaming):
            return addresses
        roaming &= ~self.own.contains(addresses) & (words(addresses)[:, 0] != 0)
        halves = words(addresses).copy()
        halves[roaming, 1] = 0
        return np.frombuffer(halves, ADDRESS)


def _is_default(route: Route) -> bool:
    return parse_network(route.network).prefixlen <= 1  # a VPN's comes in two halves
