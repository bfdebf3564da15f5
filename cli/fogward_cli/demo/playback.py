"""What `demo` and `generator` share: choosing the traffic, and playing it until told to stop."""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from fogward_agent.runtime.stopping import StopRequest
from fogward_cli.output.skip_report import SkipReport
from fogward_cli.output.text import warn
from fogward_core.base.flows import FlowBatch
from fogward_core.formats.files import read_flows
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_generator.captures import capture_episodes
from fogward_generator.defaults import LABEL_SHARE
from fogward_generator.feed import Feed
from fogward_generator.scenario import Scenario
from fogward_generator.script import Episodes
from fogward_proto.mqtt.codec import new_stream

SETTLE_TIMEOUT = 2.0


def choose_episodes(
    captures: list[Path],
    nodes: int,
    seed: int,
    label_share: float,
    seconds: float | None,
    *,
    named: bool = False,
    head_start: float = 0.0,
) -> Episodes:
    """Returns the traffic to play: the captures if there are any, or else a simulation.

    `seconds` is traffic time. Every capture is opened now, so that a bad one fails at once.
    A simulation begins `head_start` seconds ago, and with `named` its devices state their names.
    """
    if not captures:
        return Scenario(nodes, seed, label_share, time.time() - head_start, named).episodes(seconds)
    if label_share not in (0, LABEL_SHARE):
        warn("--label-share does nothing with a capture, whose flows get no labels")
    skips, exports = SkipReport(), ExportDecoder()
    readers = [read_flows(p, skips, exports=exports, on_no_flows=skips.no_flows) for p in captures]
    started = [chain([first], rest) for rest in readers if (first := next(rest, None))]
    if not started:
        skips.finish(flows_read=0)
    return capture_episodes(_reporting(chain(*started), skips), nodes, seconds, salt=new_stream())


def _reporting(batches: Iterable[FlowBatch], skips: SkipReport) -> Iterator[FlowBatch]:
    flows_read = 0
    for batch in batches:
        flows_read += len(batch)
        yield batch
    skips.finish(flows_read)


async def play(feed: Feed, episodes: Episodes, stop: StopRequest) -> bool:
    """Plays the traffic until it ends or a stop is requested, and returns whether it ended."""
    async with feed.link:
        playing, stopping = map(asyncio.create_task, (feed.play(episodes), stop.wait()))
        try:
            await asyncio.wait([playing, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            playing.cancel()
            stopping.cancel()
        if finished := playing.done():
            playing.result()
        await feed.settle(math.inf if finished else SETTLE_TIMEOUT)
    return finished
