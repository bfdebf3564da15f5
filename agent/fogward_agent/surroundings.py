"""Keeps the node's picture of its site in step with the gateway's interfaces and neighbours."""

import asyncio
import logging
import time
from collections.abc import Callable

from fogward_agent.lifelines import Lifeline
from fogward_agent.settings import Settings
from fogward_agent.survey.findings import Findings, survey
from fogward_agent.survey.leases import read_leases
from fogward_agent.survey.neighbours import Neighbours
from fogward_core.site import Site

log = logging.getLogger(__name__)

NEIGHBOURS_SECONDS = 0.5
SURVEY_SECONDS = 10.0


class Surroundings:
    def __init__(self, site: Site, settings: Settings) -> None:
        self._site = site
        self._settings = settings
        self._neighbours = Neighbours()
        self._findings: Findings | None = None

    @property
    def lifelines(self) -> tuple[Lifeline, ...]:
        return self._findings.lifelines if self._findings else ()

    async def look(self) -> None:
        await self._survey()
        first = {address: mac for address, mac, _ in self._neighbours.refresh()}
        self._site.bindings.reset(first, time.monotonic())
        await self._read_leases()

    def close(self) -> None:
        self._neighbours.close()

    def take_claims(self) -> None:
        """Brings the site up to date with the kernel's neighbour table."""
        site, now = self._site, time.monotonic()
        for address, mac, static in self._neighbours.refresh():
            if static:
                site.bindings.bind(address, mac, now)
                site.bindings.mark_working([address])
            else:
                site.claim(address, mac, now)

    async def watch_site(self) -> None:
        while True:
            await asyncio.sleep(SURVEY_SECONDS)
            await self._survey()
            await self._read_leases()
            site = self._site
            kept = {*self._neighbours.addresses, *site.bindings.next_hops}
            site.bindings.forget_absent(kept, time.monotonic())

    async def watch_neighbours(self, on_change: Callable[[], None]) -> None:
        """Calls `on_change` after any change to the site."""
        revision = self._site.revision
        while True:
            await asyncio.sleep(NEIGHBOURS_SECONDS)
            self.take_claims()
            if self._site.revision != revision:
                await self._read_leases()  # they say who the new user of an address is
                revision = self._site.revision
                on_change()

    async def _survey(self) -> None:
        found = await survey(self._settings)
        if found == self._findings:
            return
        self._findings = found
        lifelines = [(each.address, each.port) for each in found.lifelines]
        self._site.survey(
            found.local, found.protections, found.own, lifelines, found.announced, found.routes
        )
        protected = ", ".join(each.network for each in found.protections) or "none"
        log.info("local networks: %s; protected: %s", ", ".join(found.local), protected)

    async def _read_leases(self) -> None:
        self._site.bindings.set_leases(await asyncio.to_thread(read_leases))
