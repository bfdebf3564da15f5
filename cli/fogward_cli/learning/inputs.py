"""Makes tables and learners from a command's options."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from fogward_cli.learning.progress import progress_bar
from fogward_cli.output.text import warn
from fogward_core.errors import InputError
from fogward_lab.datasets.loading import GENERATOR, READERS, files_of, load, only_families
from fogward_lab.datasets.options import ONLY_FOR, Options
from fogward_lab.datasets.table import Table
from fogward_lab.learning.protocol import Learner
from fogward_lab.learning.registry import COMPARED, LEARNERS, make_learner
from fogward_lab.learning.saved import SavedLearner
from fogward_lab.recipe import Recipe

Arguments = Mapping[str, Any]  # a command's options, by name

ALL = "all"

_TEST_SITES = 1 / 3  # for each simulated site that trains
_TEST_SEEDS = 2**32  # from here on, which no --seed reaches


def learner_factory(name: str, given: Arguments) -> Callable[[], Learner]:
    """Returns a function that makes the learner, with the preprocessing that was asked for."""
    chosen = {each.name: given[each.name] for each in fields(Recipe) if given[each.name]}

    def make() -> Learner:
        learner = make_learner(name)
        learner.recipe = replace(learner.recipe, **chosen)
        return learner

    return make


def select_learners(names: list[str], given: Arguments) -> dict[str, Learner]:
    """Makes the learners that were named.

    `all` leaves out those that cannot take part. One that was named is refused instead.
    """
    learners: dict[str, Learner] = {}

    def enter(name: str) -> None:
        learner = _learner(name, given)
        learner.require_ability(given["multiclass"])
        learners[name] = learner

    for name in names:
        if name != ALL:
            enter(name)
        else:
            for reason, left_out in refusals(COMPARED, enter).items():
                warn(f"left out {', '.join(left_out)}: {reason}")
    return learners


def refusals(names: Iterable[str], attempt: Callable[[str], None]) -> dict[str, list[str]]:
    """Returns the names for which the attempt fails, grouped by the reason."""
    refused: dict[str, list[str]] = {}
    for name in names:
        try:
            attempt(name)
        except InputError as error:
            reason = str(error).removeprefix(f"{name} ")
            refused.setdefault(reason if reason == str(error) else f"it {reason}", []).append(name)
    return refused


def _learner(name: str, given: Arguments) -> Learner:
    is_named = name in LEARNERS or ".py:" in name
    if not is_named and Path(name).suffix == ".py":
        raise InputError(f"name the detector's class too, as in {name}:MyDetector")
    if not is_named and (Path(name).suffix or Path(name).exists()):
        return SavedLearner.read(Path(name), given["multiclass"])
    return learner_factory(name, given)()


def read_tables(given: Arguments, needs_training: bool = True) -> tuple[Table, Table | None]:
    """Returns the rows to learn from and those to test on.

    Where there are none to learn from, the test rows stand for both.
    """
    dataset, options, seed = given["dataset"], _options(given), given["seed"]
    train, test = (list(map(Path, given[name] or ())) for name in ("train", "test"))
    if dataset in READERS and not train and (needs_training or not test):
        raise InputError(
            f"--train should name {dataset} files; docs/research.md says where to get them"
        )
    if both := files_of(dataset, train).keys() & files_of(dataset, test).keys():
        raise InputError(f"{min(both)} is in both --train and --test; leave out --test to split it")
    with progress_bar(f"reading {dataset}"):
        if dataset == GENERATOR and not test and not given.get("folds"):
            # Rows of one site resemble each other, so other sites test.
            few = replace(options, sample=options.sample * _TEST_SITES)
            others = load(dataset, *train, options=few, seed=_TEST_SEEDS + seed)
            return load(dataset, options=options, seed=seed) if needs_training else others, others
        rows = load(dataset, *(train or test), options=options, seed=seed)
        if not (train and test):
            return rows, rows if test else None
        # The names of --classes were checked on the training rows. The test may lack some.
        tested = load(dataset, *test, options=replace(options, classes=()))
    return rows, only_families(tested, options.classes)


def _options(given: Arguments) -> Options:
    for option, dataset in ONLY_FOR.items():
        if given[option] and given["dataset"] != dataset:
            raise InputError(f"--{option} is only for --dataset {dataset}")
    told: set[str] = set()

    def tell_once(remark: str) -> None:
        if remark not in told:
            told.add(remark)
            warn(remark)

    def listed(option: str) -> Sequence[str]:
        return list(filter(None, map(str.strip, ",".join(given[option] or ()).split(","))))

    return Options(
        label=given["label"] or "label",
        benign=listed("benign"),
        keep=listed("keep"),
        drop=listed("drop"),
        classes=listed("classes"),
        sample=given["sample"] or 1.0,
        local=listed("local"),
        tell=tell_once,
    )
