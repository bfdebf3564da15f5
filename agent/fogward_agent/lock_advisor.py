"""Suggests locks for devices that have long been settled, or makes them if the setting says so."""

import asyncio
import time
from collections.abc import AsyncIterator

from fogward_agent.guard import Guard
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.base.notices import Notice
from fogward_core.devices.hosts import HostIdentity
from fogward_core.errors import InputError
from fogward_core.node import Node

# Devices that come due close together are then one message.
SECONDS_BETWEEN_LOOKS = 3600.0
COUNT_SECONDS = 1.0
PROFILES_AT_ONCE = 16  # for which flows wait

_SETTLED = "its profile has been settled for a week"


async def suggested_devices(node: Node) -> AsyncIterator[HostIdentity]:
    """The devices for which a lock is suggested. On a large site, flows are judged meanwhile."""
    profiles = [each for each in node.profiles if each.settled]
    for start in range(0, len(profiles), PROFILES_AT_ONCE):
        await asyncio.sleep(0)
        for host in node.locks.suggested(profiles[start : start + PROFILES_AT_ONCE]):
            yield host


class LockAdvisor:
    """Tells the operator once of each device that is ready for a lock, and keeps locks' metrics.

    With `lock_settled` it locks such a device, and tells of that instead.
    """

    def __init__(self, guard: Guard, lock_settled: bool, metrics: AgentMetrics) -> None:
        self._guard, self._locks, self._store = guard, guard.node.locks, guard.saver.locks
        self._lock_settled, self._metrics = lock_settled, metrics
        self._counted = 0

    async def run(self) -> None:
        next_look, revision = 0.0, None
        while True:
            await asyncio.sleep(COUNT_SECONDS)
            self._metrics.lock_refusals.inc(self._locks.refused - self._counted)
            self._counted = self._locks.refused
            if revision != (revision := self._locks.revision):
                self._metrics.devices_locked.set(len(self._locks.locked()))
            if time.monotonic() >= next_look:
                next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
                await self._look()

    async def _look(self) -> None:
        told, notices = self._store.suggested, []
        async for host in suggested_devices(self._guard.node):
            device, at = host.mac or host.host, time.time()
            if self._lock_settled and self._try_to_lock(device, at):
                reason = f"{_SETTLED}, so the setting lock_settled has locked it"
                notices.append(Notice("locked", host.host, at, reason, host.mac))
            elif device not in told and host.host not in told:
                told[device] = None
                reason = f"{_SETTLED}, so Fogward suggests a lock"
                notices.append(Notice("lock-suggested", host.host, at, reason, host.mac))
        if notices:
            self._guard.report((), notices)
            await asyncio.shield(self._store.save())

    def _try_to_lock(self, device: str, at: float) -> bool:
        try:
            self._locks.lock(device, at, automatic=True)
        except InputError:  # it is then suggested, and `fogward lock` gives the reason
            return False
        return True
