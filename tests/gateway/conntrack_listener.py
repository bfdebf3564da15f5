"""Run in a gateway's namespace: prints each conntrack report as a line of JSON, with the
source's counters on a line of their own ten times a second."""

import asyncio
import json
import time

from fogward_agent.sources.conntrack.source import ConntrackSource
from fogward_core.base.addresses import format_address
from fogward_core.base.flows import COLUMNS
from tests.agent.sources.context import context


async def main():
    source = ConntrackSource(context())
    async with source.running():
        while True:
            for arrival in source.context.queue.take(2**30):
                arrival.flows.check()
                columns = [getattr(arrival.flows, name).tolist() for name in COLUMNS]
                for values in zip(*columns, strict=True):
                    report = dict(zip(COLUMNS, values, strict=True))
                    report |= {side: format_address(report[side]) for side in ("src", "dst")}
                    print(json.dumps(report))
            state = {name: getattr(source, name) for name in ("note", "read", "skipped", "lost")}
            print(json.dumps(state | {"at": time.time()}), flush=True)
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    asyncio.run(main())
