"""Prints a replay's decisions as a table or as JSON, without holding them all in memory."""

import json
import sys
from collections import Counter
from itertools import islice
from typing import Any

from fogward_agent.replay.decisions import DecisionLog
from fogward_cli.output.text import print_table, say, span
from fogward_lab.report.replay.wording import utc_time

ROWS_PER_TABLE = 10_000
MAX_HOSTS_COUNTED = 100_000

_LISTS = {"sanctions": "sanction", "alerts": "alert", "notes": "note", "drifts": "drift"}


def print_decisions_as_json(decisions: DecisionLog, flows: int, skipped: int) -> None:
    write = sys.stdout.write
    write(f'{{"flows": {flows}, "skipped": {skipped}')
    for key, event in _LISTS.items():
        write(f', "{key}": [')
        for number, record in enumerate(each for each in decisions if each["event"] == event):
            write(", " * bool(number) + json.dumps(record))
        write("]")
    write("}\n")


def print_decisions(decisions: DecisionLog, flows: int) -> None:
    records, events, hosts = iter(decisions), Counter[str](), set[str]()
    while some := list(islice(records, ROWS_PER_TABLE)):
        print_table(("When (UTC)", "Host", "Action", "Why"), [_row(each) for each in some])
        print()
        events.update(each["event"] for each in some)
        if len(hosts) <= MAX_HOSTS_COUNTED:
            hosts.update(each["host"] for each in some if each["event"] == "sanction")
    count = f"over {MAX_HOSTS_COUNTED:,}" if len(hosts) > MAX_HOSTS_COUNTED else f"{len(hosts):,}"
    say(
        f"Flows read: {flows:,}. Hosts that would have been sanctioned: {count}. "
        f"Alerts: {events['alert']:,}. Drift notices: {events['drift']:,}."
    )


def _row(record: dict[str, Any]) -> tuple[str, str, str, str]:
    action = record["event"]
    if action == "sanction":
        action = f"{record['action'].replace('_', ' ')}, {span(record['seconds'])}"
    return utc_time(record["at"]), record["host"] or "many", action, record["reason"]
