"""Every Prometheus metric of the agent. No label holds an address, and each starts at zero."""

from collections.abc import Iterable
from importlib.metadata import version
from itertools import product

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    Summary,
    disable_created_metrics,
)

from fogward_agent.runtime.problems import Problems
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Action

ACTIONS = tuple(action.name.lower() for action in Action)
SANCTIONS = ACTIONS[1:]
NUMBERED_KINDS = ("flows", "feedback")
INPUT_KINDS = (*NUMBERED_KINDS, "flows_json", "feedback_json")
OUTPUT_KINDS = ("verdicts", "verdicts_json", "sanctions")
CAPS = ("blocked_devices", "local_records", "outside_records")
LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

disable_created_metrics()  # type: ignore[no-untyped-call]


class AgentMetrics:
    def __init__(self, node: str, detector: str) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._build = Info(
            "fogward_build", "The agent's version, name and detector.", registry=self.registry
        )
        self.describe(node, detector)

        self.received = self._counter(
            "messages_received", "MQTT messages that arrived, usable or not.", kind=INPUT_KINDS
        )
        self.refused = self._counter(
            "messages_refused",
            "MQTT messages that arrived and were skipped.",
            kind=INPUT_KINDS,
            reason=("invalid", "duplicate", "retained"),
        )
        self.lost = self._counter(
            "messages_lost",
            "MQTT messages that never arrived, or found a queue full.",
            kind=(),
            reason=(),
        )
        for kind, reason in (
            *product(NUMBERED_KINDS, ("gap", "joined_late")),
            *product(INPUT_KINDS, ["overflow"]),
            *product(OUTPUT_KINDS, ["outbox_full"]),
        ):
            self.lost.labels(kind, reason)
        self.broker_connected = self._gauge("broker_connected", "1 while subscribed at the broker.")
        self.broker_reconnects = self._counter(
            "broker_reconnects", "Connections to the broker after the first."
        )
        self.outbox = self._gauge("outbox_messages", "Messages that the broker has yet to take.")

        self.source_records = self._counter(
            "source_records", "Records by source, and what became of them.", source=(), outcome=()
        )
        self.source_age = self._gauge(
            "source_last_record_age_seconds", "0 until the source's first record.", source=()
        )

        self.queue_flows = self._gauge("queue_flows", "Reports that wait for a verdict.")
        self.queue_bytes = self._gauge("queue_bytes", "Memory taken by waiting flows and labels.")
        self.reports_shed = self._counter("reports_shed", "Reports that found the queue full.")
        self.reports = self._counter("reports_judged", "Reports judged; a flow may have several.")
        self.unjudged = self._counter(
            "reports_unjudged", "Reports that were allowed because a deep model failed on them."
        )
        self.flows = self._counter("flows_judged", "Distinct flows judged.")
        self.verdicts = self._counter("verdicts", "Verdicts, one for each report.", action=ACTIONS)
        self.latency = Histogram(
            "fogward_verdict_latency_seconds",
            "From a batch's arrival until its verdicts are handed to the outbox.",
            buckets=LATENCY_BUCKETS,
            registry=self.registry,
        )

        self.labels = self._counter(
            "labels",
            "Labels by who gave them, and what became of them. The replaced are also learned.",
            teacher=[teacher.name.lower() for teacher in Teacher],
            outcome=("learned", "replaced", "repeated", "hampered", "unmatched"),
        )
        self.drift_alarms = self._counter(
            "drift_alarms", "Times that the traffic changed its ways."
        )
        self.drift_notices = self._counter(
            "drift_notices", "Times that many devices changed together, as in a roll-out."
        )

        self.alerts = self._counter("alerts", "Devices reported on evidence too weak to sanction.")
        self.sanctions = self._counter("sanctions", "Sanctions imposed.", action=SANCTIONS)
        self.sanctions_active = self._gauge(
            "sanctions_active", "Hosts under a sanction now.", action=SANCTIONS
        )
        self.cap_used = self._gauge("cap_used", "Hosts that count towards a cap.", cap=CAPS)
        self.cap_limit = self._gauge("cap_limit", "Hosts that a cap has room for.", cap=CAPS)

        self.enforcing = self._gauge("enforcing", "1 in enforce mode, 0 in observe mode.")
        self.firewall_in_step = self._gauge(
            "firewall_in_step", "1 if the kernel's rules were as intended at the last look."
        )
        self.firewall_repairs = self._counter(
            "firewall_repairs", "Times that the table was found changed or gone, and put back."
        )
        self.firewall_errors = self._counter("firewall_errors", "Calls of nft that failed.")
        self.packets_dropped = self._counter(
            "packets_dropped", "Packets that sanctions stopped.", action=SANCTIONS
        )

        self.exchanges = self._counter(
            "gossip_exchanges", "Exchanges that this node began.", outcome=("ok", "failed")
        )
        self.callers_refused = self._counter(
            "gossip_callers_refused",
            "Calls from holders of a fleet key that were turned away.",
            reason=("role", "revoked", "basis", "size"),
        )
        self.summaries = self._counter(
            "summaries",
            "Summaries that this node released, or received from peers.",
            outcome=("released", "merged", "stale", "refused"),
        )
        self.origins = self._gauge(
            "origins_held", "Nodes whose summary is held, this one included."
        )
        self.distrusted = self._gauge("origins_distrusted", "Origins that failed this node's test.")
        self.lowest_trust = self._gauge(
            "lowest_trust_ratio", "The trust in the least trusted origin; 1 if none was tested."
        )
        self.members = self._gauge(
            "members", "Other nodes that this one knows of.", state=("alive", "suspect", "dead")
        )
        self.gossip_bytes = self._counter("gossip_sent_bytes", "Messages to peers, without TLS.")
        self.jobs = Summary(
            "fogward_job_seconds", "Training, and tests of peers.", registry=self.registry
        )
        self.rounds = self._counter(
            "aggregator_rounds",
            "This node's part in the aggregator's rounds.",
            outcome=("contributed", "received", "failed"),
        )
        self.privacy_left = self._gauge("privacy_epsilon_left", "The unspent privacy budget.")
        self.key_expiry = self._gauge(
            "certificate_expiry_timestamp_seconds", "When this node's key expires; 0 without one."
        )
        self.keys_revoked = self._gauge("keys_revoked", "Keys on the fleet's revocation list.")

        self.store_errors = self._counter("store_errors", "Saves that failed.")
        self.problems = Problems()
        self._gauge(
            "problems", "Parts that do not work; `fogward status` lists them."
        ).set_function(lambda: len(self.problems.listed()))

    def describe(self, node: str, detector: str) -> None:
        self._build.info({"version": version("fogward"), "name": node, "detector": detector})

    def _counter(self, name: str, meaning: str, **labels: Iterable[str]) -> Counter:
        counter = Counter(f"fogward_{name}_total", meaning, labels, registry=self.registry)
        _start_at_zero(counter, labels)
        return counter

    def _gauge(self, name: str, meaning: str, **labels: Iterable[str]) -> Gauge:
        gauge = Gauge(f"fogward_{name}", meaning, labels, registry=self.registry)
        _start_at_zero(gauge, labels)
        return gauge


def _start_at_zero(metric: Counter | Gauge, labels: dict[str, Iterable[str]]) -> None:
    if labels:
        for values in product(*labels.values()):
            metric.labels(*values)
