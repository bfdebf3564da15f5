"""The results of `fogward experiment fleet`, as tables of text."""

from collections.abc import Iterator, Sequence

import numpy as np

from fogward_lab.experiments.fleet.experiment import ROUNDS, FleetTrial
from fogward_lab.experiments.fleet.scale import LOSS, REACHED, ScaleResults
from fogward_lab.experiments.fleet.training import FleetScores
from fogward_lab.report.table import ResultTable, mean_and_deviation, per_cent
from fogward_lab.simulator.fleet import INTERVAL


def fleet_tables(title: str, trials: Sequence[FleetTrial]) -> Iterator[ResultTable]:
    runs = {name: [trial[name] for trial in trials] for name in trials[0]}
    measures = "accuracy", "worst_accuracy", "false_alarms"
    yield ResultTable(
        title,
        ("", "Accuracy", "Worst node", "False alarms"),
        [
            (name, *(per_cent([getattr(each, key) for each in scores], 1) for key in measures))
            for name, scores in runs.items()
        ],
        f"Per cent: mean and standard deviation over {len(trials)} seeds, after {ROUNDS} rounds. "
        "`central` is one pooled model with all the labels, and `alone` is pooled without gossip. "
        "Ridge regression and boosting have all the labels and no prior, and need the extra `lab`.",
    )

    def recall(kind: str, scores: list[FleetScores]) -> str:
        return f"{100 * np.mean([each.recall[kind] for each in scores if kind in each.recall]):.0f}"

    kinds = dict.fromkeys(kind for scores in runs["central"] for kind in scores.recall)
    yield ResultTable(
        "Recall by attack, each of which one node has met",
        ("", *runs),
        [(kind, *(recall(kind, scores) for scores in runs.values())) for kind in kinds],
        "Per cent: mean over the nodes and seeds.",
    )


def scale_table(scale: ScaleResults) -> ResultTable:
    def cells(measure: str, unit: float = 1) -> list[str]:
        runs = ([getattr(run, measure) / unit for run in each.runs] for each in scale.sizes)
        return [mean_and_deviation(values, 1) for values in runs]

    rows = [
        (f"Rounds to reach {REACHED:.0%}", *cells("rounds")),
        (f"  with {LOSS:.0%} of messages lost", *cells("lossy_rounds")),
        ("Longest wait to release, s", *(f"{each.pace_seconds:.0f}" for each in scale.sizes)),
        ("Sent by the mean node, KB/s", *cells("mean_sent", 1e3)),
        ("Sent by the busiest node, KB/s", *cells("worst_sent", 1e3)),
        ("Held by a node, MB", *(f"{each.held_bytes / 1e6:.1f}" for each in scale.sizes)),
        ("Warm start, s", *cells("warm_seconds")),
    ]
    return ResultTable(
        "Gossip as the fleet grows",
        ("", *(f"{each.nodes} nodes" for each in scale.sizes)),
        rows,
        f"Mean and standard deviation over {len(scale.seeds)} seeds, with a label a minute at each "
        f"node, rounds of {INTERVAL:.0f} s and links of 10 Mbit/s. News of a missed attack skips "
        "the wait three times in a row. A failed call is followed by another within seconds, so "
        "loss makes for more calls. Bytes are protobuf with seals, without TLS or TCP/IP. "
        "Labels are counted but not learned, and summaries are checked and tested only where "
        "memory is measured.",
    )
