"""Scores `fogward replay` on real clean and infected hosts, beside a count of failed connections.

.venv/bin/python -m benchmarks.field TABLE

TABLE is a TSV file with a row for each capture and truth. docs/figures.md has its columns and the
method.
"""

import csv
import json
import math
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from hashlib import sha256
from pathlib import Path
from statistics import median

from fogward_agent.replay.node import read_files
from fogward_core.base.addresses import GROUP_RANGES, Networks, format_address
from fogward_core.base.flows import FlowBatch, Phase
from fogward_core.features.context import is_answered

TRUTHS = "clean", "loud", "quiet", "graft"
DAY = 86_400
# What the plain count takes for an alert and a sanction. It fades as the evidence of labels does.
FAILURES, FADING_SECONDS = {"alerts": 10, "sanctions": 30}, 600

_CALLS_HOME = {"beacon", "long-connection", "new-destination"}
RIGHT_KINDS = defaultdict(
    lambda: _CALLS_HOME, {"dns-tunnel": {"dns-tunnel"}, "dga": {"generated-names"}}
)


def held_out(rows):
    """Every third file of each truth, in the order of the SHA-256 of its name."""
    files = ({row["file"] for row in rows if row["truth"] == truth} for truth in TRUTHS)
    ordered = (sorted(each, key=lambda name: sha256(name.encode()).digest()) for each in files)
    return {name for each in ordered for name in each[1::3]}


def replay(path, local):
    command = [sys.executable, "-m", "fogward_cli", "replay", path, "--local", local, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def count_failures(path):
    """What a host's failed connections alone would raise: each level once a day at most."""
    result, counts, raised = {"sanctions": [], "alerts": [], "notes": []}, {}, {}
    groups = Networks(GROUP_RANGES)
    for flows in read_files([path], lambda _: None):
        if not isinstance(flows, FlowBatch):
            continue
        is_attempt = (flows.phase == Phase.END) & (flows.src_packets != 0)
        failed = flows[is_attempt & ~is_answered(flows) & ~groups.contains(flows.dst)]
        for src, dst, at in zip(
            failed.src.tolist(), failed.dst.tolist(), failed.observed.tolist(), strict=True
        ):
            count, before = counts.get(src, (0, at))
            counts[src] = count * math.exp(min(before - at, 0) / FADING_SECONDS) + 1, at
            for level, least in FAILURES.items():
                if counts[src][0] >= least and at > raised.get((src, level), -math.inf) + DAY:
                    raised[src, level] = at
                    host, peers = format_address(src), [format_address(dst)]
                    result[level].append({"host": host, "at": at, "kind": None, "peers": peers})
    return result


def judge(capture):
    return {"Fogward": replay(*capture), "Failed connections": count_failures(capture[0])}


def score(rows, results):
    """The table's figures, from each file's sanctions, alerts and notes."""
    total, delays = Counter(), []
    for row in rows:
        hosts, truth, result = row["hosts"].split(), row["truth"], results[row["file"]]
        sanctions, alerts, notes = (
            [each for each in result[key] if each["host"] in hosts]
            for key in ("sanctions", "alerts", "notes")
        )
        raised = sanctions + alerts
        total[truth] += len(hosts) if truth == "clean" else 1
        if truth == "clean":
            total.update(days=float(row["device_days"]), noted=len({e["host"] for e in notes}))
            total.update(false_sanctions=len(sanctions), false_alerts=len(alerts))
        elif truth == "loud":
            total.update(sanctioned=bool(sanctions))
        elif truth == "quiet":
            is_right = any(each["kind"] in RIGHT_KINDS[row["behaviour"]] for each in raised)
            total.update(raised=bool(raised), right=is_right, listed=bool(raised + notes))
        else:
            named = (each for each in raised if set(each["peers"]) & set(row["peers"].split()))
            after = (each["at"] - float(row["infected_at"]) for each in named)
            delays += sorted(delay for delay in after if 0 <= delay <= DAY)[:1]
    return {
        "Clean hosts, and their days": f"{total['clean']}, {total['days']:.0f}",
        "False sanctions": total["false_sanctions"],
        "False alerts": total["false_alerts"],
        "The same, for each device and day": f"{total['false_alerts'] / total['days']:.3f}",
        "Clean hosts with a note": total["noted"],
        "Loud infections sanctioned": f"{total['sanctioned']} of {total['loud']}",
        "Quiet infections alerted": f"{total['raised']} of {total['quiet']}",
        "The same, under the right kind": total["right"],
        "Quiet infections at least noted": total["listed"],
        "Later infections whose controller is named": f"{len(delays)} of {total['graft']}",
        "Median time to that": f"{median(delays) / 60:.0f} min" if delays else "",
    }


def main(table):
    with table.open() as lines:
        rows = list(csv.DictReader(lines, delimiter="\t"))
    captures = {row["file"]: (table.parent / row["file"], row["local"]) for row in rows}
    with ProcessPoolExecutor(2) as pool:
        judged = dict(zip(captures, pool.map(judge, captures.values()), strict=True))
    ours, plain = (
        {file: each[name] for file, each in judged.items()}
        for name in ("Fogward", "Failed connections")
    )
    aside = held_out(rows)
    columns = {
        "Seen in development": score([row for row in rows if row["file"] not in aside], ours),
        "Set aside": score([row for row in rows if row["file"] in aside], ours),
        "All": score(rows, ours),
        "Failed connections, all": score(rows, plain),
    }
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for measure in columns["All"]:
        print(f"| {measure} | {' | '.join(str(each[measure]) for each in columns.values())} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
