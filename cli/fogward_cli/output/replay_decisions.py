"""Prints a replay's decisions as a table or as JSON, without holding them all in memory."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from fogward_agent.replay.decisions import DecisionLog
from fogward_cli.output.findings import FEW, effect_and_reason, first_few, print_excuses
from fogward_cli.output.text import print_table, say
from fogward_core.base.text import duration, short_name

ROWS_PER_TABLE = 10_000
MAX_HOSTS_COUNTED = 100_000
MAX_NOTE_ROWS = 20

_LISTS = {"sanctions": "sanction", "alerts": "alert", "notes": "note", "drifts": "drift"}

Record = dict[str, Any]


def print_decisions_as_json(
    decisions: DecisionLog, flows: int, skipped: int, lists: dict[str, list[Record]]
) -> None:
    write = sys.stdout.write
    write(f'{{"flows": {flows}, "skipped": {skipped}')
    for key, event in _LISTS.items():
        write(f', "{key}": [')
        for number, record in enumerate(_only(decisions, event)):
            write(", " * bool(number) + json.dumps(record))
        write("]")
    write("".join(f', "{key}": {json.dumps(each)}' for key, each in lists.items()) + "}\n")


def print_decisions(decisions: DecisionLog, flows: int) -> None:
    records = _only(decisions, "sanction", "alert", "drift")
    events, hosts = Counter[str](), set[str]()
    while some := list(islice(records, ROWS_PER_TABLE)):
        heads = "When (UTC)", "Host", "Name", "Action", "Kind", "Why"
        print_table(heads, [_row(each) for each in some], has_names=True)
        print()
        events.update(each["event"] for each in some)
        if len(hosts) <= MAX_HOSTS_COUNTED:
            hosts.update(each["host"] for each in some if each["event"] == "sanction")
    notes = _print_notes(_only(decisions, "note"))
    count = f"over {MAX_HOSTS_COUNTED:,}" if len(hosts) > MAX_HOSTS_COUNTED else f"{len(hosts):,}"
    say(
        f"Flows read: {flows:,}. Hosts that would have been sanctioned: {count}. "
        f"Alerts: {events['alert']:,}. Notes: {notes:,}. Drift notices: {events['drift']:,}."
    )
    heading = "If that is normal for a host, tell the agent on its gateway:"
    print_excuses(_only(decisions, "sanction", "alert"), heading=heading)


def _only(decisions: DecisionLog, *events: str) -> Iterator[Record]:
    return (each for each in decisions if each["event"] in events)


def _row(record: Record) -> tuple[str, ...]:
    action, why = record["event"], record["reason"]
    if action == "sanction":
        action = f"{record['action'].replace('_', ' ')}, {duration(record['seconds'])}"
        why = effect_and_reason(record)
    host = record["host"] or "many", short_name(record["name"])
    when = f"{datetime.fromtimestamp(record['at'], UTC):%Y-%m-%d %H:%M:%S}"
    return when, *host, action, record["kind"] or "", why


def _print_notes(notes: Iterable[Record]) -> int:
    """Prints one row for each host and kind, and returns the number of notes."""
    counts, total = Counter[tuple[str, ...]](), 0
    peers: dict[tuple[str, ...], list[str]] = {}
    for note in notes:
        total, key = total + 1, (note["host"], short_name(note["name"]), note["kind"])
        if key in counts or len(counts) < MAX_NOTE_ROWS:
            counts[key] += 1
            known = dict.fromkeys([*peers.get(key, ()), *note["peers"]])
            peers[key] = list(known)[: FEW + 1]
    if total:
        say("These notes are odd, but clean hosts earn them too. --json gives their reasons.")
        rows: list[list[str | int]] = [
            [*key, count, first_few(peers[key])] for key, count in counts.items()
        ]
        print_table(("Host", "Name", "Kind", "Notes", "About"), rows, has_names=True)
        if left_out := total - counts.total():
            say(f"Notes that are not shown: {left_out:,}.")
        print()
    return total
