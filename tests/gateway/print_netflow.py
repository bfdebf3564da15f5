"""Run in a namespace with a port: prints `ready`, then what the collector makes of its exports."""

import asyncio
import sys

from fogward_agent.runtime.metrics import Metrics
from fogward_agent.sources.netflow import collect_netflow
from fogward_agent.sources.queue import FlowQueue
from fogward_agent.sources.source import Source
from fogward_core.formats.messages.json_flows import flows_to_json_lines
from fogward_proto.runtime.names import Endpoint


async def main():
    inbox = FlowQueue(100_000, 1 << 26)
    intake = Source("netflow", inbox, Metrics("n", "pooled"))
    async with collect_netflow(Endpoint("127.0.0.1", int(sys.argv[1])), ["127.0.0.1"], intake):
        print("ready", flush=True)
        while await inbox.filled.wait():
            for arrival in inbox.take(1 << 26):
                print(flows_to_json_lines(arrival.flows), end="", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
