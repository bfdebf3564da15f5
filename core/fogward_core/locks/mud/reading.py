"""Turns a manufacturer's MUD file into permits.

A lock is about the connections that a device opens, so only the from-device policy counts. Its
entries are tried in order, and the first that matches decides. What a permit cannot express opens
nothing, and is named in a remark.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from ipaddress import ip_network
from typing import NamedTuple

from fogward_core.base.host_text import read_mac
from fogward_core.base.ip_protocols import protocol_name
from fogward_core.errors import InputError
from fogward_core.locks.mud.document import Element, parse_document
from fogward_core.locks.mud.entries import (
    EVERY_PORT,
    ICMP,
    ICMPV6,
    AclEntry,
    Network,
    is_host_name,
    ports_without,
    read_entry,
)
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, Permit, PortRange

MAX_MUD_BYTES = 3_000_000  # enough for the fullest lock, as `write_mud` gives it
MAX_LISTS, MAX_ENTRIES = 64, 2048
MAX_DROPS = 50  # each is compared with every later entry
MAX_REMARKS = 20

_EVERYWHERE = {4: ip_network("0.0.0.0/0"), 6: ip_network("::/0")}
# The site's own DNS, NTP and DHCP are lifelines, which every lock leaves open.
_LIFELINE_CLASSES = "controller 'urn:ietf:params:mud:dns'", "controller 'urn:ietf:params:mud:ntp'"
_GATEWAY_CLASS = "controller 'urn:ietf:params:mud:gateway'"  # MUDgee's, and not the RFC's
_LIFELINE_PORTS = [[(port, port)] for port in (53, 67, 123, 547)]


class _Match(NamedTuple):
    """The part of an entry that is about one version of IP and one protocol."""

    entry: AclEntry
    version: int
    destination: str | Network | None  # None if the file does not say who it is
    protocol: int | None


def read_mud(content: bytes) -> tuple[list[Permit], list[str]]:
    """Returns what a MUD file lets a device open, and remarks for the operator.

    Raises InputError for a file that is malformed, too large, or has a drop entry that a lock
    cannot honour. Nothing is fetched, and no signature is checked.
    """
    if len(content) > MAX_MUD_BYTES:
        raise Element(None).error(f"is larger than {MAX_MUD_BYTES // 10**6} MB")
    root = parse_document(content)
    mud = root.member("mud")
    if mud.value is None:
        raise root.error("has no 'ietf-mud:mud' at its top")
    if mud.member("mud-version").number(255) != 1:
        raise mud.member("mud-version").error("must be 1, the only version that Fogward knows")

    accepted: dict[Permit, dict[int, _Match]] = defaultdict(dict)  # by the version of IP
    drops: list[_Match] = []
    remarks, unchecked = [], set()
    for entry in _from_device_entries(root):
        if entry.only_replies or (entry.accepts and _is_lifeline(entry)):
            continue
        for match in _matches(entry):
            if not entry.accepts:
                drops.append(match)
            elif match.destination is None or entry.unknown:
                remarks.append(_left_closed(entry))
            else:
                unchecked.update(entry.unchecked)
                for ports in _ports_left(match, drops):
                    accepted[_permit(match, ports)][match.version] = match
        if len(accepted) > MAX_ENTRIES:
            raise root.error(f"opens more than {MAX_ENTRIES:,} services")

    permits = _joined(accepted)
    remarks = list(dict.fromkeys(remarks))
    if len(remarks) > MAX_REMARKS:
        remarks[MAX_REMARKS:] = [f"{len(remarks) - MAX_REMARKS:,} more entries open nothing."]
    if any(each.destination in (ANYWHERE, *map(str, _EVERYWHERE.values())) for each in permits):
        remarks.append("An entry names no destination, so its service is open at every address.")
    if _spreads_to_other_version(accepted, drops):
        remarks.append("A lock opens names and local peers over both IPv4 and IPv6.")
    if unchecked:
        remarks.append(f"A lock does not check an entry's {' or '.join(sorted(unchecked))}.")
    if not permits:
        remarks.append("The file lets the device open nothing but its lifelines.")
    if mud.member("to-device-policy").value:
        remarks.append("A lock limits what the device opens, so the to-device policy is not used.")
    return permits, remarks


def _from_device_entries(root: Element) -> list[AclEntry]:
    lists = {}
    for acl in root.member("acls", "access-lists").member("acl").items(MAX_LISTS):
        name = acl.member("name", "acl-name")
        if name.text() in lists:
            raise name.error("is also the name of an earlier list")
        lists[name.text()] = acl
    entries: list[AclEntry] = []
    policy = root.member("mud").member("from-device-policy")
    for reference in policy.member("access-lists").member("access-list").items(MAX_LISTS):
        name = reference.member("name", "acl-name")
        if name.text() not in lists:
            raise name.error(f"is {name.text()[:60]!r}, but the file has no such list")
        acl = lists[name.text()]
        kind = acl.member("type", "acl-type")
        list_type = "" if kind.value is None else kind.identity()
        aces = acl.member("aces", "access-list-entries").member("ace").items(MAX_ENTRIES)
        if len(entries) + len(aces) > MAX_ENTRIES:
            raise policy.error(f"has more than {MAX_ENTRIES:,} entries")
        entries += (read_entry(ace, list_type) for ace in aces)
    if sum(not entry.accepts for entry in entries) > MAX_DROPS:
        raise policy.error(f"has more than {MAX_DROPS} entries that drop")
    return entries


def _is_lifeline(entry: AclEntry) -> bool:
    if entry.peer_class in _LIFELINE_CLASSES and entry.ports is None:
        return True
    is_own = entry.peer_class in (*_LIFELINE_CLASSES, _GATEWAY_CLASS)
    return is_own and entry.ports in _LIFELINE_PORTS


def _matches(entry: AclEntry) -> Iterator[_Match]:
    destination = _destination(entry)
    for version in sorted(entry.versions):
        if isinstance(destination, Network) and destination.version != version:
            continue
        where = _EVERYWHERE[version] if destination == ANYWHERE else destination
        if entry.protocols is None:
            yield _Match(entry, version, where, None)
        elif entry.protocols == {ICMP, ICMPV6}:
            yield _Match(entry, version, where, ICMP if version == 4 else ICMPV6)
        else:
            yield from (_Match(entry, version, where, each) for each in sorted(entry.protocols))


def _destination(entry: AclEntry) -> str | Network | None:
    """The one destination that meets all of an entry's conditions, if there is one."""
    given = [each for each in entry.destinations if getattr(each, "prefixlen", None) != 0]
    if len(given) > 1:
        # MUDgee adds "local" and the broadcast MAC to an address that implies them.
        if any(map(_is_local, given)):
            given = [each for each in given if each not in (LOCAL_NETWORKS, "ff:ff:ff:ff:ff:ff")]
        return given[0] if len(given) == 1 and not entry.peer_class else None
    return None if entry.peer_class else next(iter(given or entry.destinations), ANYWHERE)


