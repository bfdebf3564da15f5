"""Builds a prior from simulated traffic, seen through the node's own features."""

from collections.abc import Sequence

import numpy as np

from fogward_core.arrays import Array, Floats, Mask, Tensors
from fogward_core.base.flows import FlowBatch
from fogward_core.detectors.fedavg.detector import MODELS
from fogward_core.detectors.fedavg.local_training import ATTACK_SHARE
from fogward_core.detectors.labelled_rows import LabelledRows
from fogward_core.detectors.pooled.class_sums import class_sums, posterior_mean
from fogward_core.detectors.pooled.detector import RIDGE
from fogward_core.detectors.trust import PREFIX
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.senders import SenderResolver
from fogward_core.devices.site import Site
from fogward_core.features.context import CONTEXT
from fogward_core.features.pipeline import FeaturePipeline
from fogward_core.features.scaling import scale
from fogward_generator.hinges import fit_hinges
from fogward_generator.traffic.attacks import BENIGN, KINDS
from fogward_generator.traffic.reporting import sensor_reports
from fogward_generator.traffic.site import PlannedBurst, SimulatedSite

SITES = 64
SECONDS = 5400.0
BENIGN_ROWS, ROWS_PER_ATTACK = 100_000, 3000
BENIGN_WEIGHT, WEIGHT_PER_ATTACK = 950.0, 3.5  # in all, the prior weighs about 1,000
BUSY_HOST_BIAS, DEPARTURE_BIAS = 2.0, 3.0
HARD_ATTACK_BIAS, EASY_BELOW, REWEIGHTINGS = 60.0, 0.35, 8
VALIDATION_SHARE = 1 / 30
STARTER_ROUNDS = 150
REPORTS_AT_ONCE = 1024  # it sways the features of crowded hosts, and so which rows are drawn


def build_prior(attacks: Sequence[str], seed: int, sites: int = SITES) -> Tensors:
    """Returns the tensors of a prior file that knows `attacks`, from `sites` simulated sites."""
    random = np.random.default_rng(seed)
    samples = [site_reports(number, seed, attacks, random) for number in range(sites)]
    context, kind, share_of_flow = map(np.concatenate, zip(*samples, strict=True))
    # Most benign flows are routine. The model has more to learn from those that are not.
    chance = share_of_flow * np.where(kind == BENIGN, unusualness(context), 1)
    chance[is_just_polling(context, kind)] = 0
    rows = np.concatenate([_draw(kind == each, chance, each, random) for each in np.unique(kind)])
    features, kind = scale(context[rows]), kind[rows]
    attack = kind != BENIGN

    # Only a busy host can gather enough flags for a sanction, so busy benign hosts count more.
    busy = np.exp(BUSY_HOST_BIAS * features[:, CONTEXT.index("host_flows")])
    weights = np.where(attack, 1, busy / busy[~attack].mean())
    feature_map = fit_hinges(features, kind, weights, random)

    per_row = np.where(attack, WEIGHT_PER_ATTACK / ROWS_PER_ATTACK, BENIGN_WEIGHT / BENIGN_ROWS)
    sums = _sums(feature_map(features), kind, per_row * weights)
    starters = train_starters(features, attack, weights, random)
    validation = _validation(features, kind)
    return {**feature_map.save(), "sums": sums.astype(np.float32), **starters, **validation}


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


def is_just_polling(context: Array, kind: Array) -> Mask:
    """Marks the botnet reports that look like benign polling, which are left out of training.

    Until a device has a habit, nothing tells a beacon that gets its answers from polling.
    """
    unknown = context[:, CONTEXT.index("acquaintance")] == 0
    answered = context[:, CONTEXT.index("error_rate")] < 0.3
    polling: Mask = (kind == KINDS.index("botnet_c2")) & unknown & answered
    return polling


def unusualness(context: Array) -> Floats:
    """Returns each report's sampling weight, higher the more it departs from its host's habit."""

    def column(name: str) -> Array:
        return context[:, CONTEXT.index(name)]

    busy_as_ever = 1 + column("usual_to_peer") / 20
    departure = np.maximum(column("excess_flows"), column("new_peer")).clip(0, 1)
    unusualness: Floats = (1 + DEPARTURE_BIAS * departure) / busy_as_ever
    return unusualness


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


def site_reports(
    number: int, seed: int, attacks: Sequence[str], random: np.random.Generator
) -> tuple[Array, Array, Floats]:
    """Simulates one site, and returns each report's context, kind and share of its flow."""
    # Some attacks are under way from the first second, before their host has any past.
    starts = random.uniform(-0.1, 0.85, len(attacks)).clip(0) * SECONDS
    order = random.permutation(attacks).tolist()
    bursts = [PlannedBurst(name, at, SECONDS) for name, at in zip(order, starts, strict=True)]
    traffic = SimulatedSite(number, seed).traffic(0, SECONDS, bursts)
    reports = sensor_reports(number, traffic.flows)
    kind = traffic.kind[reports.flow]
    # In some sites habits start late, so that benign devices are also met without a history.
    habits_from = random.uniform(-2, 1) * SECONDS
    context = describe(reports.records, kind != BENIGN, habits_from)
    share_of_flow = 1 / np.bincount(reports.flow)[reports.flow]
    return context, kind, share_of_flow


def describe(records: FlowBatch, attack: Mask, habits_from: float = 0.0) -> Array:
    """Each report's context at a node whose every verdict is right."""
    site = Site()
    pipeline, parts, done = FeaturePipeline(SenderResolver(site), Profiles(site)), [], 0
    for part in pipeline.describe(records, REPORTS_AT_ONCE):
        hostile = attack[done : (done := done + len(part.rows))]
        pipeline.update_habits(part, ~hostile & (part.unix_time >= habits_from), hostile)
        parts.append(part.context)
    return np.concatenate(parts, dtype=np.float32)


def _draw(among: Array, weights: Floats, kind: int, random: np.random.Generator) -> Array:
    rows = np.flatnonzero(among)
    count = BENIGN_ROWS if kind == BENIGN else ROWS_PER_ATTACK
    return random.choice(rows, count, p=weights[rows] / weights[rows].sum())
