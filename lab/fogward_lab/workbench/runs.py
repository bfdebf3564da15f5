"""One run: the fleet or one baseline, at one point of a sweep and with one seed."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fogward_core.arrays import Mask
from fogward_core.detectors.protocols import AveragesParameters
from fogward_lab.learning.classes import BINARY
from fogward_lab.learning.metrics import ClassifierMetrics, with_latency
from fogward_lab.learning.protocol import Lesson, Progress
from fogward_lab.plugins.own_file import seeded_globals
from fogward_lab.workbench.data import Rows, SplitData
from fogward_lab.workbench.experiment import Experiment
from fogward_lab.workbench.fleets import FleetBuilder
from fogward_lab.workbench.nodes import ROWS_AT_ONCE, StreamNode
from fogward_lab.workbench.partitions import Deal, NodeShare, deal
from fogward_lab.workbench.results import NodeResult
from fogward_lab.workbench.scoring import (
    Figures,
    FrozenDecider,
    figures_of,
    mean_metrics,
    score,
    score_each,
)
from fogward_lab.workbench.topologies import Topology

BEST_CENTRAL = "boosting"
MAX_CURVE_POINTS, MAX_CURVE_NODES = 40, 16


@dataclass(slots=True, eq=False)
class RunOutcome:
    """What one run found. The figures are means over its honest nodes."""

    detector: str
    metrics: ClassifierMetrics
    validation_mcc: float
    training_seconds: float
    by_round: dict[int, Figures] = field(default_factory=dict)
    over_stream: dict[int, Figures] = field(default_factory=dict)
    sent_bytes: int = 0
    nodes: list[NodeResult] = field(default_factory=list)  # its own figures stand as `federated`
    remarks: set[str] = field(default_factory=set)


def run(
    arm: str, experiment: Experiment, data: SplitData, seed: int, progress: Progress
) -> RunOutcome:
    """Runs one of ARMS. The outcome, but for its times, depends on these arguments alone."""
    dealt = deal(experiment, data, seed)
    if arm == "best_central":
        return _boosting(dealt, data, seed, progress)
    with seeded_globals(seed):
        builder = FleetBuilder(experiment, data, dealt, seed)
        outcome = _rounds(getattr(builder, arm)(), experiment, data, dealt, seed, progress)
    outcome.remarks.update(builder.remarks, _cautions(experiment, data, dealt))
    return outcome


def _cautions(experiment: Experiment, data: SplitData, dealt: Deal) -> Iterator[str]:
    """Where the data makes a figure or a setting mean less than it seems to."""
    if not all(len(dealt.labels_of(share)) for share in dealt.shares):
        yield "some nodes got no label, so they teach nothing, and alone they learn nothing"
    if data.test.attack.all() or not data.test.attack.any():
        yield "the test rows are all attacks or all benign; name other files with `test`"
    if len(data.families.names) == 2:
        for key, value in ("partition", "family"), ("drift", "families"):
            if getattr(experiment, key) == value:
                yield f"the labels name one kind of attack, so the {key} `{value}` has no effect"


def _rounds(
    fleet: Topology,
    experiment: Experiment,
    data: SplitData,
    dealt: Deal,
    seed: int,
    progress: Progress,
) -> RunOutcome:
    honest = [node for node in fleet.nodes if not node.share.liar]
    chosen = np.random.default_rng([seed, 4]).permutation(len(data.test.attack))
    some = np.sort(chosen[: experiment.curve_rows])
    curve_rows = Rows(data.test.features[some], data.test.attack[some])
    watched = [honest[at] for at in _spread(len(honest), MAX_CURVE_NODES)]
    scored_rounds = _spread(experiment.rounds, MAX_CURVE_POINTS) if len(some) else []
    by_round, over_stream, seconds = {}, {}, 0.0
    for number in range(experiment.rounds):
        began = time.process_time()
        stopped = {
            node.name: node.receive(number, fleet.deciders[node.name], fleet.now)
            for node in fleet.nodes
        }
        fleet.run_round()
        seconds += time.process_time() - began
        if number < experiment.batches:
            over_stream[number + 1] = _on_stream(honest, number, stopped, data.training.attack)
        if number in scored_rounds:
            scores = score_each([fleet.deciders[node.name] for node in watched], curve_rows)
            by_round[number + 1] = figures_of(mean_metrics(scores))
        progress((number + 1) / (experiment.rounds + 1))

    deciders = [fleet.deciders[node.name] for node in honest]
    tested = dict(zip((node.name for node in honest), score_each(deciders, data.test), strict=True))
    metrics = replace(mean_metrics([*tested.values()]), size_bytes=_size(honest[0]))
    nodes = [
        NodeResult(
            share.name,
            seed,
            share.liar,
            len(share.rows),
            len(dealt.labels_of(share)),
            _class_mix(share, data),
            fleet.trust.get(share.name),
            fleet.sent_bytes[share.name],
            federated=figures_of(tested[share.name]) if share.name in tested else None,
            alone=None,
        )
        for share in dealt.shares
    ]
    return RunOutcome(
        deciders[0].name,
        with_latency(metrics, FrozenDecider(deciders[0]), data.test.features[:ROWS_AT_ONCE]),
        mean_metrics(score_each(deciders, data.validation)).mcc,
        seconds,
        by_round,
        over_stream,
        fleet.sent_bytes.total(),
        nodes,
        fleet.remarks,
    )


def _boosting(dealt: Deal, data: SplitData, seed: int, progress: Progress) -> RunOutcome:
    # Only now, as the other runs do without scikit-learn.
    from sklearn.dummy import DummyClassifier

    from fogward_lab.learning.classical import ClassicalLearner

    rows = np.sort(np.concatenate([dealt.labels_of(share) for share in dealt.honest]))
    features, attack = data.training.features[rows], data.training.attack[rows]
    learner, began = ClassicalLearner(BEST_CENTRAL), time.process_time()
    learner.classes = BINARY
    if attack.any() and not attack.all():
        targets = attack.astype(np.int64)
        learner.learn(Lesson(features, targets, features[:0], targets[:0], BINARY, seed, progress))
    else:  # trees need both classes, and with one the best guess is that class
        guess = DummyClassifier(strategy="constant", constant=int(attack.any()))
        learner.estimator = guess.fit(np.zeros((2, data.dimension)), [0, 1])
    seconds = time.process_time() - began
    tested, validated = (
        score(learner.probabilities(part.features), part.attack)
        for part in (data.test, data.validation)
    )
    metrics = with_latency(
        replace(tested, size_bytes=learner.size_bytes()), learner, data.test.features
    )
    return RunOutcome(BEST_CENTRAL, metrics, validated.mcc, seconds)


def _on_stream(
    nodes: Sequence[StreamNode], number: int, stopped: dict[str, Mask], attack: Mask
) -> Figures:
    """The figures of all these nodes' verdicts on that round's rows."""
    if not len(rows := np.concatenate([node.share.batches[number] for node in nodes])):
        return {}
    flagged = np.concatenate([stopped[node.name] for node in nodes])
    return figures_of(score(np.column_stack([~flagged, flagged]).astype(float), attack[rows]))


def _spread(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced numbers below `count`, with the first and the last."""
    return [round(each) for each in np.linspace(0, count - 1, min(count, most))]


def _size(node: StreamNode) -> int:
    """The bytes of a FedAvg model's parameters, or of another detector's state."""
    if isinstance(node.detector, AveragesParameters):
        return int(node.detector.starter.nbytes)
    return sum(each.nbytes for each in node.detector.save().values())


def _class_mix(share: NodeShare, data: SplitData) -> dict[str, int]:
    codes, names = data.families
    return dict(
        zip(names, np.bincount(codes[share.rows], minlength=len(names)).tolist(), strict=True)
    )
