"""Who is never sanctioned: the protected and allowed addresses and MACs, and their devices."""

from itertools import compress

import numpy as np

from fogward_core.arrays import Array, Mask
from fogward_core.base.addresses import (
    covers,
    format_address,
    is_ipv4_address,
    packed_column,
    parse_network,
)
from fogward_core.base.macs import are_device_keys, device_key, is_mac, mac_in
from fogward_core.devices.hosts import HostIdentity
from fogward_core.devices.site import Site


class Exemptions:
    """Tells which hosts are never sanctioned, and why.

    A sanction follows a device, so one exempt address exempts all of the device's. An exempt MAC
    exempts the addresses that it holds for as long as it holds them, even if it carries many hosts.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._as_of: int | None = None
        self._known: dict[str, bytes] = {}
        self._mac_keys: dict[bytes, str] = {}  # each host key that an exempt MAC goes by

    def cover(self, hosts: Array) -> Mask:
        """Which of these host keys are exempt."""
        exempt = self._are_exempt(hosts) & ~are_device_keys(hosts)
        self._catch_up()
        if self._mac_keys or self._known:
            keys, mac_of = hosts.tolist(), self._site.mac_of
            found = {e for e in set(keys) if e in self._mac_keys or mac_of(e) in self._known}
            exempt |= np.fromiter(map(found.__contains__, keys), bool, len(keys))
        return exempt

    def why(self, identity: HostIdentity) -> str | None:
        if not mac_in(identity.address) and self._site.is_exempt(identity.address):
            return self._why_network(identity.host)
        self._catch_up()
        if mac := self._mac_keys.get(identity.address):
            return self._why_mac(mac)
        if is_mac(identity.host) and identity.mac and (held := self._held_by_router(identity.mac)):
            return self._why_holder(held)
        return self.why_device(identity.mac)

    def why_device(self, mac: str | None) -> str | None:
        self._catch_up()
        if mac and device_key(mac) in self._mac_keys:
            return self._why_mac(mac)
        address = self._known.get(mac or "")
        return self._why_holder(address) if address else None

    def networks(self) -> list[str]:
        """All exempt networks, with the local addresses that exempt MACs hold uncontested."""
        site = self._site
        allowed = (each.network for each in site.allowlist.entries(0) if not is_mac(each.network))
        held = (
            format_address(address)
            for mac in sorted(site.exempt_macs)
            for address, binding in site.bindings.addresses_of(mac).items()
            if binding.challenger is None and address in site.local
        )
        return [*(each.network for each in site.protections), *allowed, *held]

    def _why_mac(self, mac: str) -> str:
        return f"its MAC {mac} is {self._site.protected_macs.get(mac, 'on the allowlist')}"

    def _why_holder(self, address: bytes) -> str:
        host = format_address(address)
        return f"it has the address {host}, and {self._why_network(host)}"

    def _why_network(self, host: str) -> str | None:
        network = parse_network(host)
        if protection := self._site.protection_over(network):
            return f"it is {protection.reason}"
        listed = (each.network for each in self._site.allowlist.entries(0))
        allowed = [each for each in listed if not is_mac(each) and covers(each, network)]
        return f"it is on the allowlist as {allowed[0]}" if allowed else None

    def _held_by_router(self, mac: str) -> bytes | None:
        """An exempt address behind a shared MAC, which a block of the whole MAC would cut off."""
        held = self._site.bindings.addresses_of(mac)
        trusted = (each for each in held if held[each].exempts_device)
        is_shared = self._site.bindings.is_shared(mac)
        return next(filter(self._site.is_exempt, trusted), None) if is_shared else None

    def _are_exempt(self, addresses: Array) -> Mask:
        site = self._site
        return site.protected.contains(addresses) | site.allowlist.networks.contains(addresses)

    def _catch_up(self) -> None:
        """Finds the host keys of the exempt MACs, and each device that an address exempts."""
        site = self._site
        if self._as_of != site.revision:
            self._as_of = site.revision
            self._mac_keys = {
                key: mac
                for mac in site.exempt_macs
                for key in (device_key(mac), *site.bindings.addresses_of(mac))
            }
            held = [address for address, binding in site.bindings if binding.exempts_device]
            exempt = self._are_exempt(packed_column(held))
            self._known = {
                mac: address
                for address in compress(held, exempt)
                if (mac := site.mac_of(address)) and self._is_believed(address, mac)
            }

    def _is_believed(self, address: bytes, mac: str) -> bool:
        """Whether the address exempts the device, which may have claimed a spare or a server's."""
        site = self._site
        binding = site.bindings.addresses_of(mac).get(address)  # None if a later MAC holds it
        is_main = address == site.bindings.main_address(mac, is_ipv4_address(address))
        if not (binding and (binding.working or is_main)):
            return False
        if site.is_configured(address):
            return True
        is_ordinary = not is_ipv4_address(address) and site.has_ordinary_ipv4(mac)
        return not (is_ordinary or site.bindings.is_restricted(mac))
