"""Draws permits from a device's contacts.

A permit is as narrow as what the device did: one whole name or address, and one port. It is wider
only where the device has itself shown that this part varies, and never so wide as to take in
something that is barred.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.addresses import (
    format_address,
    is_ipv4_address,
    packed_column,
    parse_network,
)
from fogward_core.base.domains import registrable_domain
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.ports import DNS, UPKEEP
from fogward_core.base.shared_hosting import is_shared
from fogward_core.base.text import duration
from fogward_core.devices.contacts import Contact, are_in_profile, are_lasting
from fogward_core.devices.destinations import contacts_now
from fogward_core.devices.profile import MIN_STEADY_TO_SETTLE, MIN_WATCHED_TO_SETTLE, Profile
from fogward_core.devices.site import Site
from fogward_core.locks.coverage import (
    PermitSet,
    has_destination,
    includes,
    is_name,
    is_whole_name,
    patterns_over,
    with_all_below,
)
from fogward_core.locks.lock import MAX_ADDRESSES, Lock
from fogward_core.locks.openings import may_be_named
from fogward_core.locks.permits import ANYWHERE, Permit, PortRange
from fogward_core.locks.refusals import Refusal, RefusalLog

MIN_NAMES_FOR_DOMAIN = 2  # under one maker's domain, which then has more of them
MIN_ADDRESSES_FOR_NETWORK = 2  # bare ones in a /24 or /64, among which the service then moves
MIN_PORTS_FOR_RANGE = 4  # high ports of one destination, which are then handed out as needed
MAX_STANDING_CALLS = 3  # a connection is counted again at each restart of the agent
MAX_PASSING_PEERS = 3  # networks that were called directly over UDP, and not for long

HIGH_PORTS = 1024, 65_535
NTP, NTP_POOL = 123, "pool.ntp.org"  # whose zones are all the same volunteers

_Service = tuple[int, PortRange | None]
_IsFree = Callable[[Permit], bool]


def why_unsettled(profile: Profile | None) -> str | None:
    """Why a lock would get in this device's way, if it would."""
    if profile is None:
        return "it has no profile, as it has opened no connection yet"
    if profile.watched < MIN_WATCHED_TO_SETTLE:
        watched = duration(profile.watched, whole=True)
        return f"its profile has not settled: it has been watched for {watched}, and needs a day"
    if not profile.settled:
        return "its profile has not settled: it has many destinations, or keeps finding new ones"
    table = profile.table.rows.take(np.fromiter(profile.rows.values(), np.int64))
    if (peers := _passing_peers(table)) > MAX_PASSING_PEERS:
        return f"it is peer-to-peer: it has called {peers} passing peers directly, over UDP"
    if address := _unnamed_connection(profile, table):
        return (
            f"its connection to {format_address(address)} is older than its profile, so the name "
            "that it will ask for is not known; restart the device, and it will show that name"
        )
    return None


def why_cut_off(profile: Profile, accused: Sequence[Permit]) -> str | None:
    """Says so if findings leave a device no server. A maker's cloud can look like a controller."""
    if not accused:
        return None
    is_free = PermitSet(accused).is_clear_of
    used = (each for each in profile.contacts() if each.is_use and not (each.new or each.local))
    servers = [each.name for each in used if each.port and not UPKEEP[each.port]]
    if not servers or any(is_free(Permit(each)) for each in servers):
        return None
    return (
        f"a lock would cut it off from {servers[0]}, which is under a finding, and it has no other "
        "server; if that is its maker's, add it to the profile first"
    )


