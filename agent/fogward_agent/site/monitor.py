"""Keeps the node's picture of its site in step with the gateway's interfaces and neighbours."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from fogward_agent.config.settings import Settings
from fogward_agent.site.leases import read_leases
from fogward_agent.site.neighbours import AddressClaim, NeighbourTable
from fogward_agent.site.servers import Lifeline
from fogward_agent.site.survey import SiteSurvey, survey
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import TCP, UNKNOWN
from fogward_core.base.macs import format_mac
from fogward_core.base.names import NameKind, NameRecord
from fogward_core.base.ports import MQTT
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.devices.hosts import identify
from fogward_core.devices.site import Protection, Site

log = logging.getLogger(__name__)

NEIGHBOURS_SECONDS = 0.5
SURVEY_SECONDS = 10.0


class SiteMonitor:
    """Feeds the node's `Site` with surveys, the neighbour table and the DHCP leases."""

    def __init__(self, site: Site, settings: Settings) -> None:
        self._site = site
        self._settings = settings
        self._neighbours = NeighbourTable()
        self._survey: SiteSurvey | None = None
        self._surveyed = time.monotonic()
        self._refused: set[Protection] = set()

    @property
    def lifelines(self) -> tuple[Lifeline, ...]:
        return self._survey.lifelines if self._survey else ()

    async def read_initial_state(self) -> None:
        await self.survey()
        claims = self._neighbours.refresh()
        macs = {format_address(each.address): each.mac for each in claims}
        self._site.load_neighbours(macs, time.monotonic())
        self._take([each for each in claims if each.static])
        await self._read_leases()

    def close(self) -> None:
        self._neighbours.close()

    def read_neighbours(self) -> None:
        """Brings the site up to date with the kernel's neighbour table."""
        self._take(self._neighbours.refresh())

    def take_stated_macs(self, names: Sequence[NameRecord]) -> None:
        """Takes the MACs that come with names as if they were in the neighbour table."""
        site, now = self._site, time.monotonic()
        for each in names:
            if each.kind is NameKind.HOST_NAME and each.mac != UNKNOWN:
                site.claim(each.device, format_mac(each.mac), now)

    def _take(self, claims: list[AddressClaim]) -> None:
        site, now = self._site, time.monotonic()
        for address, mac, static in claims:
            if static:
                site.bindings.bind(address, mac, now)
                site.bindings.mark_working([address])
            else:
                site.claim(address, mac, now)

    async def watch_site(self) -> None:
        while True:
            await asyncio.sleep(SURVEY_SECONDS)
            await self.survey()
            await self._read_leases()
            site = self._site
            kept = {*self._neighbours.addresses, *site.bindings.next_hops}
            site.bindings.forget_absent(kept, time.monotonic())

    async def watch_neighbours(self, on_change: Callable[[], None]) -> None:
        """Calls `on_change` after any change to the site."""
        revision = self._site.revision
        while True:
            await asyncio.sleep(NEIGHBOURS_SECONDS)
            self.read_neighbours()
            if self._site.revision != revision:
                await self._read_leases()  # they say who the new user of an address is
                revision = self._site.revision
                on_change()

    async def survey(self) -> None:
        """Surveys the site, and passes the result on if it has changed."""
        found = self._without_self_announced(await survey(self._settings))
        if found == self._survey:
            return
        self._survey = found
        lifelines = [(each.address, each.port) for each in found.lifelines]
        self._site.survey(
            found.local,
            found.protections,
            found.own,
            lifelines,
            found.announced,
            found.routes,
            found.addresses,
        )
        self._site.brokers = frozenset(
            TrafficMatch(each.address, TCP, each.port)
            for each in found.lifelines
            if each.protocol == "tcp" and (each.purpose == "MQTT" or each.port in MQTT)
        )
        protected = ", ".join(each.network for each in found.protections) or "none"
        log.info("local networks: %s; protected: %s", ", ".join(found.local), protected)

    def _without_self_announced(self, found: SiteSurvey) -> SiteSurvey:
        """Leaves out the protections that an ordinary device may have given itself.

        A known device that turns up as a further router, resolver or broker may have named itself,
        by DHCP, mDNS or a router advertisement. Whoever had the role first is believed.
        """
        site, before = self._site, self._survey.protections if self._survey else ()
        filled_roles = {each.reason for each in before}
        known_since, self._surveyed = self._surveyed, time.monotonic()

        def is_doubtful(new: Protection) -> bool:
            if new in before or new.network not in found.announced:
                return False
            mac = identify(new.network, site).mac
            neighbour = site.bindings.neighbours.get(mac or "")
            was_known = neighbour is not None and neighbour.first_seen < known_since
            return new.reason in filled_roles and was_known and site.has_ordinary_ipv4(mac or "")

        refused = {e for e in found.protections if e in self._refused or is_doubtful(e)}
        for network, reason in refused - self._refused:
            log.warning(
                "%s is said to be %s, but is known as an ordinary device. If that is right, "
                "add it to the setting protected",
                network,
                reason,
            )
        self._refused = refused
        return replace(found, protections=tuple(e for e in found.protections if e not in refused))

    async def _read_leases(self) -> None:
        leases = await asyncio.to_thread(read_leases, with_names=self._settings.read_names)
        self._site.bindings.set_leases(leases)
