"""The detectors that `fogward evaluate` was asked for, checked before any time is spent."""

from collections.abc import Callable, Iterable
from pathlib import Path

from fogward_cli.learning.inputs import Arguments, learner_factory
from fogward_cli.output.text import warn
from fogward_core.errors import InputError
from fogward_lab.learning.protocol import Learner
from fogward_lab.learning.registry import COMPARED, LEARNERS
from fogward_lab.learning.saved import SavedLearner

ALL = "all"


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
