"""The findings of `fogward experiment fedsvm`, as rows of text."""

from fogward_lab.experiments.fedsvm.experiment import FedSvmResults, SeedStatistics
from fogward_lab.report.table import ResultTable

NOTE = (
    "Per cent: the mean over the seeds, and the standard deviation. Epsilon is a meter's budget "
    "for all rounds together. Without noise each meter balances its rows by under-sampling and "
    "SMOTE; with noise it does not. OpenDP's noise takes no seed, so those rows differ from run "
    "to run. The scaling is fitted on all training rows, and no epsilon is spent on it."
)
_HEADS = {
    "accuracy": "Accuracy",
    "recall": "Recall",
    "false_alarms": "False alarms",
    "official_accuracy": "KDDTest+",
}


def table_of(findings: FedSvmResults) -> ResultTable:
    setup, seeds = findings.setup, findings.seeds
    sampled = f" drawn from {findings.rows_read:,}" * (findings.rows < findings.rows_read)
    rows: list[tuple[str | int, ...]] = []
    for each in findings.outcomes:
        epsilon = f"{each.epsilon:g}" if each.epsilon else "no noise"
        rows.append((epsilon, each.rounds, each.rule.value, *map(_per_cent, each.figures.values())))
    return ResultTable(
        f"{setup.name}: {findings.rows:,} rows{sampled}, {setup.meters} meters under "
        f"{setup.fog_nodes} fog nodes, the {findings.part} part, "
        + (f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"),
        ("Epsilon", "Rounds", "Rule", *(_HEADS[name] for name in findings.outcomes[0].figures)),
        rows,
        f"The paper has an accuracy of {setup.papers_accuracy:.1%}. "
        f"Flagging nothing has {findings.benign_share:.1%}.",
    )


def _per_cent(statistics: SeedStatistics) -> str:
    deviation = f" ± {100 * statistics.deviation:.1f}" * (len(statistics.by_seed) > 1)
    return f"{100 * statistics.mean:4.1f}{deviation}"
