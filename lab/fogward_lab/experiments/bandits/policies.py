"""Plays the Gaussian streams to one policy. A tick's flows are decided before they are learned."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.base.verdicts import Verdicts
from fogward_core.detectors.moving_averages import Moments
from fogward_core.detectors.protocols import Detector, SharesSummaries
from fogward_core.federation.gossip.ledger import SummaryLedger
from fogward_core.jobs import catch_up
from fogward_lab.experiments.bandits.stream import GaussianStream

GOSSIP_TICKS = 20  # the paper allows 10 to 50
TIMED_FLOWS = 200
CENTRING_DECAY = 0.001  # for each flow, so the mean is over about 30 ticks


@dataclass(frozen=True, slots=True)
class BanditPolicy:
    """A detector, and the conditions under which a fleet runs it."""

    make: Callable[[int, int], Detector]  # from the dimension and a seed
    gossips: bool = True  # if the detector can
    labelled: float = 1.0  # the share of flows whose truth is told
    centred: bool = False  # whether a node subtracts its moving mean from the features
    offset: float = 0.0
    gain: float = 1.0


class PolicyRun(NamedTuple):
    """The verdicts that a policy gave on all streams, and the time that it took."""

    verdicts: Verdicts  # those of the first node, then of the second, and so on
    seconds: Floats  # of processor time at each tick, over all nodes
    drift_alarms: int = 0


def run_policy(policy: BanditPolicy, streams: list[GaussianStream], seed: int) -> PolicyRun:
    nodes = [_Node(policy, number, each, seed) for number, each in enumerate(streams)]
    random, clock = np.random.default_rng(seed), [time.process_time()]
    for tick in range(streams[0].tick[-1] + 1):
        for node in nodes:
            node.step(tick)
        if (tick + 1) % GOSSIP_TICKS == 0:
            ledgers = [node.ledger for node in nodes if node.ledger]
            for caller, ledger in enumerate(ledgers):
                _exchange(ledger, ledgers[caller - random.integers(1, len(ledgers))], tick)
            for node in nodes:
                catch_up(node.detector)
        clock.append(time.process_time())
    verdicts = Verdicts.concat([verdicts for node in nodes for verdicts in node.verdicts])
    return PolicyRun(verdicts, np.diff(clock), sum(node.detector.drift_alarms for node in nodes))


def single_flow_ms(policy: BanditPolicy, stream: GaussianStream) -> float:
    """The time to decide and learn one flow on its own, as the paper's loop does."""
    detector = policy.make(stream.features.shape[1], 0)
    features = policy.offset + policy.gain * stream.features[:TIMED_FLOWS, None]
    labels = stream.attack[:TIMED_FLOWS, None]
    start = time.process_time()
    for flow, attack in zip(features, labels, strict=True):
        detector.learn(flow, detector.decide(flow), attack)
    return 1000 * (time.process_time() - start) / len(features)


class _Node:
    def __init__(
        self, policy: BanditPolicy, number: int, stream: GaussianStream, seed: int
    ) -> None:
        self.detector = policy.make(stream.features.shape[1], 1000 * seed + number)
        self.ledger: SummaryLedger | None = None
        if policy.gossips and isinstance(self.detector, SharesSummaries):
            self.ledger = SummaryLedger(f"node-{number}", self.detector.name, self.detector)
        ends = np.flatnonzero(np.diff(stream.tick)) + 1
        batches = np.split(stream.features, ends)
        batches = _centred(batches) if policy.centred else batches
        self._features = [policy.offset + policy.gain * each for each in batches]
        labelled = np.random.default_rng([seed, number]).random(len(stream.tick)) < policy.labelled
        self._attack, self._labelled = np.split(stream.attack, ends), np.split(labelled, ends)
        self.verdicts: list[Verdicts] = []

    def step(self, tick: int) -> None:
        features, labelled = self._features[tick], self._labelled[tick]
        self.verdicts.append(verdicts := self.detector.decide(features))
        self.detector.learn(features[labelled], verdicts[labelled], self._attack[tick][labelled])
        if self.ledger:
            self.ledger.note_labels(int(labelled.sum()), tick)


def _centred(batches: list[Floats]) -> list[Floats]:
    """The batches, each less the moving mean of the flows up to its own."""
    first, centred = batches[0].mean(axis=0), []
    moments = Moments(first, np.ones_like(first), CENTRING_DECAY)
    for batch in batches:
        moments = moments.after(batch)
        centred.append(batch - moments.mean)
    return centred


def _exchange(one: SummaryLedger, other: SummaryLedger, now: float) -> None:
    for ledger in (one, other):
        if summary := ledger.draft(now):
            ledger.publish(summary, now)
    deliveries = (one, other.newer_than(one.digest())), (other, one.newer_than(other.digest()))
    for ledger, summaries in deliveries:
        for summary in summaries:
            ledger.receive(summary, now)
