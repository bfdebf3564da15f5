"""`fogward doctor`: whether an agent would work on this host."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.options import INSTALLED_SETTINGS, AsJson, OtherSettings, parse_settings
from fogward_cli.output.exit_codes import FAILED


def doctor(
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The agent's file.")] = None,
    state_dir: Annotated[str | None, typer.Option(metavar="DIR", help="As for the agent.")] = None,
    keys: Annotated[str | None, typer.Option(metavar="DIR", help="As for the agent.")] = None,
    broker: Annotated[str | None, typer.Option(metavar="URL", help="As for the agent.")] = None,
    others: OtherSettings = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also show every check that passed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check this host for the agent, and list what will never be blocked.

    It takes the agent's settings, needs no running agent, and changes nothing.

    Example: sudo fogward doctor --config /etc/fogward/fogward.toml --set mode=enforce
    """
    from fogward_agent.config.loading import load_settings
    from fogward_agent.doctor.report import diagnose
    from fogward_cli.output.diagnosis import show_diagnosis

    if config is None and os.access(INSTALLED_SETTINGS, os.R_OK):
        hint = f"This ignores the installed settings; add --config {INSTALLED_SETTINGS}"
        typer.echo(hint, err=True)
    flags = parse_settings(others)
    named = {"state_dir": state_dir, "keys": keys, "broker": broker}
    flags |= {key: value for key, value in named.items() if value is not None}
    diagnosis = diagnose(load_settings(config, flags), config)
    if as_json:
        print(json.dumps(diagnosis))
    else:
        show_diagnosis(diagnosis, everything)
    if not diagnosis["ok"]:
        raise typer.Exit(FAILED)
