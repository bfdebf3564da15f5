"""Joins the node's listed destinations to operators' blocks and to the firewall."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from fogward_agent.firewall.enforcer import Enforcer
from fogward_agent.firewall.list_enforcer import ListEnforcer
from fogward_agent.firewall.list_plan import ListedState
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.site.monitor import SiteMonitor
from fogward_agent.store.blocks_file import DestinationBlock, DestinationBlocks
from fogward_core.listed.entries import Entries
from fogward_core.node import Node


class ListGuard:
    """Lists what operators block, and wakes the firewall when anything listed changes."""

    def __init__(
        self,
        node: Node,
        site_monitor: SiteMonitor,
        enforcer: Enforcer,
        may_drop: Callable[[], bool],
        state_dir: Path,
        metrics: AgentMetrics,
    ) -> None:
        self._node, self._listed, self._site_monitor = node, node.listed, site_monitor
        self._enforcer, self._may_drop, self._problems = enforcer, may_drop, metrics.problems
        self._lists = ListEnforcer(self._is_wanted, self._state, metrics)
        self.blocks = DestinationBlocks(state_dir, metrics.problems, self._list_block)
        self._seen: object = None
        self._has_names = self._listed.sources.has_names

    @property
    def problem(self) -> str | None:
        return self._lists.problem

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs within the enforcer, whose lock covers both tables."""
        async with self._lists.running(), self._problems.looping("blocks", self.blocks.keep):
            await self.catch_up()
            yield
        await self.blocks.save()

    def note_changes(self) -> None:
        """Call it whenever the node may have changed. It costs next to nothing if it has not."""
        seen = bool(self._listed) and (self._listed.revision, self._enforcer.is_enforcing)
        if seen != self._seen:
            self._seen = seen
            self._lists.changed()
            if self._has_names != self._listed.sources.has_names:
                self._has_names = not self._has_names
                self._enforcer.changed()  # which holds DNS answers only while a name is listed

    async def catch_up(self) -> bool:
        """Returns once both tables have every change so far, and says whether it had to wait."""
        self.note_changes()
        has_waited = await self._enforcer.catch_up()
        self.note_changes()
        return await self._lists.catch_up() or has_waited

    def _is_wanted(self) -> bool:
        return bool(self._listed) and self._enforcer.is_enforcing and self._may_drop()

    def _state(self) -> ListedState:
        exempt, lifelines = self._node.responder.exemptions.networks(), self._site_monitor.lifelines
        blocked = {key: each.ends for key, each in self.blocks.in_force.items()}
        site = exempt, self._node.site.local_ranges, tuple(lifelines)
        return ListedState.of(self._listed, blocked, site)

    def _list_block(self, destination: str, block: DestinationBlock | None) -> None:
        name = f"block {destination}"
        if block:
            entries = Entries.of([destination])
            self._listed.put(name, entries, "blocked by the operator", ends=block.ends)
        else:
            self._listed.remove(name)
