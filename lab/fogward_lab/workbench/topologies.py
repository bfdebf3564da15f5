"""The ways in which a round passes: by gossip, through aggregators, or with no sharing at all."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors
from fogward_core.base.verdicts import Verdicts, graded_verdicts
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.protocols import AveragesParameters, Detector
from fogward_core.federation.fedavg.rounds import FedAvgRounds
from fogward_core.federation.gossip.release_limit import SUMMARIES_A_ROUND
from fogward_core.jobs import catch_up
from fogward_lab.simulator.aggregators import AggregatorTree
from fogward_lab.simulator.fleet import INTERVAL, ROUND_SECONDS, Fleet
from fogward_lab.simulator.network import Network
from fogward_lab.simulator.stations import trust_given
from fogward_lab.workbench.experiment import Experiment
from fogward_lab.workbench.nodes import Decider, StreamNode

_SERVER = "server"


@dataclass(frozen=True, slots=True, eq=False)
class FixedModel:
    """A FedAvg model with one set of parameters. Nodes that hold the same one are scored once."""

    name: str
    model: FedAvgModel
    parameters: Array

    def decide(self, features: Floats) -> Verdicts:
        margin = self.model.margins(self.parameters[None], features)[0].astype(np.float64)
        return graded_verdicts(margin, self.model.limit_from, self.model.block_from, margin)


class Topology(ABC):
    """What happens among the nodes in a round, after each has had its new rows and labels."""

    def __init__(self, nodes: Sequence[StreamNode]) -> None:
        self.nodes = nodes
        self.deciders: dict[str, Decider] = {node.name: node.detector for node in nodes}
        self.now = 0.0
        self.sent_bytes: Counter[str] = Counter()  # by node; "" stands for all aggregators
        self.trust: dict[str, float] = {}
        self.remarks: set[str] = set()

    @abstractmethod
    def run_round(self) -> None:
        """Each node trains once, and shares if it can."""


class Unshared(Topology):
    """Nodes that send nothing. With `one_model`, they take turns at training the same parameters.

    That is central training with the fleet's effort, whether a model's round is a number of steps
    or a number of passes over its rows.
    """

    def __init__(self, nodes: Sequence[StreamNode], one_model: bool = False) -> None:
        super().__init__(nodes)
        self._groups = [nodes] if one_model else [[node] for node in nodes]

    def run_round(self) -> None:
        for group in self._groups:
            first, held = group[0].detector, self.deciders[group[0].name]
            if not isinstance(first, AveragesParameters):
                catch_up(first)
                continue
            parameters = held.parameters if isinstance(held, FixedModel) else first.starter
            for node in group:
                parameters = _averaging(node.detector).local_training().train(parameters)
            trained = FixedModel(first.name, first.model, parameters)
            self.deciders |= {node.name: trained for node in group}


class Gossip(Topology):
    """The agent's own gossip, for ROUND_SECONDS of virtual time, and then each node's job."""

    def __init__(self, nodes: Sequence[StreamNode], experiment: Experiment, seed: int) -> None:
        super().__init__(nodes)
        participants = [node.participant for node in nodes]
        self._fleet = Fleet(participants, seed, Network(experiment.loss), job_seconds=None)
        self._churn, self._random = experiment.churn, np.random.default_rng([seed, 2])
        if (gap := round(len(nodes) / SUMMARIES_A_ROUND * INTERVAL / ROUND_SECONDS)) > 1:
            self.remarks.add(
                f"among {len(nodes)} nodes, a gateway gossips what it has learned about once in "
                f"{gap} rounds, which keeps its traffic from growing with the fleet"
            )

    def run_round(self) -> None:
        fleet = self._fleet
        fleet.partition(*([name] for name in _cut_off(self.nodes, self._churn, self._random)))
        fleet.run(ROUND_SECONDS)
        fleet.catch_up()
        self.now = fleet.now
        for node in self.nodes:
            station = fleet.stations[node.name]
            self.sent_bytes[node.name] = station.sent_bytes
            if station.refused:
                self.remarks.add("nodes refused some summaries, whose numbers were out of bounds")
        given = trust_given(node.participant for node in self.nodes if not node.share.liar)
        self.trust = {origin: float(np.mean(weights)) for origin, weights in given.items()}


class Aggregators(Topology):
    """The aggregator's own rounds: one server, or fog nodes under a root if there are `fogs`.

    A member sends one update in a round and is sent one model. If it has missed that, it asks again
    as the next round begins. Bytes are those of the tensors alone. `listener` is a detector with no
    labels that is given every model, for liars to start from.
    """

    def __init__(
        self,
        nodes: Sequence[StreamNode],
        experiment: Experiment,
        seed: int,
        root: FedAvgRounds,
        fogs: Sequence[FedAvgRounds],
        tests_updates: bool,
        listener: Detector | None,
    ) -> None:
        super().__init__(nodes)
        self._experiment, self._tests_updates, self._listener = experiment, tests_updates, listener
        self._churn_random = np.random.default_rng([seed, 2])
        self._loss_random = np.random.default_rng([seed, 3])
        self._named = {node.name: node for node in nodes}
        self._tree = AggregatorTree([*self._named], root, fogs, self._arrives)
        for node in nodes:
            _averaging(node.detector).gossips = False

    def run_round(self) -> None:
        tree, away = self._tree, _cut_off(self.nodes, self._experiment.churn, self._churn_random)
        self._hand_down(away)
        tree.run_round(self._train, away)
        if self._listener:
            _averaging(self._listener).merge(_SERVER, pack(tree.root.shared, 0))
            catch_up(self._listener)
        self._hand_down(away)
        self._choose_deciders()
        self.trust = tree.trust if self._tests_updates else {}
        self.remarks = {f"the server refused some updates: {why}" for why in tree.refusals}

    def _train(self, name: str, base: Array, proximal: float) -> Tensors | None:
        node = self._named[name]
        if not (trained := _averaging(node.detector).local_training().contribute(base, proximal)):
            return None
        update, tamper = pack(trained, 0), node.participant.tamper
        return tamper(update) if tamper else update

    def _hand_down(self, away: Sequence[str]) -> None:
        for name in self._tree.hand_down(away):
            if self._experiment.adapt:
                _averaging(self._named[name].detector).merge(
                    _SERVER, pack(self._tree.held[name], 0)
                )

    def _choose_deciders(self) -> None:
        models: dict[int, FixedModel] = {}
        for node in self.nodes:
            if self._experiment.adapt:
                catch_up(node.detector)
            else:
                parameters = self._tree.held[node.name].parameters
                held = FixedModel(node.detector.name, self._tree.root.model, parameters)
                self.deciders[node.name] = models.setdefault(id(parameters), held)

    def _arrives(self, sender: str, message: Tensors) -> bool:
        self.sent_bytes[sender] += sum(each.nbytes for each in message.values())
        return self._loss_random.random() >= self._experiment.loss


def _cut_off(nodes: Sequence[StreamNode], churn: float, random: np.random.Generator) -> list[str]:
    """Those that reach nobody in this round. They still judge their rows and learn labels."""
    return [node.name for node in nodes if random.random() < churn]


def _averaging(detector: Detector) -> AveragesParameters:
    return cast(AveragesParameters, detector)
