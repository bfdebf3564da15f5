"""The findings of `fogward experiment captures`, as rows of text."""

from collections.abc import Iterator
from pathlib import PurePath

from fogward_agent.replay.decisions import SANCTIONS, Response
from fogward_core.base.text import counted, duration
from fogward_lab.experiments.captures.baselines import DETECTORS
from fogward_lab.experiments.captures.experiment import (
    DEVICE_DAY,
    EVIDENCE_WINDOW,
    CaptureResult,
    CaptureResults,
    CaptureScore,
    FirstDetection,
)
from fogward_lab.experiments.captures.simulated import SimulatedAttackResults
from fogward_lab.report.table import ResultTable

MAX_NAMED_HOSTS = 3


def tables(findings: CaptureResults, simulated: SimulatedAttackResults) -> Iterator[ResultTable]:
    yield _infections(findings)
    yield _other_hosts(findings)
    yield _false_positives(findings)
    yield _simulated(simulated)


def _infections(findings: CaptureResults) -> ResultTable:
    rows = []
    for result in (each for each in findings.captures if each.infected):
        titles = _name(result), f"  {result.infected}", "" if result.labelled else "  no labels"
        for title, (detector, score) in zip(titles, result.detectors.items(), strict=True):
            detections = score.alert, score.sanction, score.block
            rows.append((title, detector, *map(_delay, detections), _shares(score.sanction)))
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
    for result in findings.captures:
        for detector, score in result.detectors.items():
            described = [_who(score, "sanctioned", *SANCTIONS), _who(score, "alerted", "alert")]
            if any(described):
                rows.append((_name(result), detector, "; ".join(filter(None, described))))
    return ResultTable(
        f"Other hosts, in {counted(len(findings.captures), 'capture')}",
        ("Capture", "Detector", "Who"),
        rows,
        "A capture that is not listed had none. Beside an infected host, local hosts are unknown.",
    )


def _false_positives(findings: CaptureResults) -> ResultTable:
    rows = [
        (detector, each.sanctions, f"{sanctions:.2f}", each.alerts, f"{alerts:.2f}")
        for detector, each in findings.false.items()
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
        f"Seeds {', '.join(map(str, simulated.seeds))}: {duration(simulated.seconds)} each, with "
        "one burst of every attack, as conntrack or Zeek would report it. The starter prior comes "
        "from the same generator, which favours pooled.",
    )


def _name(result: CaptureResult) -> str:
    return PurePath(result.file).name.partition(".")[0]


def _delay(detection: FirstDetection | None) -> str:
    if detection is None:
        return "-"
    delay = "-" * (detection.delay < 0) + duration(abs(detection.delay))
    if detection.flagged_malicious is None:
        return delay
    luck = "" if detection.flagged_malicious else ", luck"
    return f"{delay} ({detection.flagged_malicious}/{detection.flagged}{luck})"


def _shares(detection: FirstDetection | None) -> str:
    if detection is None or detection.share_before is None:
        return "-"
    return f"{detection.share_before:.1%} / {detection.share_after:.1%}"


def _who(score: CaptureScore, verb: str, *responses: Response) -> str:
    roles = {each.host: each.role for each in score.accusations if each.action in responses}
    named = [f"{host} ({role})" for host, role in roles.items() if role in ("clean", "unknown")]
    outside = [f"{host} (outside)" for host, role in roles.items() if role == "outside"]
    named += outside if len(outside) <= MAX_NAMED_HOSTS else [counted(len(outside), "outside host")]
    return f"{verb} {', '.join(named)}" if named else ""
