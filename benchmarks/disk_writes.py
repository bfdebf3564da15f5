"""What gossiping agents with default settings write to disk in a day.

python -m benchmarks.disk_writes [--hours 7] [--speed 60] [--nodes 4] [--siege]
"""

import argparse
import asyncio
import json
import sqlite3
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path
from statistics import mean

import psutil

from fogward_agent.config.settings import SETTINGS
from fogward_agent.control.client import LocalAgent, ask
from fogward_agent.store.database.schema import new_database
from fogward_core.features.context import CONTEXT
from fogward_generator.feed import Feed
from fogward_generator.scenario import Scenario
from fogward_generator.traffic.attacks import ATTACKS
from fogward_generator.traffic.site import PlannedBurst
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.pki.authority import create_fleet, node_names
from fogward_proto.v1.control_pb2 import HistoryRequest
from tests.agent.harness import Agent, all_ready, fogward_with
from tests.waiting import free_port

MOST_MEGABYTES = 50
SEED = 1
LABEL_SHARE = 0.005  # one or two a minute

# Every timer of an agent follows this clock. The modules imported first keep the true one.
HURRY = """import queue, selectors, threading, time
clock, select = time.monotonic, selectors.DefaultSelector.select
time.monotonic = lambda: clock() * {0}
selectors.DefaultSelector.select = lambda self, wait=None: select(self, wait and wait / {0})
import fogward_proto.mqtt.link
fogward_proto.mqtt.link._KEEPALIVE_SECONDS = round(10 * {0})  # the broker's clock is true"""


class UsualDay(Scenario):
    """One attack of any kind in each episode of 90 minutes."""

    def _bursts(self, node, begin, length, known):
        start = begin + length * self._random.uniform(0, 0.8)
        return [PlannedBurst(str(self._random.choice(list(ATTACKS))), start, begin + length)]

    def _infections(self, begin, length, quiet):
        return []


def fill_examples(folder):
    """As after some weeks, when each new label also removes one. These are never learned."""
    folder.mkdir(mode=0o700)
    most = SETTINGS["max_examples"].default
    rows = ((n, str(2**60 + n), 2 * n > most, 4 * len(CONTEXT)) for n in range(1, most + 1))
    with closing(new_database()) as database:
        database.execute("INSERT INTO layouts VALUES (1, ?)", (json.dumps(CONTEXT),))
        database.executemany(
            "INSERT INTO examples VALUES (?, ?, ?, 'feedback', 1, 1, randomblob(?), TRUE)", rows
        )
        database.execute("UPDATE history SET next_label = ?", (most + 1,))
        database.commit()
        # Page by page. After one large write, the kernel counts megabytes for each page changed.
        with closing(sqlite3.connect(folder / "state.db")) as file:
            database.backup(file)


async def counts(agent):
    """The bytes written are the whole process's, so they count every file of the state folder."""
    newest = (await ask(LocalAgent(agent.state_dir), "History", HistoryRequest(limit=1)))["entries"]
    return {
        "Flows": agent.metric("flows_judged_total"),
        "Labels": agent.metric("labels_total{outcome=learned,teacher=feedback}"),
        "Sanctions": sum(agent.metrics("sanctions_total").values()),
        "Summaries released": agent.metric("summaries_total{outcome=released}"),
        "Summaries received": agent.metric("summaries_total{outcome=merged}"),
        "History entries": newest[0]["id"] if newest else 0,
        "MB of state": psutil.Process(agent.process.pid).io_counters().write_bytes / 1e6,
        "MB of log": len(agent.log.encode()) / 1e6,
    }


async def measure(folder, scenario, names, hours, speed):
    """Each agent's counts, scaled to a day."""
    create_fleet(folder / "keys", names)
    addresses = {name: f"127.0.0.1:{free_port()}" for name in names}
    async with AsyncExitStack() as stack:
        broker = await stack.enter_async_context(embedded_broker())
        agents = [Agent(folder, name) for name in names]
        for agent in agents:
            fill_examples(agent.state_dir)
            agent.start(
                fogward_with(HURRY.format(speed)),
                keys=folder / "keys" / agent.name,
                broker=broker.url,
                gossip_listen=addresses[agent.name],
                peers=",".join(map("@".join, addresses.items())),
            )
            stack.push_async_callback(agent.stop)
        await all_ready(*agents)
        feed = Feed(broker, names, speed)
        await stack.enter_async_context(feed.link)
        before = [await counts(agent) for agent in agents]
        playing = asyncio.create_task(feed.play(scenario.episodes(None)))
        stack.callback(playing.cancel)
        await asyncio.wait([playing], timeout=hours * 3600 / speed)
        if playing.done():
            playing.result()
        after = [await counts(agent) for agent in agents]
        return [
            {name: (count - first[name]) * 24 / hours for name, count in last.items()}
            for first, last in zip(before, after, strict=True)
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=7, help="on the agents' clocks")
    parser.add_argument("--speed", type=float, default=60, help="1 is real time")
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--siege", action="store_true", help="the demo's attacks and labels")
    options = parser.parse_args()
    if min(options.hours, options.speed, options.nodes) <= 0:
        parser.error("each number must be above 0")
    plot = {"nodes": options.nodes, "seed": SEED, "epoch": time.time()}
    scenario = Scenario(**plot) if options.siege else UsualDay(**plot, label_share=LABEL_SHARE)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be in memory
        run = measure(
            Path(folder), scenario, node_names(options.nodes), options.hours, options.speed
        )
        days = asyncio.run(run)
    print("| In a day | The mean agent | Highest |", "|---|---|---|", sep="\n")
    for name in days[0]:
        values, digits = [day[name] for day in days], 2 * name.startswith("MB")
        print(f"| {name} | {mean(values):,.{digits}f} | {max(values):,.{digits}f} |")
    if not all(day["MB of state"] for day in days):
        sys.exit("This kernel or file system counts no writes.")
    most = max(day["MB of state"] + day["MB of log"] for day in days)
    if most > MOST_MEGABYTES and not options.siege:
        sys.exit(f"Missed: at most {MOST_MEGABYTES} MB a day")


if __name__ == "__main__":
    main()
