"""Times each page and command on a site of 2,000 devices and 100,000 rows of history.

    python -m benchmarks.large_site [--earlier FOGWARD]

`--earlier` is the command of another version, whose agent's memory is given for the same traffic.
"""

import argparse
import asyncio
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil

from benchmarks.rig import Sender, mosquitto, peak_megabytes
from fogward_agent.history.database import FILE, HistoryDatabase
from fogward_agent.history.entries import Entry, Rank
from fogward_core.base.addresses import pack_address
from fogward_core.base.names import NameKind, NameRecord
from tests.agent.harness import Agent
from tests.command import FOGWARD
from tests.console.browsing import console_link
from tests.console.home import scan_now
from tests.findings import lookup, requests
from tests.flows import T0
from tests.sensors import in_order
from tests.waiting import until

DEVICES = [f"10.1.{n // 250}.{n % 250 + 1}" for n in range(2000)]
ROWS, DESTINATIONS, SCANNERS, PERIODS, RUNS = 100_000, 5, 20, 12, 9
PAGES = (
    "/", "/devices", "/devices?q=sensor-19&sort=address", f"/device/site/{DEVICES[0]}", "/history",
    "/history?show=problems&since=30d", "/history?device=sensor-7", "/fleet",
)  # fmt: skip
COMMANDS = (
    "status", "devices", "devices --json", "devices sensor-0", "explain sensor-0", "history",
    "history sensor-7", "history --since 30d --level sanction --json", "name 10.1.0.9 porch",
    "sanctions", "peers", "profile sensor-0", "profile sensor-0 --mud", "lock",
    "block 203.0.113.0/24", "block example.net", "block 10.1.0.30", "expect",
    "expect sensor-5 scan", "allow", "mode", "label sensor-0 attack", "blocklists", "indicators",
    "rollback", "model",
)  # fmt: skip


def fill_history(folder):
    draw, now = random.Random(1), time.time()
    levels = ("note", Rank.NOTE), ("alert", Rank.DEVICE), ("sanction", Rank.DEVICE)
    reason = "called 203.0.113.66 (no DNS name) on TCP port 6667 every 4 min for 3 h"
    about = {"kind": "beacon", "peers": ("203.0.113.66",), "destination": "203.0.113.66"}
    entries = (
        Entry(at, *draw.choice(levels), reason, "observe", draw.choice(DEVICES), **about)
        for at in (now - 89 * 86_400 * (1 - n / ROWS) for n in range(ROWS))
    )
    block = {"action": "block", "effect": "blocked whole", "seconds": 900}
    folder.mkdir()
    with closing(HistoryDatabase.open(folder / FILE)) as database:
        database.append(e._replace(**block) if e.event == "sanction" else e for e in entries)


def traffic():
    """An hour, in which each device calls its five clouds every five minutes. Then some scan."""
    begin = time.time() - T0 - 300 * PERIODS
    clouds = [f"198.51.100.{n + 1}" for n in range(DESTINATIONS)]
    names = []
    for number, device in enumerate(DEVICES):
        name = NameRecord(T0 + begin, NameKind.HOST_NAME, pack_address(device), f"sensor-{number}")
        found = (
            lookup(f"api.maker{n}.com", to, at=begin, device=device) for n, to in enumerate(clouds)
        )
        names += [name, *(record for each in found for record in each)]
    yield from (names[first : first + 1000] for first in range(0, len(names), 1000))
    for at in (begin + 300 * n + 1 for n in range(PERIODS)):
        calls = in_order(*(requests(len(DEVICES), to, at, 0.14, DEVICES) for to in clouds))
        yield from (calls[first : first + 500] for first in range(0, len(calls), 500))
    yield from map(scan_now, DEVICES[:SCANNERS])


def milliseconds(work):
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    return f"{statistics.median(times):4.0f} ms, at most {max(times):4.0f}"


def time_pages_and_commands(agent):
    where = "--state-dir", agent.state_dir
    with console_link(agent.state_dir.parent, *where) as link:
        browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))
        browser.open(link).read()
        for url in ("/".join(link.split("/")[:3]) + path for path in PAGES):
            print(
                milliseconds(lambda url=url: browser.open(url).read()), url.split("/", 3)[3] or "/"
            )
        (console,) = (each for each in psutil.Process().children() if "console" in each.cmdline())
        print(f"The console's peak: {peak_megabytes(console.pid):.1f} MB")
    for command in COMMANDS:
        run = partial(subprocess.run, [*FOGWARD, *command.split(), *where], check=True)
        print(milliseconds(partial(run, capture_output=True)), "fogward", command)


async def measure(command, is_earlier):
    with tempfile.TemporaryDirectory() as folder, mosquitto(Path(folder)) as broker:
        agent = Agent(Path(folder), "site")
        fill_history(agent.state_dir)
        print(f"{FILE}: {(agent.state_dir / FILE).stat().st_size / 1e6:.1f} MB")
        await agent.start(command, broker=broker.url).ready()
        try:
            async with Sender(broker, agent) as sender:
                await until(lambda: sender.connected)
                await sender.saturate(traffic())
                print(f"The agent's peak after the traffic: {sender.peak():.1f} MB")
                if not is_earlier:
                    await asyncio.to_thread(time_pages_and_commands, agent)
                    print(f"The agent's peak after all of these: {sender.peak():.1f} MB")
        finally:
            await agent.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", metavar="FOGWARD")
    earlier = parser.parse_args().earlier
    asyncio.run(measure(FOGWARD, False))
    if earlier:
        print("The earlier version:")
        asyncio.run(measure([earlier], True))
