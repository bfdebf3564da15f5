"""The report of `fogward experiment bandits`."""

from collections.abc import Iterator, Sequence

from fogward_lab.experiments.bandits.experiment import (
    BOOSTING,
    CEILING,
    HATS_WITHOUT_ALARM,
    POLICIES,
    BanditResults,
    PolicyResult,
    PolicyResults,
    values_of,
)
from fogward_lab.experiments.bandits.plots import (
    by_tick,
    detection,
    over_time,
    sweep_section,
    timeline,
)
from fogward_lab.experiments.bandits.policies import GOSSIP_TICKS
from fogward_lab.experiments.bandits.stream import DRIFT_TICKS
from fogward_lab.experiments.shared.cost import ENERGY_NOTE, millijoules
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.report import charts
from fogward_lab.report.document import Figure, LabReport, ReportSection
from fogward_lab.report.table import ResultTable, mean_and_deviation

PAPER = {  # AUROC, AUPR, milliseconds and millijoules
    "threshold": (0.696, 0.356, 0.23, 0.0156),
    "linucb": (0.918, 0.797, 0.34, 0.0155),
    "hats": (0.918, 0.816, 0.28, 0.0138),
    "fhats": (0.933, 0.857, 0.27, 0.0137),
}
FEEDBACK = (
    "All get the same flows, and a tick's flows are scored before any is learned from. threshold "
    "gets no feedback. linucb, hats and fhats learn the reward of the action that they took, and "
    "of no other. pooled learns each flow's label, which tells the reward of every action, and "
    f"starts with no prior. fhats and pooled gossip with a random peer every {GOSSIP_TICKS} ticks. "
    "boosting is a central server that gets every node's flows and labels, and refits on the last "
    f"{DRIFT_TICKS} ticks. The ceiling is no policy: it is Bayes' rule, told each node's true mean "
    "and which attacks are under way, so nothing can expect to beat it."
)
_HEADS = "AUROC", "AUPR", "F1", "Accuracy", "Reward"


def report_of(findings: BanditResults, settings: ExperimentSettings) -> LabReport:
    main, config = findings.main, findings.config
    pooled, best = (
        "AUROC {:.3f} and AUPR {:.3f}".format(
            *(values_of(main[name], a).mean() for a in ("auroc", "aupr"))
        )
        for name in ("pooled", CEILING)
    )
    note = (
        f"{config.nodes} nodes for {config.ticks} ticks, from no knowledge. The mean and standard "
        "deviation are over seeds, and the reward is for a flow."
    )
    rows = [
        [name, "{}, {}".format(*PAPER[name]) if name in PAPER else "", *_cells(runs)]
        for name, runs in main.items()
    ]
    return LabReport(
        title="HATS-RL and F-HATS-RL on a Gaussian simulator",
        summary=f"pooled reaches {pooled}. The paper's best is 0.933 and 0.857, on a simulator "
        f"whose constants it does not give. On ours the best possible is {best}.",
        command=settings.command("bandits"),
        main=ResultTable("The policies", ("", "Paper's AUROC, AUPR", *_HEADS), rows, note),
        sections=_sections(findings),
        findings={
            "world": config,
            "policies": main,
            "sweeps": findings.sweeps,
            "ablations": findings.ablations,
        },
        notice=settings.notice,
    )


def _sections(findings: BanditResults) -> Iterator[ReportSection]:
    yield ReportSection("What each is told", [FEEDBACK])
    yield ReportSection("The paper's claims", [_claims(findings)])
    yield detection(findings)
    yield over_time(findings.main)
    yield _cost(findings.main)
    yield from (sweep_section(*each) for each in findings.sweeps.items())
    yield ReportSection("Ablations", [_ablations(findings)])


def _cells(runs: Sequence[PolicyResult]) -> list[str]:
    return [mean_and_deviation(values_of(runs, head.lower()), 3) for head in _HEADS]


def _claims(findings: BanditResults) -> ResultTable:
    main, sweep = findings.main, findings.sweeps["drift"]
    calm, rough = (sweep[drift]["threshold"] for drift in (min(sweep), max(sweep)))
    linucb, hats, deaf = main["linucb"], main["hats"], findings.ablations[HATS_WITHOUT_ALARM]
    comparisons = {
        "Learning helps: linucb's AUROC over threshold's": (linucb, main["threshold"], "auroc"),
        "Gossip helps: fhats's AUROC over hats's": (main["fhats"], hats, "auroc"),
        "hats's AUPR is above linucb's": (hats, linucb, "aupr"),
        "linucb's reward is above hats's": (linucb, hats, "reward"),
        "The drift alarm raises hats's AUPR": (hats[: len(deaf)], deaf, "aupr"),
        "Drift lowers threshold's AUROC": (calm, rough, "auroc"),
    }
    rows = []
    for claim, (higher, lower, figure) in comparisons.items():
        gaps = values_of(higher, figure) - values_of(lower, figure)
        rows.append([claim, mean_and_deviation(gaps, 3), f"{(gaps > 0).sum()} of {len(gaps)}"])
    note = "A difference above zero bears the claim out. Both sides have the same seeds."
    return ResultTable("Seed by seed", ("Claim", "Difference", "Holds in"), rows, note)


def _cost(main: PolicyResults) -> ReportSection:
    batched = {
        name: values_of(main[name], "batch_latency_ms").mean() for name in (*POLICIES, BOOSTING)
    }
    rows = []
    for name, each in batched.items():
        paper = map(str, PAPER[name][2:]) if name in PAPER else ("", "")
        alone = f"{values_of(main[name], 'latency_ms').mean():.3f}" if name in POLICIES else ""
        rows.append([name, *paper, alone, f"{each:.4f}", f"{millijoules(each):.4f}"])
    heads = "", "Paper, ms", "Paper, mJ", "Alone, ms", "By the tick, ms", "By the tick, mJ"
    note = (
        "Processor time to decide and learn. The paper takes each flow alone. By the tick, a node "
        f"takes its flows as one batch, and gossip and refitting count too. {ENERGY_NOTE}"
    )
    latency = {name: timeline(main[name], "milliseconds") for name in batched}
    energy = {name: millijoules(each) for name, each in batched.items()}
    parts: list[ResultTable | Figure] = [
        ResultTable("For each flow", heads, rows, note),
        by_tick("Latency", "Milliseconds a flow", latency, log_y=True),
        charts.bars("Estimated energy", energy, "Millijoules a flow, by the tick"),
    ]
    return ReportSection("Latency and energy", parts)


def _ablations(findings: BanditResults) -> ResultTable:
    seeds = len(findings.ablations[HATS_WITHOUT_ALARM])
    whole = {name: findings.main[name][:seeds] for name in ("hats", "fhats", "pooled")}
    both = whole | findings.ablations
    rows = [[name, *_cells(both[name])] for name in sorted(both)]
    note = (
        f"Seeds: {seeds}. hats is fhats with no gossip. To centre is to subtract the node's own "
        "moving mean, which neither the paper nor the detectors do."
    )
    return ResultTable("One change at a time", ("", *_HEADS), rows, note)
