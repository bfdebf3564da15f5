"""Run in a namespace with a port: prints `ready`, then what the collector makes of its exports."""

import asyncio
import sys

from fogward_agent.sources.netflow import NetflowSource
from fogward_core.formats.json_messages import flows_to_json_lines
from tests.agent.sources.context import context


async def main():
    listen = f"127.0.0.1:{sys.argv[1]}"
    source = NetflowSource(context(netflow_listen=listen, netflow_exporters="127.0.0.1"))
    queue = source.context.queue
    async with source.opened():
        print("ready", flush=True)
        while await queue.filled.wait():
            for arrival in queue.take(1 << 26):
                print(flows_to_json_lines(arrival.flows), end="", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
