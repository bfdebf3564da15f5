"""The second half of `make bench`: every file format and live source, with nfdump's tools.

    python -m benchmarks.sources [FILE...]

With files, their flows take the place of the simulated ones. docs/figures.md has the method.
"""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import conntrack, inputs, workload
from benchmarks.rig import MOSQUITTO, ON_ONE_CORE, Cost, json_messages, new_agent, replay
from fogward_core.base.flows import FlowBatch
from fogward_core.formats.files import read_flows
from tests.waiting import free_port

SEED = 2  # not that of the traffic on which the code was profiled
ROUNDS, SMALL = 3, 1000
PACES = {20: 10, 10_000: 6}  # flows a second, and for how many seconds
SETTLING_SECONDS = 1.5  # a lone record is held for a second
REFERENCE = "Zeek's conn.log"
# The most CPU time for a flow, as a multiple of the reference's.
TARGETS = {"Zeek's JSON": 1.25, "EVE": 1.25, "JSON Lines": 1.25, "pcap": 2.5, "pcapng": 2.5}
TARGETS |= {"NetFlow v5": 1.25, "NetFlow v9": 1.25, "IPFIX": 1.25, "conntrack": 1.5}
JSON_MESSAGES, MAX_MICROSECONDS = "MQTT, one JSON flow a message", 200


def time_files(folder, flows):
    """Returns the table, and the reference's microseconds for a flow."""
    sizes = SMALL, len(flows)
    small, large = (inputs.write_all(folder / str(size), flows[:size]) for size in sizes)
    runs = defaultdict(list)
    for _ in range(ROUNDS):  # in turns, so that a busy spell weighs on both sides of a ratio
        for title in large:
            runs[title].append((replay(small[title]), replay(large[title])))
        for title, command in _peers(folder / str(len(flows))).items():
            runs[title].append((Cost(0, 0.0, 0), _cost_of(command, len(flows))))

    def microseconds(title):
        return median(
            1e6 * (many.cpu_seconds - few.cpu_seconds) / (many.flows - few.flows)
            for few, many in runs[title]
        )

    table = _table("File", f"{SMALL:,} flows, s", "µs a flow", "Over Zeek's", "Target", "Peak MB")
    for title, pairs in runs.items():
        ratio = microseconds(title) / microseconds(REFERENCE)
        seconds = median(few.cpu_seconds for few, _ in pairs)
        peak = median(many.peak_megabytes for _, many in pairs)
        figures = f"{microseconds(title):.1f}", f"{ratio:.2f}", _judged(title, ratio)
        table.add_row(title, f"{seconds:.2f}" * bool(seconds), *figures, f"{peak:.0f}" * bool(peak))
    return table, microseconds(REFERENCE)


async def time_live_sources(folder, flows, reference):
    table = _table("Live source", "Flows a second", "µs a flow", "Over Zeek's", "Target", "Peak MB")

    def add(title, pace, cost):
        microseconds = 1e6 / cost.rate
        ratio = microseconds / reference
        judged = _judged(title, ratio) if pace > min(PACES) else ""
        if title == JSON_MESSAGES:
            judged = f"{MAX_MICROSECONDS} µs: {_met(microseconds, MAX_MICROSECONDS)}"
        figures = f"{microseconds:,.1f}", f"{ratio:.2f}", judged, f"{cost.peak_megabytes:.0f}"
        table.add_row(title, f"{pace:,}", *figures)

    senders = {
        "IPFIX": lambda part, seconds: _over_udp(inputs.export_datagrams(part, 10), seconds),
        "sFlow": lambda part, seconds: _over_udp(inputs.sampled_datagrams(part), seconds),
        "A followed conn.log": lambda part, seconds: _appended(folder / "conn.log", part, seconds),
    }
    for title, send in senders.items():
        for pace, seconds in PACES.items():
            add(title, pace, await send(flows[: pace * seconds], seconds))
    add(JSON_MESSAGES, 1000, await json_messages(flows[:6000], 1000))
    if reason := conntrack.why_unavailable():
        print(f"Conntrack is left out: {reason}", file=sys.stderr)
    else:
        for pace, cost in conntrack.costs().items():
            add("conntrack", pace, cost)
    return table


async def _over_udp(timed_datagrams, seconds):
    datagrams, listen = [each for _, each in timed_datagrams], ("127.0.0.1", free_port())
    settings = {"netflow_listen": "{}:{}".format(*listen), "netflow_exporters": listen[0]}
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        return await _paced(
            lambda each: exporter.sendto(each, listen), datagrams, seconds, settings
        )


async def _appended(path, flows, seconds):
    lines = inputs.zeek_log(flows).encode().splitlines(keepends=True)
    with path.open("wb", buffering=0) as log:
        return await _paced(log.write, lines, seconds, {"follow": path})


async def _paced(send, pieces, seconds, settings):
    async with new_agent(**settings) as sender:
        cpu_seconds, began = sender.cpu_seconds(), time.monotonic()
        for number, piece in enumerate(pieces):
            await asyncio.sleep(began + seconds * number / len(pieces) - time.monotonic())
            send(piece)
        await asyncio.sleep(SETTLING_SECONDS)
        cpu_seconds = sender.cpu_seconds() - cpu_seconds
        return Cost(sender.agent.metric("flows_judged_total"), cpu_seconds, sender.peak())


def _peers(folder):
    """They only read, and judge nothing."""
    scratch = tempfile.mkdtemp(dir=folder)
    return {
        "nfpcapd, from the pcap": ["nfpcapd", "-r", folder / "packets.pcap", "-w", scratch],
        "nfdump, pairing its own files": ["nfdump", "-R", folder / "nfcapd", "-b", "-o", "csv"],
    }


def _cost_of(command, flows):
    before = os.times()
    silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run([*ON_ONE_CORE, *command], check=True, **silent)
    return Cost(flows, sum(os.times()[2:4]) - sum(before[2:4]), 0)


def _judged(title, ratio):
    return f"{TARGETS[title]}: {_met(ratio, TARGETS[title])}" if title in TARGETS else ""


def _met(figure, most):
    return "met" if figure <= most else "missed"


def _table(*headings):
    return Table(*headings, box=box.MARKDOWN)


def main():
    if not (MOSQUITTO and shutil.which("nfpcapd")):
        sys.exit("This benchmark needs Mosquitto and nfdump: apt install mosquitto nfdump")
    given = [batch for path in sys.argv[1:] for batch in read_flows(Path(path), print)]
    flows = inputs.usable(FlowBatch.concat(given) if given else workload.episode(SEED))
    console = Console(width=110)
    with tempfile.TemporaryDirectory() as folder:
        files, reference = time_files(Path(folder), flows)
        console.print(files)
        console.print(asyncio.run(time_live_sources(Path(folder), flows, reference)))
    print(f"A large file has {len(flows):,} flows.")


if __name__ == "__main__":
    main()
