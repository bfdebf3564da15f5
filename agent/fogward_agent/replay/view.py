"""A finished replay, as the queries of the control service see it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fogward_agent.blocklists.state import ListState
from fogward_agent.history.database import HistoryDatabase
from fogward_agent.history.entries import Entry, Selection, entry_of_event
from fogward_agent.replay.inputs import ReplayInputs
from fogward_agent.replay.review import ReviewNode
from fogward_core.detectors.protocols import Influence
from fogward_core.devices.hosts import identify
from fogward_core.devices.site import Site
from fogward_core.response.sanctions import ActiveSanction


@dataclass(frozen=True, slots=True)
class ReplayView:
    """The `NodeView` of a replay. Its clocks stand at the capture's end, and it drops nothing."""

    node: ReviewNode
    history: HistoryDatabase
    inputs: ReplayInputs
    skipped: int  # lines or records
    mode = "observe"
    firewall_problem = None

    @property
    def blocklists(self) -> Sequence[ListState]:
        return self.inputs.blocklists

    def now(self) -> float:
        return self.node.responder.findings.now

    def date(self) -> float:
        return self.node.end

    def sanctions(self) -> list[ActiveSanction]:
        return self.node.sanctions()

    async def dropped(self) -> Mapping[str, int]:
        return {}

    async def find_history(self, selection: Selection) -> list[Entry]:
        return self.history.find(selection)

    def can_undo(self, order: int) -> bool:
        return False

    def name_prior(self, prior: Influence) -> Influence:
        if model := self.inputs.model:
            return prior._replace(kind="model", source=model.name)
        return prior._replace(source=self.inputs.prior)


def history_entries(decisions: Iterable[dict[str, Any]], site: Site) -> Iterator[Entry]:
    """The decisions under the traffic's own dates, and under a MAC that was learnt only later."""
    for each in decisions:
        host = identify(each["host"], site) if each["host"] else None
        known = {"time": each["at"], "mac": each["mac"] or (host and host.mac)}
        yield entry_of_event(each | known | {"mode": "observe"}, not host or host.local)
