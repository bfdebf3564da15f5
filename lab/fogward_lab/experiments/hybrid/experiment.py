"""`fogward experiment hybrid`: against the baselines, and against itself with a part left out."""

import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fogward_lab.datasets.loading import load
from fogward_lab.datasets.options import Options
from fogward_lab.datasets.table import Table
from fogward_lab.deep.contest import Task, parts_of, rivals, shortened
from fogward_lab.deep.deployment import Deployment, deployment_of
from fogward_lab.deep.hybrid import Averaged, Hybrid
from fogward_lab.deep.maxout import refine
from fogward_lab.deep.swarms.trials import FUNCTIONS, SEARCHES, median_histories
from fogward_lab.deep.training import outputs
from fogward_lab.experiments.settings import Settings
from fogward_lab.learning.classes import targets
from fogward_lab.learning.explanations.attribution import Attribution
from fogward_lab.learning.explanations.methods import by_shap
from fogward_lab.preprocessing import Recipe

OURS, UNREFINED, MAXOUT, DBN = "hybrid", "without BMUJFO", "Maxout alone", "DBN alone"
RIVALS = "boosting", "cnn", "rnn", "lstm", "bi-lstm", "cnn-lstm"
BASELINE_EPOCHS = 6
_SMALL_RIVALS = "boosting", "cnn"
_PAPERS_TASKS = "unsw_ten", "ddos_five"


@dataclass(frozen=True, slots=True)
class Insight:
    """Of the first seed's hybrid, on UNSW-NB15's ten classes."""

    shap: Attribution
    deployment: Deployment


@dataclass(slots=True)
class Findings:
    tasks: dict[str, Task]
    functions: dict[str, dict[str, list[float]]]  # each search's median least cost, by round
    # By task and search, the first seed's Maxout's validation loss after each round.
    refinement: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    insight: Insight | None = None


def read_tables(data: Path, small: bool) -> tuple[Table, Table]:
    options = Options(sample=0.05 if small else 1)
    ddos = data / "cic-ddos2019"
    ddos = ddos / "cleaned" if (ddos / "cleaned").is_dir() else ddos
    unsw = load("unsw-nb15", data / "unsw-nb15", options=options)
    return unsw, load("cic-ddos2019", ddos, options=options)


def run_hybrid(unsw: Table, ddos: Table, settings: Settings) -> Findings:
    small = settings.small
    contests = {
        "unsw_binary": (Task("UNSW-NB15, binary", False), unsw),
        "unsw_ten": (Task("UNSW-NB15, ten classes", True), unsw),
        "ddos_binary": (Task("CIC-DDoS2019, binary", False), ddos),
        "ddos_five": (Task("CIC-DDoS2019, five classes", True), _five_classes(ddos)),
        "ddos_all": (Task("CIC-DDoS2019, all classes", True), ddos),
    }
    rounds, runs = (20, 1) if small else (200, 20)
    findings = Findings(
        {key: task for key, (task, _) in contests.items()},
        {name: median_histories(name, rounds, runs) for name in FUNCTIONS},
    )
    for seed in range(settings.seeds):
        for key, (task, table) in contests.items():
            parts = parts_of(table, seed, small)
            task.contend(OURS, hybrid := _hybrid(small), parts, seed, settings)
            findings.refinement.setdefault(key, _take_apart(hybrid, task, parts, seed))
            if key == "unsw_ten" and findings.insight is None:
                shap = by_shap(hybrid, parts[0], parts[2], rows=2 if small else 50)
                findings.insight = Insight(shap, deployment_of(hybrid, parts[2]))
            others = rivals(_rival_names(key, small), BASELINE_EPOCHS, small)
            if key in _PAPERS_TASKS:
                others |= _retrained_variants(small)
            for name, learner in others.items():
                task.contend(name, learner, parts, seed, settings)
    return findings


def _five_classes(table: Table) -> Table:
    """The paper does not name its five. These are benign and the four largest attacks."""
    families = pd.Series(table.families)
    largest = families[table.attack].value_counts().index[:4]
    return table[~table.attack | families.isin(largest).to_numpy()]


def _rival_names(key: str, small: bool) -> tuple[str, ...]:
    return RIVALS[:1] if key not in _PAPERS_TASKS else _SMALL_RIVALS if small else RIVALS


def _hybrid(small: bool, improved_scaling: bool = True, derived_features: bool = True) -> Hybrid:
    hybrid = Hybrid("hybrid-small" if small else "hybrid")
    design = hybrid.design
    if small:
        design = replace(design, schedule=shortened(design.schedule), rbm_steps=5, rounds=2)
    hybrid.design = replace(
        design, improved_scaling=improved_scaling, derived_features=derived_features
    )
    return hybrid


def _retrained_variants(small: bool) -> dict[str, Hybrid]:
    unlogged = _hybrid(small)
    unlogged.recipe = Recipe("min-max")
    return {
        "plain z-score": _hybrid(small, improved_scaling=False),
        "without the logarithm": unlogged,
        "raw features only": _hybrid(small, derived_features=False),
    }


def _take_apart(
    hybrid: Hybrid, task: Task, parts: list[Table], seed: int
) -> dict[str, list[float]]:
    """Scores the variants that need no new training, and gives each search's losses."""
    wanted = targets(parts[1], hybrid.classes)
    variants = {
        UNREFINED: (hybrid.unrefined, hybrid.dbn),
        MAXOUT: (hybrid.unrefined,),
        "Maxout with BMUJFO": (hybrid.maxout,),
        DBN: (hybrid.dbn,),
    }
    losses = {}
    with hybrid.running():
        rows = outputs(hybrid.features, hybrid.preprocessing(parts[1])).numpy()
        held_out = rows[wanted >= 0], wanted[wanted >= 0]
        for title, search in SEARCHES.items():
            maxout = copy.deepcopy(hybrid.unrefined)
            losses[title] = refine(maxout, *held_out, search, hybrid.design.rounds, seed)
            if title != "BMUJFO":
                variants[f"{title} for BMUJFO"] = maxout, hybrid.dbn
    for name, halves in variants.items():
        variant = copy.copy(hybrid)
        variant.network, variant.history = Averaged(hybrid.features, *halves), []
        task.score(name, variant, parts)
    return losses
