"""The learners of `make bench`, deciding and learning alone: `hats`, MABWiser and Vowpal Wabbit.

All get the same flows and every label. Making the data, its files and the models is not timed.
"""

import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace

from benchmarks.gaussian_stream import Stream, gaussian_stream
from fogward_core.arrays import Floats
from fogward_core.detectors.bandits.hats import Hats
from fogward_core.detectors.rewards import (
    ATTACK_ALLOWED,
    ATTACK_STOPPED,
    BENIGN_ALLOWED,
    BENIGN_STOPPED,
)

FEATURES = 8
BATCH = 256
FLOWS = 200 * BATCH
LOOP_FLOWS = FLOWS // 10

_OPTIONS = ["--cb_explore", "3", "--quiet"]

# By action, then by label. The peers give no strength, so their rate limit has half.
REWARD = np.array(
    [
        [BENIGN_ALLOWED, ATTACK_ALLOWED],
        [BENIGN_STOPPED / 2, ATTACK_STOPPED / 2],
        [BENIGN_STOPPED, ATTACK_STOPPED],
    ]
)


class Contender(NamedTuple):
    title: str
    cpu_seconds: Callable[[], float]
    flows: int = FLOWS

    def flows_per_cpu_second(self) -> float:
        return self.flows / self.cpu_seconds()


def time_hats(stream: Stream) -> float:
    detector, batches = Hats(FEATURES), stream.batches(BATCH)
    start = time.process_time()
    for features, attack in batches:
        detector.learn(features, detector.decide(features), attack)
    return time.process_time() - start


def time_mabwiser(stream: Stream) -> float:
    bandit = MAB(arms=[0, 1, 2], learning_policy=LearningPolicy.LinTS(), n_jobs=1)
    bandit.fit(np.arange(3), np.zeros(3), np.zeros((3, FEATURES)))  # it cannot predict unfitted
    batches = stream.batches(BATCH)
    start = time.process_time()
    for features, attack in batches:
        actions = np.array(bandit.predict(features))
        bandit.partial_fit(actions, REWARD[actions, attack.view(np.uint8)], features)
    return time.process_time() - start


def time_vowpal_wabbit(source: list[str]) -> float:
    """`source` names the input, which the driver reads, predicts and learns from in C++."""
    # A workspace that is given --data runs its driver as it is built, so its set-up is timed
    # apart and taken off.
    start = time.process_time()
    with Workspace(arg_list=_OPTIONS):
        set_up = time.process_time() - start
    start = time.process_time()
    with Workspace(arg_list=_OPTIONS + source) as workspace:
        seconds = time.process_time() - start - set_up
        if workspace.get_weighted_examples() != FLOWS:
            raise RuntimeError(f"Vowpal Wabbit read {workspace.get_weighted_examples()} flows")
    return seconds


def write_bandit_log(stream: Stream, path: Path) -> None:
    """Lines of `action:cost:probability | features`, as a uniformly random policy would log."""
    actions = np.random.default_rng(0).integers(3, size=FLOWS)
    costs = -REWARD[actions, stream.attack.view(np.uint8)]
    with path.open("w") as log:
        for action, cost, row in zip(actions, costs, stream.features, strict=True):
            log.write(f"{action + 1}:{cost}:0.3333 {_features(row)}\n")


def time_python_loop(stream: Stream) -> float:
    """Vowpal Wabbit as an agent would call it: a decision for each flow, and then its reward."""
    rows = [_features(row) for row in stream.features[:LOOP_FLOWS]]
    draws, costs = np.random.default_rng(0).random(LOOP_FLOWS).tolist(), (-REWARD).tolist()
    flows = list(zip(rows, stream.attack[:LOOP_FLOWS].tolist(), draws, strict=True))
    with Workspace(arg_list=_OPTIONS) as workspace:
        start = time.process_time()
        for features, attack, draw in flows:
            chances = workspace.predict(features)
            action = (draw > chances[0]) + (draw > chances[0] + chances[1])
            workspace.learn(f"{action + 1}:{costs[action][attack]}:{chances[action]} {features}")
        return time.process_time() - start


def _features(row: Floats) -> str:
    return "| " + " ".join(f"{column}:{value:.4f}" for column, value in enumerate(row))


def contenders(folder: Path) -> list[Contender]:
    """`hats` first and the Python loop last, all warmed up."""
    stream = gaussian_stream(FLOWS, 0, FEATURES)
    write_bandit_log(stream, folder / "flows.txt")
    text = ["--data", str(folder / "flows.txt")]
    wabbit = f"Vowpal Wabbit {version('vowpalwabbit')}"
    field = [
        Contender("Fogward's hats alone", partial(time_hats, stream)),
        Contender(f"MABWiser {version('mabwiser')}, LinTS", partial(time_mabwiser, stream)),
        Contender(f"{wabbit}, driver on text", partial(time_vowpal_wabbit, text)),
        Contender(
            f"{wabbit}, driver on its cache", partial(time_vowpal_wabbit, [*text, "--cache"])
        ),
        Contender(f"{wabbit}, Python loop", partial(time_python_loop, stream), LOOP_FLOWS),
    ]
    for contender in field:
        contender.cpu_seconds()  # also writes Vowpal Wabbit's binary cache
    return field
