"""Finds the device that sent each flow, whatever source address it wrote."""

from collections import Counter
from collections.abc import Iterable
from itertools import repeat

import numpy as np
from cachetools import FIFOCache

from fogward_core.arrays import Array, Ints, Mask, constant
from fogward_core.base.addresses import (
    Networks,
    is_ipv4_address,
    is_link_local,
    pack_address,
    packed_column,
)
from fogward_core.base.flows import TCP, UNKNOWN, FlowBatch, Phase
from fogward_core.base.macs import are_device_keys, device_key, format_mac, mac_number, mac_numbers
from fogward_core.devices.bindings import MAX_MACS
from fogward_core.devices.site import Site

_UNSPECIFIED = pack_address("0.0.0.0"), pack_address("::")  # of a device with no address yet
_NO_MAC, _START = constant(UNKNOWN, np.int64), constant(Phase.START, np.uint8)
_YES = constant(1, np.int8)
_NOBODY = bytes(16)


class SenderResolver:
    """Gives each flow a host key: its sender's MAC, or its source address.

    A flow's `src_mac` counts only if that MAC is on one of the gateway's own links, or if a replay
    has bound it. The address counts instead where a router has forwarded the flow, or where it is
    a host behind a MAC that many share.
    """

    def __init__(self, site: Site) -> None:
        self.sender_of = site.sender_of
        self._site = site
        self._bindings = site.bindings
        self._as_of: int | None = None
        self._routed: dict[int, Networks] = {}
        self._keys: dict[bytes, bytes] = {}  # of the local addresses that are a device's
        self._seen_once = FIFOCache[int, None](MAX_MACS)

    @property
    def knows_devices(self) -> bool:
        return bool(self._bindings.neighbours)

    def are_local(self, addresses: Array) -> Mask:
        return self._site.local.contains(addresses)

    def hear(self, flows: FlowBatch, unix_now: float, now: float) -> None:
        """Learns from flows whose MACs the gateway saw itself. Call it before they are judged."""
        site, bindings = self._site, self._bindings
        labelled = flows.src_mac != _NO_MAC
        if not np.count_nonzero(labelled):
            return
        macs, src = flows.src_mac, flows.src
        if np.count_nonzero(outside := labelled > site.local.contains(src)):
            # The answer to an outside address has found its way back through this MAC.
            routing = (flows.protocol == TCP) & (flows.handshake == _YES) & outside
            for number in set(macs[routing & ~site.own.contains(src)].tolist()):
                if neighbour := bindings.neighbours.get(format_mac(number)):
                    neighbour.has_forwarded = True
        if not len(opened := (labelled & (flows.phase == _START)).nonzero()[0]):
            return
        self._catch_up()
        senders = list(zip(macs[opened].tolist(), src[opened].tolist(), strict=True))
        last_start = dict(zip(senders, flows.start[opened].tolist(), strict=True))
        for (number, address), count in Counter(senders).items():
            mac = format_mac(number)
            if not (count > 1 or mac in bindings.neighbours or self._is_seen_again(number)):
                continue
            held = bindings.hear(mac, now).addresses
            if address in held:
                bindings.note_use(address, now - max(unix_now - last_start[number, address], 0))
            elif self._may_claim(number, address, held):
                site.claim(address, mac, now)
                if address in held:
                    held[address].inferred = True

    def attribute(self, flows: FlowBatch, answered: Mask) -> tuple[Array, Mask]:
        """Each flow's host key, and whether that host is a local one."""
        site, bindings = self._site, self._bindings
        local = site.local.contains(flows.src)
        hosts = site.hosts(flows.src, local)
        if not bindings.neighbours:
            return hosts, local
        if bindings.untested and len(rows := (answered & (flows.handshake == _YES)).nonzero()[0]):
            bindings.mark_working([*flows.src[rows].tolist(), *flows.dst[rows].tolist()])
        self._catch_up()
        keys: list[bytes] = hosts.tolist()
        hosts = packed_column(map(self._keys.get, keys, keys))
        if np.count_nonzero(labelled := flows.src_mac != _NO_MAC):
            # Nearly every flow comes from the MAC that holds its address, which settles it.
            is_holder = are_device_keys(hosts) & (mac_numbers(hosts) == flows.src_mac)
            if len(rows := (labelled & ~is_holder).nonzero()[0]):
                hosts = self._by_mac(flows, rows, hosts)
        return hosts, local | are_device_keys(hosts)

    def are_forged(self, flows: FlowBatch, hosts: Array) -> Mask:
        """Which flows a device sent from an address that it does not hold."""
        forged: Mask = flows.src_mac != _NO_MAC
        if np.count_nonzero(forged) and np.count_nonzero(forged := forged & are_device_keys(hosts)):
            holders = packed_column(map(self._keys.get, flows.src.tolist(), repeat(_NOBODY)))
            forged &= holders.view("S16") != hosts.view("S16")
        return forged

    def _by_mac(self, flows: FlowBatch, rows: Ints, hosts: Array) -> Array:
        """`hosts`, with these rows given to their MACs where those say who sent them."""
        site, dst = self._site, flows.dst[rows]
        inbound = site.local.contains(dst) | site.own.contains(dst)
        columns = flows.src_mac[rows], flows.src[rows], inbound
        senders = list(zip(*(each.tolist() for each in columns), strict=True))
        found = {each: self._key(*each) for each in set(senders)}
        keys = zip(senders, hosts[rows].tolist(), strict=True)
        hosts = hosts.copy()
        hosts[rows] = packed_column(found[each] or key for each, key in keys)
        return hosts

    def _may_claim(self, number: int, address: bytes, held: Iterable[bytes]) -> bool:
        """A device that has sent no ARP is known by the first free address that it uses."""
        site, ipv4 = self._site, is_ipv4_address(address)
        return (
            address in site.local
            and not self._is_forwarded(number, address)
            and all(is_ipv4_address(each) != ipv4 for each in held)
            and not (self._bindings.get(address) or site.is_exempt(address))
        )

    def _key(self, number: int, address: bytes, inbound: bool) -> bytes | None:
        """None if the MAC says nothing about who sent the flow."""
        if number == UNKNOWN or address in _UNSPECIFIED or self._is_forwarded(number, address):
            return None
        bindings, mac = self._bindings, format_mac(number)
        if (neighbour := bindings.neighbours.get(mac)) is None:
            return None
        binding = neighbour.addresses.get(address)
        may_stand_alone = binding and (binding.working or not binding.separate)
        if may_stand_alone and bindings.mac_of(address) is None:
            return address
        local = inbound and address in self._site.local
        if inbound and not (local and address in self._site.own):
            # It may be a router that the gateway does not know as one, bringing in the internet.
            may_route = self._site.may_be_router(mac) and not is_link_local(address)
            if may_route or not (local or self._is_local_device(mac)):
                return None
        return device_key(bindings.device_of(mac))

    def _is_local_device(self, mac: str) -> bool:
        held = self._bindings.addresses_of(mac)
        return any(each in self._keys and not is_link_local(each) for each in held)

    def _is_forwarded(self, mac: int, source: bytes) -> bool:
        return source in self._routed.get(mac, ())

    def _is_seen_again(self, mac: int) -> bool:
        """A MAC that sends one flow says nothing. Its address answers for that flow."""
        if mac in self._seen_once:
            del self._seen_once[mac]
            return True
        self._seen_once[mac] = None
        return False

    def _catch_up(self) -> None:
        site = self._site
        if self._as_of == site.revision:
            return
        self._as_of = site.revision
        self._routed = {
            mac_number(mac): Networks(networks) for mac, networks in site.networks_behind().items()
        }
        addresses = [address for address, _ in self._bindings]
        local = site.local.contains(packed_column(addresses))
        self._keys = {
            address: device_key(mac)
            for address, is_local in zip(addresses, local.tolist(), strict=True)
            if is_local and (mac := self._bindings.mac_of(address))
        }
