"""What 500,000 listed addresses and 200,000 domains cost a real agent.

Run it as `python -m benchmarks.blocklists`. Two agents take turns at the same traffic, one with the
lists and one without, so that a busy spell weighs on both.
"""

import asyncio
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from benchmarks.rig import MOSQUITTO, new_agent
from benchmarks.workload import LARGEST_BATCH, with_names
from fogward_core.base.flows import FlowBatch
from tests.waiting import until_async

ADDRESSES, DOMAINS = 500_000, 200_000
STEADY_RATE, STEADY_BATCH = 2000, 20
TURNS, BATCHES_A_TURN = 40, 32


def write_list(path):
    random = np.random.default_rng(1)
    numbers = random.choice(80 << 24, ADDRESSES, replace=False) + (11 << 24)
    with path.open("w") as file:
        file.writelines("{}.{}.{}.{}\n".format(*n.to_bytes(4)) for n in numbers.tolist())
        file.writelines(f"0.0.0.0 host.listed-{n}.com\n" for n in range(DOMAINS))


def megabytes(sender):
    return psutil.Process(sender.agent.process.pid).memory_info().rss / 1e6


async def has_list(agent):
    return await asyncio.to_thread(agent.metric, "blocklist_entries{list=1}") >= ADDRESSES


async def load(sender, batches, new, path):
    """The seconds until the agent has the list, and the longest wait for a verdict meanwhile."""
    await sender.saturate(islice(batches, 100))
    steady = asyncio.create_task(sender.pace(batches, STEADY_RATE, 60))
    await asyncio.sleep(3)
    usual, first, began = (
        max(sender.waits[100:]),
        len(sender.waits),
        time.time(),
    )
    new.replace(path)
    await until_async(partial(has_list, sender.agent))
    seconds = time.time() - began
    await asyncio.sleep(1)  # while it is saved
    steady.cancel()
    return seconds, max(sender.waits[first:]), usual


async def compare_speeds(plain, listing):
    traffic, seconds = with_names(LARGEST_BATCH), np.zeros(2)
    for turn in range(TURNS):
        batches = list(islice(traffic, BATCHES_A_TURN))
        batches.append(next(each for each in traffic if isinstance(each, FlowBatch)))
        for side in (turn % 2, 1 - turn % 2):
            seconds[side] += (await (plain, listing)[side].saturate(batches)).cpu_seconds
    return 1 - seconds[0] / seconds[1]


async def measure(folder):
    path, new = folder / "list.txt", folder / "new.txt"
    path.write_text("# nothing yet\n")
    write_list(new)
    async with new_agent(blocklists=path) as sender:
        seconds, longest, usual = await load(sender, with_names(STEADY_BATCH), new, path)
    print(f"In force {seconds:.1f} s after the file changed (target: under 10 s)")
    print(f"Longest wait for a verdict: {longest * 1000:.0f} ms; before, {usual * 1000:.0f} ms")
    async with new_agent() as plain, new_agent(blocklists=path) as listing:
        await listing.agent.reaches("blocklist_entries{list=1}", ADDRESSES)
        cost = await compare_speeds(plain, listing)
        added, peak = megabytes(listing) - megabytes(plain), listing.peak() - plain.peak()
    print(f"Memory added: {added:.1f} MB, and {peak:.1f} MB at the peak (target: under 25 MB)")
    print(f"Speed lost: {cost:.1%} (target: under 5%)")


if __name__ == "__main__":
    if not MOSQUITTO:
        sys.exit("this benchmark needs Mosquitto")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch)))
