"""Runs `fogward evaluate`: trains and scores each detector, then saves the best and the report."""

import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fogward_cli.learning import inputs, saving
from fogward_cli.learning.inputs import Arguments
from fogward_cli.learning.progress import progress_bar
from fogward_cli.output.text import print_results, say, warn
from fogward_core.errors import InputError
from fogward_lab.learning import analyses, comparison
from fogward_lab.learning.evaluation import Evaluation, evaluate, score
from fogward_lab.learning.protocol import Learner
from fogward_lab.learning.saved import SavedLearner
from fogward_lab.learning.trials import Trial, Trials
from fogward_lab.report.document import LabReport, check_out, json_beside, to_json, write


def run(names: list[str], report_path: Path | None, out: Path | None, given: Arguments) -> None:
    learners = inputs.select_learners(names, given)
    methods = [method for method in analyses.METHODS if given[method]]
    analyses.require_applicable(methods, learners.values())
    if given["folds"] and given["test"]:
        raise InputError("--folds makes its own test parts; leave out --test")
    if report_path:
        check_out(report_path)
    candidates = _candidates(learners, out) if out else []
    reports = (report_path, json_beside(report_path)) if report_path else ()
    if out and out.resolve() in map(Path.resolve, reports):
        raise InputError(f"the report would overwrite {out}; choose another --out")

    evaluations, split = _evaluate_all(learners, names, given)
    each = list(evaluations.values())
    analysed = _analyse(each, methods)
    if caveat := comparison.caveat(each[0]):
        warn(caveat)
    winner = _winner([found for name, found in evaluations.items() if name in candidates])
    notes = {"dataset": given["dataset"], "split": split}

    # The model, the figures and the report: a fault in one costs neither of the others.
    tell, saved = warn if given["as_json"] else say, None
    with ExitStack() as afterwards:
        try:
            if out and winner:
                model, saved = saving.save(winner.learner, out, notes), winner.name
                won = f"The winner is {saved}, by MCC on the validation rows. " * (len(each) > 1)
                afterwards.callback(tell, won + saving.describe_saved(model, out))
        finally:
            report = _report(each, analysed, notes, saved, given["multiclass"])
            if report_path:
                afterwards.callback(_write, report, report_path, tell)
            _show(report, each, analysed, given["as_json"])


def _winner(saveable: list[Evaluation]) -> Evaluation | None:
    winner = max(saveable, key=lambda found: found.validation_mcc or 0, default=None)
    if winner and len(saveable) > 1 and not winner.validation_mcc:
        warn(f"no MCC is above 0 on the validation rows, so {winner.name} won by its place")
    return winner


def _report(
    each: list[Evaluation],
    analysed: analyses.ModelAnalyses,
    notes: dict[str, str],
    saved: str | None,
    multiclass: bool,
) -> LabReport:
    results = [found.findings() | analysed.findings.get(found.name, {}) for found in each]
    findings = notes | (results[0] if len(each) == 1 else {"detectors": results})
    summary = comparison.summary(each)
    if saved:
        findings["winner"] = saved
        summary += f" The saved model is {saved}, chosen on the validation rows."
    return LabReport(
        f"Detectors on {notes['dataset']}",
        summary,
        shlex.join(["fogward", *sys.argv[1:]]),
        comparison.main_table(each, "{dataset}: {split}".format(**notes), multiclass),
        chain(comparison.sections(each), analysed.sections),
        findings,
        comparison.caveat(each[0]),
    )


def _show(
    report: LabReport, each: list[Evaluation], analysed: analyses.ModelAnalyses, as_json: bool
) -> None:
    if as_json:
        print(to_json(report))
    else:
        by_class = map(comparison.class_table, each) if len(each) == 1 else ()
        print_results([report.main, *by_class, *analysed.tables])


def _write(report: LabReport, path: Path, tell: Callable[[str], None]) -> None:
    write(report, path)
    tell(f"Wrote {path} and {json_beside(path)}.")


def _candidates(learners: dict[str, Learner], out: Path) -> list[str]:
    """Returns the learners that may win, which are those that can be saved."""
    saving.check_destination(out)
    for name, learner in learners.items():
        if isinstance(learner, SavedLearner) and Path(name).resolve() == out.resolve():
            raise InputError(f"{out} is compared, and a worse one could replace it; choose another")
    refused = inputs.refusals(learners, lambda name: saving.require_saveable(learners[name]))
    reasons = "; ".join(f"{', '.join(names)}: {why}" for why, names in refused.items())
    able = [name for name in learners if not any(name in names for names in refused.values())]
    if not able:
        raise InputError(f"--out has nothing to save ({reasons})")
    if refused:
        warn(f"--out passes over {reasons}")
    return able


def _evaluate_all(
    learners: dict[str, Learner], named: list[str], given: Arguments
) -> tuple[dict[str, Evaluation], str]:
    """Returns the evaluations, and the split in words.

    A learner that fails and was not `named` is left out, so that it does not cost the others.
    """
    files = {name: each for name, each in learners.items() if isinstance(each, SavedLearner)}
    trains = len(files) < len(learners)
    if files and (given["folds"] or given["seeds"] > 1):
        raise InputError("a model file is scored once; leave out --seeds and --folds")
    rows, test = inputs.read_tables(given, trains)
    for saved in files.values():
        saved.require_schema(test or rows, given["dataset"])
    if test and not trains:
        trial = Trial(rows, rows, test, given["seed"])
        scored = {name: score(each, trial) for name, each in files.items()}
        return scored, f"{len(test):,} test rows"

    seeds = range(given["seed"], given["seed"] + given["seeds"])
    trials = Trials(rows, test, seeds, given["folds"])
    evaluations: dict[str, Evaluation] = {}
    for name, learner in learners.items():
        if isinstance(learner, SavedLearner):
            if not test and learner.model.notes.get("split") != str(trials):
                warn(f"{name} may have learned from these rows; --test names others")
            found = score(learner, next(iter(trials)))
        else:
            make = inputs.learner_factory(name, given)
            try:
                with progress_bar(name) as progress:
                    found = evaluate(make, trials, given["multiclass"], progress)
            except InputError as error:
                if name in named or not evaluations:  # if the first fails, the data is at fault
                    raise
                warn(f"left out {name}: {error}")
                continue
        is_taken = found.name in {*learners, *(each.name for each in evaluations.values())}
        evaluations[name] = replace(found, name=name) if is_taken else found
    return evaluations, str(trials)


def _analyse(evaluations: list[Evaluation], methods: list[str]) -> analyses.ModelAnalyses:
    analysed = analyses.ModelAnalyses()
    for found in evaluations:
        for method in methods:
            if analyses.applies(method, found.learner):
                with progress_bar(f"{found.name}, --{method}"):
                    analysed.add(method, found)
    return analysed
