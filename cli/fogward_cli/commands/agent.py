"""`fogward agent`: the daemon."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fogward_cli.options import OtherSettings, StopWithStdin, parse_settings


def _setting(metavar: str, meaning: str) -> Any:
    """An option that is taken as text, so that it is checked like the setting of that name."""
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel="Settings")


def agent(
    context: typer.Context,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in TOML, under their own names.")
    ] = None,
    name: Annotated[str | None, _setting("TEXT", "By default, the key's or the host's.")] = None,
    state_dir: Annotated[str | None, _setting("DIR", "Keeps the model and sanctions.")] = None,
    mode: Annotated[str | None, _setting("MODE", "observe, the default, or enforce.")] = None,
    keys: Annotated[str | None, _setting("DIR", "This node's folder from fogward init.")] = None,
    broker: Annotated[str | None, _setting("URL", "mqtt://HOST:PORT or mqtts://HOST:PORT.")] = None,
    detector: Annotated[str | None, _setting("NAME", "By default, pooled.")] = None,
    model: Annotated[str | None, _setting("FILE", "A model from fogward train.")] = None,
    prior: Annotated[str | None, _setting("NAME", "starter, demo, or a file.")] = None,
    seed: Annotated[str | None, _setting("N", "For detectors that explore.")] = None,
    local: Annotated[str | None, _setting("CIDR,...", "This site's networks.")] = None,
    protected: Annotated[str | None, _setting("CIDR|MAC,...", "Never sanctioned.")] = None,
    peers: Annotated[str | None, _setting("PEER,...", "Seeds, each [NAME@]HOST:PORT.")] = None,
    gossip_listen: Annotated[str | None, _setting("HOST:PORT", "Where peers call.")] = None,
    gossip_interval: Annotated[str | None, _setting("SECONDS", "Between exchanges.")] = None,
    http_listen: Annotated[str | None, _setting("HOST:PORT", "Health and metrics.")] = None,
    log_level: Annotated[str | None, _setting("LEVEL", "debug, info, warning or error.")] = None,
    others: OtherSettings = None,
    stop_with_stdin: StopWithStdin = False,
) -> None:
    """Guard this gateway: judge its flows, sanction hosts, learn and gossip, until stopped.

    Flags override FOGWARD_* variables, which override the file. See docs/reference/settings.md.

    Example: sudo fogward agent --mode enforce

    Example: fogward agent --keys keys/node-1 --broker mqtts://hub.lan --peers node-2@10.0.0.2:7470
    """
    from fogward_agent.runtime.allocator import tune_for_tables
    from fogward_agent.runtime.light_imports import import_hashes_lightly

    tune_for_tables()
    import_hashes_lightly()

    from fogward_agent.runtime.stopping import StopRequest

    stop = StopRequest(with_stdin=stop_with_stdin)

    import asyncio
    import logging

    from fogward_agent.config.ineffective_settings import ineffective_settings
    from fogward_agent.config.loading import load_settings
    from fogward_agent.config.settings import SETTINGS
    from fogward_agent.daemon import run_agent
    from fogward_agent.sources.registry import has_flow_source
    from fogward_proto.runtime.logs import configure_logging

    flags = parse_settings(others)
    for key, given in context.params.items():
        if key in SETTINGS and given is not None:
            flags[key] = given
    settings = load_settings(config, flags)
    configure_logging(settings.log_level)
    for remark in ineffective_settings(settings, has_flow_source(settings)):
        logging.getLogger("fogward_agent").warning(remark)
    asyncio.run(run_agent(settings, stop))
