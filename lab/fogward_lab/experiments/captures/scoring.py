"""One detector's decisions about one capture, held against the truth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fogward_agent.replay.decisions import SANCTIONS, Kind
from fogward_agent.replay.node import Replay
from fogward_core.base.addresses import pack_address
from fogward_core.devices.hosts import Suspect
from fogward_core.devices.site import Site
from fogward_core.response.policy import EVIDENCE_LIFETIME
from fogward_lab.experiments.captures.baselines import make_compared
from fogward_lab.experiments.captures.catalogue import PublicCapture
from fogward_lab.experiments.captures.ground_truth import CaptureFlows

EVIDENCE_WINDOW = 3 * EVIDENCE_LIFETIME  # older flags have faded to 5%

Role = Literal["infected", "clean", "unknown", "outside"]


@dataclass(frozen=True, slots=True)
class HostDecision:
    """An alert or a sanction, with the host's true role and the flags behind it."""

    host: str
    role: Role
    action: Kind
    at: float
    reason: str
    flagged: int  # the host's flows in the GROUNDS_WINDOW before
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

    def first(*kinds: Kind) -> FirstDetection | None:
        found = next((each for each in infected if each.action in kinds), None)
        return _first_detection(found, recording) if found else None

    def false(*kinds: Kind) -> int | None:
        return sum(map(false_actions.count, kinds)) if capture.clean else None

    detections = first("alert"), first(*SANCTIONS), first("block")
    return CaptureScore(*detections, false(*SANCTIONS), false("alert"), accusations)


def _decisions(
    capture: PublicCapture, recording: CaptureFlows, detector: str
) -> list[HostDecision]:
    replay = Replay(make_compared(detector), Site(capture.local))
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
                    decision.kind,
                    decision.at,
                    decision.reason,
                    int(evidence.sum()),
                    None if malicious is None else int(malicious[evidence].sum()),
                )
            )
    return accusations


def _role(suspect: Suspect, capture: PublicCapture) -> Role:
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
