"""Who is never sanctioned: the protected and allowed addresses, and the devices that hold them."""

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
from fogward_core.base.macs import are_device_keys, is_mac, mac_in
from fogward_core.devices.hosts import HostIdentity
from fogward_core.devices.site import Site


class Exemptions:
    """Tells which hosts are never sanctioned, and why.

    A sanction follows a device, so one exempt address exempts all of the device's.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._as_of: int | None = None
        self._known: dict[str, bytes] = {}

    def cover(self, hosts: Array) -> Mask:
        """Which of these host keys are exempt."""
        exempt = self._are_exempt(hosts) & ~are_device_keys(hosts)
        if devices := self._devices():
            macs = map(self._site.mac_of, hosts.tolist())
            exempt |= np.fromiter((mac in devices for mac in macs), bool, len(hosts))
        return exempt

    def why(self, identity: HostIdentity) -> str | None:
        if not mac_in(identity.address) and self._site.is_exempt(identity.address):
            return self._why_network(identity.host)
        if is_mac(identity.host) and identity.mac and (held := self._held_by_router(identity.mac)):
            return self._why_holder(held)
        return self.why_device(identity.mac)

    def why_device(self, mac: str | None) -> str | None:
        address = self._devices().get(mac or "")
        return self._why_holder(address) if address else None

    def _why_holder(self, address: bytes) -> str:
        host = format_address(address)
        return f"it has the address {host}, and {self._why_network(host)}"

    def _why_network(self, host: str) -> str | None:
        network = parse_network(host)
        if protection := self._site.protection_over(network):
            return f"it is {protection.reason}"
        allowed = [e for e in self._site.allowlist.entries(0) if covers(e.network, network)]
        return f"it is on the allowlist as {allowed[0].network}" if allowed else None

    def _held_by_router(self, mac: str) -> bytes | None:
        """An exempt address behind a shared MAC, which a block of the whole MAC would cut off."""
        held = self._site.bindings.addresses_of(mac)
        trusted = (each for each in held if held[each].exempts_device)
        is_shared = self._site.bindings.is_shared(mac)
        return next(filter(self._site.is_exempt, trusted), None) if is_shared else None

    def _are_exempt(self, addresses: Array) -> Mask:
        site = self._site
        return site.protected.contains(addresses) | site.allowlist.networks.contains(addresses)

    def _devices(self) -> dict[str, bytes]:
        """Each exempt device, with an address that makes it so."""
        site = self._site
        if self._as_of != site.revision:
            self._as_of = site.revision
            held = [address for address, binding in site.bindings if binding.exempts_device]
            exempt = self._are_exempt(packed_column(held))
            self._known = {
                mac: address
                for address in compress(held, exempt)
                if (mac := site.mac_of(address)) and self._is_believed(address, mac)
            }
        return self._known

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
        return not (is_ordinary or site.bindings.is_sanctioned(mac))
