"""As much of a replay as a page can show, gathered in bounded memory."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fogward_agent.replay.decisions import ReplayDecision, Response
from fogward_agent.replay.node import ReplayNode, ReplayStep
from fogward_core.arrays import Floats, Ints, Mask
from fogward_core.base.addresses import Networks
from fogward_core.devices.site import NEVER_A_HOST
from fogward_core.features.host_slots import MAX_BATCH_ROWS
from fogward_core.formats.files import Skipped
from fogward_core.response.explanation import Observation
from fogward_core.response.samples import FindingEvidence

MAX_BINS = 384

MAX_HOSTS = 8192
MAX_EXPLAINED = {True: 24, False: 4}  # decisions about a local device, and about an outside host
MAX_NOTES = 6  # about one host
MAX_SAMPLES = 400  # of evidence, for each of alerts, outside hosts and notes
MAX_LISTED = 20  # skipped lines, and drift notices

_NO_HOST = Networks(each.network for each in NEVER_A_HOST)


class FlowHistogram:
    """The counts of flows and flagged flows, by time bin and lane.

    Only bins that hold traffic exist, so a year's gap costs nothing. When full, they widen.
    """

    def __init__(self, lanes: int) -> None:
        self.width = 1  # seconds, a power of two
        self.bins: Ints = np.empty(0, np.int64)  # each one's start over `width`, as they came
        self._counts = np.zeros((MAX_BINS, lanes, 2), np.uint32)

    def add(self, lanes: Ints, at: Floats, new: Mask, flagged: Mask) -> None:
        while len(np.union1d(self.bins, bins := at.astype(np.int64) // self.width)) > MAX_BINS:
            self._widen()
        self.bins = np.append(self.bins, np.setdiff1d(bins, self.bins))
        order = np.argsort(self.bins)
        places = order[np.searchsorted(self.bins, bins, sorter=order)]
        np.add.at(self._counts, (places, lanes), np.column_stack([new, flagged]))

    def counts(self, lanes: list[int]) -> Ints:
        """For each of `bins`, the flows and the flagged flows of these lanes together."""
        together: Ints = self._counts[: len(self.bins), lanes].sum(axis=1, dtype=np.int64)
        return together

    def empty(self, lane: int, into: int) -> None:
        self._counts[:, into] += self._counts[:, lane]
        self._counts[:, lane] = 0

    def _widen(self) -> None:
        self.width *= 2
        self.bins, places = np.unique(self.bins // 2, return_inverse=True)
        narrow, self._counts = self._counts, np.zeros(self._counts.shape, np.uint32)
        for old, new in enumerate(places):
            self._counts[new] += narrow[old]


class ExplainedDecision(NamedTuple):
    """A decision, the behaviour of the host that led to it, and a sample of what it rests on."""

    decision: ReplayDecision
    behaviour: list[Observation]
    evidence: FindingEvidence | None


@dataclass(slots=True)
class DecisionSpan:
    """Decisions of one sort that lie too close to draw apart."""

    response: Response
    begin: float
    end: float


@dataclass(slots=True)
class HostSummary:
    """One host's flows and the decisions about it. Its lane is its row in the timeline."""

    address: bytes
    local: bool
    lane: int
    flows: int = 0
    flagged: int = 0
    counts: Counter[Response] = field(default_factory=Counter)  # a note accuses nobody
    explained: list[ExplainedDecision] = field(default_factory=list)
    note_count: int = 0
    notes: list[ExplainedDecision] = field(default_factory=list)
    marks: list[DecisionSpan] = field(default_factory=list)

    @property
    def rank(self) -> tuple[int, ...]:
        """Higher for a host that matters more to the operator."""
        severity = self.counts["block"], self.counts["rate_limit"], self.counts["alert"]
        accused = any(severity)
        details = *severity, self.note_count, self.flagged, self.flows
        return self.local and accused, accused, self.local, *details

    @property
    def firsts(self) -> list[ExplainedDecision]:
        """The first decision of each kind at each level. The others are its repeats."""
        firsts: dict[object, ExplainedDecision] = {}
        for each in self.explained:
            firsts.setdefault((each.decision.response, each.decision.finding.kind), each)
        return list(firsts.values())

    @property
    def repeats(self) -> list[ExplainedDecision]:
        firsts = self.firsts
        return [each for each in self.explained if all(each is not first for first in firsts)]

    def mark(self, decision: ReplayDecision, slack: float) -> None:
        """Adds the decision to the timeline, joined to one like it within `slack` seconds."""
        begin, end = decision.at, decision.at + decision.seconds
        near = [each for each in self.marks if each.begin <= begin <= each.end + slack]
        for each in near:
            if (each.response, decision.response) == (
                "rate_limit",
                "block",
            ):  # which takes its place
                each.end = min(each.end, begin)
        if same := next((each for each in near if each.response == decision.response), None):
            same.end = max(same.end, end)
        else:
            self.marks.append(DecisionSpan(decision.response, begin, end))


