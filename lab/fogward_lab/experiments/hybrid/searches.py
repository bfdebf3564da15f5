"""BMUJFO beside the paper's five other searches, at equal numbers of evaluations."""

import copy
from dataclasses import dataclass, field

import numpy as np
from torch import nn

from fogward_lab.datasets.table import Table
from fogward_lab.deep.hybrid import Hybrid, MeanEnsemble
from fogward_lab.deep.maxout import refine
from fogward_lab.deep.swarms.benchmark import FUNCTIONS, SEARCHES, median_histories
from fogward_lab.deep.training import outputs
from fogward_lab.learning.classes import targets

REFINING_RUNS, FUNCTION_RUNS = 5, 10  # each with its own seed
FUNCTION_ROUNDS = 200


@dataclass(frozen=True, slots=True)
class Refinements:
    """What one search made of a trained Maxout, with an entry for each run."""

    losses: list[list[float]] = field(default_factory=list)  # on validation rows, by round
    accuracies: list[float] = field(default_factory=list)  # of the whole hybrid, on test rows


def search_functions(small: bool) -> dict[str, dict[str, list[float]]]:
    """By standard function and search, the median least cost after each round."""
    rounds, runs = (4, 1) if small else (FUNCTION_ROUNDS, FUNCTION_RUNS)
    return {name: median_histories(name, rounds, runs) for name in FUNCTIONS}


def refine_by_each(hybrid: Hybrid, parts: list[Table], small: bool) -> dict[str, Refinements]:
    """Lets each search refine a fitted hybrid's Maxout, in BMUJFO's place."""
    found = {title: Refinements() for title in SEARCHES}
    with hybrid.running():
        validation, test = (
            outputs(hybrid.features, hybrid.preprocessing(part)).numpy() for part in parts[1:]
        )
        wanted, truth = (targets(part, hybrid.classes) for part in parts[1:])
        held_out = validation[wanted >= 0], wanted[wanted >= 0]
        for title, search in SEARCHES.items():
            for seed in range(1 if small else REFINING_RUNS):
                maxout = copy.deepcopy(hybrid.unrefined)
                losses = refine(maxout, *held_out, search, hybrid.design.rounds, seed)
                logits = outputs(MeanEnsemble(nn.Identity(), maxout, hybrid.dbn), test)
                found[title].losses.append(losses)
                found[title].accuracies.append(float(np.mean(logits.numpy().argmax(1) == truth)))
    return found
