"""`fogward notify`: where notifications go, and whether they arrive."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.options import INSTALLED_SETTINGS, AsJson, OtherSettings, parse_settings
from fogward_cli.output.exit_codes import FAILED
from fogward_cli.output.text import print_table, say, warn


def notify(
    test: Annotated[bool, typer.Option("--test", help="Send each endpoint a message.")] = False,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The agent's file. By default, the installed one."),
    ] = None,
    state_dir: Annotated[str | None, typer.Option(hidden=True)] = None,  # as other commands take it
    others: OtherSettings = None,
    as_json: AsJson = False,
) -> None:
    """List the endpoints that get notifications, or send each a test.

    It takes the agent's settings, and needs no running agent. URLs are secret, so each is shown by
    its position and its scheme.

    Example: sudo fogward notify --test

    Example: fogward notify --test --set notify=ntfys://my-secret-topic
    """
    import asyncio

    from fogward_agent.config.loading import load_settings, name_and_keyring
    from fogward_agent.notify.endpoints import read_endpoints
    from fogward_agent.notify.messages import Composer
    from fogward_agent.notify.trial import try_endpoints
    from fogward_agent.runtime.problems import Problems

    flags = parse_settings(others) | ({"state_dir": state_dir} if state_dir else {})
    settings = load_settings(config, flags)
    if not (config or settings.notifies) and os.path.lexists(INSTALLED_SETTINGS):
        settings = load_settings(INSTALLED_SETTINGS, flags)
    endpoints, message = read_endpoints(settings), None
    if test and endpoints:
        message = Composer(name_and_keyring(settings, Problems())[0], settings.console_url).test()
    results = asyncio.run(try_endpoints(endpoints, message))
    is_ok = not any(result.cause for _, result in results) and bool(results or not test)
    found = [
        {
            "position": each.position,
            "scheme": each.scheme,
            "result": "failed" if result.cause else "sent" if test else "valid",
            "cause": result.cause,
        }
        for each, result in results
    ]
    if as_json:
        print(json.dumps({"ok": is_ok, "endpoints": found}))
    elif not found:
        (warn if test else say)(
            "The setting notify is empty, so nobody is told. Give the agent's file with --config, "
            "or see docs/notifications.md."
        )
    else:
        rows = [
            (
                f"{each.position}",
                f"{each.scheme}://..." if each.scheme else "?",
                "FAILED" if result.cause else "sent" if test else "valid",
                result.cause or "",
            )
            for each, result in results
        ]
        print_table(("Endpoint", "URL", "Result", "Cause"), rows)
    if not is_ok:
        raise typer.Exit(FAILED)
