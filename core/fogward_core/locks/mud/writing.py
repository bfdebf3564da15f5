"""Writes permits as a MUD file that is valid under the YANG modules of RFC 8520."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from fogward_core.base.host_text import looks_like_address, parse_network, read_mac
from fogward_core.base.text import escape_unprintable
from fogward_core.locks.mud.entries import ICMP, ICMPV6, TCP, UDP, is_host_name
from fogward_core.locks.permits import ANYWHERE, LOCAL_NETWORKS, Permit

# For each policy: the end of a packet at which the peer is, and that end in ietf-acldns.
_PEER_ENDS = {"from-device": ("destination", "dst"), "to-device": ("source", "src")}


def write_mud(
    permits: Iterable[Permit], device: str = "device", at: float = 0, names: Collection[str] = ()
) -> str:
    """Returns a MUD file for the device of that name, as of the Unix time `at`.

    `names` are the whole names that the device has used, which stand in for a permit such as
    "*.example.com". The to-device policy has the replies. `mud_losses` says what is left out.
    """
    title = escape_unprintable(device)[:60] or "device"  # the RFC's limit for systeminfo
    mud: dict[str, Any] = {
        "mud-version": 1,
        # The field is mandatory, and nobody serves this file.
        "mud-url": f"https://fogward.invalid/{quote(title, safe='')}.json",
        "last-update": datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds"),
        "cache-validity": 48,
        "is-supported": True,
        "systeminfo": title,
    }
    exact = dict.fromkeys(
        Permit(destination, protocol, permit.ports, permit.source)
        for permit in permits
        for protocol in ([TCP, UDP] if permit.ports and not permit.protocol else [permit.protocol])
        for destination in _destinations(permit.destination, names)
    )
    acls = []
    for direction in _PEER_ENDS:
        lists = _access_lists(exact, direction)
        references = [{"name": each["name"]} for each in lists]
        mud[f"{direction}-policy"] = {"access-lists": {"access-list": references} if lists else {}}
        acls += lists
    document = {"ietf-mud:mud": mud, "ietf-access-control-list:acls": {"acl": acls} if acls else {}}
    # As it is printable, the text needs no escapes, and validators differ on surrogate pairs.
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def mud_losses(permits: Iterable[Permit], names: Collection[str] = ()) -> list[str]:
    """Says where the file of `write_mud` opens less than the permits do."""
    losses = []
    for destination in dict.fromkeys(permit.destination for permit in permits):
        shown, written = escape_unprintable(destination), _destinations(destination, names)
        if not written:
            losses.append(f"{shown} is left out, as MUD does not allow such a name.")
        elif written != [destination]:
            losses.append(f"MUD has no wildcards, so {shown} is only {', '.join(written)}.")
    return losses


def _destinations(destination: str, names: Collection[str]) -> list[str]:
    if destination in (ANYWHERE, LOCAL_NETWORKS) or read_mac(destination) or _version(destination):
        return [destination]
    domain = destination.removeprefix("*.")
    below = [name for name in names if f".{name}".endswith(f".{domain}")]
    used = sorted(set(filter(is_host_name, below))) if domain != destination else []
    return used or ([domain] if is_host_name(domain) else [])


def _version(destination: str) -> int | None:
    """The version of IP, if it is an address or a network."""
    try:
        return parse_network(destination).version if looks_like_address(destination) else None
    except ValueError:
        return None


def _access_lists(permits: Iterable[Permit], direction: str) -> list[dict[str, Any]]:
    by_type = defaultdict(list)
    for permit in permits:
        only = _version(permit.destination)
        if not only and permit.source == "mud":  # in other permits, either ICMP stands for both
            only = {ICMP: 4, ICMPV6: 6}.get(permit.protocol or 0)
        for version in [only] if only else [4, 6]:
            matches = _matches(permit, version, direction)
            by_type[f"{'mixed-eth-' if 'eth' in matches else ''}ipv{version}"].append(matches)
    return [
        {
            "name": f"{direction}-{kind}",
            "type": f"{kind}-acl-type",
            "aces": {
                "ace": [
                    {"name": f"{kind}-{at}", "matches": each, "actions": {"forwarding": "accept"}}
                    for at, each in enumerate(entries, 1)
                ]
            },
        }
        for kind, entries in sorted(by_type.items())
    ]


def _matches(permit: Permit, version: int, direction: str) -> dict[str, Any]:
    end, short_end = _PEER_ENDS[direction]
    peer = permit.destination
    ip: dict[str, Any] = {} if permit.protocol is None else {"protocol": permit.protocol}
    if permit.protocol in (ICMP, ICMPV6):
        ip["protocol"] = ICMP if version == 4 else ICMPV6
    transport: dict[str, Any] = {}
    matches = {f"ipv{version}": ip, "tcp" if permit.protocol == TCP else "udp": transport}
    if peer == LOCAL_NETWORKS:
        matches["ietf-mud:mud"] = {"local-networks": [None]}
    elif mac := read_mac(peer):
        matches["eth"] = {f"{end}-mac-address": mac}
    elif peer == ANYWHERE or _version(peer):
        everywhere = "0.0.0.0/0" if version == 4 else "::/0"
        network = everywhere if peer == ANYWHERE else str(parse_network(peer))
        ip[f"{end}-ipv{version}-network"] = network
    else:
        ip[f"ietf-acldns:{short_end}-dnsname"] = peer
    if permit.protocol == TCP:
        transport["ietf-mud:direction-initiated"] = "from-device"
    if permit.ports and permit.protocol in (TCP, UDP):
        first, last = permit.ports
        single, several = (
            {"operator": "eq", "port": first},
            {"lower-port": first, "upper-port": last},
        )
        transport[f"{end}-port"] = single if first == last else several
    return {header: fields for header, fields in matches.items() if fields}
