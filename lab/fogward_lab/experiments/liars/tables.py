"""The results of `fogward experiment liars`, as a table of text."""

from collections.abc import Sequence

import numpy as np

from fogward_lab.experiments.liars.experiment import HONEST, NO_LIARS, ROUNDS, LiarsTrial
from fogward_lab.report.table import ResultTable, per_cent


def liars_table(title: str, trials: Sequence[LiarsTrial]) -> ResultTable:
    rows = []
    for detector, lies in trials[0].items():
        without = np.array([trial[detector][NO_LIARS].accuracy for trial in trials])
        for lie in lies:
            scores = [trial[detector][lie] for trial in trials]
            accuracy = np.array([each.accuracy for each in scores])
            trust = zip(*(each.trust for each in scores), strict=True)
            weights = ["" if None in given else f"{np.mean(given):.2f}" for given in trust]
            worst = "" if lie == NO_LIARS else f"{100 * (accuracy - without).min():+.1f}"
            name = detector if lie == NO_LIARS else ""
            rows.append((name, lie, per_cent(accuracy, 1), worst, *weights))
    return ResultTable(
        title,
        ("", "Lie", "Accuracy", "Worst seed", "Honest", "Unusual", "Liars"),
        rows,
        f"Accuracy of the {HONEST} honest nodes after {ROUNDS} rounds, in per cent: mean and "
        f"standard deviation over {len(trials)} seeds. Then the worst seed's change against the "
        "run without liars, and the mean trust given to honest nodes, to the one among them whose "
        "traffic is unusual, and to the liars.",
    )
