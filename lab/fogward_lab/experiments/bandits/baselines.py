"""What the policies are held against: gradient boosting, and the best that is possible."""

import time
from itertools import combinations

import numpy as np

from fogward_core.arrays import Floats
from fogward_core.base.verdicts import Action, Verdicts
from fogward_core.detectors.rewards import (
    ATTACK_ALLOWED,
    ATTACK_STOPPED,
    BENIGN_ALLOWED,
    BENIGN_STOPPED,
)
from fogward_lab.experiments.bandits.policies import PolicyRun
from fogward_lab.experiments.bandits.stream import DRIFT_TICKS, GaussianStream, StreamConfig
from fogward_lab.learning.classical import ESTIMATORS

EARLY_REFITS = 12, 25, 50  # ticks; after them, one in the middle of each drift period

_FALSE_ALARM_COST = BENIGN_ALLOWED - BENIGN_STOPPED
_BLOCK_PROBABILITY = _FALSE_ALARM_COST / (_FALSE_ALARM_COST + ATTACK_STOPPED - ATTACK_ALLOWED)


def run_boosting(streams: list[GaussianStream], seed: int) -> PolicyRun:
    """Simulates a central server that is sent every flow, and refits on the last 100 ticks."""
    features = np.concatenate([each.features for each in streams])
    attack = np.concatenate([each.attack for each in streams])
    tick = np.concatenate([each.tick for each in streams])
    ticks = tick.max() + 1
    refits = [*EARLY_REFITS, *range(DRIFT_TICKS * 3 // 2, ticks, DRIFT_TICKS)]
    chance, seconds = np.zeros(len(tick)), np.zeros(ticks)
    for start, end in zip(refits, [*refits[1:], ticks], strict=True):
        past, next_ = (start - DRIFT_TICKS <= tick) & (tick < start), (start <= tick) & (tick < end)
        if attack[past].any() and next_.any():
            before = time.process_time()
            model = ESTIMATORS["boosting"](seed).fit(features[past], attack[past])
            chance[next_] = model.predict_proba(features[next_])[:, 1]
            seconds[start:end] = (time.process_time() - before) / len(seconds[start:end])
    return PolicyRun(_best_verdicts(chance), seconds)


def run_ceiling(streams: list[GaussianStream], config: StreamConfig) -> PolicyRun:
    """Bayes' rule, given all that the simulator knows but which flows it altered.

    No policy can expect a better ROC curve, precision-recall curve or reward.
    """
    odds = np.concatenate([_odds(each, config) for each in streams])
    return PolicyRun(_best_verdicts(odds / (1 + odds)), np.zeros(config.ticks))


def _odds(stream: GaussianStream, config: StreamConfig) -> Floats:
    """The odds of an attack, summed over every set of attacks that may have altered a flow."""
    shifts, share, noise = config.shifts, config.share, config.attack_noise
    offsets, odds = stream.features - stream.benign_mean, np.zeros(len(stream.tick))
    for under_way in np.unique(stream.under_way[np.diff(stream.tick, prepend=-1) > 0], axis=0):
        rows, kinds = (stream.under_way == under_way).all(axis=1), np.flatnonzero(under_way)
        benign = _log_density(offsets[rows], 1)
        for count in range(1, len(kinds) + 1):
            for altering in combinations(kinds, count):
                shifted = offsets[rows] - shifts[list(altering)].sum(axis=0)
                ratio = np.exp(_log_density(shifted, 1 + noise**2 * count) - benign)
                odds[rows] += ratio * (share / (1 - share)) ** count
    return odds


def _log_density(offsets: Floats, variance: float) -> Floats:
    """The log density of an isotropic Gaussian, up to a constant."""
    return np.asarray(-(offsets**2 / variance + np.log(variance)).sum(axis=1) / 2)


def _best_verdicts(chance: Floats) -> Verdicts:
    blocked = chance > _BLOCK_PROBABILITY
    action = np.where(blocked, Action.BLOCK, Action.ALLOW).astype(np.uint8)
    return Verdicts(action, blocked.astype(float), chance)
