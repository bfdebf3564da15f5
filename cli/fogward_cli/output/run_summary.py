"""Prints the scores of a run of `fogward demo` or `fogward generator`."""

import json
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fogward_core.base.text import escape_unprintable

_QUIET = "{quiet_hosts_alerted} of {quiet_hosts} alerted, {quiet_hosts_sanctioned} sanctioned"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary))
        return
    rows = {
        "Flows judged": "{flows_judged:,} of {flows_sent:,}".format(**summary),
        "Flows labelled": f"{summary['labels_sent']:,}",
    }
    if summary["flows_lost"]:
        rows["Flows lost"] = f"{summary['flows_lost']:,}"
    if summary["flows_withheld"]:
        rows["Flows withheld from offline nodes"] = f"{summary['flows_withheld']:,}"
    if summary.get("aggregator_updates"):
        rows["Updates sent to the aggregator"] = f"{summary['aggregator_updates']:,}"
    elif "gossip_exchanges" in summary:
        rows["Gossip exchanges"] = f"{summary['gossip_exchanges']:,}"
    if summary["auroc"] is not None:
        rows["AUROC, AUPR"] = "{auroc:.3f}, {aupr:.3f}".format(**summary)
    if summary["attackers"] or summary["clean_hosts"]:
        rows |= {
            "Attack flows flagged": percent(summary["recall"]),
            "  of kinds labelled only at another node": percent(summary["unseen_recall"]),
            "Benign flows flagged": percent(summary["false_positive_rate"]),
            "Attackers sanctioned": "{attackers_sanctioned} of {attackers}".format(**summary),
            "Clean hosts sanctioned": "{clean_hosts_sanctioned} of {clean_hosts}".format(**summary),
            "Clean hosts with an alert": str(summary["clean_hosts_alerted"]),
            "Quiet infections": _QUIET.format(**summary),
        }
    else:
        rows["Hosts sanctioned"] = ", ".join(summary["unlabelled_hosts_sanctioned"]) or "none"
    table = Table(box=None, show_header=False)
    for name, value in rows.items():
        table.add_row(name, Text(escape_unprintable(value), style="bold"))
    Console().print("", table)
