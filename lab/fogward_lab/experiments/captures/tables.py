"""The findings of `fogward experiment captures`, as rows of text."""

from collections.abc import Iterator
from pathlib import PurePath

from fogward_agent.replay.decisions import SANCTIONS, Kind
from fogward_lab.experiments.captures.baselines import DETECTORS
from fogward_lab.experiments.captures.experiment import DEVICE_DAY, CaptureResult, CaptureResults
from fogward_lab.experiments.captures.scoring import EVIDENCE_WINDOW, CaptureScore, FirstDetection
from fogward_lab.experiments.captures.simulated import SimulatedAttackResults
from fogward_lab.report.replay.wording import counted, duration
from fogward_lab.report.table import ResultTable

MAX_NAMED_HOSTS = 3


def tables(findings: CaptureResults, simulated: SimulatedAttackResults) -> Iterator[ResultTable]:
    yield _infections(findings)
    yield _other_hosts(findings)
    yield _false_positives(findings)
    yield _simulated(simulated)


def _infections(findings: CaptureResults) -> ResultTable:
    rows = []
    for outcome in (each for each in findings.captures if each.infected):
        titles = _name(outcome), f"  {outcome.infected}", "" if outcome.labelled else "  no labels"
        for title, (rival, score) in zip(titles, outcome.detectors.items(), strict=True):
            catches = score.alert, score.sanction, score.block
            rows.append((title, rival, *map(_delay, catches), _shares(score.sanction)))
    return ResultTable(
        "Infected hosts",
        ("Capture", "Detector", "Alert", "Sanction", "Block", "Before / after"),
        rows,
        "Times are from the host's first malicious flow, or without labels from its first flow. "
        f"(m/n): of its n flows flagged in the {duration(EVIDENCE_WINDOW)} before, m are labelled "
        "malicious; with none, the hit is luck. Before / after: the share of its malicious flows "
        "that began on each side of the first sanction.",
    )


def _other_hosts(findings: CaptureResults) -> ResultTable:
    rows = []
    for outcome in findings.captures:
        for rival, score in outcome.detectors.items():
            told = [_who(score, "sanctioned", *SANCTIONS), _who(score, "alerted", "alert")]
            if any(told):
                rows.append((_name(outcome), rival, "; ".join(filter(None, told))))
    return ResultTable(
        f"Other hosts, in {counted(len(findings.captures), 'capture')}",
        ("Capture", "Detector", "Who"),
        rows,
        "A capture that is not listed had none. Beside an infected host, local hosts are unknown.",
    )


def _false_positives(findings: CaptureResults) -> ResultTable:
    rows = [
        (rival, each.sanctions, f"{sanctions:.2f}", each.alerts, f"{alerts:.2f}")
        for rival, each in findings.false.items()
        if (sanctions := each.sanctions_per_device_day) is not None
        and (alerts := each.alerts_per_device_day) is not None
    ]
    return ResultTable(
        f"Clean devices, over {findings.clean_device_days:.2f} device-days",
        ("Detector", "False sanctions", "A device-day", "False alerts", "A device-day"),
        rows,
        DEVICE_DAY,
    )


def _simulated(simulated: SimulatedAttackResults) -> ResultTable:
    groups = simulated.attackers | {"clean hosts": simulated.clean_hosts}
    return ResultTable(
        "Hosts sanctioned in simulated traffic",
        ("Attack", "Hosts", *DETECTORS, ""),
        [(name, each.hosts, *each.sanctioned.values(), "") for name, each in groups.items()],
        f"Seeds {', '.join(map(str, simulated.seeds))}: {duration(simulated.seconds)} each, with one "
        "burst of every attack, as conntrack or Zeek would report it. The starter prior comes from "
        "the same generator, which favours pooled.",
    )


def _name(outcome: CaptureResult) -> str:
    return PurePath(outcome.file).name.partition(".")[0]


def _delay(catch: FirstDetection | None) -> str:
    if catch is None:
        return "-"
    delay = "-" * (catch.delay < 0) + duration(abs(catch.delay))
    if catch.flagged_malicious is None:
        return delay
    luck = "" if catch.flagged_malicious else ", luck"
    return f"{delay} ({catch.flagged_malicious}/{catch.flagged}{luck})"


def _shares(catch: FirstDetection | None) -> str:
    if catch is None or catch.share_before is None:
        return "-"
    return f"{catch.share_before:.1%} / {catch.share_after:.1%}"


def _who(score: CaptureScore, verb: str, *kinds: Kind) -> str:
    roles = {each.host: each.role for each in score.accusations if each.action in kinds}
    named = [f"{host} ({role})" for host, role in roles.items() if role in ("clean", "unknown")]
    outside = [f"{host} (outside)" for host, role in roles.items() if role == "outside"]
    named += outside if len(outside) <= MAX_NAMED_HOSTS else [counted(len(outside), "outside host")]
    return f"{verb} {', '.join(named)}" if named else ""