def _is_local(destination: str | Network) -> bool:
    if isinstance(destination, str):
        return read_mac(destination) is not None
    return destination.is_private or destination.is_multicast


def _ports_left(match: _Match, drops: list[_Match]) -> list[PortRange]:
    """The ports of an accepting entry that no earlier entry drops."""
    left = match.entry.ports or [EVERY_PORT]
    for drop in drops:
        if drop.version != match.version or _are_apart(drop.destination, match.destination):
            continue
        if None not in (drop.protocol, match.protocol) and drop.protocol != match.protocol:
            continue
        rest = left
        for dropped in drop.entry.ports or [EVERY_PORT]:
            rest = ports_without(rest, dropped)
        if rest != left and not _covers(drop, match):
            raise _conflict(drop, match)
        left = rest
    return left


def _spreads_to_other_version(
    accepted: dict[Permit, dict[int, _Match]], drops: list[_Match]
) -> bool:
    """Whether a name or a local peer is accepted for one version of IP only, as a permit has none.

    Raises InputError if an entry drops it in the other version, other than by dropping everything.
    """
    narrow = [
        each for each in drops if each.protocol or each.destination not in _EVERYWHERE.values()
    ]
    found = False
    for permit, matches in accepted.items():
        match, *others = matches.values()
        if others or not isinstance(match.destination, str) or match.protocol in (ICMP, ICMPV6):
            continue
        found, ports = True, [permit.ports or EVERY_PORT]
        twin = match._replace(
            entry=replace(match.entry, ports=ports), version={4: 6, 6: 4}[match.version]
        )
        for drop in narrow:
            if _ports_left(twin, [drop]) != ports:
                raise _conflict(drop, match)
    return found


