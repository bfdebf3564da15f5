"""Scores locks on real captures: each settled device is locked after 60 hours.

.venv/bin/python -m benchmarks.locks TABLE [FOLDER]

TABLE is the one that `benchmarks.field` takes. Its clean captures of a week or more and its grafts
are replayed, from FOLDER or else from beside it. A question is an alert of the kind `refused`.
Nobody answers it, except for the one figure that says so.
"""

import csv
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.field import DAY, held_out
from fogward_agent.replay.locking import ReplayLocking
from fogward_agent.replay.node import ReplayNode, read_files
from fogward_cli.learning.detector_choice import chosen_detector
from fogward_core.base.addresses import format_address, pack_address
from fogward_core.base.host_text import looks_like_address
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.locks.openings import are_leftovers

LOCK_AFTER, WEEK = 60 * 3600, 7 * DAY


def replay(row, batches, *, answers=False):
    """For each of the row's hosts, its lock's figures, or why it has none.

    With `answers`, an operator allows each destination as soon as it is refused.
    """
    node = ReplayNode(chosen_detector(None, None, "starter"), Site(row["local"].split(",")))
    node.locking = ReplayLocking(node, LOCK_AFTER)
    hosts, questions, calls, last = row["hosts"].split(), Counter(), Counter(), 0.0
    controllers = set(map(pack_address, filter(looks_like_address, row["peers"].split())))
    refused, asked = Counter(), []
    note = node.locks.on_refusal

    def count(key, refusal):
        note(key, refusal)
        refused[refusal.address] += refusal.times
        if answers and not refusal.lookup:
            asked.append((key if isinstance(key, str) else format_address(key), refusal.permit))

    node.locks.on_refusal = count
    for step in node.play(batches):
        while asked:
            with suppress(InputError):  # a profile takes only so many additions
                node.locks.add(*asked.pop())
        last = step.at.max(initial=last)
        alerts = (each.finding for each in step.decisions if each.response == "alert")
        questions.update(each.host for each in alerts if each.kind == "refused")
        own = step.new & step.local & (step.flows.src_packets != 0) & ~are_leftovers(step.flows)
        calls.update(each for each in step.flows.dst[own].tolist() if each in controllers)
    found = {each["host"]: each for each in node.locking.results() + node.locking.not_locked()}
    results = [found.get(host, {"host": host, "reason": "it was not seen"}) for host in hosts]
    for each in results:
        if lock := node.locks.lock_of(each["host"]):
            each |= {"weeks": (last - lock.at) / WEEK, "questions": questions[each["host"]]}
            each["calls"] = calls.total()
            each["reached"] = sum(max(calls[one] - refused[one], 0) for one in controllers)
    return results


def replay_file(capture):
    path, row = capture
    batches = list(read_files([path], lambda _: None))
    results = answered = replay(row, batches)
    if row["truth"] == "clean" and any(each.get("refused") for each in results):
        answered = replay(row, batches, answers=True)
    return [a | {"if_allowed": b.get("refused")} for a, b in zip(results, answered, strict=True)]


def score(rows):
    """The figures of some rows, each of which has its `results`."""
    clean, grafts = (
        [each for row in rows if row["truth"] == truth for each in row["results"]]
        for truth in ("clean", "graft")
    )
    locked, held = ([each for each in group if "passed" in each] for group in (clean, grafts))
    passed, refused, questions, weeks = (
        sum(each[key] for each in locked) for key in ("passed", "refused", "questions", "weeks")
    )
    return {
        "Clean devices locked": f"{len(locked)} of {len(clean)}",
        "Their connections": f"{passed + refused:,}",
        "Passed": f"{passed / max(passed + refused, 1):.3%}",
        "Passed, if each refusal is then allowed": (
            f"{1 - sum(each['if_allowed'] for each in locked) / max(passed + refused, 1):.3%}"
        ),
        "Questions": questions,
        "The same, for each device and week": f"{questions / weeks:.2f}" if weeks else "",
        "Later infections on a locked device": f"{len(held)} of {len(grafts)}",
        "Their calls to controllers": f"{sum(each['calls'] for each in held):,}",
        "Of those, passed": sum(each["reached"] for each in held),
    }


def is_wanted(row):
    if row["truth"] != "clean":
        return row["truth"] == "graft"
    return float(row["device_days"]) / len(row["hosts"].split()) >= 6.9


def main(table, folder=None):
    with table.open() as lines:
        rows = list(csv.DictReader(lines, delimiter="\t"))
    aside, rows = held_out(rows), list(filter(is_wanted, rows))
    with ProcessPoolExecutor(2) as pool:
        captures = [((folder or table.parent) / row["file"], row) for row in rows]
        for row, results in zip(rows, list(pool.map(replay_file, captures)), strict=True):
            row["results"] = results
    for row in rows:
        for each in row["results"]:
            outcome = each.get("reason") or (
                f"{each['passed']:,} passed, {each['refused']:,} refused, "
                f"{each['questions']} questions {' '.join(each['peers'][:4])}"
            )
            print(f"{row['file']} {each['host']}: {outcome}")
    columns = {
        "Seen in development": score([row for row in rows if row["file"] not in aside]),
        "Set aside": score([row for row in rows if row["file"] in aside]),
        "All": score(rows),
    }
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for measure in columns["All"]:
        print(f"| {measure} | {' | '.join(str(each[measure]) for each in columns.values())} |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
