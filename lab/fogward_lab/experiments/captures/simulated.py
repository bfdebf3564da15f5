"""The detectors on the generator's traffic, which has attacks that complete their connections."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fogward_agent.replay.decisions import SANCTIONS
from fogward_agent.replay.node import ReplayNode
from fogward_core.base.flows import FlowBatch
from fogward_core.base.names import NameRecord
from fogward_core.devices.site import Site
from fogward_generator.describing import with_names
from fogward_generator.traffic.attacks import ATTACKS, BENIGN, KINDS
from fogward_generator.traffic.reporting import sensor_reports
from fogward_generator.traffic.site import PlannedBurst, SimulatedSite, SiteTraffic
from fogward_lab.experiments.captures.baselines import DETECTORS, make_compared

SEEDS = (21, 22, 23, 24)  # the shipped priors were built from another
SECONDS = 3600.0
BURSTS_BEGIN = 900.0, 1800.0  # once the devices have some habit
CLEAN = "clean"


@dataclass(slots=True)
class HostCounts:
    """How many hosts there were of one kind, and how many of them each detector sanctioned."""

    hosts: int = 0
    sanctioned: dict[str, int] = field(default_factory=lambda: dict.fromkeys(DETECTORS, 0))


@dataclass(frozen=True, slots=True)
class SimulatedAttackResults:
    """The hosts that were sanctioned in simulated traffic, by their attack."""

    seeds: Sequence[int]
    seconds: float  # of traffic for each seed
    attackers: dict[str, HostCounts]
    clean_hosts: HostCounts


def run_simulated(seeds: Sequence[int] = SEEDS) -> SimulatedAttackResults:
    groups = {name: HostCounts() for name in (*ATTACKS, CLEAN)}
    for seed in seeds:
        traffic = _traffic(seed)
        records = sensor_reports(seed, traffic.flows).records
        batches = list(with_names(records, traffic.names))
        sanctions = {detector: _last_sanctions(batches, detector) for detector in DETECTORS}
        for host, name, since in _roles(traffic):
            groups[name].hosts += 1
            for detector in DETECTORS:
                groups[name].sanctioned[detector] += sanctions[detector].get(host, -np.inf) >= since
    clean = groups.pop(CLEAN)
    return SimulatedAttackResults(seeds, SECONDS, groups, clean)


def _traffic(seed: int) -> SiteTraffic:
    random = np.random.default_rng(seed)
    order = random.permutation(list(ATTACKS)).tolist()
    bursts = [PlannedBurst(name, random.uniform(*BURSTS_BEGIN), SECONDS) for name in order]
    return SimulatedSite(0, seed).traffic(0, SECONDS, bursts)


def _last_sanctions(
    batches: Sequence[FlowBatch | list[NameRecord]], detector: str
) -> dict[bytes, float]:
    steps = ReplayNode(make_compared(detector), Site()).play(batches)
    decisions = (each for step in steps for each in step.decisions if each.response in SANCTIONS)
    return {each.suspect.address: each.at for each in decisions if each.suspect}


def _roles(traffic: SiteTraffic) -> Iterator[tuple[bytes, str, float]]:
    """Each host, its attack or CLEAN, and from when a sanction counts."""
    sources, roles = traffic.flows.src, []
    for kind, name in enumerate(KINDS):
        if kind != BENIGN:
            rows = traffic.kind == kind
            for host in dict.fromkeys(sources[rows].tolist()):
                since = traffic.flows.start[rows & (sources == np.void(host))].min()
                roles.append((host, name, float(since)))
    attacks_of = Counter(host for host, _, _ in roles)
    # Nobody can tell which of two attacks earned a sanction.
    yield from (role for role in roles if attacks_of[role[0]] == 1)
    yield from ((host, CLEAN, 0.0) for host in set(sources.tolist()) if host not in attacks_of)
