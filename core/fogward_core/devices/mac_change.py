"""Tells a sanctioned device that has changed its MAC from the next holder of its address."""

from fogward_core.base.addresses import is_ipv4_address
from fogward_core.devices.bindings import HOLD_SECONDS, Bindings


def is_leased_to_another(bindings: Bindings, address: bytes, old_mac: str, new_mac: str) -> bool:
    """Whether the gateway's DHCP server gave the address to `new_mac`, as another client."""
    lease, old = bindings.leases.get(address), bindings.neighbours.get(old_mac)
    if lease is None or lease.mac != new_mac:
        return False
    return not (old and old.client and old.client == lease.client)


def is_same_device(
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
        return not is_leased_to_another(bindings, address, old_mac, new_mac) and (
            lease.mac in (old_mac, new_mac)
        )
    was_known = new.first_seen < sanctioned_at
    # A lease passes on only after it has run out, and a change of MAC takes seconds.
    last_heard = max(old.last_heard if old else bindings.started, sanctioned_at)
    if new.first_seen == bindings.started:  # it came while the agent was down
        last_heard = sanctioned_at
    is_late = new.first_seen - last_heard > HOLD_SECONDS
    return not (was_known or is_late or bindings.has_moved_from(old_mac, address))
