"""`fogward doctor`: whether an agent would work on this host."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from fogward_cli.options import INSTALLED_SETTINGS, AsJson, OtherSettings, parse_settings
from fogward_cli.output.exit_codes import FAILED
from fogward_cli.output.text import print_table, say


def doctor(
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The agent's file.")] = None,
    state_dir: Annotated[str | None, typer.Option(metavar="DIR", help="As for the agent.")] = None,
    keys: Annotated[str | None, typer.Option(metavar="DIR", help="As for the agent.")] = None,
    broker: Annotated[str | None, typer.Option(metavar="URL", help="As for the agent.")] = None,
    others: OtherSettings = None,
    as_json: AsJson = False,
) -> None:
    """Check this host for the agent, and list what will never be blocked.

    It takes the agent's settings, needs no running agent, and changes nothing.

    Example: sudo fogward doctor --config /etc/fogward/fogward.toml --set mode=enforce
    """
    from fogward_agent.config.loading import load_settings
    from fogward_agent.doctor.report import diagnose

    if config is None and os.access(INSTALLED_SETTINGS, os.R_OK):
        hint = f"This ignores the installed settings; add --config {INSTALLED_SETTINGS}"
        typer.echo(hint, err=True)
    flags = parse_settings(others)
    named = {"state_dir": state_dir, "keys": keys, "broker": broker}
    flags |= {key: value for key, value in named.items() if value is not None}
    diagnosis = diagnose(load_settings(config, flags))
    if as_json:
        print(json.dumps(diagnosis))
    else:
        _show_diagnosis(diagnosis)
    if not diagnosis["ok"]:
        raise typer.Exit(FAILED)


def _show_diagnosis(found: dict[str, Any]) -> None:
    marks = {"ok": "ok", "warning": "warning", "failed": "FAILED"}
    checks = [(each["check"], marks[each["result"]], each["detail"]) for each in found["checks"]]
    print_table(("Check", "Result", "Detail"), checks)
    print()
    say(f"Local networks: {', '.join(found['local'])}")
    print()
    print_table(
        ("Never blocked", "Why"), [(e["network"], e["reason"]) for e in found["never_blocked"]]
    )
    print()
    services: dict[str, list[str]] = {}
    for each in found["lifelines"]:
        service = f"{each['purpose']} {each['port']}/{each['protocol']}"
        services.setdefault(each["address"], []).append(service)
    rows = [(address, ", ".join(each)) for address, each in services.items()]
    print_table(("Lifeline", "What a sanctioned device may reach there"), rows)