def learn_permits(profile: Profile, site: Site, barred: Sequence[Permit]) -> list[Permit]:
    """The permits for a profile as it stands, the most used first. None overlaps `barred`."""
    contacts = contacts_now(profile)
    accused = (_whole(exact_permit(each, site)) for each in contacts if each.accused)
    is_free = PermitSet([*barred, *accused]).is_clear_of
    own = [each for each in contacts if each.in_profile]
    outside = may_be_named(packed_column(each.address for each in own), site).tolist()
    by_domain, by_peer = (
        defaultdict[str, list[Contact]](list),
        defaultdict[str, list[Contact]](list),
    )
    bare = set()
    for each, is_outside in zip(own, outside, strict=True):
        # A resolver is trusted for its address, which therefore must not follow a name.
        if is_outside and each.is_named and each.port != DNS:
            by_domain[each.name].append(each)
        else:
            by_peer[peer_at(each.address, site)].append(each)
            # A call from before its look-up was seen shows nothing: the name follows that service.
            if is_outside and each.port != DNS and each.address not in profile.names.domains:
                bare.add(each)

    permits, names = [], names_by_domain(profile)
    for domain, its in by_domain.items():
        for service in _services(its, f"*.{domain}", is_free):
            permits += _permits_in(domain, names[domain], its, service, is_free)
    for peer, its in by_peer.items():
        permits += filter(is_free, (Permit(peer, *each) for each in _services(its, peer, is_free)))
    for wide in filter(is_free, _networks_in_use(own, bare)):
        permits = [wide if _gives_way(each, wide) else each for each in permits]
    return list(dict.fromkeys(permits))


