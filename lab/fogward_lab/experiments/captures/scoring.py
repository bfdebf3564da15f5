"""One detector's decisions about one capture, held against the truth."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fogward_agent.replay.decisions import SANCTIONS, Kind
from fogward_agent.replay.node import ReplayNode
from fogward_core.base.addresses import pack_address
from fogward_core.devices.hosts import Suspect
from fogward_core.devices.site import Site
from fogward_core.response.policy import EVIDENCE_LIFETIME
from fogward_lab.experiments.captures.baselines import make_rival
from fogward_lab.experiments.captures.catalogue import Capture
from fogward_lab.experiments.captures.ground_truth import Recording

GROUNDS_WINDOW = 3 * EVIDENCE_LIFETIME  # older flags have faded to 5%

Role = Literal["infected", "clean", "unknown", "outside"]


@dataclass(frozen=True, slots=True)
class Accusation:
    host: str
    role: Role
    action: Kind
    at: float
    reason: str
    flagged: int  # the host's flows in the GROUNDS_WINDOW before
    flagged_malicious: int | None  # of those; None without labels


@dataclass(frozen=True, slots=True)
class Catch:
    """The first decision of some kind about the infected host."""

    delay: float  # seconds after its first malicious flow began; without labels, its first flow
    share_before: float | None  # of its malicious flows, by their start; None without labels
    share_after: float | None
    flagged: int
    flagged_malicious: int | None


@dataclass(frozen=True, slots=True)
class Score:
    alert: Catch | None
    sanction: Catch | None
    block: Catch | None
    false_sanctions: int | None  # None unless the capture is clean
    false_alerts: int | None
    accusations: list[Accusation]


def score(capture: Capture, recording: Recording, rival: str) -> Score:
    accusations = _accusations(capture, recording, rival)
    infected = [each for each in accusations if each.role == "infected"]
    wronged = [each.action for each in accusations if each.role == "clean"]

    def first(*kinds: Kind) -> Catch | None:
        found = next((each for each in infected if each.action in kinds), None)
        return _catch(found, recording) if found else None

    def false(*kinds: Kind) -> int | None:
        return sum(map(wronged.count, kinds)) if capture.clean else None

    catches = first("alert"), first(*SANCTIONS), first("block")
    return Score(*catches, false(*SANCTIONS), false("alert"), accusations)


def _accusations(capture: Capture, recording: Recording, rival: str) -> list[Accusation]:
    replay = ReplayNode(make_rival(rival), Site(capture.local))
    steps = list(replay.play([recording.flows]))
    hosts = np.concatenate([step.hosts for step in steps])
    at = np.concatenate([step.at for step in steps])
    flagged = np.concatenate([step.newly_flagged for step in steps])
    accusations, malicious = [], recording.malicious
    for decision in (each for step in steps for each in step.decisions):
        if suspect := decision.suspect:
            grounds = flagged & (hosts == np.void(suspect.address))
            grounds &= (decision.at - GROUNDS_WINDOW <= at) & (at <= decision.at)
            accusations.append(
                Accusation(
                    suspect.host,
                    _role(suspect, capture),
                    decision.kind,
                    decision.at,
                    decision.reason,
                    int(grounds.sum()),
                    None if malicious is None else int(malicious[grounds].sum()),
                )
            )
    return accusations


def _role(suspect: Suspect, capture: Capture) -> Role:
    if suspect.host == capture.infected:
        return "infected"
    if not suspect.local:
        return "outside"
    return "clean" if capture.clean else "unknown"


def _catch(accusation: Accusation, recording: Recording) -> Catch:
    flows, malicious = recording.flows, recording.malicious
    its = flows.src == np.void(pack_address(accusation.host))
    grounds = accusation.flagged, accusation.flagged_malicious
    if malicious is None or not len(starts := flows.start[its & malicious]):
        return Catch(accusation.at - float(flows.start[its].min()), None, None, *grounds)
    # By its start: a flow that was under way had got through, however late it was logged.
    before = float((starts <= accusation.at).mean())
    return Catch(accusation.at - float(starts.min()), before, 1 - before, *grounds)
