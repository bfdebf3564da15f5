"""The fleet dashboard: is every site protected, and which one needs a look?"""

from deploy.grafana.findings import findings
from deploy.grafana.panels import KEY_LIFE, PLAIN, SHARE, ZERO_IS_GOOD, Panels, graph, number, rate


def _at_a_glance() -> Panels:
    return [
        number(
            "Agents out of service",
            "Is every gateway at work? Agents that do not answer, or have lost their broker.",
            "none",
            'count(up{job="fogward-agent"} == 0 or fogward_broker_connected == 0 '
            'and on (node) fogward_source_records_total{source="mqtt"}) or vector(0)',
            ZERO_IS_GOOD,
        ),
        number(
            "Flows judged",
            "Is traffic arriving? Distinct flows a second, over the whole fleet.",
            "cps",
            rate("flows_judged_total"),
            {0: "red", 0.001: "green"},
        ),
        number(
            "Hosts under sanction",
            "Is anything being held back now? Hosts that are rate-limited or blocked.",
            "none",
            "sum(fogward_sanctions_active)",
            PLAIN,
        ),
        number(
            "Agents enforcing",
            "Where are sanctions real? Agents in enforce mode. The rest only report.",
            "none",
            "sum(fogward_enforcing)",
            PLAIN,
        ),
        number(
            "Alerts firing",
            "Does anything need attention? Prometheus's page of alerts says what to do about each.",
            "none",
            'count(ALERTS{alertname=~"Fogward.+", alertstate="firing"}) or vector(0)',
            ZERO_IS_GOOD,
        ),
        number(
            "First key expires in",
            "Is a renewal due? The time left to the first key of a node or aggregator to expire.",
            "s",
            "min(fogward_certificate_expiry_timestamp_seconds > 0) - time()",
            KEY_LIFE,
        ),
    ]


def _response() -> Panels:
    return [
        graph(
            "Verdicts",
            "How much of the traffic looks hostile? Verdicts a second, one for each report.",
            "cps",
            {"{{action}}": rate("verdicts_total", "action")},
        ),
        graph(
            "Sanctions and alerts",
            "Do sanctions climb and then expire? Hosts under each kind, beside the last hour's "
            "alerts, which sanction nobody, and its notices that many devices changed together.",
            "none",
            {
                "{{action}}": "sum by (action) (fogward_sanctions_active)",
                "alerts in the last hour": "sum(increase(fogward_alerts_total[1h]))",
                "drift notices in the last hour": "sum(increase(fogward_drift_notices_total[1h]))",
            },
        ),
        graph(
            "Sanctions by node",
            "Which site is under attack? Hosts under a sanction at each node.",
            "none",
            {"{{node}}": "sum by (node) (fogward_sanctions_active)"},
        ),
    ]


def _health() -> Panels:
    latency = rate("verdict_latency_seconds_bucket", "node, le")
    return [
        graph(
            "Flows by node",
            "Has a node gone quiet? Distinct flows judged a second.",
            "cps",
            {"{{node}}": rate("flows_judged_total", "node")},
        ),
        graph(
            "Verdict latency",
            "Does each node keep up? The 99th percentile, from a batch's arrival to its verdicts.",
            "s",
            {"{{node}}": f"histogram_quantile(0.99, {latency})"},
        ),
        graph(
            "Losses and faults",
            "Is anything being dropped? All are zero in a healthy fleet. A node that restarts "
            "counts the batches before its start as joined_late.",
            "cps",
            {
                "records lost: {{source}}": rate('source_records_total{outcome="lost"}', "source"),
                "messages lost: {{reason}}": rate("messages_lost_total", "reason"),
                "messages refused: {{reason}}": rate("messages_refused_total", "reason"),
                "broker reconnects": rate("broker_reconnects_total"),
                "failed saves": rate("store_errors_total"),
            },
        ),
        graph(
            "Queue",
            "Is a backlog growing? Reports that wait for a verdict.",
            "short",
            {"{{node}}": "fogward_queue_flows"},
        ),
        graph(
            "Memory",
            "Would it fit on a gateway, and does it level off? Each agent's resident memory.",
            "bytes",
            {"{{node}}": 'process_resident_memory_bytes{job="fogward-agent"}'},
        ),
        graph(
            "Processor",
            "How much headroom is left? The share of one core that each agent uses.",
            SHARE,
            {"{{node}}": 'rate(process_cpu_seconds_total{job="fogward-agent"}[$__rate_interval])'},
        ),
    ]


def rows() -> dict[str, Panels]:
    return {
        "At a glance": _at_a_glance(),
        "Response": _response(),
        "Findings": findings(),
        "Health": _health(),
    }