def cached_answers(profile: Profile, lock: Lock) -> Iterator[tuple[str, list[bytes]]]:
    """The names and addresses that a device may still hold, the oldest first.

    Of most addresses a profile knows only the domain. That says whose they are only if the device
    has used one name in it, or the lock allows all that it has used.
    """
    names, addresses = names_by_domain(profile), defaultdict[str, list[bytes]](list)
    for address, domain in profile.names.domains.items():
        addresses[domain].append(address)
    called = [each for each in profile.contacts() if each.is_named]
    for each in called:
        addresses[each.name].append(each.address)
    domains = dict.fromkeys(each.name for each in called)
    share = max(MAX_ADDRESSES // max(len(domains), 1), 1)
    for domain in domains:
        whole = names.get(domain) or [domain]
        if len(whole) == 1 or all(map(lock.entries_for, whole)):
            for name in {tuple(lock.entries_for(each)): each for each in whole}.values():
                yield name, addresses[domain][-share:]
    for name in chain(*names.values()):
        yield name, profile.names.answer_to(name)[::-1]


def would_refuse(
    profile: Profile | None, permits: Sequence[Permit], site: Site, at: float
) -> RefusalLog:
    """The contacts of a device that a lock with these permits would refuse."""
    log, lock = RefusalLog(), Lock(at, "operator", False, ())
    if not profile:
        return log
    lock.configure(permits, site)
    for name, addresses in cached_answers(profile, lock):
        lock.add_answer(name, addresses)
    for each in sorted(contacts_now(profile), key=lambda each: each.last):
        if not lock.allows(each.address, each.protocol, each.port):
            place, protocol, ports, _ = exact_permit(each, site)
            place = (each.is_named and not each.local and lock.name_of(each.address)) or place
            when = max(round(each.calls), 1), each.first, each.last
            log.add(Refusal(place, protocol, ports and ports[0], False, *when, each.address))
    return log


def exact_permit(contact: Contact, site: Site) -> Permit:
    """One contact as a permit, under its registrable domain if it has a name."""
    by_address = contact.local or (contact.is_named and not is_whole_name(contact.name))
    place = peer_at(contact.address, site) if by_address else contact.name
    return Permit(place, *_service_of(contact))


def names_by_domain(profile: Profile) -> defaultdict[str, list[str]]:
    """The whole names that have been answered for a device."""
    found = defaultdict[str, list[str]](list)
    for name in filter(is_whole_name, profile.names.answers):
        found[registrable_domain(name)].append(name)
    return found


def peer_at(address: bytes, site: Site) -> str:
    """A local device's MAC, where that is known, and otherwise the address."""
    return site.mac_of(address) or format_address(address)


def _service_of(contact: Contact) -> _Service:
    has_ports = contact.protocol in (TCP, UDP)
    return contact.protocol, (contact.port, contact.port) if has_ports else None


def _whole(permit: Permit) -> Permit:
    return permit._replace(destination=with_all_below(permit.destination))


def _permits_in(
    domain: str, names: list[str], contacts: list[Contact], service: _Service, is_free: _IsFree
) -> list[Permit]:
    free = [each for each in names if is_free(Permit(each, *service))]
    if free or not names:
        if (wide := _domain_over(domain, free)) and is_free(Permit(wide, *service)):
            free = [wide]
        elif not names and is_free(Permit(f"*.{domain}", *service)):
            # A profile from before whole names were kept. Only the addresses tell the tenant.
            free = [format_address(each.address) for each in contacts]
    return [Permit(each, *service) for each in free]


def _services(contacts: list[Contact], destination: str, is_free: _IsFree) -> list[_Service]:
    """Those of one destination. Stray attempts count only as a sign that its ports vary."""
    found = [_service_of(each) for each in contacts if each.is_use]
    for protocol in (TCP, UDP):
        high = [e for e in contacts if e.protocol == protocol and e.port >= HIGH_PORTS[0]]
        # Nobody answers the reply to a discovery, which goes to whichever port has asked.
        works = [e for e in high if e.is_use or (protocol == UDP and (found or e.local))]
        if len(works) >= MIN_PORTS_FOR_RANGE and is_free(Permit(destination, protocol, HIGH_PORTS)):
            narrow = set(map(_service_of, high))
            found = [*(each for each in found if each not in narrow), (protocol, HIGH_PORTS)]
    return list(dict.fromkeys(found))


def _domain_over(domain: str, names: list[str]) -> str | None:
    """The narrowest domain that has all these names, if there is reason to allow all of it."""
    if names and all(f".{each}".endswith(f".{NTP_POOL}") for each in names):
        return f"*.{NTP_POOL}"
    if 0 < len(names) < MIN_NAMES_FOR_DOMAIN or is_shared(domain) or not is_whole_name(domain):
        return None
    over = patterns_over((names or [domain])[0])[1:]
    return next(wide for wide in over if all(has_destination(wide, each) for each in names))


def _networks_in_use(contacts: list[Contact], bare: set[Contact]) -> Iterator[Permit]:
    """Where services that are reached with no name have been seen to move."""
    clocks = [
        e for e in contacts if (e.protocol, e.port) == (UDP, NTP) and e.is_use and not e.local
    ]
    if len(clocks) > 1 and any(each in bare and not each.is_lasting for each in clocks):
        # It takes its time from a built-in list, or from a pool whose look-ups no source shows.
        yield Permit(ANYWHERE, UDP, (NTP, NTP))
    networks = defaultdict[tuple[bytes, _Service], list[bytes]](list)
    for each in contacts:
        if each in bare and each.is_use:
            networks[_subnet_of(each.address), _service_of(each)].append(each.address)
    for (_, service), (address, *others) in networks.items():
        if 1 + len(others) >= MIN_ADDRESSES_FOR_NETWORK:
            length = 24 if is_ipv4_address(address) else 64
            yield Permit(str(parse_network(f"{format_address(address)}/{length}")), *service)


def _gives_way(narrow: Permit, wide: Permit) -> bool:
    """Names stay, so that their look-ups are within the profile."""
    return narrow[1:] == wide[1:] and not is_name(narrow.destination) and includes(wide, narrow)


def _unnamed_connection(profile: Profile, table: Array) -> bytes | None:
    """The address of a connection that is older than the watch, and has stood ever since."""
    is_standing = (table["protocol"] == TCP) & ~table["opened"] & ~table["is_named"]
    is_standing &= ~table["local"] & are_in_profile(table) & (table["calls"] <= MAX_STANDING_CALLS)
    is_standing &= table["longest"] >= MIN_STEADY_TO_SETTLE
    is_standing &= table["seen"] > profile.watched - MIN_STEADY_TO_SETTLE
    addresses: list[bytes] = table["address"][is_standing].tolist()
    return next((each for each in addresses if each not in profile.names.domains), None)


def _passing_peers(table: Array) -> int:
    """Settling overlooks them, so that such a camera's new controller is news. A lock cannot."""
    is_direct = (table["protocol"] == UDP) & ~table["is_named"] & ~table["local"]
    is_passing = is_direct & ~UPKEEP[table["port"]] & ~are_lasting(table) & ~table["accused"]
    return len(set(map(_subnet_of, table["address"][is_passing].tolist())))


def _subnet_of(address: bytes) -> bytes:
    """Its /24 or /64."""
    return address[:15] if is_ipv4_address(address) else address[:8]
