"""Judges what a soak found. docs/figures.md explains the accounts."""

import json
from collections import Counter
from statistics import median

from benchmarks.soak.ordeal import BROKER, FAULTS
from fogward_core.base.addresses import format_address
from fogward_generator.traffic.lan import Lan
from fogward_generator.traffic.site import DEVICE_COUNT, VISITORS, VULNERABLE
from tests.deploy.fleet import NODES

PARTS = 5
MOST_GROWTH = 0.02  # from the middle fifth of the run to the last; bounded stores fill up before


def report(found):
    """Prints the tables, and returns the targets that were missed."""
    kills = Counter(service for victims in FAULTS for service in victims)
    restarts = kills.pop(BROKER)
    print(
        f"\n{found.seconds / 60:.1f} min, {restarts} restarts of the broker, {kills.total()} kills"
    )
    misses = [*_memory(found, kills), *_accounts(found), *_sanctions(found)]
    _writes(found)
    return misses + [f"{name} crashed {n} times" for name, n in found.crashes.items() if n]


def batch_account(runs):
    """What became of one node's batches, from the last reading of each of its runs."""
    account, accounted = Counter(), 0
    for metrics in runs:
        counts = {
            # A run counts the batches before its first, and so covers what a kill swallowed.
            "killed": metrics.get(_lost("joined_late"), 0) - accounted,
            "judged": metrics.get("verdict_latency_seconds_count", 0),
            "gap": metrics.get(_lost("gap"), 0),
            "shed": metrics.get(_lost("overflow"), 0),
        }
        if counts["judged"]:  # or it was killed before its first batch
            account.update({name: int(count) for name, count in counts.items()})
            accounted = account.total()
    return account


def _lost(reason):
    return f"messages_lost_total{{kind=flows,reason={reason}}}"


def _memory(found, kills):
    ends = (f"to {found.seconds / 60 * part / PARTS:.0f} min" for part in range(1, PARTS + 1))
    _head("Resident MB", "Kills", *ends, "Highest", "Growth")
    for service, looks in found.megabytes.items():
        size = len(looks) // PARTS
        medians = [median(looks[start : start + size]) for start in range(0, len(looks), size)]
        growth = medians[-1] / medians[PARTS // 2] - 1
        judged = service in NODES and not kills[service]
        figures = (f"{each:.1f}" for each in (*medians, max(looks)))
        _row(service, kills[service] or "", *figures, f"{growth:+.1%}" if judged else "")
        if judged and growth > MOST_GROWTH:
            yield f"the memory of {service} grew by {growth:.1%}"


def _accounts(found):
    told = found.generator
    unexplained = told["flows_sent"] - told["flows_judged"] - told["flows_lost"]
    _head("Flows, by the generator", "Sent", "Judged", "Lost", "Unexplained", "Withheld")
    counts = told["flows_sent"], told["flows_judged"], told["flows_lost"]
    _row("All nodes", *counts, unexplained, told["flows_withheld"])
    if unexplained:
        yield f"{unexplained} flows were neither judged nor counted as lost"

    _head("Batches, by the agents", "Judged", "Lost in a gap", "Shed", "At a kill", "Together")
    total = 0
    for node in NODES:
        account = batch_account(found.runs[node])
        _row(
            node, *(account[each] for each in ("judged", "gap", "shed", "killed")), account.total()
        )
        total += account.total()
    _row("All nodes", "", "", "", "", total)
    _row("Sent by the generator", "", "", "", "", told["batches_sent"])
    if total != told["batches_sent"]:
        yield f"the agents account for {total} batches of {told['batches_sent']}"


def _sanctions(found):
    """The generator misses events while the broker is away, so the agents' logs count too."""
    told, wrongs = found.generator, []
    for number, node in enumerate(NODES):
        lan = Lan(number, DEVICE_COUNT)
        hosts = lan.devices[VULNERABLE:].tolist() + lan.visitors(VISITORS).tolist()
        never_attacking = set(map(format_address, hosts))
        lines = (line for line in found.logs[node].splitlines() if '"event": "sanction"' in line)
        events = (json.loads(line[line.index("{") :]) for line in lines)
        wrongs += [each for each in events if each["host"] in never_attacking]
    wronged = max(len({each["host"] for each in wrongs}), told["clean_hosts_sanctioned"])
    _head("Hosts", "Seen", "Sanctioned")
    _row("Attackers", told["attackers"], told["attackers_sanctioned"])
    _row("Clean", told["clean_hosts"], wronged)
    print("\nAUROC {auroc:.3f}; benign flows flagged {false_positive_rate:.1%}".format(**told))
    for each in wrongs:
        print("{time:.0f}: {node} gave {host} a {action}: {reason}".format(**each))
    if wronged:
        yield f"{wronged} clean hosts were sanctioned"


def _writes(found):
    _head("Written by the mean agent", "MB a minute")
    logged = sum(len(log.encode()) for log in found.logs.values())
    for name, size in (("State", sum(found.written.values())), ("Log", logged)):
        _row(name, f"{size / 1e6 / len(NODES) / (found.seconds / 60):.2f}")


def _head(*names):
    print()
    _row(*names)
    print("|" + "---|" * len(names))


def _row(*cells):
    print("|", " | ".join(f"{each:,}" if isinstance(each, int) else each for each in cells), "|")
