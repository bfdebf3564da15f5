"""The report of `fogward experiment bandits`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from fogward_core.arrays import Floats
from fogward_lab.experiments.bandits.experiment import (
    ALONE,
    BOOSTING,
    CEILING,
    HATS_WITHOUT_ALARM,
    POLICIES,
    WINDOW,
    BanditResults,
    PolicyResult,
    PolicyResults,
    values_of,
)
from fogward_lab.experiments.bandits.policies import GOSSIP_TICKS
from fogward_lab.experiments.bandits.stream import DRIFT_TICKS, SIGNATURES
from fogward_lab.experiments.shared.cost import ENERGY_NOTE, millijoules
from fogward_lab.experiments.shared.settings import ExperimentSettings
from fogward_lab.learning.classes import BINARY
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
_HEADS = {
    **{head: head.lower() for head in ("AUROC", "AUPR", "F1", "Accuracy", "Reward")},
    "Benign stopped": "false_positive_rate",
}
_DEPLOYABLE = *(name for name in POLICIES if name != ALONE), BOOSTING
_SWEPT = {
    "drift": "Drift is the typical step of a feature's mean, in standard deviations.",
    "distance": "Distance is how far an attack moves the mean. The least is the first world's: "
    "the others show what threshold scores where a learner has the paper's figures.",
}


def report_of(findings: BanditResults, settings: ExperimentSettings) -> LabReport:
    main, calibration, config = findings.main, findings.calibration, findings.config
    note = (
        f"{config.nodes} nodes for {config.ticks} ticks, from no knowledge. The mean and standard "
        "deviation are over seeds, and the reward is for a flow. The first world was fixed before "
        "any learner ran. The calibration's constants were chosen with the scores in view."
    )
    rows = [
        [name, world, "{}, {}".format(*PAPER[name]) if name in PAPER else "", *_cells(runs)]
        for world, results in (("first", main), ("calibration", calibration))
        for name, runs in results.items()
    ]
    heads = "", "World", "Paper's AUROC, AUPR", *_HEADS
    return LabReport(
        title="HATS-RL and F-HATS-RL on a Gaussian simulator",
        summary="The paper's best is AUROC 0.933 and AUPR 0.857, on a simulator whose constants it "
        f"does not give. In our first world pooled reaches {_areas(main['pooled'])}, and the best "
        f"possible is {_areas(main[CEILING])}. In a world calibrated to the paper's table, fhats "
        f"reaches {_areas(calibration['fhats'])}, and pooled {_areas(calibration['pooled'])}.",
        command=settings.command("bandits"),
        main=ResultTable("The policies", heads, rows, note),
        sections=_sections(findings),
        findings={
            "world": config,
            "policies": main,
            "sweeps": findings.sweeps,
            "ablations": findings.ablations,
            "calibration": {"world": findings.calibration_config, "policies": calibration},
        },
        notice=settings.notice,
    )


def _sections(findings: BanditResults) -> Iterator[ReportSection]:
    yield ReportSection("What each is told", [FEEDBACK])
    yield _worlds(findings)
    yield ReportSection("The paper's claims", [_claims(findings)])
    yield _detection(findings)
    yield _over_time(findings.main)
    yield _cost(findings.main)
    yield from (_sweep(*each) for each in findings.sweeps.items())
    yield ReportSection("Ablations", [_ablations(findings)])


def _areas(runs: Sequence[PolicyResult]) -> str:
    auroc, aupr = values_of(runs, "auroc").mean(), values_of(runs, "aupr").mean()
    return f"AUROC {auroc:.3f} and AUPR {aupr:.3f}"


def _cells(runs: Sequence[PolicyResult]) -> list[str]:
    return [mean_and_deviation(values_of(runs, figure), 3) for figure in _HEADS.values()]


def _worlds(findings: BanditResults) -> ReportSection:
    both = findings.main, findings.calibration
    first, second = asdict(findings.config), asdict(findings.calibration_config)
    constants = [[name.replace("_", " "), str(first[name]), str(second[name])] for name in first]
    constants.append(["the bandits have an intercept", "yes", "no"])
    gains = [
        [
            f"{sharing} over {alone}",
            *(
                mean_and_deviation(
                    values_of(each[sharing], "auroc") - values_of(each[alone], "auroc"), 3
                )
                for each in both
            ),
        ]
        for sharing, alone in (("fhats", "hats"), ("pooled", ALONE))
    ]
    gains.append(["pooled, at the node that gains least", *map(_least_gain, both)])
    stopped = values_of(findings.calibration["fhats"], "false_positive_rate").mean()
    text = (
        "The calibration shows that some constants give the paper's figures, and not that they are "
        f"the paper's. It runs on seeds of its own. In it fhats stops {stopped:.0%} of the benign "
        "flows. The sections after this one are about the first world."
    )
    heads = "", "First world", "Calibration"
    parts: list[str | ResultTable] = [
        text,
        ResultTable("Constants", heads, constants, "Lengths are in benign standard deviations."),
        ResultTable("What gossip adds to the AUROC", heads, gains, "Both have the same seeds."),
    ]
    return ReportSection("The two worlds", parts)


def _least_gain(results: PolicyResults) -> str:
    pairs = zip(results["pooled"], results[ALONE], strict=True)
    gains = [one.auroc_by_node - other.auroc_by_node for one, other in pairs]
    return f"{np.nanmin(gains):.4f}"


def _claims(findings: BanditResults) -> ResultTable:
    main, sweep = findings.main, findings.sweeps["drift"]
    calm, rough = (sweep[drift]["threshold"] for drift in (min(sweep), max(sweep)))
    linucb, hats, no_alarm = main["linucb"], main["hats"], findings.ablations[HATS_WITHOUT_ALARM]
    comparisons = {
        "Learning helps: linucb's AUROC over threshold's": (linucb, main["threshold"], "auroc"),
        "Gossip helps: fhats's AUROC over hats's": (main["fhats"], hats, "auroc"),
        "hats's AUPR is above linucb's": (hats, linucb, "aupr"),
        "linucb's reward is above hats's": (linucb, hats, "reward"),
        "The drift alarm raises hats's AUPR": (hats[: len(no_alarm)], no_alarm, "aupr"),
        "Drift lowers threshold's AUROC": (calm, rough, "auroc"),
    }
    rows = []
    for claim, (higher, lower, figure) in comparisons.items():
        gaps = values_of(higher, figure) - values_of(lower, figure)
        rows.append([claim, mean_and_deviation(gaps, 3), f"{(gaps > 0).sum()} of {len(gaps)}"])
    note = "A difference above zero bears the claim out. Both sides have the same seeds."
    return ResultTable("Seed by seed", ("Claim", "Difference", "Holds in"), rows, note)


def _cost(main: PolicyResults) -> ReportSection:
    batched = {name: values_of(main[name], "batch_latency_ms").mean() for name in _DEPLOYABLE}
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
    latency = {name: _timeline(main[name], "milliseconds") for name in batched}
    energy = {name: millijoules(each) for name, each in batched.items()}
    parts: list[ResultTable | Figure] = [
        ResultTable("For each flow", heads, rows, note),
        _by_tick("Latency", "Milliseconds a flow", latency, log_y=True),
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


def _detection(findings: BanditResults) -> ReportSection:
    main = findings.main
    counts = [np.sum([[*run.by_attack.values()] for run in runs], 0) for runs in main.values()]
    stopped, flows = np.array(counts).T
    shares = [
        *stopped / np.where(flows, flows, np.nan),
        [values_of(runs, "false_positive_rate").mean() for runs in main.values()],
    ]
    recall = charts.heat_map(
        "Recall for each type of attack",
        shares,
        [*SIGNATURES, "benign (false alarms)"],
        list(main),
        "The share of flows that were rate-limited or blocked, over all seeds.",
    )
    confusions = [
        charts.confusion(f"{name}, first seed", main[name][0].figures.confusion, BINARY)
        for name in _DEPLOYABLE
    ]
    roc = charts.roc("ROC, first seed", findings.scored)
    precision = charts.precision_recall("Precision and recall, first seed", findings.scored)
    return ReportSection("Detection", [roc, precision, recall, *confusions])


def _timeline(runs: Sequence[PolicyResult], figure: str) -> Floats:
    return np.asarray(np.mean([run.over_time[figure] for run in runs], axis=0))


def _by_tick(title: str, label: str, lines: dict[str, Floats], log_y: bool = False) -> Figure:
    pairs = {name: (WINDOW * np.arange(1, len(y) + 1), y) for name, y in lines.items()}
    return charts.curves(title, pairs, "Tick", label, log_y=log_y)


def _over_time(main: PolicyResults) -> ReportSection:
    f1, reward = ({name: _timeline(main[name], each) for name in main} for each in ("f1", "reward"))
    flows = _timeline(main[CEILING], "flows")
    loss = {name: -(each * flows).cumsum() / flows.cumsum() for name, each in reward.items()}
    regret = {name: ((reward[CEILING] - each) * flows).cumsum() for name, each in reward.items()}
    parts: list[str | Figure] = [
        f"Means over the seeds, in windows of {WINDOW} ticks. The traffic drifts every "
        f"{DRIFT_TICKS} ticks. As in the paper, loss is the mean reward with its sign changed.",
        _by_tick("F1", "F1 in the window", f1),
        _by_tick("Reward", "Mean reward in the window", reward),
        _by_tick("Loss", "Mean loss so far", loss),
        _by_tick("Regret", "The ceiling's reward so far, less this one's", regret),
    ]
    return ReportSection("Over time", parts)


def _sweep(setting: str, sweep: dict[float, PolicyResults]) -> ReportSection:
    def plot(figure: str) -> Figure:
        lines = {}
        for name in last:
            means = [values_of(runs[name], figure.lower()).mean() for runs in sweep.values()]
            lines[name] = list(sweep), means
        return charts.curves(f"{figure} against {setting}", lines, setting.capitalize(), figure)

    last = sweep[max(sweep)]
    text = f"{_SWEPT[setting]} Bursts and noise stay the same. Seeds: {len(last[CEILING])}."
    return ReportSection(f"A sweep over {setting}", [text, plot("AUROC"), plot("AUPR")])
