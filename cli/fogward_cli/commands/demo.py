"""`fogward demo`: a fleet, a broker and the generator on this machine."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.console.extra import require_console
from fogward_cli.options import (
    AsJson,
    Detector,
    LabelShare,
    Model,
    Seed,
    Speed,
    finite,
    parse_settings,
)
from fogward_cli.output.exit_codes import INTERRUPTED
from fogward_core.errors import InputError
from fogward_generator.defaults import DEMO_SECONDS, LABEL_SHARE, SPEED


def demo(
    nodes: Annotated[int, typer.Option(min=1, max=64, help="Each takes about 90 MB.")] = 8,
    duration: Annotated[
        float | None,
        typer.Option(
            min=1, callback=finite, help=f"Seconds; by default {DEMO_SECONDS}, or a whole capture."
        ),
    ] = None,
    detector: Detector = None,
    model: Model = None,
    gossip: Annotated[bool, typer.Option(help="Whether the nodes teach each other.")] = True,
    aggregator: Annotated[
        bool, typer.Option("--aggregator", help="Average svm or ddql in rounds, not by gossip.")
    ] = False,
    label_share: LabelShare = LABEL_SHARE,
    seed: Seed = 1,
    speed: Speed = SPEED,
    capture: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Replay a Zeek conn.log instead. Repeatable."),
    ] = None,
    console: Annotated[
        bool, typer.Option("--console", help="Show the fleet in the web console, until Ctrl-C.")
    ] = False,
    others: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of every agent. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run agent processes on loopback against simulated devices and attacks, and score them.

    It needs no root, Docker or broker, and leaves nothing behind. The agents take --set and
    FOGWARD_* variables, except for names, keys, folders, ports, sources and outside services.

    Example: fogward demo --console

    Example: fogward demo --no-gossip

    Example: fogward demo --detector svm --aggregator

    Example: fogward demo --detector svm --set aggregation_rule=median

    Example: fogward demo --detector transformer
    """
    from fogward_agent.runtime.stopping import StopRequest

    stop = StopRequest()
    if not find_spec("amqtt"):
        raise InputError(
            "this needs amqtt: install Fogward with its extra `demo`, as in `pip install '.[demo]'`"
        )
    if console:
        require_console()

    import asyncio
    import math

    from fogward_cli.demo.playback import choose_episodes
    from fogward_cli.demo.run import run_demo
    from fogward_cli.demo.settings import SharingMode, check_settings, wanted_settings
    from fogward_cli.learning.detector_choice import chosen_detector
    from fogward_cli.output.run_summary import print_summary
    from fogward_core.detectors.fedavg.detector import MODELS
    from fogward_core.detectors.protocols import SharesSummaries
    from fogward_proto.pki.authority import node_names

    flags = {key: str(it) for key, it in (("detector", detector), ("model", model)) if it}
    wanted, origins = wanted_settings(parse_settings(others) | flags)
    settings = {"prior": "starter" if capture else "demo", "seed": str(seed)} | wanted
    model = Path(settings["model"]) if "model" in settings else None
    # So that no agent starts in vain.
    chosen = chosen_detector(settings.get("detector", detector), model, settings["prior"])
    detector, shares = chosen.name, isinstance(chosen, SharesSummaries)
    if aggregator and model:
        raise InputError("an aggregator averages from its own prior, so drop it or --model")
    if aggregator and detector not in MODELS:
        raise InputError(f"--aggregator needs --detector {' or '.join(MODELS)}")
    if aggregator and not gossip:
        raise InputError("--no-gossip leaves each node alone, so drop it or --aggregator")
    sharing: SharingMode = "aggregator" if aggregator else "gossip" if gossip and shares else None
    if not model:
        settings["detector"] = detector
    names = node_names(nodes)
    checked = check_settings(settings, origins, sharing, nodes)
    stays = console and not duration
    duration = duration or (None if capture or stays else DEMO_SECONDS)
    seconds = duration and duration * speed
    # The console shows times of day, so its traffic starts in the past and runs up to the present.
    head_start = (seconds or DEMO_SECONDS * speed) if console and not capture else 0.0
    episodes = choose_episodes(
        capture or [], nodes, seed, label_share, seconds, named=console, head_start=head_start
    )
    run = run_demo(
        *(names, episodes, checked, stop, detector, speed, sharing),
        watched=not as_json,
        with_console=console,
        head_start=head_start or math.inf,
        stays=stays,
    )
    summary, finished = asyncio.run(run)
    print_summary(summary, as_json)
    if not finished:
        raise typer.Exit(INTERRUPTED)
