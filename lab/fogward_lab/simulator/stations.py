"""One simulated node: what the experiment gives, and what the simulator keeps beside it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.protocols import Detector, SharesSummaries, TracksOrigins
from fogward_core.detectors.registry import basis_of
from fogward_core.errors import InputError
from fogward_core.federation.gossip.exchange import Gossiper
from fogward_core.federation.gossip.ledger import SummaryLedger
from fogward_core.federation.gossip.summary import Summary
from fogward_lab.simulator.sizes import blank_sealed

if TYPE_CHECKING:  # a fleet of bare detectors starts sooner without it
    from fogward_core.node import Node

Tamper = Callable[[Tensors], Tensors]


@dataclass(frozen=True, slots=True)
class Participant:
    """A detector or a whole node that takes part in a simulated fleet.

    `tamper` makes a liar: it is given a copy of each summary's tensors before their release.
    """

    name: str
    detector: Detector
    ledger: SummaryLedger | None
    tamper: Tamper | None = None
    node: "Node | None" = None

    @classmethod
    def of_node(cls, node: "Node", tamper: Tamper | None = None) -> Self:
        """A whole node. Teach it through the node, at `fleet.now`."""
        return cls(node.name, node.detector, node.ledger, tamper, node)

    @classmethod
    def of_detector(cls, name: str, detector: Detector, tamper: Tamper | None = None) -> Self:
        """A bare detector. Teach it with `learn`, at `fleet.now`."""
        basis = basis_of(detector)
        ledger = (
            SummaryLedger(name, basis, detector) if isinstance(detector, SharesSummaries) else None
        )
        return cls(name, detector, ledger, tamper)

    def learn(self, features: Floats, verdicts: Verdicts, attack: Mask, now: float) -> None:
        """Gives a bare detector these labels, and tells its ledger, as a node would."""
        self.detector.learn(features, verdicts, attack)
        if self.ledger:
            self.ledger.note_labels(len(attack), now, missed=bool((attack > verdicts.action).any()))

    def release(self, now: float) -> bool:
        """Publishes its summary if one is due, and says whether it was."""
        if not self.ledger or not (draft := self.ledger.draft(now)):
            return False
        if self.tamper:
            tensors = self.tamper({name: each.copy() for name, each in draft.tensors.items()})
            draft = replace(draft, tensors=tensors)
        self.ledger.publish(blank_sealed(draft), now)
        return True


def trust_given(participants: Iterable[Participant]) -> dict[str, list[float]]:
    """Each origin's trust, from those of the participants that have tested it."""
    given: dict[str, list[float]] = {}
    for participant in participants:
        if isinstance(participant.detector, TracksOrigins):
            for origin, trust in participant.detector.trust.items():
                given.setdefault(origin, []).append(trust.weight)
    return given


@dataclass(slots=True)
class Station:
    """A participant's place in the simulated network: its address, its state and its counters."""

    participant: Participant
    address: str
    gossiper: Gossiper
    side: int = 0  # of a partition
    frozen: bool = False
    gone: bool = False
    sent_bytes: int = 0
    exchanges: int = 0  # that it began and completed
    released: int = 0
    refused: int = 0  # summaries

    @property
    def running(self) -> bool:
        return not (self.frozen or self.gone)

    def receive(self, summaries: Sequence[Summary], now: float) -> None:
        if ledger := self.participant.ledger:
            for summary in summaries:
                try:
                    ledger.receive(summary, now)
                except InputError:
                    self.refused += 1
