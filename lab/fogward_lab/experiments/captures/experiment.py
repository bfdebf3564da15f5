"""The detectors on real traffic that none of them has seen, with no label."""

from dataclasses import dataclass
from pathlib import Path

from fogward_core.errors import InputError
from fogward_lab.experiments.captures.baselines import DETECTORS
from fogward_lab.experiments.captures.catalogue import CAPTURES, SOURCES, PublicCapture
from fogward_lab.experiments.captures.ground_truth import read_capture
from fogward_lab.experiments.captures.scoring import CaptureScore, score

DEVICE_DAY = (
    "A clean capture counts as one device, from its first flow's start to its last flow's end, and "
    "answers for all its local addresses. A capture that is published twice counts once."
)


@dataclass(frozen=True, slots=True)
class CaptureResult:
    """What one capture holds, and each detector's score on it."""

    file: str
    labelled: bool
    infected: str | None
    flows: int
    clean_device_days: float | None  # None unless the capture is clean
    detectors: dict[str, CaptureScore]


@dataclass(frozen=True, slots=True)
class FalsePositives:
    """One detector's sanctions and alerts about clean devices, over all captures."""

    sanctions: int
    alerts: int
    sanctions_per_device_day: float | None  # None if no clean capture was read
    alerts_per_device_day: float | None


@dataclass(frozen=True, slots=True)
class CaptureResults:
    """The results on all the captures that could be read."""

    captures: list[CaptureResult]
    missing: dict[str, str]  # why each of these files was left out
    clean_device_days: float
    false: dict[str, FalsePositives]


def run_captures(folder: Path) -> CaptureResults:
    try:
        found = any((folder / capture.file).exists() for capture in CAPTURES)
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    if not found:
        files = "".join(f"\n  {capture.file}" for capture in CAPTURES)
        raise InputError(f"no capture is in {folder}.\n{SOURCES}{files}")
    results, missing = [], {}
    for capture in CAPTURES:
        try:
            results.append(_run_capture(capture, folder))
        except InputError as error:
            missing[capture.file] = str(error)
    days = sum(each.clean_device_days or 0 for each in results)
    false = {detector: _false_positives(results, detector, days) for detector in DETECTORS}
    return CaptureResults(results, missing, days, false)


def _run_capture(capture: PublicCapture, folder: Path) -> CaptureResult:
    recording = read_capture(capture, folder)
    flows = recording.flows
    days = float((flows.start + flows.duration).max() - flows.start.min()) / 86_400
    return CaptureResult(
        capture.file,
        capture.labelled,
        capture.infected,
        len(set(flows.id.tolist())),
        days if capture.clean else None,
        {detector: score(capture, recording, detector) for detector in DETECTORS},
    )


def _false_positives(results: list[CaptureResult], detector: str, days: float) -> FalsePositives:
    sanctions = sum(each.detectors[detector].false_sanctions or 0 for each in results)
    alerts = sum(each.detectors[detector].false_alerts or 0 for each in results)
    rates = (sanctions / days, alerts / days) if days else (None, None)
    return FalsePositives(sanctions, alerts, *rates)
