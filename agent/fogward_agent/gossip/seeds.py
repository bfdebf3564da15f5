"""Turns the setting `peers` into addresses to call."""

import asyncio
import time
from collections.abc import Sequence

from fogward_agent.config.peers import Seed
from fogward_agent.site.host_names import FRESH_SECONDS, HostNameCache
from fogward_core.federation.gossip.membership import GossipTarget, Membership
from fogward_core.federation.gossip.schedule import RETRY_SECONDS
from fogward_proto.runtime.names import Endpoint


class SeedResolver:
    """Gives the membership its seeds, with each DNS name standing for all of its addresses."""

    def __init__(self, seeds: Sequence[Seed], membership: Membership) -> None:
        self._named = [GossipTarget(name, str(endpoint)) for name, endpoint in seeds if name]
        self._nameless = [endpoint for name, endpoint in seeds if not name]
        self._membership = membership
        self._names = HostNameCache(fresh_seconds=min(membership.round_seconds, FRESH_SECONDS))
        self._unresolved: list[Endpoint] = []
        self.problems: dict[str, str] = {}  # why the last call to each nameless address failed
        membership.seed(self._named, time.monotonic())

    def failing(self) -> dict[str, str]:
        """Returns the seeds that have not led to a member, each with the reason."""
        unclaimed = self._membership.unclaimed_seeds()
        failed = {each: self.problems[each] for each in unclaimed if each in self.problems}
        return {str(each): "the name does not resolve" for each in self._unresolved} | failed

    async def follow(self) -> None:
        while self._nameless:
            found = await asyncio.to_thread(self._names.resolve, [e.host for e in self._nameless])
            addresses = {
                str(Endpoint(str(address), port))
                for host, port in self._nameless
                for address in found[host]
            }
            self._unresolved = [each for each in self._nameless if not found[each.host]]
            self.problems = {each: self.problems[each] for each in addresses & self.problems.keys()}
            calls = [*self._named, *(GossipTarget(None, each) for each in addresses)]
            self._membership.seed(calls, time.monotonic())
            await asyncio.sleep(RETRY_SECONDS)
