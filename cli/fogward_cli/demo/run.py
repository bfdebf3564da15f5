"""Starts the broker, the agents and the generator in that order, and stops them in the reverse."""

import asyncio
import math
import sys
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from rich.console import Console
from rich.live import Live

from fogward_agent.runtime.stopping import StopRequest
from fogward_cli.demo.fleet import DemoAgent, run_fleet
from fogward_cli.demo.playback import play
from fogward_cli.demo.screen import live_screen
from fogward_cli.demo.settings import DemoSettings, SharingMode
from fogward_generator.feed import Feed
from fogward_generator.script import Episodes
from fogward_proto.mqtt.embedded_broker import embedded_broker
from fogward_proto.runtime.tasks import background

REFRESH_SECONDS = 1.0


async def run_demo(
    names: list[str],
    episodes: Episodes,
    settings: DemoSettings,
    stop: StopRequest,
    detector: str,
    speed: float,
    sharing: SharingMode,
    watched: bool,
    with_console: bool = False,
    head_start: float = math.inf,
    stays: bool = False,
) -> tuple[dict[str, Any], bool]:
    """Runs the demo, and returns its summary and whether it reached its end.

    `head_start` is the feed's. With `stays`, the fleet outlasts the traffic until it is stopped.
    """
    async with AsyncExitStack() as stack:
        broker = await stack.enter_async_context(embedded_broker())
        agents = await stack.enter_async_context(run_fleet(names, broker, settings, sharing))
        link = await stack.enter_async_context(_console(agents)) if with_console else ""
        if link and not (watched and Console().is_terminal):
            print(
                f"The console is at {link}", file=sys.stdout if watched else sys.stderr, flush=True
            )
        feed = Feed(broker, names, speed, head_start)
        if watched:
            live = stack.enter_context(Live(console=Console(), auto_refresh=False))

            def show() -> None:
                live.update(live_screen(feed, agents, detector, sharing, link), refresh=True)

            async def keep_showing() -> None:
                while True:
                    show()
                    await asyncio.sleep(REFRESH_SECONDS)
                    await _read_counters(agents)

            stack.callback(show)
            await stack.enter_async_context(background(keep_showing()))
        finished = await play(feed, episodes, stop)
        if finished and stays:
            await stop.wait()
        await _read_counters(agents)
    return feed.board.summary() | {
        "gossip_exchanges": sum(agent.counters.exchanges for agent in agents),
        "aggregator_updates": sum(agent.counters.contributed for agent in agents),
        "labels_learned": sum(agent.counters.labels_learned for agent in agents),
    }, finished or stays


def _console(agents: list[DemoAgent]) -> AbstractAsyncContextManager[str]:
    from fogward_agent.control.client import Agent, LocalAgent
    from fogward_console.access.options import ConsoleOptions
    from fogward_console.server.serving import serve_console

    async def find_agents() -> list[Agent]:
        return [LocalAgent(agent.state_dir, agent.name) for agent in agents]

    return serve_console(find_agents, ConsoleOptions(or_any_port=True))


async def _read_counters(agents: list[DemoAgent]) -> None:
    await asyncio.gather(*(asyncio.to_thread(agent.read_counters) for agent in agents))
