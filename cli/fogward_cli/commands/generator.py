"""`fogward generator`: traffic for a fleet that is already running."""

from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.options import AsJson, LabelShare, Seed, Speed, finite
from fogward_cli.output.text import warn
from fogward_generator.defaults import LABEL_SHARE, SPEED


def generator(
    broker: Annotated[
        str, typer.Option(metavar="URL", help="mqtt://HOST:PORT or mqtts://HOST:PORT.")
    ],
    captures: Annotated[
        list[Path] | None,
        typer.Argument(metavar="CAPTURE", help="Zeek conn.log files to replay instead."),
    ] = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A teacher's folder from fogward init.")
    ] = None,
    nodes: Annotated[int, typer.Option(min=1, max=256, help="Feed node-1 to node-N.")] = 8,
    node: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Feed this node instead. Repeatable.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option(min=1, callback=finite, help="Seconds; by default, no end.")
    ] = None,
    label_share: LabelShare = LABEL_SHARE,
    seed: Seed = 1,
    speed: Speed = SPEED,
    http_listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve the scores to Prometheus.")
    ] = None,
    named: Annotated[
        bool, typer.Option("--named", help="Let the devices state their names and MACs.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Send simulated flows and late labels to agents over MQTT, and score their verdicts.

    The agents learn from those labels, so do not aim it at a fleet that guards real devices.

    Example: fogward generator --broker mqtts://localhost --keys keys/generator --duration 45
    """
    from fogward_agent.runtime.stopping import StopRequest

    stop = StopRequest()

    import asyncio
    from contextlib import nullcontext

    from fogward_cli.demo.playback import choose_episodes, play
    from fogward_cli.output.run_summary import print_summary
    from fogward_generator.feed import Feed
    from fogward_generator.metrics import serve_metrics
    from fogward_proto.mqtt.broker import Broker
    from fogward_proto.pki.authority import node_names
    from fogward_proto.pki.identity import Identity
    from fogward_proto.runtime.logs import configure_logging
    from fogward_proto.runtime.names import Endpoint

    configure_logging("info")
    names = list(dict.fromkeys(node)) if node else node_names(nodes)
    feed = Feed(Broker.parse(broker, Identity.load(keys) if keys else None), names, speed)
    if keys and not feed.link.broker.identity:
        warn("--keys does nothing with an mqtt:// --broker; only mqtts:// is encrypted")
    listen = Endpoint.parse(http_listen) if http_listen else None
    seconds = duration and duration * speed
    episodes = choose_episodes(captures or [], len(names), seed, label_share, seconds, named=named)

    async def run() -> None:
        async with serve_metrics(listen, feed.board) if listen else nullcontext():
            await play(feed, episodes, stop)

    asyncio.run(run())
    print_summary(feed.board.summary(), as_json)