def _conflict(drop: _Match, match: _Match) -> InputError:
    return InputError(
        f"the MUD file cannot be used: entry {drop.entry.name} may drop a part of what entry"
        f" {match.entry.name} accepts, and a lock cannot leave that part out."
        " Narrow the accepting entry in a copy of the file"
    )


def _are_apart(one: str | Network | None, other: str | Network | None) -> bool:
    if isinstance(one, Network) and isinstance(other, Network):
        return not one.overlaps(other)
    if isinstance(one, str) and isinstance(other, str) and LOCAL_NETWORKS not in (one, other):
        return one != other and is_host_name(one) == is_host_name(other)
    return False


def _covers(drop: _Match, match: _Match) -> bool:
    """Whether the drop applies to all of the match, apart from its ports."""
    if drop.entry.unknown or drop.entry.unchecked or drop.protocol not in (None, match.protocol):
        return False
    outer, inner = drop.destination, match.destination
    if isinstance(outer, Network) and isinstance(inner, Network):
        return outer.prefixlen <= inner.prefixlen  # they are known to overlap
    return outer in (inner, _EVERYWHERE[match.version])


def _permit(match: _Match, ports: PortRange) -> Permit:
    where = match.destination
    is_address = isinstance(where, Network) and where.num_addresses == 1
    text = str(where).partition("/")[0] if is_address else str(where)
    return Permit(text, match.protocol, None if ports == EVERY_PORT else ports, "mud")


def _joined(permits: Collection[Permit]) -> list[Permit]:
    """Makes one permit of two that open all of IPv4 and all of IPv6."""
    halves = [str(network) for network in _EVERYWHERE.values()]
    joined = (
        permit._replace(destination=ANYWHERE)
        if permit.destination in halves
        and all(permit._replace(destination=half) in permits for half in halves)
        else permit
        for permit in permits
    )
    return list(dict.fromkeys(joined))


def _left_closed(entry: AclEntry) -> str:
    service = " or ".join(map(protocol_name, sorted(entry.protocols or ()))) or "anything"
    option = ""
    if entry.ports:
        if len(entry.ports) == 1 and entry.ports[0][0] == entry.ports[0][1]:
            suffix = {"TCP": "/tcp", "UDP": "/udp"}.get(service, "")
            option = f" --port {entry.ports[0][0]}{suffix}"
        ranges = (str(low) if low == high else f"{low}-{high}" for low, high in entry.ports)
        service += f" port {', '.join(ranges)}"
    where = " and ".join(filter(None, [entry.peer_class, *map(str, entry.destinations)]))
    if entry.unknown:
        reason = f"a lock cannot match on {entry.unknown[0]}"
    else:
        reason = "Fogward cannot tell which hosts that is"
    return (
        f"Entry {entry.name} ({service}{f' to {where}' if where else ''}) opens nothing: {reason}."
        f" Add what the device needs with `fogward profile DEVICE --add DESTINATION{option}`."
    )
