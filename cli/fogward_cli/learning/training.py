"""Runs `fogward train`: trains one detector, saves it, and scores the saved file."""

import json
from dataclasses import replace
from pathlib import Path

from fogward_cli.learning import saving
from fogward_cli.learning.inputs import Arguments, learner_factory, read_tables
from fogward_cli.learning.progress import progress_bar
from fogward_cli.output.text import print_results, say, warn
from fogward_lab.learning.comparison import caveat, class_table, main_table
from fogward_lab.learning.evaluation import evaluate, score
from fogward_lab.learning.saved import SavedLearner
from fogward_lab.learning.trials import Trials


def run(name: str, out: Path, given: Arguments) -> None:
    dataset, multiclass, make = given["dataset"], given["multiclass"], learner_factory(name, given)
    untrained = make()
    untrained.require_ability(multiclass)
    saving.require_saveable(untrained)
    saving.check_destination(out)
    trials = Trials(*read_tables(given), seeds=[given["seed"]])
    with progress_bar(name) as progress:
        trained = evaluate(make, trials, multiclass, progress)
    notes = {"dataset": dataset, "split": str(trials)}
    model = saving.save(trained.learner, out, notes)
    # The figures are those of the file, as a gateway would run it.
    found = replace(trained, runs=score(SavedLearner(model, name, multiclass), trained.trial).runs)
    if warning := caveat(found):
        warn(warning)

    if given["as_json"]:
        deployable = not saving.why_undeployable(model)
        about = {"out": str(out), "fingerprint": model.fingerprint, "deployable": deployable}
        print(json.dumps({**notes, **found.findings(), **about}))
    else:
        print_results([main_table([found], f"{dataset}: {trials}", multiclass), class_table(found)])
        say(saving.describe_saved(model, out))
