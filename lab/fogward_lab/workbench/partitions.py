"""Deals the training rows to the nodes, and decides when each row and each label arrives."""

import heapq
from dataclasses import dataclass

import numpy as np

from fogward_core.arrays import Ints, Mask
from fogward_core.errors import InputError
from fogward_lab.workbench.data import Categories, SplitData
from fogward_lab.workbench.experiment import DEFAULT_NODES, MAX_NODES, Experiment


@dataclass(frozen=True, slots=True, eq=False)
class NodeShare:
    """The training rows that one node meets, by their numbers: a batch in each early round."""

    name: str
    batches: list[Ints]
    liar: bool = False

    @property
    def rows(self) -> Ints:
        return np.concatenate(self.batches)


@dataclass(frozen=True, slots=True, eq=False)
class Deal:
    """Every node's rows. It is the same for the fleet and for its baselines."""

    shares: list[NodeShare]
    labelled: Mask  # the training rows whose label arrives before the last round ends

    @property
    def honest(self) -> list[NodeShare]:
        return [share for share in self.shares if not share.liar]

    def labels_of(self, share: NodeShare) -> Ints:
        rows = share.rows
        return rows[self.labelled[rows]]

    def mixed(self, parts: int) -> list[NodeShare]:
        """The honest nodes' rows in even parts. Each still arrives in its round and its order."""
        rounds = []
        for batches in zip(*(share.batches for share in self.honest), strict=True):
            when = np.concatenate([np.linspace(0, 1, len(each) + 2)[1:-1] for each in batches])
            rounds.append(np.concatenate(batches)[when.argsort(kind="stable")])
        # Equal batches interleave in a fixed order, so every n-th row would be one node's.
        random = np.random.default_rng(0)
        owners = [random.permutation(len(rows)) % parts for rows in rounds]
        return [
            NodeShare(
                f"part-{part}", [rows[at == part] for rows, at in zip(rounds, owners, strict=True)]
            )
            for part in range(parts)
        ]


def deal(experiment: Experiment, data: SplitData, seed: int) -> Deal:
    """Deals the rows. The fleet's faults and its detector have no say in it."""
    dealing, labelling, drifting = np.random.default_rng([seed, 1]).spawn(3)
    owner, names = _owners(experiment, data, dealing)
    if (honest := len(names) - experiment.liars) < 1:
        raise InputError(
            f"liars is {experiment.liars}, which leaves none of {len(names)} nodes honest"
        )
    streams = [np.flatnonzero(owner == node) for node in range(len(names))]
    if experiment.drift == "families":
        turn = drifting.permutation(len(data.families.names))[data.families.codes]
        for rows in streams:
            attacks = rows[is_attack := data.training.attack[rows]]
            rows[is_attack] = attacks[turn[attacks].argsort(kind="stable")]
    batches = [np.array_split(rows, experiment.batches) for rows in streams]
    if experiment.drift == "rotation":
        half, following = experiment.batches // 2, [*batches[1:], batches[0]]
        batches = [own[:half] + other[half:] for own, other in zip(batches, following, strict=True)]
    labelled = labelling.random(len(owner)) < experiment.label_share
    for own in batches:
        for too_late in own[experiment.rounds - experiment.label_delay :]:
            labelled[too_late] = False
    shares = [NodeShare(name, batches[at], at >= honest) for at, name in enumerate(names)]
    return Deal(shares, labelled)


def _owners(
    experiment: Experiment, data: SplitData, random: np.random.Generator
) -> tuple[Ints, list[str]]:
    """Each row's node, and the nodes' names."""
    if data.groups and (experiment.captures or not experiment.nodes):
        if len(data.groups.names) > MAX_NODES:
            raise InputError(
                f"{experiment.column} has {len(data.groups.names):,} values, and a fleet at most "
                f"{MAX_NODES} nodes; say with `nodes` among how many to divide them"
            )
        return data.groups.codes, [name or "(empty)" for name in data.groups.names]
    nodes, (kind, _, alpha) = experiment.nodes or DEFAULT_NODES, experiment.partition.partition(":")
    if data.groups:
        owner = by_group(data.groups, nodes)
    elif kind == "family":
        owner = by_family(data.families.codes, nodes, random)
    elif kind == "dirichlet":
        owner = by_dirichlet(data.families.codes, nodes, float(alpha), random)
    else:
        owner = random.permutation(len(data.families.codes)) % nodes
    return owner, [f"node-{number}" for number in range(nodes)]


def by_family(families: Ints, nodes: int, random: np.random.Generator) -> Ints:
    """Benign rows go to all, and each attack family to one node, or to several if any are spare."""
    owner = random.permutation(len(families)) % nodes
    attacks = random.permutation(np.unique(families[families > 0]))
    for place, family in enumerate(attacks):
        holders, rows = np.arange(place % nodes, nodes, len(attacks)), families == family
        owner[rows] = np.resize(holders if nodes > len(attacks) else holders[:1], rows.sum())
    return owner


def by_dirichlet(families: Ints, nodes: int, alpha: float, random: np.random.Generator) -> Ints:
    """Divides each family, and the benign rows, in shares drawn from a Dirichlet distribution."""
    owner = np.empty(len(families), np.int64)
    for family in np.unique(families):
        rows = families == family
        owner[rows] = random.choice(nodes, rows.sum(), p=random.dirichlet(np.full(nodes, alpha)))
    return owner


def by_group(groups: Categories, nodes: int) -> Ints:
    """Keeps each group whole. The largest goes first, each to the node with the fewest rows.

    >>> by_group(Categories(np.array([0, 1, 1, 2]), ["a", "b", "c"]), nodes=2).tolist()
    [1, 0, 0, 1]
    """
    sizes, loads = np.bincount(groups.codes), [(0, node) for node in range(nodes)]
    owner = np.empty(len(sizes), np.int64)
    for group in np.argsort(-sizes, kind="stable"):
        load, owner[group] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), int(owner[group])))
    return owner[groups.codes]
