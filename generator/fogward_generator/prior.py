"""Builds a prior from simulated traffic, seen through the node's own features."""

from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.fedavg.local_training import ATTACK_SHARE
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.detectors.pooled.class_sums import class_sums, posterior_mean
from fogward_core.detectors.pooled.detector import RIDGE
from fogward_core.detectors.trust import PREFIX
from fogward_core.features.context import CONTEXT
from fogward_generator.describing import DescribedReports, describe_site, measure
from fogward_generator.hinges import fit_hinges
from fogward_generator.traffic.attacks import BENIGN, FIRST_QUIET, KINDS, RANDOM, RANDOM_NAME

SITES = 48
BENIGN_KEPT = 0.2  # of the routine flows of each site, from which the rows are then drawn
RANDOM_BURSTS = 16  # at each site
BENIGN_ROWS, ROWS_PER_ATTACK, RANDOM_ROWS = 100_000, 3000, 60_000
BENIGN_WEIGHT, WEIGHT_PER_ATTACK = 950.0, 3.5  # in all, the prior weighs about 1,000
RANDOM_WEIGHT = 12.0  # of all random bursts together; one label that surprises weighs as much
BUSY_HOST_BIAS = 2.0
HARD_BENIGN_SHARE = 0.2  # of the benign weight
HARD_ATTACK_BIAS, EASY_BELOW, REWEIGHTINGS = 60.0, 0.35, 8
VALIDATION_SHARE = 1 / 30
STARTER_ROUNDS = 150


def build_prior(attacks: Sequence[str], seed: int, sites: int = SITES) -> Tensors:
    """Returns the tensors of a prior file that knows `attacks`, from `sites` simulated sites.

    Quiet infections among them only shape the hinges. One such flow looks like an ordinary call, so
    it is left to real labels to condemn it. Random bursts shape the hinges too, and then count a
    little as benign: what is merely unfamiliar is not hostile until a label says so.
    """
    random = np.random.default_rng(seed)
    samples = [_sample_site(number, seed, attacks, random) for number in range(sites)]
    features, kind, chance = map(np.concatenate, zip(*samples, strict=True))
    chance[_is_just_polling(features, kind)] = 0
    rows = np.concatenate([_draw(kind == each, chance, each, random) for each in np.unique(kind)])
    features, kind = features[rows].astype(np.float64), kind[rows]
    benign = kind == BENIGN

    # Only a busy host can gather enough flags for a sanction, so busy benign hosts count more.
    busy = np.exp(BUSY_HOST_BIAS * features[:, CONTEXT.index("host_flows")])
    weights = np.where(benign, busy / busy[benign].mean(), 1)
    feature_map = fit_hinges(features, kind, weights, random)
    mapped = feature_map(features)
    weights[benign] *= 1 - HARD_BENIGN_SHARE
    weights[benign] += HARD_BENIGN_SHARE * _resemblance_to_attacks(mapped, benign)

    unfamiliar = mapped[kind == RANDOM]
    sums = class_sums(
        unfamiliar, np.zeros(RANDOM_ROWS, bool), np.full(RANDOM_ROWS, RANDOM_WEIGHT / RANDOM_ROWS)
    )
    known = kind < FIRST_QUIET
    features, kind, attack, weights = features[known], kind[known], ~benign[known], weights[known]
    per_row = np.where(attack, WEIGHT_PER_ATTACK / ROWS_PER_ATTACK, BENIGN_WEIGHT / BENIGN_ROWS)
    sums += _sums(mapped[known], kind, per_row * weights)
    starters = train_starters(features, attack, weights, random)
    validation = _validation(features, kind)
    return {**feature_map.save(), "sums": sums.astype(np.float32), **starters, **validation}


def _resemblance_to_attacks(mapped: Floats, benign: Mask) -> Floats:
    """For each benign row, how likely some lesson is to flag it. The mean is 1."""
    sums = class_sums(mapped, ~benign, np.full(len(benign), BENIGN_WEIGHT / BENIGN_ROWS))
    belief = mapped[benign] @ posterior_mean(sums, mapped.shape[1], RIDGE)
    resemblance: Floats = belief.clip(0, 1) ** 2
    return resemblance / float(resemblance.mean())


def train_starters(
    features: Floats, attack: Mask, weights: Floats, random: np.random.Generator
) -> Tensors:
    """The models that FedAvg starts from."""
    shares = np.where(attack, ATTACK_SHARE / attack.sum(), (1 - ATTACK_SHARE) / (~attack).sum())
    rows, starters = LabelledRows(features.astype(np.float32), attack, shares * weights), {}
    for name, make in MODELS.items():
        model = make(features.shape[1])
        parameters = model.untrained()
        for _ in range(STARTER_ROUNDS):
            parameters = model.train(parameters, rows, random)
        starters[name] = parameters
    return starters


def _validation(features: Floats, kind: Array) -> Tensors:
    """The rows of a kind are in random order, so its first ones are a fair sample."""
    kinds = {KINDS[each]: features[kind == each].astype(np.float16) for each in np.unique(kind)}
    return {
        PREFIX + name: rows[: round(len(rows) * VALIDATION_SHARE)] for name, rows in kinds.items()
    }


def _sample_site(
    number: int, seed: int, attacks: Sequence[str], random: np.random.Generator
) -> DescribedReports:
    """A site's attacks, and a sample of its benign reports, as all would fill the memory."""
    bursts = [*attacks, *[RANDOM_NAME] * RANDOM_BURSTS]
    features, kind, chance = describe_site(number, seed, bursts, random, taught=True)
    kept_share = np.where(kind == BENIGN, np.minimum(BENIGN_KEPT * chance, 1), 1)
    kept = random.random(len(kind)) < kept_share
    return DescribedReports(features[kept], kind[kept], (chance / kept_share)[kept])


def _is_just_polling(features: Array, kind: Array) -> Mask:
    """Marks the botnet reports that look like benign polling, which are left out of training.

    Until a device has a habit, nothing tells a beacon that gets its answers from polling.
    """
    unknown = measure(features, "acquaintance") == 0
    answered = measure(features, "error_rate") < 0.3
    polling: Mask = (kind == KINDS.index("botnet_c2")) & unknown & answered
    return polling


def _sums(mapped: Floats, kind: Array, weights: Floats) -> Floats:
    """Returns the pooled detector's class sums. As with labels, hard attacks get more weight."""
    attack = kind != BENIGN
    sums = class_sums(mapped, attack, weights)
    for _ in range(REWEIGHTINGS):
        belief = (mapped @ posterior_mean(sums, mapped.shape[1], RIDGE)).clip(0, 1)
        missed = np.bincount(kind, attack * (1 - belief)) / ROWS_PER_ATTACK
        hardness = HARD_ATTACK_BIAS * (missed[kind] - EASY_BELOW).clip(0)
        sums = (sums + class_sums(mapped, attack, weights * (1 + hardness))) / 2
    return sums


def _draw(among: Array, weights: Floats, kind: int, random: np.random.Generator) -> Array:
    rows = np.flatnonzero(among)
    count = {BENIGN: BENIGN_ROWS, RANDOM: RANDOM_ROWS}.get(kind, ROWS_PER_ATTACK)
    return random.choice(rows, count, p=weights[rows] / weights[rows].sum())
