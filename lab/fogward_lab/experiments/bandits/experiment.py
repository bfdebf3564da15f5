"""The experiment of the HATS-RL paper (section 4), with sweeps and ablations.

It is run in two worlds. The first was fixed before any learner ran. The second is a calibration,
whose constants were chosen with the scores in view, to give the paper's table.

The paper is "A Comparative Analysis of Self-Aware Reinforcement Learning Models for Real-Time
Intrusion Detection in Fog Networks".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Floats, Mask
from fogward_core.detectors.bandits.fhats import FederatedHats
from fogward_core.detectors.bandits.hats import Hats
from fogward_core.detectors.bandits.linucb import LinUcb
from fogward_core.detectors.registry import make_detector
from fogward_core.detectors.rewards import rewards
from fogward_generator.scoring import curve_areas
from fogward_lab.experiments.bandits.baselines import run_boosting, run_ceiling
from fogward_lab.experiments.bandits.policies import (
    BanditPolicy,
    PolicyRun,
    run_policy,
    single_flow_ms,
)
from fogward_lab.experiments.bandits.stream import (
    SIGNATURES,
    GaussianStream,
    StreamConfig,
    simulate,
)
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.learning.classes import BINARY
from fogward_lab.learning.metrics import ClassifierMetrics, metrics_of

SEEDS = 5
SWEEP_SEEDS = 2  # for the sweeps and the ablations
SMALL_NODES, SMALL_TICKS = 2, 120
WINDOW = 20  # ticks, in the curves over time
FEW_LABELS = 0.04  # as in the demo

ALONE, BOOSTING, CEILING = "pooled, alone", "boosting", "ceiling"
_PAPERS_POLICIES = "threshold", "linucb", "hats", "fhats"
POLICIES = {
    **{name: BanditPolicy(partial(make_detector, name)) for name in _PAPERS_POLICIES},
    # Its hinges lie in the unit cube, as a gateway's features do. The gain was chosen on seed 1000.
    "pooled": BanditPolicy(partial(make_detector, "pooled"), offset=0.5, gain=1 / 12),
}
POLICIES[ALONE] = replace(POLICIES["pooled"], gossips=False)
COMPARED = (*POLICIES, BOOSTING, CEILING)
SWEEPS = {  # the values beside the default one, and who takes part
    "drift": ((0.0, 0.5, 1.0), tuple(name for name in COMPARED if name != ALONE)),
    "distance": ((2.5, 3.25), ("threshold", "fhats", "pooled", CEILING)),
}
HATS_WITHOUT_ALARM = "hats, deaf to its drift alarm"
ABLATIONS = {
    HATS_WITHOUT_ALARM: BanditPolicy(partial(Hats, forgetting=0, beta_decay=1)),
    "fhats, with no intercept": BanditPolicy(partial(FederatedHats, intercept=False)),
    "fhats, on centred features": replace(POLICIES["fhats"], centred=True),
    f"fhats, with {FEW_LABELS:.0%} of labels": replace(POLICIES["fhats"], labelled=FEW_LABELS),
    "pooled, on centred features": replace(POLICIES["pooled"], centred=True),
    f"pooled, with {FEW_LABELS:.0%} of labels": replace(POLICIES["pooled"], labelled=FEW_LABELS),
}


class World(NamedTuple):
    """One reading of the constants that the paper leaves out."""

    config: StreamConfig
    policies: dict[str, BanditPolicy]
    first_seed: int = 0


FIXED = World(StreamConfig(), POLICIES | ABLATIONS)
CALIBRATION = World(
    StreamConfig(
        drift=0.05, variety=0.1, share=0.25, distance=3.2, start_chance=0.03, attack_noise=0.3
    ),
    POLICIES
    | {
        kind.name: BanditPolicy(partial(kind, intercept=False))
        for kind in (LinUcb, Hats, FederatedHats)
    },
    first_seed=2000,  # nothing was chosen on these
)


@dataclass(frozen=True, slots=True)
class PolicyResult:
    """How one policy did on one seed, over the flows of all nodes."""

    figures: ClassifierMetrics
    reward: float  # the mean over flows
    drift_alarms: int
    by_attack: dict[str, tuple[int, int]]  # flows stopped, and flows
    over_time: dict[str, Floats]  # for each WINDOW: flows, f1, reward and milliseconds
    auroc_by_node: Floats  # NaN for a node that met no attack


PolicyResults = dict[str, list[PolicyResult]]  # one for each seed


class BanditResults(NamedTuple):
    """The results of the main comparison, the sweeps, the ablations and the calibration."""

    config: StreamConfig
    main: PolicyResults
    sweeps: dict[str, dict[float, PolicyResults]]  # by setting and value
    ablations: PolicyResults
    scored: dict[str, tuple[Mask, Floats]]  # of the first seed, for curves
    calibration_config: StreamConfig
    calibration: PolicyResults


def values_of(runs: Sequence[PolicyResult], figure: str) -> Floats:
    found = [run.reward if figure == "reward" else getattr(run.figures, figure) for run in runs]
    return np.array(found, float)


def run_bandits(settings: ExperimentSettings) -> BanditResults:
    world, calibrated = (_small(each) if settings.small else each for each in (FIXED, CALIBRATION))
    config = world.config
    side_seeds = min(settings.seeds, SWEEP_SEEDS)
    main, scored = _compare("main", COMPARED, world, settings.seeds, settings)
    calibration, _ = _compare("calibration", COMPARED, calibrated, settings.seeds, settings)
    sweeps = {}
    for setting, (values, names) in SWEEPS.items():
        found = {getattr(config, setting): {name: main[name][:side_seeds] for name in names}}
        for value in values[-1:] if settings.small else values:
            other = world._replace(config=replace(config, **{setting: value}))  # type: ignore[arg-type]
            found[value], _ = _compare(f"{setting} {value}", names, other, side_seeds, settings)
        sweeps[setting] = dict(sorted(found.items()))
    ablations, _ = _compare("ablations", tuple(ABLATIONS), world, side_seeds, settings)
    ablations["pooled, with no gossip"] = main[ALONE][:side_seeds]
    return BanditResults(config, main, sweeps, ablations, scored, calibrated.config, calibration)


def _small(world: World) -> World:
    return world._replace(config=replace(world.config, nodes=SMALL_NODES, ticks=SMALL_TICKS))


def _compare(
    title: str,
    names: tuple[str, ...],
    world: World,
    seeds: int,
    settings: ExperimentSettings,
) -> tuple[PolicyResults, dict[str, tuple[Mask, Floats]]]:
    runs: PolicyResults = {name: [] for name in names}
    scored: dict[str, tuple[Mask, Floats]] = {}
    for seed in range(world.first_seed, world.first_seed + seeds):
        streams = simulate(world.config, seed)
        attack = np.concatenate([each.attack for each in streams])
        for name in names:
            run = _run(name, streams, world, seed)
            alone = single_flow_ms(world.policies[name], streams[0]) if name in POLICIES else None
            runs[name].append(score_run(run, streams, alone))
            scored.setdefault(name, (attack, run.verdicts.score))
        settings.tell(f"{title}: seed {seed} is done")
    return runs, scored


def _run(name: str, streams: list[GaussianStream], world: World, seed: int) -> PolicyRun:
    if name == BOOSTING:
        return run_boosting(streams, seed)
    if name == CEILING:
        return run_ceiling(streams, world.config)
    return run_policy(world.policies[name], streams, seed)


def score_run(
    run: PolicyRun, streams: list[GaussianStream], latency_ms: float | None = None
) -> PolicyResult:
    """Scores a run's verdicts. A flow counts as stopped if it was rate-limited or blocked."""
    kinds = np.concatenate([each.kinds for each in streams])
    window = np.concatenate([each.tick for each in streams]) // WINDOW
    attack, stopped = np.asarray(kinds.any(axis=1)), run.verdicts.action > 0
    auroc, aupr = curve_areas(run.verdicts.score, attack)
    figures = replace(
        metrics_of(attack.astype(int), np.column_stack([~stopped, stopped]), BINARY),
        auroc=auroc,
        aupr=aupr,
        latency_ms=latency_ms,
        batch_latency_ms=1000 * run.seconds.sum() / len(attack),
    )
    earned, flows = rewards(run.verdicts, attack), np.bincount(window)
    right = np.bincount(window, attack & stopped)
    named = np.bincount(window, 1.0 * attack + stopped)
    seconds = np.bincount(np.arange(len(run.seconds)) // WINDOW, run.seconds)
    over_time = {
        "flows": flows,
        "f1": 2 * right / named.clip(1),
        "reward": np.bincount(window, earned) / flows,
        "milliseconds": 1000 * seconds / flows,
    }
    counts = zip(kinds[stopped].sum(axis=0).tolist(), kinds.sum(axis=0).tolist(), strict=True)
    by_attack = dict(zip(SIGNATURES, counts, strict=True))
    scores = np.split(run.verdicts.score, np.cumsum([len(each.tick) for each in streams[:-1]]))
    by_node = [curve_areas(own, each.attack)[0] for own, each in zip(scores, streams, strict=True)]
    reward, alarms = float(earned.mean()), run.drift_alarms
    return PolicyResult(figures, reward, alarms, by_attack, over_time, np.array(by_node, float))
