"""Finds the local networks, what is never sanctioned, and what a blocked device may reach."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fogward_agent.config.settings import Settings
from fogward_agent.netlink import links
from fogward_agent.netlink.links import Address, InterfaceAddress, NextHop
from fogward_agent.site.host_names import HostNameCache, literal_addresses
from fogward_agent.site.servers import Lifeline, read_servers
from fogward_agent.site.sides import (
    LINK_LOCAL,
    LinkSides,
    is_private,
    sides_of,
    without_lan_advertisements,
)
from fogward_core.base.addresses import PRIVATE_RANGES, parse_network, spell_mac_or_network
from fogward_core.base.ports import MQTT
from fogward_core.devices.site import Protection, Route
from fogward_proto.mqtt.broker import split_url

_DNS, _NTP = 53, 123
_NAMES = HostNameCache()


@dataclass(frozen=True, slots=True)
class SiteSurvey:
    """The result of a survey. Its order is fixed, so two surveys of an unchanged site are equal."""

    local: tuple[str, ...]  # the networks of this site's devices
    own: tuple[str, ...]  # every network that the gateway is on
    protections: tuple[Protection, ...]
    announced: tuple[str, ...]  # protections known only from DHCP, DNS or an advertisement
    lifelines: tuple[Lifeline, ...]
    routes: tuple[Route, ...]
    addresses: tuple[str, ...]  # the gateway's own


async def survey(
    settings: Settings, *, root: Path = Path("/"), names: HostNameCache = _NAMES
) -> SiteSurvey:
    """Surveys the site, and leaves out what cannot be found. Files are read under `root`."""
    return await asyncio.to_thread(_survey, settings, root, names)


def _survey(settings: Settings, root: Path, names: HostNameCache) -> SiteSurvey:
    try:
        attached, hops = list(links.interface_addresses()), list(links.hops())
        sides = sides_of(attached, hops)
    except OSError:
        attached, hops, sides = [], [], None
    gateway = {each.address for each in attached}
    attached, hops = without_lan_advertisements(attached, hops)
    exits = [hop for hop in hops if hop.is_default]
    servers = read_servers(root, gateway)
    broker = [split_url(settings.broker)[0]] if settings.broker else []
    peers = [peer.endpoint for peer in settings.peers]
    aggregator = [settings.aggregator.endpoint] if settings.aggregator else []
    endpoints = (*broker, *peers, *aggregator, *settings.lifelines)
    resolved = names.resolve([*servers.ntp, *(each.host for each in endpoints)])

    def addresses(hosts: Iterable[str]) -> set[Address]:
        return {address for host in hosts for address in resolved[host]}

    ntp, brokers = addresses(servers.ntp), addresses(each.host for each in broker)
    networks = map(parse_network, settings.netflow_exporters)
    exporters = {each[0] for each in networks if each.num_addresses == 1}
    members = _members(settings) if settings.gossips else set()
    protected = {
        "this gateway": gateway,
        "this gateway's router": _routers(attached, exits),
        "this gateway's DNS resolver": servers.resolvers,
        "this gateway's DHCP server": servers.dhcp,
        "this gateway's NTP server": ntp,
        "the MQTT broker": brokers,
        "a peer of this node": addresses(each.host for each in peers),
        "a member of this node's fleet": members,
        "this node's aggregator": addresses(each.host for each in aggregator),
        "a NetFlow exporter": exporters,
    }
    literals = literal_addresses(each.host for each in (*broker, *peers, *aggregator))
    announced = set[Address]().union(*protected.values()) - gateway - members - exporters - literals
    given = set(map(spell_mac_or_network, settings.protected))

    lifelines = [
        *_lifelines(gateway | servers.resolvers, ("udp", "tcp"), _DNS, "DNS"),
        *_lifelines(gateway | ntp, ("udp",), _NTP, "NTP"),
    ]
    for port in (ports := [each.port for each in broker]):
        lifelines += _lifelines(brokers, ("tcp",), port, "MQTT")
    if not broker or any(each.is_loopback for each in brokers):
        for port in (*MQTT, *ports):
            lifelines += _lifelines(gateway, ("tcp",), port, "MQTT")
    for host, port in settings.lifelines:
        lifelines += _lifelines(resolved[host], ("udp", "tcp"), port, "the setting lifelines")

    routes = {Route(str(h.network), str(h.router), h.advertised) for h in hops if h.router}
    return SiteSurvey(
        local=settings.local or _local(settings, sides, attached, exits),
        own=tuple(sorted({str(each.network) for each in attached})),
        protections=_protections(protected, settings.protected),
        announced=tuple(sorted({str(parse_network(str(each))) for each in announced} - given)),
        lifelines=tuple(dict.fromkeys(lifelines)),
        addresses=tuple(_reachable(gateway)),
        routes=tuple(sorted(routes)),
    )


def _local(
    settings: Settings,
    sides: LinkSides | None,
    attached: list[InterfaceAddress],
    exits: list[NextHop],
) -> tuple[str, ...]:
    # Another source may tell of networks to which this gateway has no route.
    has_other_source = settings.netflow_listen or settings.follow
    if sides and not has_other_source and settings.reads_conntrack:
        return (*sides.inside, *sides.shared, *LINK_LOCAL)
    # An uplink's public network holds the provider's other customers.
    uplinks = {hop.link for hop in exits}
    inside = {each.network for each in attached if each.link not in uplinks}
    public = (each for each in inside if not is_private(each))
    return (*PRIVATE_RANGES, *sorted(map(str, public)))


def _members(settings: Settings) -> set[Address]:
    from fogward_agent.store.members_file import read_members  # a lone agent saves its memory

    return literal_addresses(each.address for each in read_members(settings.state_dir).sightings)


def _routers(attached: list[InterfaceAddress], exits: list[NextHop]) -> set[Address]:
    direct = {hop.link for hop in exits if hop.router is None}  # as with PPP
    far_ends = {each.far_end for each in attached if each.far_end and each.link in direct}
    return {hop.router for hop in exits if hop.router} | far_ends


def _protections(found: dict[str, set[Address]], given: Iterable[str]) -> tuple[Protection, ...]:
    """Returns one protection for each network or MAC, with the first of its roles as the reason."""
    listed = [(host, reason) for reason, hosts in found.items() for host in _reachable(hosts)]
    reasons: dict[str, str] = {}
    for network, reason in (*listed, *((each, "in the setting protected") for each in given)):
        reasons.setdefault(spell_mac_or_network(network), reason)
    return tuple(map(Protection._make, reasons.items()))


def _lifelines(
    hosts: set[Address], protocols: tuple[Literal["tcp", "udp"], ...], port: int, purpose: str
) -> Iterator[Lifeline]:
    return (Lifeline(host, each, port, purpose) for host in _reachable(hosts) for each in protocols)


def _reachable(hosts: set[Address]) -> list[str]:
    return sorted(str(each) for each in hosts if not (each.is_loopback or each.is_unspecified))
