"""Makes an order undoable that changes sanctions, exceptions, the allowlist or the labels."""

import time

from fogward_agent.control.corrections import mark_corrections_as_withdrawn
from fogward_agent.control.orders import record_order
from fogward_agent.control.parts import AgentParts
from fogward_agent.notify.events import EventJson
from fogward_core.devices.hosts import identify
from fogward_core.labels.processor import TeachingResult
from fogward_core.response.reversal import ResponseState, Reversal


class ReversibleOrder:
    """Remembers the node's state before an order, so that `record` can find what it changed.

    Make it, carry the order out and call `record`, with no `await` in between.
    """

    def __init__(self, agent: AgentParts, host: str | None = None) -> None:
        self._agent, self._host = agent, host
        about = identify(host, agent.node.site) if host else None
        self._before = ResponseState.of(agent.node.responder)
        self._marks = agent.node.profiles.marks_of(about.address) if about else {}

    def record(self, summary: str, lesson: TeachingResult | None = None) -> None:
        """Calls `record_order`. An order with a lesson that cannot be unlearned has no undoing."""
        agent, node = self._agent, self._agent.node
        about = identify(self._host, node.site) if self._host else None  # a block may find its MAC
        reversal = Reversal(node.responder, node.site, self._before, time.monotonic())
        taught = lesson if lesson and len(lesson.learned) else None
        labels = agent.guard.saver.checkpoints().span_of(taught) if taught else None
        processor = node.label_processor if taught else None
        has_marked = bool(taught or reversal.confirmed)
        marks = self._marks if has_marked else {}

        def obstacle() -> str | None:
            if not taught:
                return reversal.obstacle(time.monotonic())
            if processor is node.label_processor and node.label_processor.can_withdraw(taught):
                return None
            return (
                "the model can no longer unlearn it; `fogward rollback` returns to an earlier one"
            )

        async def undo() -> list[EventJson]:
            if taught and labels:
                node.withdraw(taught)
                agent.guard.saver.withdraw(labels)
                mark_corrections_as_withdrawn(node)
            if about and has_marked:
                node.profiles.restore_marks(about.address, marks)
            is_open = not reversal.obstacle(now := time.monotonic())
            events = reversal.apply(now) if is_open else []
            return await agent.guard.complete_order(events, learning=has_marked)

        subjects = reversal.subjects | ({("label", about.key)} if has_marked and about else set())
        undoing = None if obstacle() else undo
        record_order(agent, summary, about, subjects=subjects, undo=undoing, obstacle=obstacle)
