"""Compares the hybrid with the baselines, and with itself when a part is left out."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fogward_lab.datasets.loading import load
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table
from fogward_lab.deep.hybrid import Hybrid, MeanEnsemble
from fogward_lab.experiments.hybrid.searches import Refinements, refine_by_each, search_functions
from fogward_lab.experiments.shared.cost import OnnxCost, measure_onnx
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.experiments.shared.tasks import (
    ClassificationTask,
    make_baselines,
    shortened,
    split_parts,
)
from fogward_lab.learning.explanations.attribution import Attribution, explain_with_shap
from fogward_lab.learning.protocol import Learner
from fogward_lab.preprocessing import Recipe

OURS, UNREFINED, MAXOUT, DBN = "hybrid", "without BMUJFO", "Maxout alone", "DBN alone"
BASELINES = "boosting", "cnn", "rnn", "lstm", "bi-lstm", "cnn-lstm"
_SMALL_BASELINES = "boosting", "cnn"
PAPER = {"unsw_ten": "93.5", "ddos_five": "93.1"}  # its accuracy on each of its tasks


@dataclass(frozen=True, slots=True)
class HybridResults:
    """The results on each task, and those of the searches."""

    tasks: dict[str, ClassificationTask]
    functions: dict[str, dict[str, list[float]]]  # each search's median least cost, by round
    refinement: dict[str, dict[str, Refinements]]  # of the first seed's Maxout, by task and search
    # Of the first seed's hybrid, on UNSW-NB15's ten classes:
    shap: Attribution
    deployment: OnnxCost


def read_tables(data: Path, small: bool) -> tuple[Table, Table]:
    options = Options(sample=0.05 if small else 1)
    ddos = data / "cic-ddos2019"
    ddos = ddos / "cleaned" if (ddos / "cleaned").is_dir() else ddos
    unsw = load("unsw-nb15", data / "unsw-nb15", options=options)
    return unsw, load("cic-ddos2019", ddos, options=options)


def run_hybrid(unsw: Table, ddos: Table, settings: ExperimentSettings) -> HybridResults:
    small = settings.small
    problems = {
        "unsw_binary": (ClassificationTask("UNSW-NB15, binary"), unsw),
        "unsw_ten": (ClassificationTask("UNSW-NB15, ten classes", True), unsw),
        "ddos_binary": (ClassificationTask("CIC-DDoS2019, binary"), ddos),
        "ddos_five": (ClassificationTask("CIC-DDoS2019, five classes", True), _five_classes(ddos)),
        "ddos_all": (ClassificationTask("CIC-DDoS2019, all classes", True), ddos),
    }
    refinement = {}
    for seed in range(settings.seeds):
        for key, (task, table) in problems.items():
            parts = split_parts(table, seed, small)
            task.train_and_score(OURS, hybrid := _hybrid(small), parts, seed, settings)
            _score_ablations(hybrid, task, parts)
            if key in PAPER and seed == 0:
                refinement[key] = refine_by_each(hybrid, parts, small)
            if key == "unsw_ten" and seed == 0:
                shap = explain_with_shap(hybrid, parts[0], parts[2], rows=2 if small else 50)
                deployment = measure_onnx(hybrid, parts[2])
            for name, learner in _other_learners(key, small).items():
                task.train_and_score(name, learner, parts, seed, settings)
    tasks = {key: task for key, (task, _) in problems.items()}
    return HybridResults(tasks, search_functions(small), refinement, shap, deployment)


def _five_classes(table: Table) -> Table:
    """The benign rows and the four largest attacks. The paper does not name its five classes."""
    families = pd.Series(table.families)
    largest = families[table.attack].value_counts().index[:4]
    return table[~table.attack | families.isin(largest).to_numpy()]


def _hybrid(small: bool, improved_scaling: bool = True, derived_features: bool = True) -> Hybrid:
    hybrid = Hybrid("hybrid-small" if small else "hybrid")
    design = hybrid.design
    if small:
        design = replace(design, schedule=shortened(design.schedule), rbm_steps=5, rounds=2)
    hybrid.design = replace(
        design, improved_scaling=improved_scaling, derived_features=derived_features
    )
    return hybrid


def _other_learners(key: str, small: bool) -> dict[str, Learner]:
    """Boosting, and on the paper's tasks all baselines and the variants that need new training."""
    if key not in PAPER:
        return make_baselines(["boosting"], small)
    unlogged = _hybrid(small)
    unlogged.recipe = Recipe("min-max")
    return make_baselines(_SMALL_BASELINES if small else BASELINES, small) | {
        "plain z-score": _hybrid(small, improved_scaling=False),
        "without the logarithm": unlogged,
        "raw features only": _hybrid(small, derived_features=False),
    }


def _score_ablations(hybrid: Hybrid, task: ClassificationTask, parts: list[Table]) -> None:
    """Scores the variants that need no new training."""
    variants = {
        UNREFINED: (hybrid.unrefined, hybrid.dbn),
        MAXOUT: (hybrid.unrefined,),
        "Maxout with BMUJFO": (hybrid.maxout,),
        DBN: (hybrid.dbn,),
    }
    for name, halves in variants.items():
        variant = copy.copy(hybrid)
        variant.network, variant.history = MeanEnsemble(hybrid.features, *halves), []
        task.score(name, variant, parts)
