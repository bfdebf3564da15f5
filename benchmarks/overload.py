"""An agent that is sent ten times what it can judge, with a scanner hidden in the traffic."""

import asyncio
import math
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.rig import ON_ONE_CORE, new_agent
from benchmarks.workload import LARGEST_BATCH, batches
from fogward_core.base.flows import FlowBatch
from tests.agent.harness import SCANNER, ask, scan
from tests.waiting import PATIENCE_SECONDS, until

TIMES, SECONDS = 11, 20  # over ten, as the last batches may leave late
RIVALS = 3  # the sender and the broker cannot make ten times what a whole core judges
PROBES = 64  # a batch, which is about one a second by the traffic's clock


class Overload(NamedTuple):
    load: float  # the rate at which the broker took flows, over the agent's capacity
    lost: int  # flows that got no verdict
    counted: int  # flows that the agent says it lost
    status_seconds: float
    sanction_seconds: float  # from the scanner's first probe; infinite if none came meanwhile
    peak_megabytes: float


async def overload():
    async with new_agent() as sender:
        with _rivals():
            began = time.monotonic()
            capacity = (await sender.saturate(batches(LARGEST_BATCH, 1))).flows
            capacity /= time.monotonic() - began
    async with new_agent() as sender:
        with _rivals():
            return await _overload(sender, capacity)


@contextmanager
def _rivals():
    """Busy processes on the agent's core."""
    with ExitStack() as stack:
        for _ in range(RIVALS):
            busy = [*ON_ONE_CORE, sys.executable, "-c", "while True: pass"]
            stack.callback(stack.enter_context(subprocess.Popen(busy)).kill)
        yield


async def _overload(sender, capacity):
    agent, began = sender.agent, time.monotonic()
    traffic = _with_scanner(began + 1)
    status = asyncio.create_task(_time_status(agent))
    sanction = asyncio.create_task(_time_sanction(agent, began + 1))
    await sender.pace(traffic, TIMES * capacity, SECONDS)
    await until(lambda: not sender.pending)
    offered = sender.sent_flows / (time.monotonic() - began)
    sanctioned = math.inf if sanction.cancel() else sanction.result()

    async with asyncio.timeout(PATIENCE_SECONDS):
        await _until_quiet(sender)
        sender.send(next(traffic))  # what the broker dropped shows only in a later batch
        await _until_quiet(sender)
    dropped = agent.metric("messages_lost_total{kind=flows,reason=gap}") * LARGEST_BATCH
    counted = int(agent.metric("reports_shed_total") + dropped)
    lost = sender.sent_flows - sender.judged_flows
    return Overload(offered / capacity, lost, counted, await status, sanctioned, sender.peak())


def _with_scanner(begins):
    """Its probes join the traffic at the monotonic time `begins`, when the queue is full."""
    for number, batch in enumerate(batches(LARGEST_BATCH)):
        if time.monotonic() < begins:
            yield batch
        else:
            moments = np.linspace(batch.observed[0], batch.observed[-1], PROBES)
            probes = replace(scan(number * PROBES, PROBES), start=moments, observed=moments)
            yield FlowBatch.concat([batch[:-PROBES], probes])


async def _time_status(agent):
    await asyncio.sleep(1)
    began = time.monotonic()
    await ask(agent, "status")
    return time.monotonic() - began


async def _time_sanction(agent, since):
    def logged():
        return any(SCANNER in line and '"sanction"' in line for line in agent.log.split("\n"))

    await until(logged)
    return time.monotonic() - since


async def _until_quiet(sender):
    """Until the agent hears nothing more, and all its verdicts have arrived."""
    agent = sender.agent
    while True:
        before = agent.metrics("messages_received")
        await asyncio.sleep(1)
        idle = agent.metrics("messages_received") == before and not agent.metric("queue_flows")
        if idle and sender.judged_flows == agent.metric("reports_judged_total"):
            return
