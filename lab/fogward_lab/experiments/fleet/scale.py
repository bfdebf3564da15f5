"""How fast news crosses a simulated fleet of `pooled` nodes, and what gossip costs each of them."""

import math
import tracemalloc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.gossip.ledger import RELEASE_TIMEOUT, SummaryLedger
from fogward_core.federation.gossip.membership import Membership
from fogward_core.federation.gossip.release_limit import ReleaseRateLimit
from fogward_core.jobs import catch_up
from fogward_core.models.priors import read_prior
from fogward_lab.simulator.fleet import INTERVAL, Fleet
from fogward_lab.simulator.network import Network
from fogward_lab.simulator.sizes import blank_sealed
from fogward_lab.simulator.stations import Participant, Station
from fogward_proto.pki.sealing import decode_summary, encode_summary

SIZES, SEEDS = (8, 64, 256), (0, 1, 2, 3, 4)
LABEL_SECONDS = 60
LOSS = 0.2
REACHED = 0.99
TRACKED_RELEASES = 8  # releases that are followed in each run
SETTLING_SECONDS = 6 * INTERVAL
TIMEOUT_SECONDS = 100 * INTERVAL


@dataclass(frozen=True, slots=True)
class ScaleRun:
    """The speed and the cost of gossip in one simulated fleet."""

    rounds: float  # from a release until 99% of the nodes hold it
    lossy_rounds: float
    mean_sent: float  # bytes a second
    worst_sent: float
    warm_seconds: float  # until a new node holds every summary


@dataclass(frozen=True, slots=True)
class FleetSizeResult:
    """The measurements for one number of nodes."""

    nodes: int
    pace_seconds: float  # the longest that a release waits for its turn
    held_bytes: int  # one node's memory for summaries and members
    runs: list[ScaleRun]  # one for each seed


@dataclass(frozen=True, slots=True)
class ScaleResults:
    """The measurements for every number of nodes."""

    seeds: tuple[int, ...]
    sizes: list[FleetSizeResult]


class _RelayOnlyDetector(Pooled):
    """Neither checks nor uses what it is sent, which changes no message and saves minutes."""

    def merge(self, origin: str, summary: Tensors) -> None:
        pass

    def weigh(self, origin: str, weight: float) -> None:
        pass


def run_scale(sizes: Sequence[int] = SIZES, seeds: Sequence[int] = SEEDS) -> ScaleResults:
    prior, found = read_prior("starter"), []
    for size in sizes:
        runs = [_Trial(size, seed, prior).run() for seed in seeds]
        found.append(FleetSizeResult(size, _pace_seconds(size), _held_bytes(size, prior), runs))
    return ScaleResults(tuple(seeds), found)


class _Trial:
    def __init__(self, size: int, seed: int, prior: Tensors) -> None:
        self._random = np.random.default_rng(seed)
        *nodes, self._newcomer = (
            Participant.of_detector(f"node-{number}", _RelayOnlyDetector(DIMENSION, prior))
            for number in range(size + 1)
        )
        self._ledgers = [node.ledger for node in nodes if node.ledger]
        self._fleet = Fleet(nodes, seed, job_seconds=None)
        self._period = max(RELEASE_TIMEOUT, _pace_seconds(size))
        # As in a fleet that has long been running, each is at its own point between two releases.
        waited = self._random.uniform(0, self._period, size)
        for node, seconds in zip(nodes, waited, strict=True):
            _release_first(node, -seconds)
        self._fleet.run(SETTLING_SECONDS)
        for ledger, seconds in zip(self._ledgers, waited, strict=True):
            ledger.note_labels(int(seconds // LABEL_SECONDS), self._fleet.now)

    def run(self) -> ScaleRun:
        fleet = self._fleet
        self._advance(SETTLING_SECONDS)
        stations = list(fleet.stations.values())
        before = np.array([station.sent_bytes for station in stations])
        seconds = self._period * math.ceil(2 * RELEASE_TIMEOUT / self._period)
        self._advance(seconds)
        sent = (np.array([station.sent_bytes for station in stations]) - before) / seconds
        rounds = self._spread(stations)
        fleet.network = Network(loss=LOSS)
        self._advance(SETTLING_SECONDS)
        lossy_rounds = self._spread(stations)
        fleet.network = Network()
        new = fleet.join(self._newcomer).gossiper
        warm = fleet.run_until(lambda: len(new.digest()) == len(stations), TIMEOUT_SECONDS)
        return ScaleRun(rounds, lossy_rounds, float(sent.mean()), float(sent.max()), warm)

    def _advance(self, seconds: float) -> None:
        for _ in range(round(seconds)):
            now = self._fleet.now
            for ledger in self._ledgers[round(now) % LABEL_SECONDS :: LABEL_SECONDS]:
                ledger.note_labels(1, now)
            self._fleet.run(1)

    def _spread(self, stations: list[Station]) -> float:
        """The mean rounds that urgent news takes, amid the usual traffic."""
        known = {}
        for index in self._random.permutation(len(stations))[:TRACKED_RELEASES]:
            name = stations[index].participant.name
            known[name] = self._ledgers[index].digest()[name]
            self._ledgers[index].release_soon()
        lacking = dict.fromkeys(known, self._ledgers)
        seconds, max_left = 0, len(stations) - math.ceil(REACHED * len(stations))
        while lacking and seconds < TRACKED_RELEASES * TIMEOUT_SECONDS:
            self._advance(1)
            seconds += len(lacking)
            digests = {each: each.digest() for each in set().union(*lacking.values())}
            for origin, ledgers in list(lacking.items()):
                lacking[origin] = [one for one in ledgers if digests[one][origin] <= known[origin]]
                if len(lacking[origin]) <= max_left:
                    del lacking[origin]
        return math.inf if lacking else seconds / len(known) / INTERVAL


def _release_first(node: Participant, now: float) -> None:
    if node.ledger:
        node.ledger.note_labels(1, now - RELEASE_TIMEOUT - 1)
        node.release(now)


def _pace_seconds(size: int) -> float:
    pace = ReleaseRateLimit()
    pace.round_seconds = INTERVAL
    pace.take(0, size, pressing=False)
    return next(now for now in count() if pace.take(now + 1e-6, size, pressing=False))


def _held_bytes(size: int, prior: Tensors) -> int:
    """The memory of a real detector that has received and tested that many summaries."""
    detector, peer = Pooled(DIMENSION, prior), Pooled(DIMENSION, prior)
    ledger, membership = SummaryLedger("node", "basis", detector), Membership("node", INTERVAL)
    theirs = Participant("peer", peer, peers_ledger := SummaryLedger("peer", "basis", peer))
    _release_first(theirs, 0)
    (summary,) = peers_ledger.held()
    tracemalloc.start()
    for number in range(size):
        named = replace(summary, origin=f"node-{number}")
        ledger.receive(blank_sealed(decode_summary(encode_summary(named))), 0)
        membership.reached(named.origin, f"10.0.0.{number}:7470", None, 0)
    catch_up(detector)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held
