"""`fogward console`: the web console, for one gateway or a fleet."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fogward_cli.console.extra import require_console
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.options import StopWithStdin
from fogward_core.errors import InputError


def _access(metavar: str, meaning: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel="Beyond loopback", **more)


@operator_command
def console(
    targets: Targets,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="By default, 127.0.0.1:9490.")
    ] = None,
    lan: Annotated[
        bool,
        typer.Option("--lan", help="Serve private networks, with a made password and certificate."),
    ] = False,
    console_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keeps sessions, and what --lan makes.")
    ] = None,
    link_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the link there, and not to the log.")
    ] = None,
    password_file: Annotated[
        Path | None, _access("FILE", "Or set FOGWARD_CONSOLE_PASSWORD.")
    ] = None,
    cert: Annotated[Path | None, _access("FILE", "A TLS certificate, in PEM.")] = None,
    key: Annotated[Path | None, _access("FILE", "Its key, if that is in another file.")] = None,
    proxy: Annotated[str | None, _access("CIDR,...", "Where a reverse proxy calls from.")] = None,
    url: Annotated[str | None, _access("https://HOST", "What browsers open.")] = None,
    allow_host: Annotated[
        list[str] | None, _access("NAME", "Another name of this console. Repeatable.")
    ] = None,
    published: Annotated[
        int | None,
        _access("PORT", "In a container: its port on the host's loopback.", min=1, max=65535),
    ] = None,
    stop_with_stdin: StopWithStdin = False,
) -> None:
    """Serve the web console until stopped, and print its link. See docs/console-access.md.

    Example: sudo fogward console

    Example: sudo fogward console --lan

    Example: fogward console --fleet --node node-1@10.0.0.1:7470 --keys keys/operator
    """
    from fogward_agent.runtime.stopping import StopRequest

    stop = StopRequest(with_stdin=stop_with_stdin)
    require_console()
    targets.check()

    import asyncio
    import json
    import sys
    from functools import partial

    from fogward_agent.runtime.watchdog import report_to_systemd
    from fogward_cli.console.flags import ConsoleFlags
    from fogward_cli.control.discovery import find_agents
    from fogward_console.server.agent_cache import AgentCache
    from fogward_console.server.memory import keep_memory_small
    from fogward_console.server.serving import serve_console
    from fogward_proto.runtime.logs import configure_logging

    configure_logging("warning")
    flags = ConsoleFlags(
        listen=listen,
        lan=lan,
        password_file=password_file,
        cert=cert,
        key=key,
        url=url,
        proxy=proxy,
        published=published,
        allow_host=allow_host or [],
        console_dir=console_dir,
        config=targets.config,
    )
    options = flags.options()
    keep_memory_small()

    async def run() -> None:
        agents = AgentCache(partial(find_agents, targets))
        await agents.check()
        async with serve_console(agents, options) as link:
            links = flags.links(options, link)
            if targets.as_json:
                text = json.dumps({"link": links[0], "links": links})
            else:
                text = flags.greeting(options, links, bool(link_file) or sys.stdout.isatty())
            print(_put_in(link_file, text) if link_file else text, flush=True)
            async with report_to_systemd():
                await stop.wait()

    asyncio.run(run())


def _put_in(file: Path, text: str) -> str:
    """Writes the text for this user alone, and returns what to print in its place."""
    from fogward_proto.runtime.files import write_atomically

    if file.exists() and not file.is_file():
        raise InputError(f"--link-file: {file} is not a plain file")
    try:
        write_atomically(file, f"{text}\n".encode())
    except OSError as error:
        raise InputError(f"--link-file: cannot write {file}: {error.strerror}") from None
    return f"The console is running. {file} says how to reach it."
