"""Draws permits from a device's contacts.

A permit is as narrow as what the device did: one whole name or address, and one port. It is wider
only where the device has itself shown that this part varies, and never so wide as to take in
something that is barred.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fogward_core.base.addresses import (
    format_address,
    is_ipv4_address,
    packed_column,
    parse_network,
)
from fogward_core.base.domains import registrable_domain
from fogward_core.base.flows import TCP, UDP
from fogward_core.base.ports import UPKEEP
from fogward_core.base.text import duration
from fogward_core.devices.contacts import Contact, are_lasting
from fogward_core.devices.destinations import contacts_now
from fogward_core.devices.profile import MIN_WATCHED_TO_SETTLE, Profile
from fogward_core.devices.site import Site
from fogward_core.locks.coverage import has_destination, is_valid_name, overlap, patterns_over
from fogward_core.locks.openings import may_be_named
from fogward_core.locks.permits import ANYWHERE, Permit, PortRange
from fogward_core.locks.shared_hosting import is_shared

MIN_NAMES_FOR_DOMAIN = 2  # under one maker's domain, which then has more of them
MIN_ADDRESSES_FOR_NETWORK = 2  # bare ones in a /24 or /64, among which the service then moves
MIN_PORTS_FOR_RANGE = 4  # high ports of one destination, which are then handed out as needed
MIN_TIME_SERVERS_FOR_ANY = 6  # bare ones: a pool, whose look-ups no source shows
MAX_PASSING_PEERS = 3  # networks that were called directly over UDP, and not for long

HIGH_PORTS = 1024, 65_535
NTP, NTP_POOL = 123, "pool.ntp.org"  # whose zones are all the same volunteers

_Service = tuple[int, PortRange | None]


def why_unsettled(profile: Profile | None) -> str | None:
    """Why a lock would get in this device's way, if it would."""
    if profile is None:
        return "it has no profile, as it has opened no connection yet"
    if profile.watched < MIN_WATCHED_TO_SETTLE:
        watched = duration(profile.watched, whole=True)
        return f"its profile has not settled: it has been watched for {watched}, and needs a day"
    if not profile.settled:
        return "its profile has not settled: it has many destinations, or keeps finding new ones"
    if (peers := _passing_peers(profile)) > MAX_PASSING_PEERS:
        return f"it is peer-to-peer: it has called {peers} passing peers directly, over UDP"
    return None


def learn_permits(profile: Profile, site: Site, barred: Sequence[Permit]) -> list[Permit]:
    """The permits for a profile as it stands, the most used first. None overlaps `barred`."""
    contacts = contacts_now(profile)
    outside = [exact_permit(each, site, whole=True) for each in contacts if each.accused]
    barred = [*barred, *outside]
    own = [each for each in contacts if each.in_profile]
    named = may_be_named(packed_column(each.address for each in own), site).tolist()
    places: dict[str, list[Contact]] = defaultdict(list)
    domains: set[str] = set()
    for contact, by_name in zip(own, named, strict=True):
        if by_name and contact.is_named:
            domains.add(contact.name)
        places[contact.name if by_name else peer_at(contact.address, site)].append(contact)

    def is_free(destination: str, service: _Service) -> bool:
        return not any(overlap(Permit(destination, *service), each) for each in barred)

    names: dict[str, list[str]] = defaultdict(list)
    for name in filter(is_valid_name, profile.names.answers):
        names[registrable_domain(name)].append(name)
    permits: list[Permit] = []
    bare: dict[_Service, list[bytes]] = defaultdict(list)
    for place, its in places.items():
        for service in _services(
            its, partial(is_free, f"*.{place}" if place in domains else place)
        ):
            if place in domains:
                free = [each for each in names[place] if is_free(each, service)]
                if names[place] and not free:
                    continue
                if (wide := _domain_over(place, free)) and is_free(wide, service):
                    free = [wide]
                elif not free and is_free(f"*.{place}", service):  # its whole names are not known
                    free = [format_address(each.address) for each in its]
            else:
                free = [place] if is_free(place, service) else []
                address = its[0].address
                if free and place == its[0].name and _is_bare(address, profile, site):
                    bare[service].append(address)
            permits += (Permit(each, *service) for each in free)
    for service, addresses in bare.items():
        for wide, within in _networks_over(addresses, service):
            if is_free(wide, service):
                narrow = {Permit(format_address(each), *service) for each in within}
                permits = [Permit(wide, *service) if each in narrow else each for each in permits]
    return list(dict.fromkeys(permits))


