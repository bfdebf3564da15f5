"""What a sanction on a device covers beside its MAC, and how that follows the device."""

from dataclasses import replace

from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.macs import is_mac
from fogward_core.devices.hosts import name_of_device
from fogward_core.devices.mac_change import is_leased_to_another, is_same_device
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
    kept, later = [], list(sanction.scope.later_macs)
    for text in sanction.scope.addresses:
        address = pack_address(text)
        binding = bindings.get(address)
        user = (binding.challenger or binding.mac) if binding else mac
        is_known = user in later and not is_leased_to_another(bindings, address, mac, user)
        if user == mac or is_known:
            kept.append(text)
        elif is_same_device(bindings, address, mac, user, imposed_at):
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
