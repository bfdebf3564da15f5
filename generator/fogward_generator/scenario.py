"""The demo's scenario: which attack strikes which node when, and which flows get labels."""

from dataclasses import replace
from itertools import count
from operator import attrgetter

import numpy as np

from fogward_core.base.flows import Phase
from fogward_generator.defaults import DEMO_SECONDS, LABEL_SHARE, SPEED
from fogward_generator.script import Episodes, ScriptedName, TrafficScript
from fogward_generator.traffic.attacks import ATTACKS, KINDS
from fogward_generator.traffic.host_names import host_names
from fogward_generator.traffic.infections import INFECTIONS
from fogward_generator.traffic.reporting import sensor_reports
from fogward_generator.traffic.site import PlannedBurst, SimulatedSite

# The demo's prior knows the other loud attacks, and must learn these from labels and gossip.
UNSEEN = (
    "exfiltration",
    "botnet_c2",
    "password_guessing",
    "ddos",
    "tls_abuse",
    "slow_http",
    "rogue_fog_node",
    "man_in_the_middle",
)
KNOWN = tuple(name for name in ATTACKS if name not in UNSEEN)

LABEL_DELAY = (30.0, 300.0)
LABELLED_BURST_FLOWS = 250  # ten labels at the default share
KNOWN_BURSTS = 4
QUIET_BURSTS = 2
RENEWAL_SECONDS = 240.0  # between a device's statements of its name, for a node that restarts
EPISODE = DEMO_SECONDS * SPEED


class Scenario:
    """Episodes of traffic for a fleet.

    In each, known attacks strike anywhere at any time. Each UNSEEN attack strikes one node in the
    first half, with labels, and all the others in the second half, without. Two devices at each
    node also catch a quiet infection, which nobody labels. With `named`, the devices also state
    their names and MACs, and the flows stay the same.
    """

    def __init__(
        self,
        nodes: int,
        seed: int,
        label_share: float = LABEL_SHARE,
        epoch: float = 0.0,
        named: bool = False,
    ) -> None:
        self._random = np.random.default_rng(seed)
        self._epoch = epoch
        self._sites = [SimulatedSite(number, seed, label_share) for number in range(nodes)]
        self._host_names = [
            host_names(site.lan, site.kinds, [seed, number, 2**16]) if named else []
            for number, site in enumerate(self._sites)
        ]
        first_nodes = np.resize(self._random.permutation(nodes), len(UNSEEN))
        self._first_met = dict(zip(UNSEEN, first_nodes, strict=True))
        # A later run must not reuse the ids that agents remember from this one.
        self._next_id = int(epoch * 1000) << 20

    def episodes(self, seconds: float | None) -> Episodes:
        """Yields episodes for `seconds` of traffic time, or without end if that is None."""
        total = max(round(seconds / EPISODE), 1) if seconds else None
        length = seconds / total if seconds and total else EPISODE
        for number in range(total) if total else count():
            yield (number + 1) * length, self._episode(number * length, length)

    def _episode(self, begin: float, length: float) -> list[TrafficScript]:
        nodes = len(self._sites)
        known = np.resize(self._random.permutation(KNOWN), (nodes, KNOWN_BURSTS))
        quiet = np.resize(self._random.permutation(list(INFECTIONS)), (nodes, QUIET_BURSTS))
        return [
            self._script(node, begin, length, known[node].tolist(), quiet[node].tolist())
            for node in range(nodes)
        ]

    def _bursts(
        self, node: int, begin: float, length: float, known: list[str]
    ) -> list[PlannedBurst]:
        def between(earliest: float, latest: float) -> float:
            return begin + length * self._random.uniform(earliest, latest)

        middle, end = begin + length / 2, begin + length
        bursts = [PlannedBurst(name, between(0.02, 0.8), end) for name in known]
        for name, first_node in self._first_met.items():
            if node == first_node:
                bursts.append(PlannedBurst(name, between(0.18, 0.25), middle, LABELLED_BURST_FLOWS))
            else:
                bursts.append(PlannedBurst(name, between(0.6, 0.8), end, labelled=False))
        return bursts

    def _infections(self, begin: float, length: float, quiet: list[str]) -> list[PlannedBurst]:
        starts = begin + length * self._random.uniform(0.2, 0.4, len(quiet))
        return [
            PlannedBurst(name, start, begin + length, labelled=False)
            for name, start in zip(quiet, starts.tolist(), strict=True)
        ]

    def _script(
        self, node: int, begin: float, length: float, known: list[str], quiet: list[str]
    ) -> TrafficScript:
        bursts = self._bursts(node, begin, length, known)
        infections = self._infections(begin, length, quiet)
        traffic = self._sites[node].traffic(begin, begin + length, bursts + infections)
        # Shuffled, or an id would give the truth away.
        shuffled = self._random.permutation(len(traffic.flows)).astype(np.uint64)
        ids = np.uint64(self._next_id) + shuffled
        self._next_id += len(ids)
        reports = sensor_reports(node, traffic.flows, ids)
        records, kind = reports.records, traffic.kind[reports.flow]
        last = records.phase == Phase.END
        unseen = np.isin(kind, [KINDS.index(each.attack) for each in bursts if not each.labelled])
        label_due = reports.due + self._random.uniform(*LABEL_DELAY, len(records))
        label_due = np.where(last & traffic.labelled[reports.flow], label_due, np.inf)
        start, observed = records.start + self._epoch, records.observed + self._epoch
        dated = replace(records, start=start, observed=observed)
        renewals = np.arange(begin, begin + length, RENEWAL_SECONDS).tolist()
        stated = [name._replace(at=at) for at in renewals for name in self._host_names[node]]
        names = [
            ScriptedName(name.at, name._replace(at=name.at + self._epoch))
            for name in sorted([*stated, *traffic.names], key=attrgetter("at"))
        ]
        return TrafficScript(dated, reports.due, kind, last, unseen, label_due, names)
