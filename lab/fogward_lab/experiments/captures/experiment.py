"""The detectors on real traffic that none of them has seen, with no label."""

from dataclasses import dataclass
from pathlib import Path

from fogward_core.errors import InputError
from fogward_lab.experiments.captures.baselines import RIVALS
from fogward_lab.experiments.captures.catalogue import CAPTURES, SOURCES, Capture
from fogward_lab.experiments.captures.ground_truth import read_recording
from fogward_lab.experiments.captures.scoring import Score, score

DEVICE_DAY = (
    "A clean capture counts as one device, from its first flow's start to its last flow's end, and "
    "answers for all its local addresses. A capture that is published twice counts once."
)


@dataclass(frozen=True, slots=True)
class Outcome:
    file: str
    labelled: bool
    infected: str | None
    flows: int
    clean_device_days: float | None  # None unless the capture is clean
    detectors: dict[str, Score]


@dataclass(frozen=True, slots=True)
class Mistakes:
    sanctions: int
    alerts: int
    sanctions_per_device_day: float | None  # None if no clean capture was read
    alerts_per_device_day: float | None


@dataclass(frozen=True, slots=True)
class Findings:
    captures: list[Outcome]
    missing: dict[str, str]  # why each of these files was left out
    clean_device_days: float
    false: dict[str, Mistakes]


def run_captures(folder: Path) -> Findings:
    try:
        found = any((folder / capture.file).exists() for capture in CAPTURES)
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    if not found:
        files = "".join(f"\n  {capture.file}" for capture in CAPTURES)
        raise InputError(f"no capture is in {folder}.\n{SOURCES}{files}")
    outcomes, missing = [], {}
    for capture in CAPTURES:
        try:
            outcomes.append(_outcome(capture, folder))
        except InputError as error:
            missing[capture.file] = str(error)
    days = sum(each.clean_device_days or 0 for each in outcomes)
    false = {rival: _mistakes(outcomes, rival, days) for rival in RIVALS}
    return Findings(outcomes, missing, days, false)


def _outcome(capture: Capture, folder: Path) -> Outcome:
    recording = read_recording(capture, folder)
    flows = recording.flows
    days = float((flows.start + flows.duration).max() - flows.start.min()) / 86_400
    return Outcome(
        capture.file,
        capture.labelled,
        capture.infected,
        len(set(flows.id.tolist())),
        days if capture.clean else None,
        {rival: score(capture, recording, rival) for rival in RIVALS},
    )


def _mistakes(outcomes: list[Outcome], rival: str, days: float) -> Mistakes:
    sanctions = sum(each.detectors[rival].false_sanctions or 0 for each in outcomes)
    alerts = sum(each.detectors[rival].false_alerts or 0 for each in outcomes)
    rates = (sanctions / days, alerts / days) if days else (None, None)
    return Mistakes(sanctions, alerts, *rates)
