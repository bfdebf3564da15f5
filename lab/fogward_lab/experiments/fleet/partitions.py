"""What each node of a fleet is taught, and the flows that all are then tested on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Array, Floats, Tensors
from fogward_core.base.flows import Phase
from fogward_core.models.priors import read_prior
from fogward_generator.describing import describe
from fogward_generator.scenario import UNSEEN
from fogward_generator.traffic.attacks import ATTACKS, BENIGN, FIRST_QUIET, KINDS
from fogward_generator.traffic.reporting import sensor_reports
from fogward_generator.traffic.site import DEVICE_COUNT, PlannedBurst, SimulatedSite

UNUSUAL = 0  # the node whose benign traffic is unlike any other's

SECONDS = 3600.0
BURSTS = 4  # of each attack that an honest node meets
BENIGN_LABELS, LABELS_PER_ATTACK = 4000, 100
TEST_SITES, TESTED_PER_ATTACK = 8, 200


class FlowSample(NamedTuple):
    """The features of some flows, and which attack each belongs to."""

    features: Floats
    kind: Array  # an index into `FleetData.kinds`; 0 is benign

    def pick(self, rows: Array) -> "FlowSample":
        return FlowSample(self.features[rows], self.kind[rows])


@dataclass(frozen=True, slots=True, eq=False)
class FleetData:
    """The training flows of each node, and the test flows of all.

    Each attack goes to one node. An outsider meets them all, and so can lie about any.
    """

    kinds: Sequence[str]
    prior: Tensors | None
    nodes: list[FlowSample]
    outsiders: list[FlowSample]
    test: FlowSample
    hidden: int  # the kind that liars hide

    @property
    def dimension(self) -> int:
        return int(self.test.features.shape[1])


def partition_simulated(prior: str, seed: int, nodes: int, outsiders: int = 0) -> FleetData:
    """Simulates a site for each node. The test is half benign, with every attack equally often."""
    random = np.random.default_rng(seed)
    attacks = random.permutation(list(ATTACKS)).tolist()
    dealt = [attacks[node::nodes] for node in range(nodes)] + [attacks] * outsiders
    sites = (
        _site(number, seed, met, number == UNUSUAL, BURSTS if number < nodes else 1)
        for number, met in enumerate(dealt)
    )
    samples = [_sample(site, BENIGN_LABELS, LABELS_PER_ATTACK, random) for site in sites]
    others = [_site(100 + each, seed, attacks, each == UNUSUAL, 1) for each in range(TEST_SITES)]
    test = _sample(joined(others), TESTED_PER_ATTACK * len(attacks), TESTED_PER_ATTACK, random)
    hidden = KINDS.index(next(name for name in attacks if name in UNSEEN))
    kinds = KINDS[:FIRST_QUIET]
    return FleetData(kinds, read_prior(prior), samples[:nodes], samples[nodes:], test, hidden)


def joined(parts: Sequence[FlowSample]) -> FlowSample:
    return FlowSample(*map(np.concatenate, zip(*parts, strict=True)))


def _site(number: int, seed: int, attacks: Sequence[str], unusual: bool, bursts: int) -> FlowSample:
    random, place = np.random.default_rng([seed, number]), SimulatedSite(number, seed)
    if unusual:
        place.kinds = ["phone"] * (DEVICE_COUNT // 2) + ["camera"] * (DEVICE_COUNT // 2)
    planned = [
        PlannedBurst(name, random.uniform(0.25, 0.9) * SECONDS, SECONDS)
        for name in attacks
        for _ in range(bursts)
    ]
    traffic = place.traffic(0, SECONDS, planned)
    reports = sensor_reports(number, traffic.flows)
    kind, last = traffic.kind[reports.flow], reports.records.phase == Phase.END
    features = describe(reports.records, traffic.names, flagged=kind != BENIGN)
    return FlowSample(features[last].astype(np.float64), kind[last])


def _sample(
    flows: FlowSample, benign: int, per_attack: int, random: np.random.Generator
) -> FlowSample:
    rows = [
        random.permutation(np.flatnonzero(flows.kind == kind))[: per_attack if kind else benign]
        for kind in np.unique(flows.kind)
    ]
    return flows.pick(random.permutation(np.concatenate(rows)))
