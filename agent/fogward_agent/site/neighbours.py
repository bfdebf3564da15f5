"""Reads from the kernel's neighbour table which MAC uses which address."""

import struct
from collections.abc import Collection
from ipaddress import ip_address
from socket import AF_INET, AF_INET6, socket
from typing import NamedTuple

from fogward_agent.netlink import links, messages
from fogward_agent.netlink.links import NextHop
from fogward_core.base.addresses import IPV4_PREFIX

_NEW, _DELETE, _GET = 28, 29, 30
_GROUPS = 0x4 | 0x40 | 0x400  # neighbours, IPv4 routes, IPv6 routes
_HEADER = struct.Struct("=B3xIH2x")  # family, link, state
_NDA_DST, _NDA_LLADDR = 1, 2
_REACHABLE, _PERMANENT = 0x02, 0x80
_RESOLVED = _REACHABLE | 0x04 | 0x08 | 0x10 | _PERMANENT  # or stale, delayed, probed
_MAX_UPDATES = 2000  # beyond this, reading the table anew is cheaper


class AddressClaim(NamedTuple):
    """An entry of the neighbour table, which says that a MAC uses an address."""

    address: bytes
    mac: str
    static: bool  # an administrator made the entry, and no packet changes it


class NeighbourTable:
    """A copy of the kernel's ARP and NDP table, read once and then followed by its changes.

    The kernel makes an entry for any address that an ARP request names, on any link. Only those
    that belong on their link are passed on. Without netlink the table is empty.
    """

    def __init__(self) -> None:
        self._updates: socket | None = None
        self._table: dict[tuple[int, bytes], str] = {}  # by link and address
        self._hops: list[NextHop] = []
        self._claims: list[AddressClaim] = []

    @property
    def addresses(self) -> Collection[bytes]:
        return {address for _, address in self._table}

    def refresh(self) -> list[AddressClaim]:
        """Returns the claims made since the last call, in order."""
        try:
            self._catch_up()
        except OSError:
            self.close()  # the next call starts anew
        claims, self._claims = self._claims, []
        return claims

    def close(self) -> None:
        if self._updates:
            self._updates.close()
            self._updates = None

    def _catch_up(self) -> None:
        if self._updates is None:
            return self._reload()
        entries: list[tuple[int, bytes]] = []
        rerouted = False
        for _ in range(_MAX_UPDATES):
            try:
                datagram = self._updates.recv(messages.MAX_DATAGRAM_BYTES)
            except BlockingIOError:
                if rerouted:
                    self._hops = list(links.hops())
                for kind, payload in entries:
                    self._note(kind, payload)
                return None
            except OSError:  # the socket overflowed
                break
            for kind, _, payload in messages.messages(datagram):
                if kind in (_NEW, _DELETE):
                    entries.append((kind, payload))
                else:
                    rerouted = True
        return self._reload()

    def _reload(self) -> None:
        self.close()
        self._updates = messages.connect(messages.ROUTE, _GROUPS)
        self._hops = list(links.hops())
        entries = [each for _, _, each in messages.ask(messages.ROUTE, _GET, bytes(_HEADER.size))]
        entries.sort(key=lambda each: _HEADER.unpack_from(each)[2] == _REACHABLE)
        listed = {self._note(_NEW, payload) for payload in entries}
        self._table = {place: mac for place, mac in self._table.items() if place in listed}

    def _note(self, kind: int, payload: bytes) -> tuple[int, bytes] | None:
        family, link, state = _HEADER.unpack_from(payload)
        if family not in (AF_INET, AF_INET6):
            return None
        found = messages.attributes(payload, _HEADER.size)
        packed, mac = found[_NDA_DST], found.get(_NDA_LLADDR, b"")
        place = link, IPV4_PREFIX * (family == AF_INET) + packed
        is_unicast = len(mac) == 6 and any(mac) and not mac[0] & 1
        text = mac.hex(":")
        # The other states come from the kernel's timers, and are no sign of life.
        is_news = self._table.get(place) != text or state == _REACHABLE
        if kind == _DELETE or not state & _RESOLVED or not is_unicast:
            self._table.pop(place, None)
        elif is_news and self._belongs(ip_address(packed), link):
            self._table[place] = text
            self._claims.append(AddressClaim(place[1], text, state == _PERMANENT))
        return place

    def _belongs(self, address: links.Address, link: int) -> bool:
        # A device can advertise a route through itself, from the address of the real router.
        routed = [hop for hop in self._hops if hop.router == address]
        uplinks = {hop.link for hop in self._hops if hop.is_default and not hop.advertised}
        if routed:
            on_links = {hop.link for hop in routed}
            return link in (on_links & uplinks or on_links)
        direct = [hop for hop in self._hops if hop.router is None and address in hop.network]
        longest = max((hop.network.prefixlen for hop in direct), default=0)
        return any(hop.link == link and hop.network.prefixlen == longest for hop in direct)
