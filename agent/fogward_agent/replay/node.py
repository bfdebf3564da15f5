"""Runs a new node over recorded traffic, on the traffic's own clock."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fogward_agent.replay.decisions import RESPONSES, ReplayDecision
from fogward_agent.replay.locking import ReplayLocking
from fogward_agent.replay.name_queue import NameQueue
from fogward_agent.replay.recorded_macs import RecordedMacs
from fogward_agent.replay.reordering import in_observed_order
from fogward_core.arrays import Array, Floats, Mask, distinct
from fogward_core.base.addresses import format_address
from fogward_core.base.clock import TrafficClock
from fogward_core.base.flows import FlowBatch
from fogward_core.base.kinds import LOUD, Kind
from fogward_core.base.names import NameRecord
from fogward_core.base.notices import Notice
from fogward_core.detectors.protocols import Detector
from fogward_core.devices.site import Site
from fogward_core.features.pipeline import parts
from fogward_core.formats.files import NoFlows, Skipped, read_flows
from fogward_core.formats.folders import holds_only_names
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.node import Node
from fogward_core.response.explanation import Observation, explain_flow
from fogward_core.response.samples import FindingEvidence
from fogward_core.response.sanctions import Sanction

READ_AT_ONCE = 4096  # flows; each batch has a fixed cost, and they wait to be sorted anyway


@dataclass(frozen=True, slots=True, eq=False)
class ReplayStep:
    """A run of consecutive flow reports, and what the node made of them.

    A step for decisions that came from names has no flows.
    """

    flows: FlowBatch
    hosts: Array  # each source, as sanctions know it
    local: Mask  # whether that is a local device
    at: Floats  # Unix seconds, by the node's clock
    new: Mask  # the first report of its flow
    flagged: Mask
    newly_flagged: Mask  # and its flow was not before
    decisions: list[ReplayDecision]  # in order of time


def read_files(
    paths: Iterable[Path],
    on_skip: Callable[[Skipped], None],
    on_no_flows: Callable[[NoFlows], None] | None = None,
) -> Iterator[FlowBatch | list[NameRecord]]:
    """Yields the flows of each file or folder in turn, and the names, in order of time.

    Flows are cut where the node would cut them anyway, at most a period at a time, and each piece
    comes after the names up to its last flow. Logs of names go with the flows of all other files.
    """
    exports = ExportDecoder()
    with closing(NameQueue()) as names:
        for path in sorted(paths, key=lambda path: not holds_only_names(path)):
            flows = read_flows(
                path, on_skip, READ_AT_ONCE, exports, on_names=names.add, on_no_flows=on_no_flows
            )
            for batch in in_observed_order(flows):
                for rows in parts(batch.observed):
                    yield from names.take(until=float(batch.observed[rows.stop - 1]))
                    yield batch[rows]
        yield from names.take()


class ReplayNode(Node):
    """A node that judges recorded traffic, and is never given a label.

    It holds no more in memory than a live node does, however much it is played.
    """

    def __init__(self, detector: Detector, site: Site) -> None:
        super().__init__("replay", detector, site)
        self.flows = 0
        self.has_names = False
        self.inventory.forgets_absent = False  # the results name the devices of the first day too
        self.locking: ReplayLocking | None = None  # for --lock-after
        self._clock = TrafficClock()
        self._macs = RecordedMacs(site)

    def play(self, batches: Iterable[FlowBatch | list[NameRecord]]) -> Iterator[ReplayStep]:
        batches = self._macs.reading_ahead(filter(len, batches))
        for batch in self.locking.around(batches) if self.locking else batches:
            if not isinstance(batch, FlowBatch):
                self.has_names = True
                yield from self._steps_without_flows(self.observe_names(batch))
                continue
            at, now = self._clock.advance(batch.observed)
            for rows in parts(now):
                # Or the sanctions of hosts that never return would fill the sanction table.
                self.tick(float(now[rows.start]))
                yield self._step(batch[rows], at[rows])
        yield from self._steps_without_flows(self.finish())

    def explain_decision(self, decision: ReplayDecision, step: ReplayStep) -> list[Observation]:
        """Returns what `explain` would have said at the decision. Ask before the next step.

        `explain` itself speaks of a host's latest flagged flow, which by the end of a step may be a
        thousand flows later. A quiet finding rests on no one flow, so its reason says it all.
        """
        if decision.suspect is None or decision.finding.kind not in {*LOUD, Kind.LEARNED}:
            return []
        its = step.hosts == np.void(decision.suspect.address)
        then = np.maximum(step.at, step.flows.observed) == decision.at
        rows = np.flatnonzero(its & step.flagged & then).tolist()
        # The clock stands still for late records, so several flows may share the moment.
        peers = decision.finding.peers
        rows.sort(key=lambda row: format_address(step.flows.dst[row].tobytes()) in peers)
        flow = self._memory.find(step.flows.id[rows[-1:]])
        usual = self.habits.usual(self._flow_keys(flow))
        return explain_flow(self._memory, flow, usual, self.detector)[0]

    def evidence_for(self, decision: ReplayDecision) -> FindingEvidence | None:
        """Returns a sample of what a decision rests on. Ask before the next step."""
        finding = decision.finding
        for each in self.sampler.evidence(decision.suspect) if decision.suspect else ():
            is_its = isinstance(finding, Sanction) or each.destination == finding.destination
            if is_its and each.kind is finding.kind:
                return each
        return None

    def _steps_without_flows(self, notices: list[Notice]) -> Iterator[ReplayStep]:
        if notices:
            decisions = [ReplayDecision.of_notice(notice, self.site) for notice in notices]
            flows, none = FlowBatch.concat([]), np.zeros(0, bool)
            yield ReplayStep(flows, flows.src, none, flows.observed, none, none, none, decisions)

    def _step(self, flows: FlowBatch, at: Floats) -> ReplayStep:
        flows, senders = self._macs.screen(flows)
        remembered = self._memory.find(flows.id)
        flagged_before = (remembered >= 0) & (self._memory.verdicts.action[remembered] > 0)
        judgement = self.judge(flows)
        flagged = judgement.verdicts.action > 0
        new = _once_a_flow(remembered < 0, flows)
        self.flows += int(new.sum())

        imposed = [event for event in judgement.events if event.kind == "sanction"]
        decisions = [ReplayDecision.of_sanction(event, self.site) for event in imposed]
        decisions += [ReplayDecision.of_notice(notice, self.site) for notice in judgement.notices]
        decisions.sort(key=lambda each: (each.at, RESPONSES.index(each.response)))

        local = self.site.local.contains(senders)
        hosts = self.site.hosts(senders, local)
        newly_flagged = _once_a_flow(flagged & ~flagged_before, flows)
        return ReplayStep(flows, hosts, local, at, new, flagged, newly_flagged, decisions)


def _once_a_flow(chosen: Mask, flows: FlowBatch) -> Mask:
    rows = chosen.nonzero()[0]
    ids = flows.id[rows]
    if len(distinct(ids)) == len(ids):
        return chosen
    first = np.zeros(len(chosen), bool)
    first[rows[np.unique(ids, return_index=True)[1]]] = True
    return first
