"""NSL-KDD dealt out to a fleet."""

import numpy as np

from fogward_core.arrays import Tensors
from fogward_core.detectors import trust
from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.pooled.class_sums import class_sums
from fogward_generator.prior import BENIGN_WEIGHT, WEIGHT_PER_ATTACK, train_starters
from fogward_lab.datasets.nsl_kdd import BENIGN
from fogward_lab.datasets.table import Table
from fogward_lab.experiments.fleet.partitions import UNUSUAL, FleetData, FlowSample
from fogward_lab.preprocessing import Preprocessing, split

SHARES = 0.65, 0.1, 0.05, 0.2  # honest nodes, outsiders, prior, test
COMMON_ATTACKS = 6  # about 2% of the rows or more; liars hide one of them
VALIDATION_BENIGN, VALIDATION_PER_ATTACK = 3000, 100  # as in a gateway's prior, at most


def partition_nsl_kdd(table: Table, seed: int, nodes: int, outsiders: int = 0) -> FleetData:
    """Divides the rows among the nodes, so that each attack goes to one of them.

    With outsiders, one node has the normal rows of UDP and no others, and there is a starter prior
    from rows set aside. Otherwise there is no prior.
    """
    random = np.random.default_rng(seed)
    names, counts = np.unique(table.classes[table.attack], return_counts=True)
    kinds = [BENIGN, *names[np.argsort(-counts, kind="stable")]]
    parts = split(table, SHARES, seed)
    scaled = Preprocessing(parts[0])
    training, outside, spare, test = (
        FlowSample(
            scaled(part).astype(float), np.array([kinds.index(name) for name in part.classes])
        )
        for part in parts
    )
    site = random.integers(nodes, size=len(training.kind))
    if outsiders:
        usual = random.choice(np.delete(np.arange(nodes), UNUSUAL), len(site))
        site = np.where(parts[0].features["protocol_type"] == "udp", UNUSUAL, usual)
    owner = np.resize(random.permutation(nodes), len(kinds))[training.kind]
    owner = np.where(training.kind > 0, owner, site)
    rows = np.arange(len(outside.kind))
    return FleetData(
        kinds,
        _starter_prior(spare, kinds, random) if outsiders else None,
        [training.pick(owner == node) for node in range(nodes)],
        [outside.pick(rows[each::outsiders]) for each in range(outsiders)],
        test,
        hidden=1 + seed % COMMON_ATTACKS,
    )


def _starter_prior(flows: FlowSample, kinds: list[str], random: np.random.Generator) -> Tensors:
    """A prior that, like a gateway's, weighs about 1,000 and gives each attack an equal share."""
    feature_map, attack = FeatureMap.random(flows.features.shape[1]), flows.kind > 0
    sizes = np.bincount(flows.kind)[flows.kind]
    weights = np.where(attack, WEIGHT_PER_ATTACK / np.maximum(sizes, 20), BENIGN_WEIGHT / sizes)
    sums = class_sums(feature_map(flows.features), attack, weights).astype(np.float32)
    starters = train_starters(flows.features, attack, np.ones(len(attack)), random)
    prior = {**feature_map.save(), "sums": sums, **starters}
    for kind in np.unique(flows.kind):
        name = kinds[kind] if kind else trust.BENIGN
        limit = VALIDATION_PER_ATTACK if kind else VALIDATION_BENIGN
        prior[trust.PREFIX + name] = flows.features[flows.kind == kind][:limit]
    return prior
