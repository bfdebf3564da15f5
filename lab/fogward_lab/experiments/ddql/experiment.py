"""The experiment of the DDQL paper (sections 4 and 5), with ablations."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fogward_lab.datasets.loading import load
from fogward_lab.datasets.table import Table
from fogward_lab.experiments.ddql.agent import (
    EPISODE_STEPS,
    EPISODES,
    SMALL_EPISODES,
    EpisodeHistory,
    GatewayAgent,
    PaperAgent,
)
from fogward_lab.experiments.ddql.social_context import run_social
from fogward_lab.experiments.ddql.splits import capped, distinct, random_parts, require_both_classes
from fogward_lab.experiments.ddql.tuned import TunedResults, run_tuned
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import ClassificationTask, make_baselines
from fogward_lab.learning.explanations.attribution import Attribution, explain_with_shap
from fogward_lab.learning.protocol import Learner
from fogward_lab.preprocessing import Recipe

OURS, PLAIN = PaperAgent.name, "plain DQN"
BASELINES = "boosting", "kernel-svm", "decision-tree", "random-forest", "cnn", "lstm"
TITLES = {"original": "CICIDS2017, original", "corrected": "CICIDS2017, corrected"}
MAX_ROWS, SMALL_ROWS = 50_000, 150  # of each class
SELECTED = 60, 40  # columns that mutual information leaves, and then RFE, of about 80


@dataclass(frozen=True, slots=True)
class DdqlResults:
    """The results on each release, for social context, and tuned. The rest is of the first seed."""

    tasks: dict[str, ClassificationTask]
    social: dict[str, ClassificationTask]
    tuned: TunedResults
    histories: dict[str, dict[str, EpisodeHistory]]  # by task and agent
    by_class: dict[str, dict[str, tuple[int, int]]]  # by task and class: rows right, and all rows
    shap: Attribution


def read_releases(data: Path, small: bool) -> dict[str, Table]:
    """The original release, and the corrected one if it is there."""
    folders = {"original": data / "cicids2017", "corrected": data / "cicids2017/improved"}
    if small or not folders["corrected"].is_dir():
        del folders["corrected"]
    tables, limit = {}, SMALL_ROWS if small else MAX_ROWS
    for key, folder in folders.items():
        tables[key] = capped(distinct(load("cicids2017", folder)), limit)
        require_both_classes(tables[key], folder)
    return tables


def run_ddql(
    releases: dict[str, Table], captures: list[Table], settings: ExperimentSettings
) -> DdqlResults:
    tasks = {key: ClassificationTask(TITLES[key]) for key in releases}
    histories, by_class, shap = {}, {}, None
    for seed in range(settings.seeds):
        for key, table in releases.items():
            parts, task = random_parts(table, seed), tasks[key]
            agents, learners = _learners(table, settings.small, ablations=key == "original")
            for name, learner in learners.items():
                task.train_and_score(name, learner, parts, seed, settings)
            if seed == 0:
                histories[key] = {name: agent.history for name, agent in agents.items()}
                by_class[key] = _by_class(learners[OURS], parts[-1])
                rows = 2 if settings.small else 40
                shap = shap or explain_with_shap(learners[OURS], parts[0], parts[-1], rows=rows)
    assert shap
    social, tuned = run_social(captures, settings), run_tuned(releases["original"], settings)
    return DdqlResults(tasks, social, tuned, histories, by_class, shap)


def _learners(
    table: Table, small: bool, ablations: bool
) -> tuple[dict[str, PaperAgent], dict[str, Learner]]:
    """The paper's agent with its variants, and all the learners, of which those are a part."""
    informative, kept = (min(count, table.features.shape[1]) for count in SELECTED)
    recipe = Recipe("log", informative, kept, pca=kept, smote=True)
    episodes = SMALL_EPISODES if small else EPISODES
    baselines = make_baselines(BASELINES, small)
    for each in baselines.values():
        each.recipe = replace(each.recipe, smote=True)
    agents = {OURS: PaperAgent(recipe, episodes)}
    learners = {**agents, **baselines}
    if ablations:
        steps = episodes * EPISODE_STEPS // 5
        agents |= {
            PLAIN: PaperAgent(recipe, episodes, double=False),
            "no discount": PaperAgent(recipe, episodes, discount=0),
            "no logarithm": PaperAgent(replace(recipe, scaling="min-max"), episodes),
        }
        learners |= {
            **agents,
            "gateway": GatewayAgent(recipe, steps),
            "gateway, no SMOTE": GatewayAgent(replace(recipe, smote=False), steps),
            "gateway, no selection or PCA": GatewayAgent(Recipe(smote=True), steps),
        }
    return agents, learners


def _by_class(learner: Learner, test: Table) -> dict[str, tuple[int, int]]:
    right = learner.predict(test).argmax(axis=1) == test.attack
    names, rows = np.unique(test.classes, return_counts=True)
    return {
        name: (int(right[test.classes == name].sum()), count)
        for name, count in zip(names, rows.tolist(), strict=True)
    }
