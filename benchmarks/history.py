"""What the history costs: its size, the time of a search, and the writes for an entry.

python -m benchmarks.history [--entries 100000] [--keep FOLDER]
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from fogward_agent.history.database import FILE, HistoryDatabase
from fogward_agent.history.entries import Selection, entry_of_event

DEVICES = 2000
MAX_SEARCH_MS = 100
NOW = time.time()


def entries(count, rng):
    """Ordinary entries over 89 days. One device has a third of them."""
    for n in range(count):
        device = 0 if n % 3 == 0 else rng.randrange(DEVICES)
        event = rng.choices(["note", "alert", "sanction", "release"], [6, 2, 1, 1])[0]
        is_sanction = event in ("sanction", "release")
        fields = {
            "event": event,
            "time": NOW - 89 * 86_400 * (1 - n / count),
            "mode": "enforce",
            "host": f"10.0.{device // 250}.{device % 250 + 1}",
            "mac": f"02:00:00:00:{device // 256:02x}:{device % 256:02x}",
            "name": f"kitchen-camera-{device}",
            "kind": "scan" if is_sanction else "beacon",
            "reason": "called updates.example.com (203.0.113.9) on TCP port 8443 every 5 min, "
            "48 times in 4 h; no other device uses it",
            "peers": [f"198.18.{rng.randrange(250)}.{k}" for k in range(8 if is_sanction else 2)],
            "destination": None if is_sanction else "updates.example.com",
            "seconds": 300.0 if is_sanction else None,
            "effect": "blocked: TCP port 23" if is_sanction else None,
        }
        yield entry_of_event(fields, is_local=True)


def slowest_search(database):
    """Milliseconds, over every combination of the filters. Some values fit nothing."""
    choices = {
        "mac": [None, "02:00:00:00:00:00"],
        "address": [None, "10.0.0.1", "203.0.113.250"],
        "events": [None, ("alert", "sanction"), ("order",)],
        "kind": [None, "spam"],
        "since": [None, NOW - 60],
        "until": [None, NOW - 88 * 86_400],
    }
    for values in itertools.product(*choices.values()):
        begun = time.perf_counter()
        database.find(Selection(101, **dict(zip(choices, values, strict=True))))
        yield 1000 * (time.perf_counter() - begun)


def kilobytes_written(database, batches):
    before = psutil.Process().io_counters().write_bytes
    for batch in batches:
        database.append(batch)
    return (psutil.Process().io_counters().write_bytes - before) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--entries", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="a state folder, in which the file then stays")
    options, rng = parser.parse_args(), random.Random(1)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be in memory
        path = (options.keep or Path(folder)) / FILE
        with closing(HistoryDatabase.open(path)) as database:
            source = entries(options.entries, rng)
            while batch := list(itertools.islice(source, 1000)):
                database.append(batch)
            times = sorted(slowest_search(database))
            alone = kilobytes_written(database, ([each] for each in entries(500, rng))) / 500
            batches = (list(entries(500, rng)) for _ in range(10))
            together = kilobytes_written(database, batches) / 5000
        print(f"The file: {path.stat().st_size / 2**20:.0f} MiB")
    print(f"A search: {times[len(times) // 2]:.0f} ms at the median, {times[-1]:.0f} ms at most")
    print(f"Written for an entry: {alone:.1f} kB alone, {together:.1f} kB in a batch")
    if times[-1] > MAX_SEARCH_MS:
        sys.exit(f"Missed: a search takes {MAX_SEARCH_MS} ms at most")


if __name__ == "__main__":
    main()