def exact_permit(contact: Contact, site: Site, *, whole: bool = False) -> Permit:
    """One contact as a permit. With `whole`, its name stands for all below it too."""
    place = peer_at(contact.address, site) if contact.local else contact.name
    if whole and contact.is_named and not contact.local:
        place = f"*.{place}"
    return Permit(place, *_service_of(contact))


def peer_at(address: bytes, site: Site) -> str:
    """A local device's MAC, where that is known, and otherwise the address."""
    return site.mac_of(address) or format_address(address)


def _service_of(contact: Contact) -> _Service:
    has_ports = contact.protocol in (TCP, UDP)
    return contact.protocol, (contact.port, contact.port) if has_ports else None


def _services(contacts: list[Contact], is_free: Callable[[_Service], bool]) -> list[_Service]:
    """Those of one destination. Stray attempts count only as a sign that its ports vary."""
    found = [_service_of(each) for each in contacts if each.is_use]
    for protocol in (TCP, UDP):
        high = [e for e in contacts if e.protocol == protocol and e.port >= HIGH_PORTS[0]]
        # Nobody answers the reply to a discovery, which goes to whichever port has asked.
        works = [e for e in high if e.is_use or (protocol == UDP and (found or e.local))]
        if len(works) >= MIN_PORTS_FOR_RANGE and is_free((protocol, HIGH_PORTS)):
            narrow = set(map(_service_of, high))
            found = [*(each for each in found if each not in narrow), (protocol, HIGH_PORTS)]
    return list(dict.fromkeys(found))


def _domain_over(domain: str, names: list[str]) -> str | None:
    """The narrowest domain that has all these names, if there is reason to allow all of it."""
    if names and all(f".{each}".endswith(f".{NTP_POOL}") for each in names):
        return f"*.{NTP_POOL}"
    if 0 < len(names) < MIN_NAMES_FOR_DOMAIN or is_shared(domain) or not is_valid_name(domain):
        return None
    over = patterns_over((names or [domain])[0])[1:]
    return next(wide for wide in over if all(has_destination(wide, each) for each in names))


def _is_bare(address: bytes, profile: Profile, site: Site) -> bool:
    """A call from before its look-up was seen is not: the name follows that service."""
    return address not in profile.names.domains and may_be_named(packed_column([address]), site)[0]


def _networks_over(addresses: list[bytes], service: _Service) -> Iterator[tuple[str, list[bytes]]]:
    if service == (UDP, (NTP, NTP)) and len(addresses) >= MIN_TIME_SERVERS_FOR_ANY:
        yield ANYWHERE, addresses
        return
    networks = defaultdict(list)
    for each in addresses:
        networks[_network_of(each)].append(each)
    for within in networks.values():
        if len(within) >= MIN_ADDRESSES_FOR_NETWORK:
            length = 24 if is_ipv4_address(within[0]) else 64
            yield str(parse_network(f"{format_address(within[0])}/{length}")), within


def _passing_peers(profile: Profile) -> int:
    """Settling overlooks them, so that such a camera's new controller is news. A lock cannot."""
    table = profile.table.rows.take(np.fromiter(profile.rows.values(), np.int64))
    is_direct = (table["protocol"] == UDP) & ~table["is_named"] & ~table["local"]
    is_passing = is_direct & ~UPKEEP[table["port"]] & ~are_lasting(table) & ~table["accused"]
    return len(set(map(_network_of, table["address"][is_passing].tolist())))


def _network_of(address: bytes) -> bytes:
    return address[:15] if is_ipv4_address(address) else address[:8]
