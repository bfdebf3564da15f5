"""One gateway's whole logic, with no socket, file, clock or unseeded randomness."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fogward_core.arrays import Floats, Ints, Mask, Tensors
from fogward_core.base.addresses import packed_column
from fogward_core.base.flows import FlowBatch
from fogward_core.base.hashing import service_keys
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.names import NameRecord
from fogward_core.base.notices import Notice
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Labels, Verdicts
from fogward_core.behaviours.rollouts import RolloutTracker
from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.detectors.protocols import (
    NO_RECEIPT,
    AveragesParameters,
    Detector,
    SharesSummaries,
)
from fogward_core.detectors.registry import basis_of
from fogward_core.detectors.taught import taught_verdicts
from fogward_core.devices.hosts import identify
from fogward_core.devices.inventory import Inventory
from fogward_core.devices.profile import DeviceSummary
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.senders import SenderResolver
from fogward_core.devices.site import Site
from fogward_core.features.flow_keys import FlowKeys
from fogward_core.features.habits import PERIOD
from fogward_core.features.pipeline import FeatureBatch, FeaturePipeline
from fogward_core.features.scaling import scale
from fogward_core.federation.gossip.ledger import SummaryLedger
from fogward_core.labels.processor import LabelProcessor, TeachingResult
from fogward_core.labels.quiet_period import QuietPeriod, is_scan_or_flood
from fogward_core.labels.selection import FlowSelection, rows_to_teach
from fogward_core.labels.untrusted import UntrustedLabelQueue
from fogward_core.listed.destinations import ListedDestinations
from fogward_core.listed.entries import Entries
from fogward_core.listed.findings import ListedReporter
from fogward_core.locks.table import Locks
from fogward_core.response.confirmation import (
    Confirmation,
    contacts_behind,
    findings_meant,
    flows_behind,
)
from fogward_core.response.evidence import HostEvidence, new_evidence
from fogward_core.response.excuses import accusations, covered_by
from fogward_core.response.expectations import Expectation
from fogward_core.response.explanation import Explanation, explain_flow
from fogward_core.response.extent import follow_names
from fogward_core.response.indicators import TITLE, report_earlier_calls, retract_findings
from fogward_core.response.monitor import Monitor
from fogward_core.response.policy import Policy
from fogward_core.response.refusals import RefusalReporter
from fogward_core.response.reporter import Reporter
from fogward_core.response.responder import Responder
from fogward_core.response.routine_calls import RoutineCalls
from fogward_core.response.sampler import Sampler
from fogward_core.response.samples import FindingEvidence
from fogward_core.response.sanctions import SanctionEvent

LATE_FLOW_SECONDS = 10.0  # for which a period waits for a flow to end it


@dataclass(frozen=True, slots=True)
class Judgement:
    """What a node made of one batch of flow reports."""

    verdicts: Verdicts  # one for each report
    events: list[SanctionEvent]
    notices: list[Notice]
    new_flows: int  # a flow that is reported again is not new


class NodeLearning(NamedTuple):
    """The parts of a node that go with its detector."""

    detector: Detector
    basis: str
    ledger: SummaryLedger | None  # None if the detector does not gossip
    label_processor: LabelProcessor


class Node:
    """One gateway's logic: flows go in, and verdicts, sanctions and alerts come out.

    `judge` computes each flow's features, asks the detector for a verdict, and shows both to the
    behaviours, whose findings become notes, alerts and sanctions. `observe_names` tells it what
    devices looked up. `teach` and `correct` label flows that the node still remembers. `ledger`
    holds what it swaps with its peers.

    A node does no I/O and is handed the time, so the agent, a replay and the simulator all run the
    same code. `now` is always monotonic seconds. If `pretrained` is set, it gives the verdicts,
    while `detector` goes on learning and gossiping.
    """

    def __init__(
        self, name: str, detector: Detector, site: Site | None = None, policy: Policy | None = None
    ) -> None:
        site = site or Site()
        self.name = name
        self.site = site
        self.pretrained: Detector | None = None
        self.enforcing = False  # whether sanctions distort the traffic
        self.senders = SenderResolver(site)
        self.profiles = Profiles(site)
        self.responder = Responder(site, policy or Policy(), self.profiles)
        self.inventory = Inventory(site)
        self._features = FeaturePipeline(self.senders, self.profiles)
        self._memory = self._features.memory
        self.sampler = Sampler(self.responder, site, self._memory, self.profiles)
        self._reporter = Reporter(self.responder, site, self.profiles, self.sampler)
        refusals = RefusalReporter(self.responder, self._memory, self._reporter)
        self.locks = Locks(site, self.profiles, self.responder.exemptions, refusals)
        self._monitor = Monitor(self.responder, site, self._memory, self.profiles, self._reporter)
        self.listed = ListedDestinations(site, self.profiles, self.responder)
        self._listed_reporter = ListedReporter(
            self.listed, self.responder, self._reporter, self.profiles, self._memory
        )
        self._period_ends: float | None = None  # if no flow comes to end it
        self._rollouts = RolloutTracker()
        self._routine_calls = RoutineCalls(site, self.profiles, self._memory)
        self.habits = self._features.habits
        self.detector, self.basis, self.ledger, self.label_processor = self.learning_with(detector)
        self.claims = UntrustedLabelQueue(self._memory)
        self.quiet = QuietPeriod(self._memory)

    @property
    def learning(self) -> NodeLearning:
        return NodeLearning(self.detector, self.basis, self.ledger, self.label_processor)

    @property
    def deciding(self) -> Detector:
        return self.pretrained or self.detector

    def learning_with(self, detector: Detector, model: str = "") -> NodeLearning:
        """Makes the parts for another detector, which any thread may train. Then `adopt` them."""
        basis, ledger = basis_of(detector, model), None
        has_aggregator = isinstance(detector, AveragesParameters) and not detector.gossips
        if isinstance(detector, SharesSummaries) and not has_aggregator:
            ledger = SummaryLedger(self.name, basis, detector)
        return NodeLearning(detector, basis, ledger, LabelProcessor(self._memory, detector, ledger))

    def adopt(self, learning: NodeLearning) -> None:
        """Goes on with another detector. Hosts, habits, evidence and sanctions stay as they are."""
        learning.label_processor.lessons = self.label_processor.lessons
        self.detector, self.basis, self.ledger, self.label_processor = learning
        self._memory.receipt[self._memory.teacher >= 0] = NO_RECEIPT

    def judge(
        self, flows: FlowBatch, now: float | None = None, *, out_of_step: bool = False
    ) -> Judgement:
        """Decides on a batch of flow reports, and sanctions the hosts that have earned it.

        Without `now`, as in a replay, sanctions run on the traffic's own clock.

        `out_of_step` says that the flows' stamps are far from those of a live source. They then
        get a clock of their own, so that a backlog does not make live evidence fade.
        """
        batch = self._features.describe(flows, out_of_step=out_of_step)
        # By `map`, so that a part's matrices are freed before the next part's are made.
        parts = list(map(partial(self._judge_part, now, out_of_step), batch))
        if len(parts) == 1:
            return parts[0]
        return Judgement(
            Verdicts.concat([part.verdicts for part in parts]),
            [event for part in parts for event in part.events],
            [notice for part in parts for notice in part.notices],
            sum(part.new_flows for part in parts),
        )

    def observe_names(self, names: Sequence[NameRecord], now: float | None = None) -> list[Notice]:
        """Takes names that devices looked up or stated. They come before the flows that follow."""
        if self.listed:
            self.responder.findings.advance(now or 0.0)
            self._listed_reporter.watch_names(names)
        self.profiles.add_names(names)
        self.inventory.add_names(names)
        self.locks.follow_names(names)
        follow_names(names, self.responder.table, self.site, self.profiles)
        if now is not None and self._period_ends is None:
            self._period_ends = now + PERIOD
        self._reporter.review_period()
        return self.take_notices()

    def finish(self) -> list[Notice]:
        """Reviews the period that is under way, as at the end of a replay."""
        self.profiles.close_period()
        self._reporter.review_period()
        return self.take_notices()

    def take_notices(self) -> list[Notice]:
        """The notes and alerts that no call has returned yet, such as those that `tick` found."""
        notices, self._reporter.notices = self._reporter.notices, []
        return notices

    def findings(self, host: str | None = None) -> list[Notice]:
        """The open notes and alerts, the newest first. What earned a sanction is an alert here."""
        identity = None if host is None else identify(host, self.site)
        return [each.notice for each in self.responder.findings.open(identity)]

    def evidence(self, host: str) -> list[FindingEvidence]:
        """A sample of what each of a host's open findings rests on, and its sanction."""
        return self.sampler.evidence(identify(host, self.site))

    def devices(self) -> list[DeviceSummary]:
        """The devices that have a profile, each under the name that is shown for it."""
        self.inventory.catch_up()
        name_of = self.inventory.name_of
        summaries = self.profiles.summaries()
        return [replace(each, name=name_of(each.mac or each.addresses[0])) for each in summaries]

    def expect(self, expectation: Expectation, now: float) -> list[SanctionEvent]:
        """Adds a narrow exception, and lifts the sanction that it excuses."""
        return self.responder.expect(expectation, now)

    def excuse(
        self, host: str, now: float, label: FlowSelection | None = None
    ) -> list[SanctionEvent]:
        """Adds narrow exceptions for a host's alerts and sanction, or those that a label covers."""
        identity = identify(host, self.site)
        accused = accusations(self.responder, identity)
        if label and accused:
            profile = self.profiles.of(identity.address)
            accused = list(covered_by(label, accused, self._memory, self.site, profile))
        device = identity.mac or identity.host
        added = [Expectation(device, each.kind, to) for each in accused for to in each.destinations]
        self.responder.expectations.require_room(added)
        return [event for each in added for event in self.expect(each, now)]

    def teach(
        self, labels: Labels, now: float, teacher: Teacher = Teacher.FEEDBACK
    ) -> TeachingResult:
        """Tells the detector the truth about flows that were judged earlier."""
        return self.label_processor.teach(self._memory.find(labels.id), labels.attack, teacher, now)

    def correct(self, selection: FlowSelection, attack: bool, now: float) -> TeachingResult:
        """Takes the operator's label. What is benign becomes habit, and an attack ceases to be."""
        memory = self._memory
        rows = selection.rows(memory, self.site, attack)
        if profile := self.profiles.of(identify(selection.host, self.site).address):
            services = service_keys(memory.protocol[rows], memory.dst_port[rows]).tolist()
            self.profiles.mark(
                profile.rows_for(memory.dst[rows].tolist(), services), accused=attack
            )
        if attack:
            self.habits.forget(self._flow_keys(rows))
        elif identify(selection.host, self.site).local:
            self._features.accept_as_habit(self._flow_keys(rows), memory.context[rows])
        return self.label_processor.teach(rows, np.full(len(rows), attack), Teacher.OPERATOR, now)

    def withdraw(self, lesson: TeachingResult) -> None:
        """Takes back what `correct` taught. What it made habit has to become habit anew."""
        rows = self.label_processor.withdraw(lesson)
        if not lesson.learned.attack.any():
            self.habits.forget(self._flow_keys(rows))

    def confirm(
        self, host: str, kind: Kind | None, destination: str | None, now: float
    ) -> Confirmation:
        """Marks open findings as attacks, and teaches the flows that they rest on."""
        identity, memory = identify(host, self.site), self._memory
        open_ = self.responder.findings.open(identity)
        meant = findings_meant(identity.host, open_, kind, destination)
        profile, lesson = self.profiles.of(identity.address), None
        if len(rows := flows_behind(meant, profile, memory, self.site)):
            rows = rows_to_teach(rows, memory)
            self.habits.forget(self._flow_keys(rows))
            attack = np.ones(len(rows), bool)
            lesson = self.label_processor.teach(rows, attack, Teacher.OPERATOR, now)
        if profile:
            self.profiles.mark(contacts_behind(meant, profile), accused=True)
        return Confirmation(self.responder.findings.confirm(meant), lesson)

    def confirm_covered(self, label: FlowSelection) -> list[Notice]:
        """Marks the alerts that a label of attack covers, and the notes if it names their flows."""
        identity = identify(label.host, self.site)
        least = Level.NOTE if label.is_narrowed else Level.ALERT
        accused = accusations(self.responder, identity, least)
        profile = self.profiles.of(identity.address)
        covered = covered_by(label, accused, self._memory, self.site, profile)
        return self.responder.findings.confirm([each.finding for each in covered if each.finding])

    def set_indicators(self, destinations: Collection[str], new: Collection[str]) -> None:
        """Lists the fleet's indicators, and looks back for devices that have called the `new`."""
        if destinations:
            self.listed.put("indicators", Entries.of(destinations), TITLE)
        else:
            self.listed.remove("indicators")
        report_earlier_calls(new, self.profiles, self.site, self.responder, self._reporter)

    def retract_indicators(self, destinations: Collection[str]) -> None:
        """Clears the callers of indicators that were withdrawn or revoked, and not just ended."""
        findings = self.responder.findings
        retract_findings(
            destinations, self.listed.sources.lists, self.profiles, self.site, findings
        )

    def drop_revoked(self, origins: Iterable[str], era: int) -> None:
        """Takes out what revoked keys signed. `era` counts all the keys revoked so far."""
        if self.ledger:
            self.ledger.drop_revoked(origins)
        if isinstance(self.detector, AveragesParameters):
            self.detector.start_over(era)

    def roll_back(self, state: Tensors) -> None:
        """Returns to what `detector.save` once gave, here and at every peer."""
        self.detector.load(state)
        self._memory.teacher[:] = -1  # so that each flow can be labelled again, and none unlearned
        self.label_processor.rollbacks += 1
        if self.ledger:
            self.ledger.release_soon()

    def explain(self, host: str, now: float) -> Explanation:
        identity = identify(host, self.site)
        rows = self._memory.rows_of(self.site.keys_of(identity.address))
        flagged = rows[self._memory.verdicts.action[rows] > 0]
        latest = (flagged if len(flagged) else rows)[-1:]
        usual = self.habits.usual(self._flow_keys(latest))
        case, offender = self.responder.record_of(identity)
        return Explanation(
            identity.host,
            identity.mac,
            identity.local,
            self.responder.exemptions.why(identity),
            offender.standing(now) if offender else None,
            offender.offences if offender else 0,
            self._evidence_of(case) if case else 0.0,
            len(rows),
            len(flagged),
            *explain_flow(self._memory, latest, usual, self.deciding),
        )

    def tick(self, now: float) -> list[SanctionEvent]:
        """Ends sanctions whose time is up, and teaches waiting labels. Call about once a second."""
        self.responder.findings.advance(now)
        self.inventory.tick(now)
        self.listed.tick(now)
        if self.ledger:
            self.ledger.fade(now)
        if self._period_ends is not None and now > self._period_ends + LATE_FLOW_SECONDS:
            self._period_ends = None
            self.profiles.close_period()
            self._reporter.review_period()
        if self.claims:
            for teacher, rows in self.claims.settle(now).items():
                # The gateway's own lookups and its router's probes are never attacks to learn.
                rows = rows[(rows < 0) | ~self.responder.exemptions.cover(self._memory.host[rows])]
                self.label_processor.teach(rows, np.ones(len(rows), bool), teacher, now)
        if len(rows := self.quiet.due(now)):
            self.label_processor.teach(rows, np.zeros(len(rows), bool), Teacher.QUIET, now)
        return self.responder.tick(now)

    def _evidence_of(self, case: HostEvidence) -> float:
        on_its_clock = (time for time in self._features.traffic_times if time >= case.updated)
        return case.evidence_at(min(on_its_clock, default=case.updated))

    def _judge_part(self, now: float | None, out_of_step: bool, batch: FeatureBatch) -> Judgement:
        monitor = self._monitor
        moments = batch.traffic_time if now is None else np.full(len(batch.rows), now)
        self.responder.findings.advance(float(moments[-1]))
        self._reporter.review_period()
        self.sampler.note(batch)
        takes_singles = isinstance(self.detector, Pooled) and self.pretrained is None
        features = scale(batch.context, np.float32 if takes_singles else np.float64)
        verdicts, taught = taught_verdicts(self.detector, features, self.pretrained)
        del features  # the largest matrix of a part
        rollout, drifts = self._rollouts.follow(
            batch, verdicts.action.astype(bool), self.habits.devices
        )
        if np.count_nonzero(rollout):
            verdicts.action[rollout] = verdicts.strength[rollout] = taught[rollout] = 0
            self.profiles.accept(batch.contacts[rollout])
        hampered = monitor.under_sanction(batch) if self.enforcing else None
        self._memory.record(batch.rows, batch.context, verdicts, hampered)
        self.profiles.note(batch.contacts, batch.flows, batch.grown, taught)
        self.inventory.note(batch, out_of_step)
        evidence = np.zeros(len(taught))
        if np.count_nonzero(taught):
            suspicious = taught & ~self._routine_calls.among(batch, taught)
            evidence = new_evidence(batch, verdicts, suspicious, self._memory.evidence_given)
        monitor.watch(batch, verdicts, evidence, moments)
        if self.listed:
            self._listed_reporter.watch(batch)
        self.locks.judge(batch)
        self._update_habits(batch, ~taught | batch.as_usual, moments)
        if now is not None:
            self._period_ends = now + PERIOD - batch.traffic_time.item(-1) % PERIOD
        events, monitor.events = monitor.events, []
        return Judgement(verdicts, events, self.take_notices() + drifts, batch.new_flows)

    def _update_habits(self, batch: FeatureBatch, allowed: Mask, now: Floats) -> None:
        if self.quiet.seconds_left(now[-1]):
            suspected = is_scan_or_flood(batch.context)
            self._features.update_habits(batch, ~suspected, suspected)
        else:
            suspected = self._monitor.under_suspicion(batch, now[-1])
            if np.count_nonzero(alerted := self._monitor.under_alert(batch)):
                self.habits.leave_out(batch.keys[alerted.nonzero()[0]])
            self._features.update_habits(batch, allowed & ~alerted, suspected)

    def _flow_keys(self, rows: Ints) -> FlowKeys:
        memory = self._memory
        dst, service = memory.dst[rows], (memory.protocol[rows], memory.dst_port[rows])
        # A flow that came before its device was known is remembered under its address.
        hosts = packed_column(self.site.keys_of(host)[0] for host in memory.host[rows].tolist())
        return FlowKeys.of(hosts, hosts, dst, self.site.local.contains(dst), *service)
