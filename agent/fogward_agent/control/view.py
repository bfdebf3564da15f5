"""What the queries about hosts need, which a running agent and a finished replay both have."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from fogward_agent.history.entries import Entry, Selection
from fogward_core.detectors.protocols import Influence
from fogward_core.node import Node
from fogward_core.response.sanctions import ActiveSanction

if TYPE_CHECKING:
    from fogward_agent.blocklists.state import ListState


class NodeView(Protocol):
    """A node, with its clocks and its history. A handler that takes this also serves a replay."""

    @property
    def node(self) -> Node: ...

    @property
    def mode(self) -> str: ...

    @property
    def firewall_problem(self) -> str | None: ...

    @property
    def blocklists(self) -> Sequence["ListState"]: ...

    def now(self) -> float:
        """The time on the clock of sanctions, which never goes back."""

    def date(self) -> float:
        """The present, in Unix seconds."""

    def sanctions(self) -> list[ActiveSanction]: ...

    async def dropped(self) -> Mapping[str, int]:
        """The packets that each sanction has stopped, by its MAC or else its host."""

    async def find_history(self, selection: Selection) -> list[Entry]: ...

    def can_undo(self, order: int) -> bool: ...

    def name_prior(self, prior: Influence) -> Influence:
        """Puts in the name of the prior, or of the model file, that the detector began with."""
