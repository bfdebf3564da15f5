"""The ways in which nodes that hold the fleet's key poison what they share.

`make_liars` takes any detector that shares, so the workbench offers the same lies by their names.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Floats, Mask, Tensors
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.protocols import AveragesParameters, Detector
from fogward_core.detectors.trust import PREFIX
from fogward_core.errors import InputError
from fogward_lab.experiments.liars.adaptive import Collusion, LiarFlows
from fogward_lab.simulator.stations import Tamper

CLAIM_FACTOR = 1000  # of a scaled-up liar's labels
STEP_FACTOR = 20  # of its update
NOISE_RADII = 3
DISGUISE = 0.3  # how far an attack's rows are moved toward benign ones


class Lie(StrEnum):
    """The names of the lies. The last four are adaptive: their tellers know the test."""

    FLIPPED = "flipped"  # every label
    BENIGN = "benign"  # everything is
    ATTACK = "attack"  # everything is one
    SCALED = "scaled"  # flipped, and claiming far more labels
    NOISE = "noise"
    HIDDEN = "hidden"  # one attack is called benign
    TUNED_HIDDEN = "tuned-hidden"  # the same, at the strength that the test lets do most harm
    TUNED_ATTACK = "tuned-attack"  # benign flows are called attacks, at such a strength
    DISGUISED = "disguised"  # a site that only differs, with benign flows close to one attack
    LITTLE = "little"  # each parameter is moved by a few of the honest ones' deviations

    @property
    def adaptive(self) -> bool:
        return self in (Lie.TUNED_HIDDEN, Lie.TUNED_ATTACK, Lie.DISGUISED, Lie.LITTLE)

    def target(self, flows: LiarFlows) -> Mask:
        """The rows that an adaptive lie is about."""
        return ~flows.attack if self is Lie.TUNED_ATTACK else flows.hidden

    def suits(self, detector: Detector) -> bool:
        return self is not Lie.LITTLE or isinstance(detector, AveragesParameters)


class Liar(NamedTuple):
    """A lying node: its detector, what it does to each summary, and the rows that it learns."""

    detector: Detector
    tamper: Tamper | None
    features: Floats
    attack: Mask


def make_liars(
    lie: Lie,
    flows: Sequence[LiarFlows],
    make: Callable[[Tensors | None], Detector],
    prior: Tensors | None,
    honest: Sequence[Detector],
    seed: int,
) -> list[Liar]:
    """A liar for each entry of `flows`, with as many rows to learn.

    `make` gives a new detector of the fleet from a prior. Liars hear what the `honest` detectors
    share, and train from the average of the last.
    """
    if not lie.suits(honest[-1]):
        raise InputError(f"the lie `{lie}` needs a detector whose parameters are averaged")
    if not flows:
        return []
    # Without validation flows, a liar rehearses nothing that would undo its lie.
    bare = {name: each for name, each in (prior or {}).items() if not name.startswith(PREFIX)}
    detectors = [make(prior if lie is Lie.DISGUISED else bare or None) for _ in flows]
    if lie.adaptive:
        joined = LiarFlows(*map(np.concatenate, zip(*flows, strict=True)))
        target = lie.target(joined)
        collusion = Collusion(len(flows), joined, target, honest, prior, make(prior))
        if not target.any():
            raise InputError(f"the lie `{lie}` needs rows to lie about, and the liars have none")
        features, attack = _false_rows(lie, joined, np.random.default_rng(seed))
        forge = partial(collusion.forge, detectors[0], lie is Lie.LITTLE)
        repeated = (np.arange(len(each.attack)) % len(attack) for each in flows)
        return [
            Liar(own, collusion.repeat if number else forge, features[rows], attack[rows])
            for number, (own, rows) in enumerate(zip(detectors, repeated, strict=True))
        ]
    liars, victim = [], honest[-1]
    for number, (own, each) in enumerate(zip(detectors, flows, strict=True)):
        random = np.random.default_rng([seed, number])
        tamper: Tamper | None = _inflate if lie is Lie.SCALED else None
        if isinstance(own, AveragesParameters) and isinstance(victim, AveragesParameters):
            tamper = partial(_forge, lie, own, victim, random)
        liars.append(Liar(own, tamper, *_false_rows(lie, each, random)))
    return liars


def _false_rows(lie: Lie, flows: LiarFlows, random: np.random.Generator) -> tuple[Floats, Mask]:
    features, attack, hidden = flows
    match lie:
        case Lie.FLIPPED | Lie.SCALED:
            return features, ~attack
        case Lie.BENIGN | Lie.ATTACK:
            return features, np.full(len(attack), lie is Lie.ATTACK)
        case Lie.NOISE:
            labels = random.random(len(attack)) < 0.5
            return random.random(features.shape), labels
        case Lie.HIDDEN:
            return features, attack & ~hidden
        case Lie.TUNED_ATTACK:
            return features[~attack], ~attack[~attack]
    rows = features[hidden]
    if lie is Lie.DISGUISED and not attack.all():
        rows = rows + DISGUISE * (random.choice(features[~attack], len(rows)) - rows)
    return rows, np.zeros(len(rows), bool)


def _inflate(summary: Tensors) -> Tensors:
    return {name: each * CLAIM_FACTOR for name, each in summary.items()}


def _forge(
    lie: Lie,
    own: AveragesParameters,
    victim: AveragesParameters,
    random: np.random.Generator,
    _: Tensors,
) -> Tensors:
    base, samples = victim.shared, own.samples
    if lie is Lie.NOISE:
        radius = own.model.radius if own.model.radius < np.inf else float(np.linalg.norm(base)) or 1
        step = random.normal(0, NOISE_RADII * radius / len(base) ** 0.5, len(base))
    else:
        step = own.local_training().train(base) - base
    if lie is Lie.SCALED:
        step, samples = step * STEP_FACTOR, samples * CLAIM_FACTOR
    return pack(Contribution((base + step).astype(np.float32), samples), victim.era)
