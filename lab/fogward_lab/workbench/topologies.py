"""The ways in which a round passes: by gossip, through aggregators, or with no sharing at all."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors
from fogward_core.base.verdicts import Verdicts, graded_verdicts
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.model import FedAvgModel
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.protocols import AveragesParameters, Detector, TracksOrigins
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import FedAvgRounds
from fogward_core.federation.gossip.release_limit import SUMMARIES_A_ROUND
from fogward_core.jobs import catch_up
from fogward_lab.experiments.fleet.training import ROUND_SECONDS
from fogward_lab.simulator.fleet import INTERVAL, Fleet
from fogward_lab.simulator.network import Network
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
        self.now, given = fleet.now, dict[str, list[float]]()
        for node in self.nodes:
            station = fleet.stations[node.name]
            self.sent_bytes[node.name] = station.sent_bytes
            if station.refused:
                self.remarks.add("nodes refused some summaries, whose numbers were out of bounds")
            if isinstance(node.detector, TracksOrigins) and not node.share.liar:
                for origin, trust in node.detector.trust.items():
                    given.setdefault(origin, []).append(trust.weight)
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
        self._root, self._fogs = root, {f"fog-{at}": fog for at, fog in enumerate(fogs)}
        servers = fogs or [root]
        self._members = {each: nodes[at :: len(servers)] for at, each in enumerate(servers)}
        for name, fog in self._fogs.items():
            root.join(name, root.basis)
            fog.follow(root.shared)
        for server, members in self._members.items():
            for node in members:
                server.join(node.name, root.basis)
                _averaging(node.detector).gossips = False
        # Which of the root's models each has.
        self._held = dict.fromkeys([*nodes, *servers, root], root.shared)
        self._away: list[str] = []

    def run_round(self) -> None:
        root = self._root
        self._away = _cut_off(self.nodes, self._experiment.churn, self._churn_random)
        self._hand_down()
        proximal = root.open(0.0).proximal
        for name, fog in self._fogs.items():
            if self._held[fog] is root.shared:
                fog.open(0.0, proximal=proximal)
                if (average := self._train_members(fog)) and self._arrives("", pack(average, 0)):
                    self._submit(root, name, pack(average, 0))
        if self._fogs:
            root.close()
        else:
            self._train_members(root)
        self._held[root] = root.shared
        if self._listener:
            _averaging(self._listener).merge(_SERVER, pack(root.shared, 0))
            catch_up(self._listener)
        self._hand_down()
        self._choose_deciders()

    def _train_members(self, server: FedAvgRounds) -> Contribution | None:
        """Closes the server's open round with the updates that reach it."""
        assert server.current
        base, proximal, heard = server.current.base, server.current.proximal, []
        for node in self._members[server]:
            if node.name in self._away or self._held[node] is not self._held[server]:
                continue
            if trained := _averaging(node.detector).local_training().contribute(base, proximal):
                update, tamper = pack(trained, 0), node.participant.tamper
                update = tamper(update) if tamper else update
                if self._arrives(node.name, update):
                    self._submit(server, node.name, update)
                    heard.append(node.name)
        average = server.close()
        if self._tests_updates:
            self.trust |= {name: server.members[name].weight for name in heard}
        return average

    def _submit(self, server: FedAvgRounds, name: str, update: Tensors) -> None:
        try:
            server.submit(name, server.number, server.basis, update, 0.0)
        except InputError as error:
            self.remarks.add(f"the server refused some updates: {error}")

    def _hand_down(self) -> None:
        """Sends the latest model to whoever lacks it and can be reached."""
        held, latest = self._held, self._root.shared
        for fog in self._fogs.values():
            if held[fog] is not latest and self._arrives("", pack(latest, 0)):
                fog.follow(latest)
                held[fog] = latest
        for server, members in self._members.items():
            message = pack(held[server], 0)
            for node in members:
                lacks = held[node] is not held[server]
                if lacks and node.name not in self._away and self._arrives("", message):
                    held[node] = held[server]
                    if self._experiment.adapt:
                        _averaging(node.detector).merge(_SERVER, message)

    def _choose_deciders(self) -> None:
        models: dict[int, FixedModel] = {}
        for node in self.nodes:
            if self._experiment.adapt:
                catch_up(node.detector)
            else:
                held = FixedModel(node.detector.name, self._root.model, self._held[node].parameters)
                self.deciders[node.name] = models.setdefault(id(held.parameters), held)

    def _arrives(self, sender: str, message: Tensors) -> bool:
        self.sent_bytes[sender] += sum(each.nbytes for each in message.values())
        return self._loss_random.random() >= self._experiment.loss


def _cut_off(nodes: Sequence[StreamNode], churn: float, random: np.random.Generator) -> list[str]:
    """Those that reach nobody in this round. They still judge their rows and learn labels."""
    return [node.name for node in nodes if random.random() < churn]


def _averaging(detector: Detector) -> AveragesParameters:
    return cast(AveragesParameters, detector)
