"""The dashboard of one node, in the order in which a flow passes through it."""

from deploy.grafana.findings import findings
from deploy.grafana.panels import KEY_LIFE, PLAIN, SHARE, ZERO_IS_GOOD, Panels, graph, number, rate

ONE_IS_GOOD = {0.0: "red", 1: "green"}
AGENT = '{job="fogward-agent", node="$node"}'


def _at_a_glance() -> Panels:
    return [
        number(
            "Answering",
            "Is the agent alive? Whether it answered Prometheus's last scrape.",
            "bool_yes_no",
            f"up{AGENT}",
            ONE_IS_GOOD,
        ),
        number(
            "Enforcing",
            "Are its sanctions real? In observe mode it only reports them.",
            "bool_yes_no",
            'fogward_enforcing{node="$node"}',
            PLAIN,
        ),
        number(
            "Firewall in step",
            "Does the kernel have the intended rules? If not, `fogward status` shows the error.",
            "bool_yes_no",
            'fogward_firewall_in_step{node="$node"}',
            ONE_IS_GOOD,
        ),
        number(
            "Alerts firing",
            "Does it need attention? Prometheus's page of alerts says what to do about each.",
            "none",
            'count(ALERTS{alertname=~"Fogward.+", alertstate="firing", node="$node"}) or vector(0)',
            ZERO_IS_GOOD,
        ),
        number(
            "Running for",
            "Did it restart? The time since the agent started.",
            "s",
            f"time() - process_start_time_seconds{AGENT}",
            PLAIN,
        ),
        number(
            "Key expires in",
            "Is a renewal due? The time left to its key. A node that runs alone has none.",
            "s",
            '(fogward_certificate_expiry_timestamp_seconds{node="$node"} > 0) - time()',
            KEY_LIFE,
        ),
    ]


def _input() -> Panels:
    latency = rate('verdict_latency_seconds_bucket{node="$node"}', "le")
    return [
        graph(
            "Records by source",
            "Does each source deliver? Records a second: read, skipped as unusable, or lost.",
            "cps",
            {
                "{{source}} {{outcome}}": rate(
                    'source_records_total{node="$node"}', "source, outcome"
                )
            },
        ),
        graph(
            "Backlog",
            "Where do things pile up? Reports that wait for a verdict, and messages that wait for "
            "the broker.",
            "short",
            {
                "reports": 'fogward_queue_flows{node="$node"}',
                "messages": 'fogward_outbox_messages{node="$node"}',
            },
        ),
        graph(
            "Verdict latency",
            "Does it keep up? From a batch's arrival to its verdicts.",
            "s",
            {
                "median": f"histogram_quantile(0.5, {latency})",
                "99th percentile": f"histogram_quantile(0.99, {latency})",
            },
        ),
    ]


def _response() -> Panels:
    return [
        graph(
            "Verdicts",
            "How much of its traffic looks hostile? Verdicts a second, one for each report.",
            "cps",
            {"{{action}}": rate('verdicts_total{node="$node"}', "action")},
        ),
        graph(
            "Sanctions",
            "Is the site under attack? Hosts under each kind. `fogward sanctions` names them.",
            "none",
            {"{{action}}": 'fogward_sanctions_active{node="$node"}'},
        ),
        graph(
            "Packets dropped",
            "Do the sanctions bite? Packets that the kernel stopped. None in observe mode.",
            "pps",
            {"{{action}}": rate('packets_dropped_total{node="$node"}', "action")},
        ),
        graph(
            "Caps",
            "Is there room for more sanctions? At the cap, a further device is rate-limited "
            "instead of blocked, and a host with no record goes free.",
            SHARE,
            {"{{cap}}": 'fogward_cap_used{node="$node"} / (fogward_cap_limit{node="$node"} > 0)'},
        ),
        graph(
            "Faults",
            "Is something working against it? Each kind of fault in the last hour.",
            "none",
            {
                legend: f'increase(fogward_{counter}_total{{node="$node"}}[1h])'
                for legend, counter in {
                    "firewall put back": "firewall_repairs",
                    "nft failed": "firewall_errors",
                    "broker reconnects": "broker_reconnects",
                    "failed saves": "store_errors",
                }.items()
            },
        ),
        graph(
            "Peers",
            "Is it cut off from the fleet? The other nodes, as this one sees them.",
            "none",
            {"{{state}}": 'fogward_members{node="$node"}'},
        ),
    ]


def _resources() -> Panels:
    return [
        graph(
            "Memory",
            "Does it level off? Resident memory, and the part that waiting input takes.",
            "bytes",
            {
                "resident": f"process_resident_memory_bytes{AGENT}",
                "queue": 'fogward_queue_bytes{node="$node"}',
            },
        ),
        graph(
            "Processor",
            "How much headroom is left? The share of one core that the agent uses.",
            SHARE,
            {"used": f"rate(process_cpu_seconds_total{AGENT}[$__rate_interval])"},
        ),
        graph(
            "Open files",
            "Do connections leak? Open files and sockets, which should stay level.",
            "none",
            {"open": f"process_open_fds{AGENT}"},
        ),
    ]


def rows() -> dict[str, Panels]:
    return {
        "At a glance": _at_a_glance(),
        "Input": _input(),
        "Findings": findings('node="$node"'),
        "Response and faults": _response(),
        "Resources": _resources(),
    }
