"""The results of `fogward experiment liars`, as tables of text."""

from collections.abc import Iterator, Sequence

import numpy as np

from fogward_lab.experiments.fleet.training import FleetScores
from fogward_lab.experiments.liars.experiment import HONEST, LIARS, NO_LIARS, ROUNDS, LiarsTrial
from fogward_lab.experiments.liars.lies import Lie
from fogward_lab.report.table import ResultTable


def liars_table(title: str, trials: Sequence[LiarsTrial], every_lie: bool = False) -> ResultTable:
    rows = [row for name in trials[0].scores for row in _rows(name, trials, every_lie)]
    note = (
        f"The trust that {HONEST} honest nodes give after {ROUNDS} rounds to the ordinary ones, to "
        f"the one whose traffic differs, and to {LIARS} liars. Then their accuracy, and their "
        "recall of the attack that liars try to hide, in per cent; for a lie, the change in "
        f"points. Means over {len(trials)} seeds."
    )
    if not every_lie:
        note += " Of each sort of lie, those that cost most accuracy and most recall are shown."
    header = "", "Lie", "Ordinary", "Different", "Liars", "Accuracy", "Hidden attack"
    return ResultTable(title, header, rows, note)


def _rows(detector: str, trials: Sequence[LiarsTrial], every_lie: bool) -> Iterator[list[str]]:
    def means(lie: str) -> list[float]:
        runs = [_figures(trial.scores[detector][lie], trial.hidden) for trial in trials]
        return [float(each) for each in np.mean(runs, axis=0)]

    def trust(values: list[float]) -> list[str]:
        return ["" if np.isnan(each) else f"{each:.2f}" for each in values[:3]]

    without = means(NO_LIARS)
    yield [detector, NO_LIARS, *trust(without), *(f"{each:.1f}" for each in without[3:])]
    for adaptive in (False, True):
        told = [
            lie for lie in Lie if lie.adaptive == adaptive and lie in trials[0].scores[detector]
        ]
        found = {lie: means(lie) for lie in told}
        worst = {min(told, key=lambda lie: found[lie][column]) for column in (3, 4) if told}
        for lie in told:
            if every_lie or lie in worst:
                changes = (f"{each:+.1f}" for each in np.subtract(found[lie], without)[3:])
                name = f"{'adaptive' if adaptive else 'plain'}: {lie}"
                yield ["", name, *trust(found[lie]), *changes]


def _figures(scores: FleetScores, hidden: str) -> list[float]:
    honest, different, liars = (np.nan if each is None else each for each in scores.trust)
    ordinary = (honest * HONEST - different) / (HONEST - 1)  # `honest` includes the different one
    return [ordinary, different, liars, 100 * scores.accuracy, 100 * scores.recall[hidden]]
