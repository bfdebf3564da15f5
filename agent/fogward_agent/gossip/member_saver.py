"""Keeps the known members on disk, so that a node finds its fleet when the seeds are gone."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fogward_agent.gossip.sightings import Sightings
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.store.members_file import SavedMembers, members_file
from fogward_core.federation.gossip.membership import Liveness, Member, Membership
from fogward_proto.pki.revocations import Revocations
from fogward_proto.rpc.gossip_messages import callable_address
from fogward_proto.runtime.names import is_name
from fogward_proto.runtime.tasks import background
from fogward_proto.runtime.waiting import wait_for_event

MIN_SAVE_SECONDS = 1.0
MAX_SAVE_SECONDS = 600.0
ABSENT_SECONDS = 86_400.0


class MemberSaver:
    """Loads the list of members from members.json, and saves it when it changes."""

    def __init__(self, membership: Membership, state_dir: Path, metrics: AgentMetrics) -> None:
        self.sightings = Sightings(membership)
        self._membership = membership
        self._file = members_file(state_dir)
        self._metrics = metrics
        self._saved = self._file.repair(metrics.problems) or SavedMembers()
        self._lock = asyncio.Lock()
        self._urgent = asyncio.Event()
        self._absent_at_start = set(self._saved.absent)
        self._marked = dict(self._saved.outlived)
        members, now = self._saved.members, time.monotonic()
        usable = (m for m in members if is_name(m.name) and callable_address(m.address, True))
        membership.load(usable, now)
        for each in self._saved.sightings:
            self.sightings.note(*each, now)

    def is_absent(self, member: Member, now: float) -> bool:
        """Whether a member has been dead so long that it was more likely removed than cut off."""
        if member.heard == -math.inf and member.name in self._absent_at_start:
            return True
        is_dead = self._membership.state(member, now) is Liveness.DEAD
        return is_dead and now - max(member.heard, member.added) > ABSENT_SECONDS

    def mark_revoked(self, revocations: Revocations) -> None:
        """Marks each newly revoked key's member. The mark goes when it shows a new key."""
        for key in (each.key for each in revocations.entries if each.compromised):
            if key.number > self._marked.get(key.name, 0):
                self._marked[key.name] = key.number
                self._membership.revoke(key.name, f"{key} is revoked")
                self.sightings.forget(key.name)
                self._urgent.set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with background(self._save_periodically()):
            yield
        await self._save()

    async def _save_periodically(self) -> None:
        """Saves ever less often, so that a lying peer cannot wear out the disk."""
        pause = MIN_SAVE_SECONDS
        while True:
            self._urgent.clear()
            if await asyncio.shield(self._save()):
                pause = min(2 * pause, MAX_SAVE_SECONDS)
            await wait_for_event(self._urgent, pause)

    async def _save(self) -> bool:
        async with self._lock:
            if (present := self._present()) == self._saved:
                return False
            problems = self._metrics.problems
            try:
                await asyncio.to_thread(self._file.write, present, problems)
            except OSError as error:
                self._metrics.store_errors.inc()
                text = f"cannot save {self._file.paths[0]}: {error.strerror}"
                problems.report("saving the members", text)
                return False  # nothing was written, so the next try may come as soon
            self._saved = present
            problems.clear("saving the members")
            return True

    def _present(self) -> SavedMembers:
        members, now = self._membership.members, time.monotonic()
        outlived = {
            name: self._marked[name]
            for name, each in members.items()
            if name in self._marked and each.met and not each.revoked
        }
        return SavedMembers(
            members=self._membership.save(),
            outlived=outlived,
            sightings=self.sightings.save(now),
            absent=sorted(name for name, each in members.items() if self.is_absent(each, now)),
        )