class ReplaySummary:
    """What the page needs of a replay, gathered step by step.

    When there are too many hosts, the least notable are forgotten. As a key, `True` stands for
    local devices and `False` for outside hosts.
    """

    def __init__(self, replay: ReplayNode) -> None:
        self.replay = replay
        self.timeline = FlowHistogram(MAX_HOSTS + 2)  # each side has a lane for its forgotten hosts
        self.by_address: dict[bytes, HostSummary] = {}
        self.forgotten: set[tuple[bool, bool]] = set()  # (local, accused) of hosts that made room
        self.counts: dict[bool, Counter[Response]] = {True: Counter(), False: Counter()}
        self.first, self.last = math.inf, -math.inf
        self.drifts: list[ReplayDecision] = []
        self.skips: list[Skipped] = []
        self.skipped = 0
        self._samples = Counter[tuple[bool, bool]]()
        self._free = list(range(2, MAX_HOSTS + 2))

    def skip(self, skipped: Skipped) -> None:
        self.skipped += 1
        if self.skipped <= MAX_LISTED or skipped.ends_file:
            self.skips.append(skipped)

    def add(self, step: ReplayStep) -> None:
        if len(self._free) < MAX_BATCH_ROWS:
            self._evict()
        # A flow from 0.0.0.0 or :: is that of some local device which has no address yet.
        lanes, rows = np.full(len(step.at), int(True)), ~_NO_HOST.contains(step.flows.src)
        columns = np.arange(len(rows)), step.hosts, step.local, step.new, step.newly_flagged
        for row, host, local, new, flagged in zip(
            *(c[rows].tolist() for c in columns), strict=True
        ):
            entry = self.by_address.get(host) or self._add_host(host, local)
            entry.flows += new
            entry.flagged += flagged
            lanes[row] = entry.lane
        self.timeline.add(lanes, step.at, step.new, step.newly_flagged)
        self.first = step.at.min(initial=self.first)
        self.last = step.at.max(initial=self.last)
        for decision in step.decisions:
            self._record(decision, step)

    def hosts(self, local: bool) -> list[HostSummary]:
        """The hosts of one side, the most notable first."""
        side = [each for each in self.by_address.values() if each.local == local]
        return sorted(side, key=lambda each: each.rank, reverse=True)

    def lanes(self, local: bool) -> list[int]:
        return [int(local), *(each.lane for each in self.hosts(local))]

    def _record(self, decision: ReplayDecision, step: ReplayStep) -> None:
        response, suspect = decision.response, decision.suspect
        self.counts[suspect.local if suspect else True][response] += 1
        if not suspect:
            self.drifts = [*self.drifts, decision][:MAX_LISTED]
            return
        # A device may be found by its look-ups alone, with no flow.
        if not (entry := self.by_address.get(suspect.address)):
            if not self._free:
                self._evict()
            entry = self._add_host(suspect.address, suspect.local)
        entry.mark(decision, slack=self.timeline.width / 2)
        if response == "note":
            entry.note_count += 1
            if len(entry.notes) < MAX_NOTES:
                entry.notes.append(ExplainedDecision(decision, [], self._sample(decision, entry)))
            return
        entry.counts[response] += 1
        # However many decisions came before it, the first of each kind and level is explained.
        earlier = {(each.response, each.finding.kind) for each, *_ in entry.explained}
        is_first = (response, decision.finding.kind) not in earlier
        if is_first or len(entry.explained) < MAX_EXPLAINED[entry.local]:
            behaviour = self.replay.explain_decision(decision, step)
            evidence = self._sample(decision, entry) if is_first else None
            entry.explained.append(ExplainedDecision(decision, behaviour, evidence))

    def _sample(self, decision: ReplayDecision, entry: HostSummary) -> FindingEvidence | None:
        self._samples[group := (entry.local, decision.response == "note")] += 1
        return self.replay.evidence_for(decision) if self._samples[group] <= MAX_SAMPLES else None

    def _add_host(self, address: bytes, local: bool) -> HostSummary:
        self.by_address[address] = HostSummary(address, local, self._free.pop())
        return self.by_address[address]

    def _evict(self) -> None:
        for entry in sorted(self.by_address.values(), key=lambda each: each.rank)[: MAX_HOSTS // 4]:
            self.forgotten.add((entry.local, bool(entry.counts)))
            self.timeline.empty(entry.lane, into=int(entry.local))
            self._free.append(self.by_address.pop(entry.address).lane)
