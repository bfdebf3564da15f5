"""`make bench`: the agent, `fogward replay` and their peers, against the targets, in one table.

docs/figures.md has the method. A missed target is a row of the table, and no error.
"""

import asyncio
import os
import sys
import tempfile
from collections import defaultdict
from operator import ge, le, lt, truediv
from pathlib import Path
from statistics import median

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

from benchmarks import bandit_speed, workload
from benchmarks.overload import SECONDS, overload
from benchmarks.rig import CORES, MOSQUITTO, new_agent, new_member, replay
from benchmarks.workload import LARGEST_BATCH, episode, million_sources, with_names

ROUNDS = 3
BATCH_SIZES = (LARGEST_BATCH, 256, 16)
STEADY_RATE, STEADY_BATCH, STEADY_SECONDS = 5000, 256, 20
IDLE_SECONDS = 10
PROGRAMS = ("Agent", "Replay")

_BOUNDS = {"at least": ge, "at most": le, "under": lt}


class Results(Table):
    def __init__(self):
        super().__init__("Measure", "Figure", "Target", "Result", box=box.MARKDOWN)

    def row(self, measure, figure, form="{:,.0f}", bound=None, target=None):
        judged = ("", "")
        if bound:
            met = _BOUNDS[bound](figure, target)
            judged = f"{bound} {form.format(target)}", "met" if met else "missed"
        self.add_row(measure, form.format(figure), *judged)

    def fact(self, measure, holds):
        self.add_row(measure, "yes" if holds else "no", "yes", "met" if holds else "missed")


async def take_turns(learners, log):
    """Each round runs everyone once, so that a busy spell weighs on both sides of a ratio."""
    rates, costs = defaultdict(list), defaultdict(list)
    for number in range(ROUNDS):
        _tell(f"speed, round {number + 1} of {ROUNDS}")
        for size in BATCH_SIZES:
            async with new_agent() as sender:
                costs[size].append(await sender.saturate(with_names(size, 1)))
            os.sched_setaffinity(0, CORES[-1:])  # or Vowpal Wabbit's parser spins on a second core
            for learner in learners:
                rates[size, learner.title].append(learner.flows_per_cpu_second())
            os.sched_setaffinity(0, CORES)
        costs["Replay"].append(replay(log))
    return rates, costs


def report_speed(results, learners, rates, costs):
    def times(ours, theirs):
        return median(map(truediv, ours, theirs))

    agent = {size: [cost.rate for cost in costs[size]] for size in BATCH_SIZES}
    for size, runs in agent.items():
        target = ("at least", 100_000) if size == LARGEST_BATCH else ()
        results.row(f"Agent, batches of {size:,}", median(runs), "{:,.0f}/s", *target)
    hats, *peers, loop = (learner.title for learner in learners)
    every = {
        each.title: [rate for size in BATCH_SIZES for rate in rates[size, each.title]]
        for each in learners
    }
    results.row(loop, median(every[loop]), "{:,.0f}/s")
    for title in (hats, *peers):
        results.row(title, median(every[title]), "{:,.0f}/s")
    ratio = min(times(agent[LARGEST_BATCH], rates[LARGEST_BATCH, peer]) for peer in peers)
    results.row(
        f"Agent at {LARGEST_BATCH:,} over the fastest peer", ratio, "{:.2f}x", "at least", 1
    )
    ratio = min(times(every[hats], every[peer]) for peer in peers)
    results.row("hats over the fastest peer", ratio, "{:.2f}x", "at least", 3)
    rate = median(cost.rate for cost in costs["Replay"])
    results.row("Replay of Zeek's logs, start-up included", rate, "{:,.0f}/s", "at least", 50_000)


async def report_steady_work(results):
    _tell("latency and idling")
    async with new_agent() as sender:
        await sender.pace(with_names(STEADY_BATCH), STEADY_RATE, STEADY_SECONDS)
        await sender.saturate([])
        before = sender.cpu_seconds()
        await asyncio.sleep(IDLE_SECONDS)
        idle = (sender.cpu_seconds() - before) / IDLE_SECONDS
    usual, slow = 1000 * np.percentile(sender.waits, [50, 99])
    results.row(f"Latency at {STEADY_RATE:,} flows a second, median", usual, "{:.1f} ms")
    results.row("The same, 99th percentile", slow, "{:.1f} ms", "at most", 25)
    results.row("Idle agent, share of a core", idle, "{:.1%}", "under", 0.01)


async def report_growth(results, costs, log):
    _tell("ten times the flows, and a million sources")
    async with new_agent() as sender:
        long = [await sender.saturate(with_names(LARGEST_BATCH, 10))]
    workload.write_zeek_logs(log, with_names(LARGEST_BATCH, 10))
    long.append(replay(log))

    def flood():
        yield from with_names(LARGEST_BATCH, 1)
        yield from million_sources(episode().observed.max())

    async with new_agent() as sender:
        flooded = [await sender.saturate(flood())]
    workload.write_zeek_logs(log, flood())
    flooded.append(replay(log))

    short = costs[LARGEST_BATCH], costs["Replay"]
    for name, once, tenfold, strangers in zip(PROGRAMS, short, long, flooded, strict=True):
        peak = median(cost.peak_megabytes for cost in once)
        slower = tenfold.cpu_seconds / median(cost.cpu_seconds for cost in once)
        larger = tenfold.peak_megabytes / peak
        after = f"{name}, peak memory after a million sources"
        results.row(f"{name}, peak memory in normal work", peak, "{:.1f} MB", "at most", 100)
        results.row(after, strangers.peak_megabytes, "{:.0f} MB", "at most", 150)
        results.row(f"{name}, ten times the flows: time", slower, "{:.1f}x", "at most", 11)
        results.row(
            f"{name}, ten times the flows: memory", round(larger, 2), "{:.2f}x", "at most", 1
        )


async def report_member(results):
    _tell("a member of a fleet")
    async with new_member() as sender:
        cost = await sender.saturate(workload.with_labels())
    results.row("Fleet member with labels", cost.rate, "{:,.0f}/s", "at least", 100_000)
    results.row("The same, peak memory", cost.peak_megabytes, "{:.0f} MB", "at most", 115)


async def report_overload(results):
    _tell("overload")
    run = await overload()
    results.row("Overload: flows sent, over capacity", run.load, "{:.1f}x", "at least", 10)
    results.row("Overload: flows without a verdict", run.lost)
    results.fact("Overload: the agent counted exactly those", 0 < run.lost == run.counted)
    meanwhile = "{:.1f} s", "under", SECONDS - 1
    results.row("Overload: fogward status", run.status_seconds, *meanwhile)
    results.row("Overload: until the scanner is sanctioned", run.sanction_seconds, *meanwhile)
    results.row("Overload: peak memory", run.peak_megabytes, "{:.0f} MB")


async def measure(folder):
    results, log = Results(), folder / "zeek"
    workload.write_zeek_logs(log, with_names(LARGEST_BATCH, 1))
    learners = bandit_speed.contenders(folder)
    rates, costs = await take_turns(learners, log)
    report_speed(results, learners, rates, costs)
    await report_steady_work(results)
    await report_growth(results, costs, log)
    await report_member(results)
    await report_overload(results)
    return results


def _tell(step):
    print(f"Measuring {step}", file=sys.stderr)


def main():
    if not MOSQUITTO:
        sys.exit("This benchmark needs Mosquitto: apt install mosquitto")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        results = asyncio.run(measure(Path(folder)))
    Console(width=110).print(results)
    print(f"/s is flows per CPU second. Normal work is {len(episode()):,} flows.")


if __name__ == "__main__":
    main()
