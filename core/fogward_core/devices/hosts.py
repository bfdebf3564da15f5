"""Turns a host as people write it into the host as sanctions know it."""

from collections.abc import Hashable
from dataclasses import dataclass

from fogward_core.base.addresses import (
    format_address,
    is_ipv4_address,
    pack_address,
    packed_column,
    parse_network,
)
from fogward_core.base.macs import device_key, is_mac
from fogward_core.devices.site import Site
from fogward_core.errors import InputError

RecordKey = bytes | str
"""A device's MAC where that is known, and otherwise the host's packed address."""


@dataclass(frozen=True, slots=True)
class HostIdentity:
    """One host, under each of the names that it has."""

    host: str  # an address or a /64, or the MAC of a device that has no address of its own
    address: bytes  # its host key: of a /64, the first address
    local: bool
    mac: str | None

    @property
    def key(self) -> RecordKey:
        return self.mac or self.address


def identify(text: str, site: Site) -> HostIdentity:
    """The host that `text` names: an address, a MAC, or an outside IPv6 host's /64."""
    if is_mac(text):
        mac = site.bindings.device_of(text.lower())
        return HostIdentity(name_of_device(mac, site), device_key(mac), True, mac)
    network = parse_network(text)
    given = pack_address(str(network.network_address))
    column = packed_column([given])
    local = site.local.contains(column)
    address: bytes = site.hosts(column, local)[0].tobytes()
    # Whether the /64 is the host shows in what becomes of another of its addresses.
    sibling = packed_column([given[:-1] + bytes([given[-1] | 1])])
    whole_64 = site.hosts(sibling, local)[0] != sibling[0]
    if network.num_addresses > 1 and not (whole_64 and network.prefixlen == 64):
        raise InputError(f"{text} is a network; name one host")
    host = format_address(address) + ("/64" if whole_64 else "")
    return HostIdentity(host, address, bool(local[0]), site.mac_of(address) if local[0] else None)


def name_of_device(mac: str, site: Site, sent_from: bytes | None = None) -> str:
    """The address under which a device is shown, or else its MAC. It is never a forged one."""
    is_own = sent_from in site.bindings.addresses_of(mac)
    ipv4 = is_ipv4_address(sent_from) if sent_from and is_own else True
    # The main address is the oldest, which a new lease has replaced.
    held = filter(site.bindings.mac_of, site.bindings.addresses_of(mac) if ipv4 else ())
    leased = [each for each in held if site.bindings.is_leased_to(each, mac)]
    address = leased[0] if len(leased) == 1 else site.bindings.main_address(mac, ipv4)
    return format_address(address) if address else mac


def networks_of(destination: str, site: Site) -> list[str]:
    """The addresses that a MAC holds now. Any other destination stands for itself."""
    if not is_mac(destination):
        return [destination]
    return list(map(format_address, site.bindings.addresses_of(destination)))


def host_key(key: RecordKey) -> bytes:
    return device_key(key) if isinstance(key, str) else key


def sender_of(key: RecordKey, site: Site) -> Hashable:
    """Whose share of a full table a record counts towards."""
    return site.sender_of(host_key(key))
