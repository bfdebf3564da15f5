"""The experiment of the DDQL paper (sections 4 and 5), with ablations."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fogward_lab.datasets.loading import load
from fogward_lab.datasets.table import Table
from fogward_lab.deep.contest import Task, rivals
from fogward_lab.experiments.ddql.agent import (
    EPISODE_STEPS,
    EPISODES,
    GatewaysAgent,
    History,
    PapersAgent,
)
from fogward_lab.experiments.ddql.social_context import run_social
from fogward_lab.experiments.ddql.splits import (
    capped,
    distinct,
    random_parts,
    require_both_classes,
)
from fogward_lab.experiments.settings import Settings
from fogward_lab.learning.explanations.attribution import Attribution
from fogward_lab.learning.explanations.methods import by_shap
from fogward_lab.learning.protocol import Learner
from fogward_lab.preprocessing import Recipe

OURS, PLAIN = PapersAgent.name, "plain DQN"
RIVALS = "boosting", "kernel-svm", "decision-tree", "random-forest", "cnn", "lstm"
TITLES = {"original": "CICIDS2017, original", "corrected": "CICIDS2017, corrected"}
MOST_ROWS, SMALL_ROWS = 50_000, 150  # of each class
BASELINE_EPOCHS = 6
SMALL_EPISODES = 2
SELECTED = 60, 40  # columns that mutual information leaves, and then RFE, of about 80


@dataclass(slots=True)
class Findings:
    """All but the tasks are of the first seed."""

    tasks: dict[str, Task]
    social: dict[str, Task]
    histories: dict[str, dict[str, History]] = field(default_factory=dict)  # by task and agent
    # By task and class, the test rows that our agent got right, and all of them.
    by_class: dict[str, dict[str, tuple[int, int]]] = field(default_factory=dict)
    shap: Attribution | None = None


def read_releases(data: Path, small: bool) -> dict[str, Table]:
    """The original release, and the corrected one if it is there."""
    folders = {"original": data / "cicids2017", "corrected": data / "cicids2017/improved"}
    if small or not folders["corrected"].is_dir():
        del folders["corrected"]
    tables = {}
    for key, folder in folders.items():
        tables[key] = capped(
            distinct(load("cicids2017", folder)), SMALL_ROWS if small else MOST_ROWS
        )
        require_both_classes(tables[key], folder)
    return tables


def run_ddql(releases: dict[str, Table], captures: list[Table], settings: Settings) -> Findings:
    found = Findings({key: Task(TITLES[key], multiclass=False) for key in releases}, {})
    for seed in range(settings.seeds):
        for key, table in releases.items():
            parts, task = random_parts(table, seed), found.tasks[key]
            learners = _learners(table, settings.small, ablations=key == "original")
            for name, learner in learners.items():
                task.contend(name, learner, parts, seed, settings)
            if seed == 0:
                found.histories[key] = {
                    name: each.history
                    for name, each in learners.items()
                    if isinstance(each, PapersAgent)
                }
                found.by_class[key] = _by_class(learners[OURS], parts[-1])
                rows = 2 if settings.small else 40
                found.shap = found.shap or by_shap(learners[OURS], parts[0], parts[-1], rows=rows)
    found.social = run_social(captures, settings)
    return found


def _learners(table: Table, small: bool, ablations: bool) -> dict[str, Learner]:
    informative, kept = (min(count, table.features.shape[1]) for count in SELECTED)
    recipe = Recipe("log", informative, kept, pca=kept, smote=True)
    episodes = SMALL_EPISODES if small else EPISODES
    baselines = rivals(RIVALS, BASELINE_EPOCHS, small)
    for each in baselines.values():
        each.recipe = replace(each.recipe, smote=True)
    learners = {OURS: PapersAgent(recipe, episodes), **baselines}
    if ablations:
        steps = episodes * EPISODE_STEPS // 5
        learners |= {
            PLAIN: PapersAgent(recipe, episodes, double=False),
            "no discount": PapersAgent(recipe, episodes, discount=0),
            "no logarithm": PapersAgent(replace(recipe, scaling="min-max"), episodes),
            "gateway": GatewaysAgent(recipe, steps),
            "gateway, no SMOTE": GatewaysAgent(replace(recipe, smote=False), steps),
            "gateway, no selection or PCA": GatewaysAgent(Recipe(smote=True), steps),
        }
    return learners


def _by_class(learner: Learner, test: Table) -> dict[str, tuple[int, int]]:
    right = learner.predict(test).argmax(axis=1) == test.attack
    names, rows = np.unique(test.classes, return_counts=True)
    return {
        name: (int(right[test.classes == name].sum()), count)
        for name, count in zip(names, rows.tolist(), strict=True)
    }
