"""Scores the fleet's verdicts, alerts and sanctions against the truth.

Quiet infections are scored apart: they should be reported and not sanctioned, so their flows and
hosts count neither as attacks nor as benign.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fogward_core.arrays import Array, Ints, Mask
from fogward_core.base.addresses import format_address
from fogward_core.base.verdicts import Action, Verdicts
from fogward_generator.script import UNKNOWN_KIND, TrafficScript
from fogward_generator.traffic.attacks import BENIGN, FIRST_QUIET, KINDS

CURVE_FLOWS = 500_000  # the curves cover this many of the latest flows
LATEST_SANCTIONS = 5

_TOTALS = (
    "batches_sent",
    "flows_sent",
    "flows_judged",
    "flows_lost",
    "flows_withheld",
    "labels_sent",
)


def _per_kind() -> Ints:
    return np.zeros(UNKNOWN_KIND + 1, np.int64)


@dataclass
class KindCounts:
    """Flows judged and flows stopped, by kind."""

    judged: Ints = field(default_factory=_per_kind)
    stopped: Ints = field(default_factory=_per_kind)

    def add(self, kind: Array, stopped: Mask) -> None:
        np.add.at(self.judged, kind, 1)
        np.add.at(self.stopped, kind[stopped], 1)

    def share_stopped(self, kinds: slice) -> float | None:
        judged = self.judged[kinds].sum()
        return float(self.stopped[kinds].sum() / judged) if judged else None

    @property
    def recall(self) -> float | None:
        return self.share_stopped(slice(BENIGN + 1, FIRST_QUIET))

    @property
    def false_positive_rate(self) -> float | None:
        return self.share_stopped(slice(BENIGN, BENIGN + 1))

    @property
    def recall_by_attack(self) -> dict[str, float]:
        return {
            name: float(self.stopped[kind] / self.judged[kind])
            for kind, name in enumerate(KINDS[:FIRST_QUIET])
            if kind != BENIGN and self.judged[kind]
        }


@dataclass
class NodeScore:
    """What was sent to one node, and how it judged it."""

    batches_sent: int = 0
    flows_sent: int = 0
    flows_lost: int = 0  # sent, and their verdict never came
    flows_withheld: int = 0  # while the node was offline
    labels_sent: int = 0
    counts: KindCounts = field(default_factory=KindCounts)
    hosts: set[str] = field(default_factory=set)
    last_attack: dict[str, str] = field(default_factory=dict)  # by host
    last_infection: dict[str, str] = field(default_factory=dict)  # by host; the quiet ones
    sanctioned: set[str] = field(default_factory=set)
    alerted: set[str] = field(default_factory=set)

    @property
    def flows_judged(self) -> int:
        return int(self.counts.judged.sum())

    @property
    def attackers(self) -> set[str]:
        return set(self.last_attack)

    @property
    def quiet_hosts(self) -> set[str]:
        return set(self.last_infection) - self.attackers

    @property
    def clean_hosts(self) -> set[str]:
        return self.hosts - self.attackers - self.quiet_hosts


class Scoreboard:
    """The counts and detection metrics of a run, for each node and for the whole fleet."""

    def __init__(self, nodes: list[str]) -> None:
        self.nodes = {name: NodeScore() for name in nodes}
        self.latest_sanctions: deque[tuple[str, str, str]] = deque(maxlen=LATEST_SANCTIONS)
        self._all, self._unseen = KindCounts(), KindCounts()
        self._scored: deque[tuple[Array, Mask]] = deque()
        self._scored_flows = 0

    def sent(self, node: str, script: TrafficScript) -> None:
        score, src, known = self.nodes[node], script.records.src, script.kind != UNKNOWN_KIND
        score.batches_sent += 1
        score.flows_sent += script.flows
        score.hosts.update(map(format_address, set(src[known].tolist())))
        attacking = known & (script.kind != BENIGN)
        latest = dict(zip(src[attacking].tolist(), script.kind[attacking].tolist(), strict=True))
        for host, kind in latest.items():
            by_host = score.last_attack if kind < FIRST_QUIET else score.last_infection
            by_host[format_address(host)] = KINDS[kind]

    def sanctioned(self, node: str, host: str, effect: str) -> None:
        self.nodes[node].sanctioned.add(host)
        self.latest_sanctions.append((node, host, effect))

    def judged(self, node: str, script: TrafficScript, verdicts: Verdicts) -> None:
        kind, verdicts = script.kind[script.last], verdicts[script.last]
        stopped, unseen = verdicts.action != Action.ALLOW, script.unseen[script.last]
        self.nodes[node].counts.add(kind, stopped)
        self._all.add(kind, stopped)
        self._unseen.add(kind[unseen], stopped[unseen])
        scored = kind < FIRST_QUIET
        if scored.any():
            self._scored.append((verdicts.score[scored], kind[scored] != BENIGN))
            self._scored_flows += int(scored.sum())
        while self._scored_flows > CURVE_FLOWS:
            self._scored_flows -= len(self._scored.popleft()[0])

    def summary(self) -> dict[str, Any]:
        """Returns the run's figures. Each is None until there are flows to compute it from."""
        nodes = self.nodes.values()
        auroc = aupr = None
        if self._scored:
            auroc, aupr = curve_areas(*map(np.concatenate, zip(*self._scored, strict=True)))
        unseen = self._unseen.recall_by_attack
        return {
            "nodes": len(nodes),
            **{name: sum(getattr(node, name) for node in nodes) for name in _TOTALS},
            "auroc": auroc,
            "aupr": aupr,
            "recall": self._all.recall,
            "false_positive_rate": self._all.false_positive_rate,
            "unseen_recall": sum(unseen.values()) / len(unseen) if unseen else None,
            "attackers": sum(len(node.attackers) for node in nodes),
            "attackers_sanctioned": sum(len(node.attackers & node.sanctioned) for node in nodes),
            "clean_hosts": sum(len(node.clean_hosts) for node in nodes),
            "clean_hosts_sanctioned": sum(len(n.clean_hosts & n.sanctioned) for n in nodes),
            "clean_hosts_alerted": sum(len(n.clean_hosts & n.alerted) for n in nodes),
            "quiet_hosts": sum(len(node.quiet_hosts) for node in nodes),
            "quiet_hosts_alerted": sum(len(n.quiet_hosts & n.alerted) for n in nodes),
            "quiet_hosts_sanctioned": sum(len(n.quiet_hosts & n.sanctioned) for n in nodes),
            "unlabelled_hosts_sanctioned": sorted(
                host for node in nodes for host in node.sanctioned - node.hosts
            ),
            "recall_by_attack": self._all.recall_by_attack,
            "unseen_recall_by_attack": unseen,
        }


def curve_areas(scores: Array, attack: Mask) -> tuple[float | None, float | None]:
    """AUROC and average precision, if both classes occur. Tied scores share a threshold."""
    if attack.all() or not attack.any():
        return None, None
    order = np.argsort(-scores)
    thresholds = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    caught = attack[order].cumsum()[thresholds]
    false_alarms = thresholds + 1 - caught
    recall = np.append(0, caught / caught[-1])
    auroc = np.trapezoid(recall, np.append(0, false_alarms / false_alarms[-1]))
    return float(auroc), float(np.diff(recall) @ (caught / (thresholds + 1)))
