"""Builds the nodes of a run, and the topology that joins them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.detectors.fedavg.aggregation_rules import DEFAULT_RULE
from fogward_core.detectors.fedavg.detector import BUFFER_BYTES
from fogward_core.detectors.labelled_rows import buffer_bytes_for
from fogward_core.detectors.pooled.detector import MAX_TOTAL_WEIGHT
from fogward_core.detectors.protocols import AveragesParameters, Detector, SharesSummaries
from fogward_core.detectors.registry import POOLED
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.fedavg.rounds import RoundPolicy
from fogward_core.models.priors import read_prior
from fogward_lab.experiments.liars.adaptive import LiarFlows
from fogward_lab.experiments.liars.lies import Liar, Lie, make_liars
from fogward_lab.plugins.detectors import DetectorMaker, check_detector, detector_maker
from fogward_lab.plugins.own_file import is_own
from fogward_lab.plugins.rules import load_rule
from fogward_lab.simulator.stations import Participant
from fogward_lab.workbench.data import Rows, SplitData
from fogward_lab.workbench.experiment import Experiment, NamedObject, object_of
from fogward_lab.workbench.nodes import StreamNode
from fogward_lab.workbench.partitions import Deal, NodeShare
from fogward_lab.workbench.topologies import Aggregators, Gossip, Topology, Unshared


def check_fleet(experiment: Experiment, remark: Callable[[str], None]) -> None:
    """Refuses a fleet that cannot run, before any data is read."""
    name = experiment.detector
    check_detector(object_of(name))
    load_rule(object_of(experiment.rule or DEFAULT_RULE))
    if experiment.lie not in list(Lie):
        raise InputError(f"no lie is called {experiment.lie!r}; choose from {', '.join(Lie)}")
    if experiment.lie == Lie.LITTLE and experiment.topology != "gossip":
        raise InputError("the lie `little` needs gossip, where liars hear the honest updates")
    if isinstance(name, NamedObject) or is_own(name):
        return
    if isinstance(trial := detector_maker(name, DIMENSION)(), AveragesParameters):
        return
    if not isinstance(trial, SharesSummaries):
        remark(f"{name} shares nothing, so its fleet is its nodes alone")
    elif experiment.topology != "gossip":
        raise InputError(
            f"{name} shares sums by gossip, and has no parameters for a server to average; "
            'choose the topology "gossip", or a detector such as svm or ddql'
        )
    if experiment.rule:
        remark(f"{name} averages no parameters, so `rule` does not apply to it")


class FleetBuilder:
    """Makes the fleet or a baseline from one seed's deal. A node's seed is the same in each."""

    def __init__(self, experiment: Experiment, data: SplitData, dealt: Deal, seed: int) -> None:
        self._experiment, self._data, self._dealt, self._seed = experiment, data, dealt, seed
        prior = read_prior("starter") if data.from_gateway and experiment.prior else None
        self._maker = detector_maker(object_of(experiment.detector), data.dimension, prior, seed)
        self._seeds = np.random.default_rng([seed, 5]).integers(2**31, size=len(dealt.shares))
        self.remarks: set[str] = set()

    def alone(self) -> Topology:
        return Unshared(self._honest(self._dealt.honest))

    def central(self) -> Topology:
        """One model with all honest labels, and with the memory and training of all those nodes."""
        dealt, maker = self._dealt, self._maker
        if maker.model:
            trainers = sum(len(dealt.labels_of(share)) > 0 for share in dealt.honest)
            return Unshared(self._honest(dealt.mixed(max(trainers, 1))), one_model=True)
        (everything,) = dealt.mixed(1)
        if maker.name not in POOLED:
            return Unshared(self._honest([everything]))
        # Its labels may weigh as much as a whole fleet's.
        pooled = POOLED[maker.name](maker.dimension, maker.prior, MAX_TOTAL_WEIGHT)
        return Unshared([self._node(everything, pooled)])

    def federated(self) -> Topology:
        experiment, maker = self._experiment, self._maker
        rule = load_rule(object_of(experiment.rule or DEFAULT_RULE))
        honest = self._honest(self._dealt.honest)
        shares = bool(honest[0].participant.ledger)
        if experiment.topology == "gossip" or not shares:
            nodes = [*honest, *self._liars([node.detector for node in honest])]
            for node in nodes:
                if isinstance(node.detector, AveragesParameters):
                    node.detector.rule = rule
            return Gossip(nodes, experiment, self._seed) if shares else Unshared(nodes)
        listener = maker() if experiment.liars else None
        nodes = [*honest, *(self._liars([listener]) if listener else ())]
        count = min(experiment.fog_nodes, len(nodes)) if experiment.topology == "tiers" else 0
        root, *fogs = (maker.rounds(RoundPolicy(rule, quorum=1)) for _ in range(1 + count))
        return Aggregators(nodes, experiment, self._seed, root, fogs, bool(maker.prior), listener)

    def _honest(self, shares: Sequence[NodeShare]) -> list[StreamNode]:
        return [
            self._node(share, self._detector(self._maker, share, seed))
            for share, seed in zip(shares, self._seeds.tolist(), strict=False)
        ]

    def _detector(self, maker: DetectorMaker, share: NodeShare, seed: int) -> Detector:
        """With all rows there at once, it keeps them all. In a stream it has a gateway's buffer."""
        whole = buffer_bytes_for(len(share.rows), maker.dimension)
        return maker(seed, whole if self._experiment.batches == 1 else BUFFER_BYTES)

    def _node(self, share: NodeShare, detector: Detector) -> StreamNode:
        participant = Participant.of_detector(share.name, detector)
        delay = self._experiment.label_delay
        return StreamNode(participant, share, self._data.training, self._dealt.labelled, delay)

    def _liars(self, honest: Sequence[Detector]) -> list[StreamNode]:
        """They lie about their own rows, and hear what the `honest` detectors share."""
        if not (shares := [share for share in self._dealt.shares if share.liar]):
            return []
        features, kinds = self._data.training.features, self._data.families[0]
        commonest = 1 + int(np.bincount(kinds)[1:].argmax())
        flows = [
            LiarFlows(features[rows].astype(float), kinds[rows] > 0, kinds[rows] == commonest)
            for rows in (share.rows for share in shares)
        ]
        largest, seeds = max(shares, key=lambda share: len(share.rows)), itertools.count(self._seed)

        def make(prior: Tensors | None) -> Detector:
            return self._detector(replace(self._maker, prior=prior), largest, next(seeds))

        lie = Lie(self._experiment.lie)
        if lie.adaptive and not any(lie.target(each).any() for each in flows):
            # One seed's deal must not end a whole sweep.
            self.remarks.add(f"where the liars had no rows for `{lie}`, they flipped their labels")
            lie = Lie.FLIPPED
        liars = make_liars(lie, flows, make, self._maker.prior, honest, self._seed)
        return [self._liar(share, liar) for share, liar in zip(shares, liars, strict=True)]

    def _liar(self, share: NodeShare, liar: Liar) -> StreamNode:
        participant = Participant.of_detector(share.name, liar.detector, liar.tamper)
        rows, labelled = Rows(liar.features, liar.attack), self._dealt.labelled[share.rows]
        # It has rows of its own, so its batches count from the first of those.
        ends = np.cumsum([len(batch) for batch in share.batches])[:-1]
        own = replace(share, batches=np.split(np.arange(len(labelled)), ends))
        return StreamNode(participant, own, rows, labelled, self._experiment.label_delay)
