"""The report of `fogward experiment fedsvm`."""

from collections.abc import Iterator, Sequence

import numpy as np

from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_lab.experiments.fedsvm.experiment import (
    FedSvmResults,
    Safeguard,
    SeedStatistics,
    VariantResult,
)
from fogward_lab.experiments.fedsvm.shared_noise import DELTA
from fogward_lab.report import charts
from fogward_lab.report.document import Figure, LabReport, ReportSection
from fogward_lab.report.table import ResultTable

NOTE = (
    "Per cent: the mean over the seeds, and the standard deviation. Epsilon is a meter's budget "
    "for all rounds together. Without noise each meter balances its rows by under-sampling and "
    "SMOTE; with noise it does not. OpenDP's noise takes no seed, so those rows differ from run "
    "to run. With its own noise a meter has pure epsilon-privacy, but the scaling is fitted on all "
    f"training rows for free. Shared noise has a delta of {DELTA:g}, and its scaling and "
    "projection come from the validation rows, which stand for public data."
)
_HEADS = {
    "accuracy": "Accuracy",
    "recall": "Recall",
    "false_alarms": "False alarms",
    "official_accuracy": "KDDTest+",
}


def report_of(found: Sequence[FedSvmResults], command: str) -> LabReport:
    return LabReport(
        title="A federated SVM for smart meters",
        summary=" ".join(map(_summary, found)),
        command=command,
        main=table_of(found[0]),
        sections=_sections(found),
        findings={each.setup.name: each for each in found},
    )


def _summary(findings: FedSvmResults) -> str:
    setup, (plain, *_) = findings.setup, findings.outcomes
    text = f"On {setup.name} the SVM is right for {_accuracy(plain):.1%} of flows without noise"
    if shared := _with(findings, Safeguard.SHARED_NOISE):
        least = shared[-1]
        text += f", and for {_accuracy(least):.1%} with shared noise at epsilon {least.epsilon:g}"
    return f"{text}. The paper reports {setup.papers_accuracy:.1%} at 0.1."


def _sections(found: Sequence[FedSvmResults]) -> Iterator[ReportSection]:
    for place, findings in enumerate(found):
        table = [table_of(findings)] if place else []  # the first opens the page
        figures = filter(None, (_by_round(findings), _by_epsilon(findings)))
        yield ReportSection(findings.setup.name, [*table, *figures])
    yield ReportSection("Reading the tables", [NOTE])


def _by_round(findings: FedSvmResults) -> Figure:
    shared = _with(findings, Safeguard.SHARED_NOISE)
    named = {f"shared noise, ε {each.epsilon:g}": each for each in shared[:1] + shared[-1:]}
    plain = {"no noise": Safeguard.NONE, "secure aggregation": Safeguard.MASKS}
    lines = {
        name: (np.arange(each.rounds) + 1, 100 * np.array(each.accuracy_by_round))
        for name, each in ({n: _with(findings, p)[0] for n, p in plain.items()} | named).items()
    }
    caption = "Masks cancel in the sum, so secure aggregation can hide the line without noise."
    return charts.curves("Accuracy by round", lines, "Round", "Accuracy, %", caption)


def _by_epsilon(findings: FedSvmResults) -> Figure | None:
    if not (places := np.log10([*findings.setup.private_rounds])).size:
        return None
    lines = {
        each.value: (places, [100 * _accuracy(variant) for variant in _with(findings, each)])
        for each in (Safeguard.SHARED_NOISE, Safeguard.OWN_NOISE)
    }
    lines["flagging nothing"] = places, [100 * findings.benign_share] * len(places)
    return charts.curves("Accuracy by budget", lines, "log₁₀ ε", "Accuracy, %")


def _with(findings: FedSvmResults, protection: Safeguard) -> list[VariantResult]:
    wanted = protection, AggregationRule.MEAN
    return [each for each in findings.outcomes if (each.protection, each.rule) == wanted]


def _accuracy(variant: VariantResult) -> float:
    return variant.figures["accuracy"].mean


def table_of(findings: FedSvmResults) -> ResultTable:
    setup, seeds = findings.setup, findings.seeds
    sampled = f" drawn from {findings.rows_read:,}" * (findings.rows < findings.rows_read)
    rows: list[tuple[str | int, ...]] = []
    for each in findings.outcomes:
        epsilon = f"{each.epsilon:g}" if each.epsilon else "no noise"
        figures = map(_per_cent, each.figures.values())
        rows.append((epsilon, each.rounds, each.rule.value, each.protection.value, *figures))
    heads = (_HEADS[name] for name in findings.outcomes[0].figures)
    return ResultTable(
        f"{setup.name}: {findings.rows:,} rows{sampled}, {setup.meters} meters under "
        f"{setup.fog_nodes} fog nodes, the {findings.part} part, "
        + (f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"),
        ("Epsilon", "Rounds", "Rule", "Protection", *heads),
        rows,
        f"The paper has an accuracy of {setup.papers_accuracy:.1%}. "
        f"Flagging nothing has {findings.benign_share:.1%}.",
    )


def _per_cent(statistics: SeedStatistics) -> str:
    deviation = f" ± {100 * statistics.deviation:.1f}" * (len(statistics.by_seed) > 1)
    return f"{100 * statistics.mean:4.1f}{deviation}"
