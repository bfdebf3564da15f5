"""What a sanction on a device covers beside its MAC, and how that follows the device."""

from dataclasses import replace

from fogward_core.base.addresses import format_address, is_ipv4_address, pack_address
from fogward_core.base.macs import is_mac
from fogward_core.devices.bindings import HOLD_SECONDS, Bindings
from fogward_core.devices.hosts import name_of_device
from fogward_core.devices.site import Site
from fogward_core.response.sanctions import Sanction, Scope

MAX_LATER_MACS = 4  # the latest; a device that goes on changing stays stopped by its address


def scope_on(
    mac: str | None, site: Site, named: str | None = None, replaces: Sanction | None = None
) -> Scope:
    """The scope of a new sanction. `named` is the address that an operator gave.

    A sanction that `replaces` another still covers the MACs that the device has taken since.
    """
    later_macs = replaces.scope.later_macs if replaces else ()
    if mac is None:
        return Scope(later_macs=later_macs)
    bindings = site.bindings
    if bindings.is_shared(mac):
        hosts = [
            format_address(address)
            for address, each in bindings.addresses_of(mac).items()
            if (each.exempts_device or each.separate) and not each.merged
        ]
        return Scope(later_macs=later_macs, spared=(*site.networks_behind().get(mac, ()), *hosts))
    addresses = [named] if named and not is_mac(named) else []
    # An address that only a flow has shown may be a sleeping neighbour's.
    if (own := bindings.main_address(mac)) and not bindings.addresses_of(mac)[own].inferred:
        addresses.append(format_address(own))
    return Scope(addresses=tuple(dict.fromkeys(addresses)), later_macs=later_macs)


def follow_device(sanction: Sanction, site: Site, imposed_at: float) -> Sanction:
    """The sanction, once it has taken in the device's new MACs and let go of passed-on addresses.

    `imposed_at` is monotonic seconds.
    """
    bindings, mac = site.bindings, sanction.mac
    if mac is None:
        return sanction
    exempt = site.exempt_macs  # which are never taken for another device
    kept, later = [], [each for each in sanction.scope.later_macs if each not in exempt]
    for text in sanction.scope.addresses:
        address = pack_address(text)
        binding = bindings.get(address)
        user = (binding.challenger or binding.mac) if binding else mac
        is_known = user in later and not _is_leased_to_another(bindings, address, mac, user)
        if user == mac or is_known:
            kept.append(text)
        elif user not in exempt and _is_same_device(bindings, address, mac, user, imposed_at):
            kept.append(text)
            later.append(user)
        else:
            later = [each for each in later if each != user]
            bindings.yield_to_challenger(address)
    scope = replace(
        sanction.scope, addresses=tuple(kept), later_macs=tuple(later[-MAX_LATER_MACS:])
    )
    return replace(sanction, host=_present_name(sanction, scope, site), scope=scope)


def _present_name(sanction: Sanction, scope: Scope, site: Site) -> str:
    """A sanction is never listed under an address that another device uses freely."""
    mac, host = sanction.mac or "", sanction.host
    if not is_mac(host):
        binding = site.bindings.get(pack_address(host))
        is_lost = host in sanction.scope.addresses or (
            binding and site.bindings.device_of(binding.mac) != mac
        )
        if host in scope.addresses or not is_lost:
            return host
    return name_of_device(mac, site)


def _is_leased_to_another(bindings: Bindings, address: bytes, old_mac: str, new_mac: str) -> bool:
    """Whether the gateway's DHCP server gave the address to `new_mac`, as another client."""
    lease, old = bindings.leases.get(address), bindings.neighbours.get(old_mac)
    if lease is None or lease.mac != new_mac:
        return False
    return not (old and old.client and old.client == lease.client)


def _is_same_device(
    bindings: Bindings, address: bytes, old_mac: str, new_mac: str, sanctioned_at: float
) -> bool:
    """Whether `new_mac`, which has claimed the address of `old_mac`, is that device again."""
    old, new = bindings.neighbours.get(old_mac), bindings.neighbours.get(new_mac)
    if new is None or any(
        is_ipv4_address(other) and other != address and (held.working or held.since < sanctioned_at)
        for other, held in new.addresses.items()
    ):
        return False
    if lease := bindings.leases.get(address):
        is_passed_on = _is_leased_to_another(bindings, address, old_mac, new_mac)
        return lease.mac in (old_mac, new_mac) and not is_passed_on
    was_known = new.first_seen < sanctioned_at
    # A lease passes on only after it has run out, and a change of MAC takes seconds.
    last_heard = max(old.last_heard if old else bindings.started, sanctioned_at)
    if new.first_seen == bindings.started:  # it came while the agent was down
        last_heard = sanctioned_at
    is_late = new.first_seen - last_heard > HOLD_SECONDS
    return not (was_known or is_late or bindings.has_moved_from(old_mac, address))
