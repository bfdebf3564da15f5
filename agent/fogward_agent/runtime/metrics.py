"""Every Prometheus metric of the agent. The help texts become docs/reference/metrics.md."""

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
from fogward_core.base.kinds import Kind, Level
from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import Action

ACTIONS = tuple(action.name.lower() for action in Action)
SANCTIONS = ACTIONS[1:]
NUMBERED_KINDS = ("flows", "feedback", "names")
INPUT_KINDS = (*NUMBERED_KINDS, "flows_json", "feedback_json", "names_json")
OUTPUT_KINDS = ("verdicts", "verdicts_json", "sanctions")
CAPS = ("blocked_devices", "local_records", "outside_records")
LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

disable_created_metrics()  # type: ignore[no-untyped-call]


class AgentMetrics:
    """One agent's metrics, in a registry of their own, and its list of `problems`.

    No label holds an address, and every series starts at zero.
    """

    def __init__(self, node: str, detector: str) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._build = Info(
            "fogward_build",
            "Always 1. The labels give the agent's `version`, the node's `name` and the "
            "`detector` that gives the verdicts.",
            registry=self.registry,
        )
        self.describe(node, detector)

        self.received = self._counter(
            "messages_received",
            "MQTT messages that arrived, usable or not. `kind` is the topic: `flows`, "
            "`feedback` or `names`, or one of these with `_json`.",
            kind=INPUT_KINDS,
        )
        self.refused = self._counter(
            "messages_refused",
            "MQTT messages that arrived and were skipped, by their topic's `kind`. `reason` is "
            "`invalid` (malformed or too large), `duplicate` (the batch came before) or "
            "`retained` (the broker would resend it at every connection).",
            kind=INPUT_KINDS,
            reason=("invalid", "duplicate", "retained"),
        )
        self.lost = self._counter(
            "messages_lost",
            "MQTT messages that were lost, by their topic's `kind`. `reason` is `gap` (never "
            "arrived), `overflow` (the input queue was full), `outbox_full` (no room to send "
            "`verdicts`, `verdicts_json` or `sanctions`) or `joined_late` (sent before the first "
            "batch that this run saw, so an earlier run may have judged them).",
            kind=(),
            reason=(),
        )
        for kind, reason in (
            *product(NUMBERED_KINDS, ("gap", "joined_late")),
            *product(INPUT_KINDS, ["overflow"]),
            *product(OUTPUT_KINDS, ["outbox_full"]),
        ):
            self.lost.labels(kind, reason)
        self.broker_connected = self._gauge(
            "broker_connected",
            "1 while the agent is subscribed at the MQTT broker, and otherwise 0.",
        )
        self.broker_reconnects = self._counter(
            "broker_reconnects", "Connections to the broker after the first one."
        )
        self.outbox = self._gauge(
            "outbox_messages", "Outgoing messages that the broker has yet to acknowledge."
        )

        self.source_records = self._counter(
            "source_records",
            "Records from each `source` of flows, names or labels. `outcome` is `read`, "
            "`skipped` (unusable) or `lost` (on the way, or for lack of room).",
            source=(),
            outcome=(),
        )
        self.source_age = self._gauge(
            "source_last_record_age_seconds",
            "Seconds since the last record from each `source`. It is 0 until the first.",
            source=(),
        )

        self.queue_flows = self._gauge(
            "queue_flows", "Flow reports that are waiting for a verdict."
        )
        self.queue_bytes = self._gauge("queue_bytes", "Memory taken by waiting flows and labels.")
        self.reports_shed = self._counter(
            "reports_shed", "Flow reports that were dropped because the queue was full."
        )
        self.reports = self._counter(
            "reports_judged", "Flow reports that were judged. One flow may have several reports."
        )
        self.unjudged = self._counter(
            "reports_unjudged",
            "Flow reports that were allowed because a deep model failed on them.",
        )
        self.flows = self._counter("flows_judged", "Distinct flows that were judged.")
        self.verdicts = self._counter(
            "verdicts",
            "Verdicts, one for each flow report. `action` is `allow`, `rate_limit` or `block`.",
            action=ACTIONS,
        )
        self.latency = Histogram(
            "fogward_verdict_latency_seconds",
            "A histogram of the time from a batch's arrival until its verdicts enter the outbox.",
            buckets=LATENCY_BUCKETS,
            registry=self.registry,
        )

        self.labels = self._counter(
            "labels",
            "Labels by their `teacher`: `operator`, `feedback` (over MQTT), `decoy`, `suricata` "
            "or `quiet` (a quiet period). `outcome` is `learned`, `replaced` (learned in place of "
            "an earlier label, and also counted as learned), `repeated` (the flow keeps the label "
            "that it had), `hampered` (the flow was seen only under an enforced sanction) or "
            "`unmatched` (the flow is unknown or forgotten).",
            teacher=[teacher.name.lower() for teacher in Teacher],
            outcome=("learned", "replaced", "repeated", "hampered", "unmatched"),
        )
        self.drift_alarms = self._counter(
            "drift_alarms", "Times that the detector found that its traffic had changed."
        )
        self.new_devices = self._counter(
            "new_devices", "Devices that were reported as new to a settled site."
        )
        self.drift_notices = self._counter(
            "drift_notices",
            "Times that many devices changed their behaviour together, as in a firmware roll-out.",
        )

        self.findings = self._counter(
            "findings",
            "Findings by their `kind`, such as `scan` or `beacon`. `level` is `note`, `alert` or "
            "`sanction`. An operator's block is no finding.",
            kind=Kind,
            level=[level.name.lower() for level in Level],
        )
        self.alerts = self._counter("alerts", "Alerts of every kind. An alert drops no packet.")
        self.sanctions = self._counter(
            "sanctions", "Sanctions imposed. `action` is `rate_limit` or `block`.", action=SANCTIONS
        )
        self.sanctions_active = self._gauge(
            "sanctions_active",
            "Hosts that are under a sanction now. `action` is `rate_limit` or `block`.",
            action=SANCTIONS,
        )
        self.devices_sanctioned = self._gauge(
            "devices_sanctioned",
            "Local devices that are under a sanction now. An operator's blocks are not counted.",
        )
        self.devices_locked = self._gauge(
            "devices_locked", "Local devices that are locked to their profiles now."
        )
        self.lock_refusals = self._counter(
            "connections_refused",
            "Connections of locked devices that lay outside their locks. In `observe` mode they "
            "are counted, and not dropped.",
        )
        self.cap_used = self._gauge(
            "cap_used",
            "Hosts that count towards a limit. `cap` is `blocked_devices` (local devices that are "
            "blocked now), `local_records` (local devices with a sanction now or in the last day) "
            "or `outside_records` (the same for outside hosts).",
            cap=CAPS,
        )
        self.cap_limit = self._gauge(
            "cap_limit",
            "Hosts for which a limit has room. `cap` is as in `fogward_cap_used`.",
            cap=CAPS,
        )

        self.enforcing = self._gauge("enforcing", "1 in `enforce` mode, and 0 in `observe` mode.")
        self.firewall_in_step = self._gauge(
            "firewall_in_step",
            "1 if the kernel's rules were as intended at the last check, and otherwise 0.",
        )
        self.firewall_repairs = self._counter(
            "firewall_repairs",
            "Times that the nftables table was found changed or gone, and was put back.",
        )
        self.firewall_errors = self._counter("firewall_errors", "Calls of `nft` that failed.")
        self.packets_dropped = self._counter(
            "packets_dropped",
            "Packets that the firewall stopped. `action` is `rate_limit`, `block` or `lock`.",
            action=(*SANCTIONS, "lock"),
        )
        self.answers_held = self._counter(
            "dns_answers_held",
            "DNS answers that were held for the firewall. `outcome` is `at_once`, `waited` if the "
            "firewall had to change first, or `late` if that took too long.",
            outcome=("at_once", "waited", "late"),
        )
        self.listed_packets_dropped = self._counter(
            "listed_packets_dropped",
            "Packets that were dropped for a blocklist, an indicator, or a blocked network or "
            "domain.",
        )

        self.exchanges = self._counter(
            "gossip_exchanges",
            "Exchanges with peers that this node began. `outcome` is `ok` or `failed`.",
            outcome=("ok", "failed"),
        )
        self.callers_refused = self._counter(
            "gossip_callers_refused",
            "Calls from holders of a fleet key that were turned away. `reason` is `role` (the "
            "key's role may not make that call), `revoked` (a key is revoked), `basis` (another "
            "detector, prior or protocol version) or `size` (the request is over a limit). "
            "Callers without a fleet key fail in TLS, and are not counted.",
            reason=("role", "revoked", "basis", "size"),
        )
        self.summaries = self._counter(
            "summaries",
            "Summaries of what a node has learned. `outcome` is `released` for this node's own; a "
            "peer's is `merged`, `stale` (no newer than the one held) or `refused` (invalid).",
            outcome=("released", "merged", "stale", "refused"),
        )
        self.origins = self._gauge(
            "origins_held",
            "Nodes whose summary this node holds, itself included. Operators' corrections are not "
            "counted.",
        )
        self.distrusted = self._gauge(
            "origins_distrusted",
            "Nodes whose summary this node has tested, and trusts by less than a half.",
        )
        self.lowest_trust = self._gauge(
            "lowest_trust_ratio",
            "The trust in the least trusted node's summary, from 0 to 1. It is 1 if none was "
            "tested.",
        )
        self.members = self._gauge(
            "members",
            "Other nodes that this one knows of. `state` is `alive`, `suspect` (not heard of for "
            "12 gossip intervals) or `dead` (for 24).",
            state=("alive", "suspect", "dead"),
        )
        self.gossip_bytes = self._counter(
            "gossip_sent_bytes",
            "Bytes of requests and replies sent to peers, not counting TLS and TCP.",
        )
        self.jobs = Summary(
            "fogward_job_seconds",
            "The time taken by training, and by tests of peers' summaries.",
            registry=self.registry,
        )
        self.rounds = self._counter(
            "aggregator_rounds",
            "This node's part in the aggregator's rounds. `outcome` is `contributed` (it sent an "
            "update), `received` (it got a model) or `failed` (a call failed).",
            outcome=("contributed", "received", "failed"),
        )
        self.privacy_left = self._gauge(
            "privacy_epsilon_left",
            "The privacy budget that is not yet spent. It is 0 without `privacy_epsilon`.",
        )
        self.key_expiry = self._gauge(
            "certificate_expiry_timestamp_seconds",
            "The Unix time at which this node's key expires. It is 0 without a key.",
        )
        self.keys_revoked = self._gauge("keys_revoked", "Keys on the fleet's revocation list.")

        self.notifications = self._counter(
            "notifications",
            "Attempts to send a notification. `endpoint` is the position of its URL in the setting "
            "`notify`, and `outcome` is `sent` or `failed`.",
            endpoint=(),
            outcome=(),
        )
        self.notifications_waiting = self._gauge(
            "notifications_waiting", "Events that each `endpoint` has yet to be told.", endpoint=()
        )

        self.blocklist_entries = self._gauge(
            "blocklist_entries",
            "Address ranges and domains in force. `list` is the position in the setting "
            "`blocklists`.",
            list=(),
        )
        self.blocklist_age = self._gauge(
            "blocklist_age_seconds",
            "The time since each `list` was last found current. It is +Inf without a good copy.",
            list=(),
        )
        self.blocklist_calls = self._gauge(
            "blocklist_calls", "Connections that each `list` has matched since the start.", list=()
        )

        self.store_errors = self._counter("store_errors", "Saves to the state folder that failed.")
        self.problems = Problems()
        self._gauge(
            "problems", "Parts of the agent that do not work. `fogward status` lists them."
        ).set_function(lambda: len(self.problems.listed()))

    def describe(self, node: str, detector: str) -> None:
        """Sets the labels of `fogward_build_info`."""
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
