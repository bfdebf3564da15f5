"""A replay's decisions as a table or as JSON, printed as they are read back."""

import json
import sys
from collections import Counter
from itertools import islice
from typing import Any

from fogward_agent.replay.decision_log import Journal
from fogward_cli.control.layout import say, span, table
from fogward_lab.report.replay.wording import utc_time

ROWS_A_TABLE = 10_000
MOST_HOSTS_COUNTED = 100_000

_LISTS = {"sanctions": "sanction", "alerts": "alert", "drifts": "drift"}


def print_json(journal: Journal, flows: int, skipped: int) -> None:
    write = sys.stdout.write
    write(f'{{"flows": {flows}, "skipped": {skipped}')
    for key, event in _LISTS.items():
        write(f', "{key}": [')
        for number, record in enumerate(each for each in journal if each["event"] == event):
            write(", " * bool(number) + json.dumps(record))
        write("]")
    write("}\n")


def print_table(journal: Journal, flows: int) -> None:
    records, events, hosts = iter(journal), Counter[str](), set[str]()
    while some := list(islice(records, ROWS_A_TABLE)):
        table(("When (UTC)", "Host", "Action", "Why"), [_row(each) for each in some])
        print()
        events.update(each["event"] for each in some)
        if len(hosts) <= MOST_HOSTS_COUNTED:
            hosts.update(each["host"] for each in some if each["event"] == "sanction")
    count = f"over {MOST_HOSTS_COUNTED:,}" if len(hosts) > MOST_HOSTS_COUNTED else f"{len(hosts):,}"
    say(
        f"Flows read: {flows:,}. Hosts that would have been sanctioned: {count}. "
        f"Alerts: {events['alert']:,}. Drift notices: {events['drift']:,}."
    )


def _row(record: dict[str, Any]) -> tuple[str, str, str, str]:
    action = record["event"]
    if action == "sanction":
        action = f"{record['action'].replace('_', ' ')}, {span(record['seconds'])}"
    return utc_time(record["at"]), record["host"] or "many", action, record["reason"]
