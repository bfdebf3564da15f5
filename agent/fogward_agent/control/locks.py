"""What the handlers about locks and profiles share: their messages, and how an order is undone."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from fogward_agent.control.orders import record_order
from fogward_agent.control.parts import AgentParts, order_reply
from fogward_agent.notify.events import EventJson
from fogward_agent.notify.outages import LOCKS
from fogward_core.devices.hosts import identify
from fogward_core.locks.refusals import RefusalLog
from fogward_core.locks.table import Locks
from fogward_proto.v1 import control_pb2 as wire


def lock_message(locks: Locks, device: str) -> wire.DeviceLock | None:
    if (lock := locks.lock_of(device)) is None:
        return None
    return wire.DeviceLock(
        at=lock.at,
        source=lock.source,
        forced=lock.forced,
        passed=lock.passed,
        refused=lock.refused,
        why_suspended=locks.why_suspended(device),
    )


class LockOrder:
    """Remembers a device's lock, edits and open findings, so that an order can be undone.

    Make it, carry the order out and call `complete`, with no `await` in between.
    """

    def __init__(self, agent: AgentParts, device: str) -> None:
        self._agent, self._device, self._locks = agent, device, agent.node.locks
        self.host = identify(device, agent.node.site)
        self.before = self._locks.snapshot(device)
        self._findings = agent.node.responder.findings
        self._open = [each for each in self._findings.remembered(self.host) if not each.excused]

    async def complete(self, summary: str, remarks: Iterable[str] = ()) -> wire.OrderReply:
        """Records the order, and waits for the disk and the firewall."""
        locks, host = self._locks, self.host
        device, after = host.mac or host.host, locks.snapshot(self._device)
        closed = [each for each in self._open if each.excused]
        left = set(after.refusals)
        answered = [each for each in self.before.refusals if each not in left]

        def obstacle() -> str | None:
            is_same = locks.lock_of(device) is after.lock
            return None if is_same else "the device's lock has changed since"

        async def undo() -> list[EventJson]:
            refusals = RefusalLog([*answered, *locks.snapshot(device).refusals])
            locks.restore(device, replace(self.before, refusals=refusals))
            for each in closed:
                each.excused = False
                self._findings.note_order()
            await self._settle()
            return []

        subjects = {("lock", each) for each in (host.host, host.mac) if each}
        record_order(self._agent, summary, host, subjects=subjects, undo=undo, obstacle=obstacle)
        remarks = list(remarks)
        await self._settle()
        reply = order_reply(self._agent)
        reply.remarks.extend(remarks)
        if problem := dict(self._agent.metrics.problems.listed()).get(LOCKS):
            reply.remarks.append(f"Warning: {problem}.")
        return reply

    async def _settle(self) -> None:
        guard = self._agent.guard
        steps = guard.saver.locks.save_order(), guard.complete_order()
        for outcome in await asyncio.gather(*steps, return_exceptions=True):
            if isinstance(outcome, BaseException):  # only now, so that the kernel has the order
                raise outcome
