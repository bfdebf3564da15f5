"""The detectors on real traffic that none of them has seen, with no label."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from fogward_agent.replay.decisions import SANCTIONS, Response
from fogward_agent.replay.node import ReplayNode
from fogward_core.base.addresses import pack_address
from fogward_core.devices.hosts import HostIdentity
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.response.evidence import EVIDENCE_LIFETIME
from fogward_lab.experiments.captures.baselines import DETECTORS, make_compared
from fogward_lab.experiments.captures.catalogue import (
    CAPTURES,
    SOURCES,
    CaptureFlows,
    PublicCapture,
    read_capture,
)

EVIDENCE_WINDOW = 3 * EVIDENCE_LIFETIME  # older flags have faded to 5%

Role = Literal["infected", "clean", "unknown", "outside"]

DEVICE_DAY = (
    "A clean capture counts as one device, from its first flow's start to its last flow's end, and "
    "answers for all its local addresses. A capture that is published twice counts once."
)


@dataclass(frozen=True, slots=True)
class HostDecision:
    """An alert or a sanction, with the host's true role and the flags behind it."""

    host: str
    role: Role
    action: Response
    at: float
    reason: str
    flagged: int  # the host's flows in the EVIDENCE_WINDOW before
    flagged_malicious: int | None  # of those; None without labels


@dataclass(frozen=True, slots=True)
class FirstDetection:
    """The first decision of some kind about the infected host."""

    delay: float  # seconds after its first malicious flow began; without labels, its first flow
    share_before: float | None  # of its malicious flows, by their start; None without labels
    share_after: float | None
    flagged: int
    flagged_malicious: int | None


@dataclass(frozen=True, slots=True)
class CaptureScore:
    """How soon a detector caught a capture's infected host, and whom else it acted on."""

    alert: FirstDetection | None
    sanction: FirstDetection | None
    block: FirstDetection | None
    false_sanctions: int | None  # None unless the capture is clean
    false_alerts: int | None
    accusations: list[HostDecision]


def score(capture: PublicCapture, recording: CaptureFlows, detector: str) -> CaptureScore:
    accusations = _decisions(capture, recording, detector)
    infected = [each for each in accusations if each.role == "infected"]
    false_actions = [each.action for each in accusations if each.role == "clean"]

    def first(*responses: Response) -> FirstDetection | None:
        found = next((each for each in infected if each.action in responses), None)
        return _first_detection(found, recording) if found else None

    def false(*responses: Response) -> int | None:
        return sum(map(false_actions.count, responses)) if capture.clean else None

    detections = first("alert"), first(*SANCTIONS), first("block")
    return CaptureScore(*detections, false(*SANCTIONS), false("alert"), accusations)


def _decisions(
    capture: PublicCapture, recording: CaptureFlows, detector: str
) -> list[HostDecision]:
    replay = ReplayNode(make_compared(detector), Site(capture.local))
    steps = list(replay.play([recording.flows]))
    hosts = np.concatenate([step.hosts for step in steps])
    at = np.concatenate([step.at for step in steps])
    flagged = np.concatenate([step.newly_flagged for step in steps])
    accusations, malicious = [], recording.malicious
    for decision in (each for step in steps for each in step.decisions):
        if suspect := decision.suspect:
            evidence = flagged & (hosts == np.void(suspect.address))
            evidence &= (decision.at - EVIDENCE_WINDOW <= at) & (at <= decision.at)
            accusations.append(
                HostDecision(
                    suspect.host,
                    _role(suspect, capture),
                    decision.response,
                    decision.at,
                    decision.reason,
                    int(evidence.sum()),
                    None if malicious is None else int(malicious[evidence].sum()),
                )
            )
    return accusations


def _role(suspect: HostIdentity, capture: PublicCapture) -> Role:
    if suspect.host == capture.infected:
        return "infected"
    if not suspect.local:
        return "outside"
    return "clean" if capture.clean else "unknown"


def _first_detection(decision: HostDecision, recording: CaptureFlows) -> FirstDetection:
    flows, malicious = recording.flows, recording.malicious
    its = flows.src == np.void(pack_address(decision.host))
    evidence = decision.flagged, decision.flagged_malicious
    if malicious is None or not len(starts := flows.start[its & malicious]):
        return FirstDetection(decision.at - float(flows.start[its].min()), None, None, *evidence)
    # By its start: a flow that was under way had got through, however late it was logged.
    before = float((starts <= decision.at).mean())
    return FirstDetection(decision.at - float(starts.min()), before, 1 - before, *evidence)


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
