"""Runs the demo with and without gossip on each seed, and prints one table.

python -m benchmarks.demo_figures [SEED...]     about two minutes a seed; 30 seeds by default
python -m benchmarks.demo_figures --in-memory   the same nodes with no sockets, in a sixth of that
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from statistics import mean

SEEDS = (*range(1, 30), 7331)

# Each run must meet these, and all runs together those of `unmet_overall`.
TARGETS = {
    "at least 50,000 flows": lambda s: s["flows_sent"] >= 50_000,
    "at least 20 attackers": lambda s: s["attackers"] >= 20,
    "at least 200 clean hosts": lambda s: s["clean_hosts"] >= 200,
    "at most 5% labelled": lambda s: s["labels_sent"] <= 0.05 * s["flows_sent"],
    "every flow judged": lambda s: s["flows_judged"] == s["flows_sent"],
    "AUROC 0.97": lambda s: s["auroc"] >= 0.97,
    "AUPR 0.92": lambda s: s["aupr"] >= 0.92,
    "85% of attackers sanctioned": lambda s: s["attackers_sanctioned"] >= 0.85 * s["attackers"],
    "no clean host sanctioned": lambda s: s["clean_hosts_sanctioned"] == 0,
    "unseen recall 0.8": lambda s: s["unseen_recall"] >= 0.8,
}
HEADER = (
    "| Seed | Flows | AUROC | AUPR | Benign flagged | Attackers sanctioned | Clean sanctioned "
    "| Clean alerted | Quiet alerted | Quiet sanctioned | Unseen recall | Without gossip |"
)
ROW = (
    "| {seed} | {flows_judged:,} | {auroc:.3f} | {aupr:.3f} | {false_positive_rate:.1%} "
    "| {attackers_sanctioned} of {attackers} | {clean_hosts_sanctioned} of {clean_hosts} "
    "| {clean_hosts_alerted} | {quiet_hosts_alerted} of {quiet_hosts} | {quiet_hosts_sanctioned} "
    "| {unseen_recall:.2f} | {alone:.2f} |"
)


def unmet(summary):
    return [name for name, holds in TARGETS.items() if not holds(summary)]


def overall(summaries):
    """The sums of the counts, and the means of the shares."""
    numbers = (key for key, value in summaries[0].items() if isinstance(value, int | float))
    return {
        key: (sum if isinstance(summaries[0][key], int) else mean)(s[key] for s in summaries)
        for key in numbers
    }


def unmet_overall(total):
    holds = {
        "AUROC 0.985": total["auroc"] >= 0.985,
        "95% of attackers sanctioned": total["attackers_sanctioned"] >= 0.95 * total["attackers"],
        "gossip adds 0.3": total["unseen_recall"] >= total["alone"] + 0.3,
    }
    return [name for name in holds if not holds[name]]


def demo(seed, gossip):
    command = [sys.executable, "-m", "fogward_cli", "demo", "--duration", "45", "--json"]
    arguments = "--seed", str(seed), "--gossip" if gossip else "--no-gossip"
    return json.loads(subprocess.check_output([*command, *arguments]))


def in_memory(seed, gossip):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy is imported
    from tests.fleet_in_memory import run_fleet

    return run_fleet(seed, gossip)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", type=int, nargs="*", default=SEEDS)
    parser.add_argument("--in-memory", action="store_true")
    options = parser.parse_args()
    print(HEADER, "|" + "---|" * 12, sep="\n")
    run, summaries, misses = in_memory if options.in_memory else demo, [], []
    with ProcessPoolExecutor(2) as pool:
        for seed in options.seeds:
            together, alone = pool.map(run, [seed, seed], [True, False])
            summaries.append(together | {"alone": alone["unseen_recall"]})
            print(ROW.format(seed=seed, **summaries[-1]), flush=True)
            misses += [f"seed {seed}: {name}" for name in unmet(together)]
            if together["unseen_recall"] < alone["unseen_recall"] + 0.3:
                misses.append(f"seed {seed}: gossip adds 0.3")
    total = overall(summaries)
    print(ROW.format(seed="All", **total))
    misses += [f"all seeds: {name}" for name in unmet_overall(total)]
    sys.exit("Missed:\n" + "\n".join(misses) if misses else 0)


if __name__ == "__main__":
    main()
