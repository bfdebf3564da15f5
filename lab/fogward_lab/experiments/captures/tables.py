"""The findings of `fogward experiment captures`, as rows of text."""

from collections.abc import Iterator
from pathlib import PurePath

from fogward_agent.replay.decisions import SANCTIONS, Kind
from fogward_lab.experiments.captures.baselines import RIVALS
from fogward_lab.experiments.captures.experiment import DEVICE_DAY, Findings, Outcome
from fogward_lab.experiments.captures.scoring import GROUNDS_WINDOW, Catch, Score
from fogward_lab.experiments.captures.simulated import Simulated
from fogward_lab.report.replay.wording import counted, length
from fogward_lab.report.table import Table

MOST_NAMED = 3


def tables(findings: Findings, simulated: Simulated) -> Iterator[Table]:
    yield _infections(findings)
    yield _bystanders(findings)
    yield _mistakes(findings)
    yield _simulated(simulated)


def _infections(findings: Findings) -> Table:
    rows = []
    for outcome in (each for each in findings.captures if each.infected):
        titles = _name(outcome), f"  {outcome.infected}", "" if outcome.labelled else "  no labels"
        for title, (rival, score) in zip(titles, outcome.detectors.items(), strict=True):
            catches = score.alert, score.sanction, score.block
            rows.append((title, rival, *map(_delay, catches), _shares(score.sanction)))
    return Table(
        "Infected hosts",
        ("Capture", "Detector", "Alert", "Sanction", "Block", "Before / after"),
        rows,
        "Times are from the host's first malicious flow, or without labels from its first flow. "
        f"(m/n): of its n flows flagged in the {length(GROUNDS_WINDOW)} before, m are labelled "
        "malicious; with none, the hit is luck. Before / after: the share of its malicious flows "
        "that began on each side of the first sanction.",
    )


def _bystanders(findings: Findings) -> Table:
    rows = []
    for outcome in findings.captures:
        for rival, score in outcome.detectors.items():
            told = [_who(score, "sanctioned", *SANCTIONS), _who(score, "alerted", "alert")]
            if any(told):
                rows.append((_name(outcome), rival, "; ".join(filter(None, told))))
    return Table(
        f"Other hosts, in {counted(len(findings.captures), 'capture')}",
        ("Capture", "Detector", "Who"),
        rows,
        "A capture that is not listed had none. Beside an infected host, local hosts are unknown.",
    )


def _mistakes(findings: Findings) -> Table:
    rows = [
        (rival, each.sanctions, f"{sanctions:.2f}", each.alerts, f"{alerts:.2f}")
        for rival, each in findings.false.items()
        if (sanctions := each.sanctions_per_device_day) is not None
        and (alerts := each.alerts_per_device_day) is not None
    ]
    return Table(
        f"Clean devices, over {findings.clean_device_days:.2f} device-days",
        ("Detector", "False sanctions", "A device-day", "False alerts", "A device-day"),
        rows,
        DEVICE_DAY,
    )


def _simulated(simulated: Simulated) -> Table:
    groups = simulated.attackers | {"clean hosts": simulated.clean_hosts}
    return Table(
        "Hosts sanctioned in simulated traffic",
        ("Attack", "Hosts", *RIVALS, ""),
        [(name, each.hosts, *each.sanctioned.values(), "") for name, each in groups.items()],
        f"Seeds {', '.join(map(str, simulated.seeds))}: {length(simulated.seconds)} each, with one "
        "burst of every attack, as conntrack or Zeek would report it. The starter prior comes from "
        "the same generator, which favours pooled.",
    )


def _name(outcome: Outcome) -> str:
    return PurePath(outcome.file).name.partition(".")[0]


def _delay(catch: Catch | None) -> str:
    if catch is None:
        return "-"
    delay = "-" * (catch.delay < 0) + length(abs(catch.delay))
    if catch.flagged_malicious is None:
        return delay
    luck = "" if catch.flagged_malicious else ", luck"
    return f"{delay} ({catch.flagged_malicious}/{catch.flagged}{luck})"


def _shares(catch: Catch | None) -> str:
    if catch is None or catch.share_before is None:
        return "-"
    return f"{catch.share_before:.1%} / {catch.share_after:.1%}"


def _who(score: Score, verb: str, *kinds: Kind) -> str:
    roles = {each.host: each.role for each in score.accusations if each.action in kinds}
    named = [f"{host} ({role})" for host, role in roles.items() if role in ("clean", "unknown")]
    outside = [f"{host} (outside)" for host, role in roles.items() if role == "outside"]
    named += outside if len(outside) <= MOST_NAMED else [counted(len(outside), "outside host")]
    return f"{verb} {', '.join(named)}" if named else ""
