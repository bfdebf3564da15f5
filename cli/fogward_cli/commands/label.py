"""`fogward label`: teaching an agent."""

from functools import partial
from typing import Annotated, Literal

import typer

from fogward_cli.control.options import (
    Config,
    Fleet,
    Node,
    Peers,
    SigningKeys,
    StateDir,
    parse_duration,
    parse_moment,
    require_utf8,
)
from fogward_cli.options import AsJson
from fogward_cli.output.text import say, span
from fogward_core.errors import InputError


def label(
    context: typer.Context,
    host: Annotated[
        str | None,
        typer.Argument(metavar="HOST", callback=require_utf8, help="An address or a MAC."),
    ] = None,
    verdict: Annotated[
        Literal["attack", "benign"] | None,
        typer.Argument(metavar="LABEL", help="attack or benign."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="An age such as 10m, or a date such as 2025-03-01T14:30. "
            "By default an hour before --until.",
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Likewise. By default now.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="CIDR", callback=require_utf8, help="Only flows to there.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Only flows to this port.")
    ] = None,
    quiet: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Vouch for the local devices for so long; 7d at most. 0 ends it.",
        ),
    ] = None,
    share: Annotated[
        bool, typer.Option("--share", help="Sign the node's corrections for its peers.")
    ] = False,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: SigningKeys = None,
) -> None:
    """Teach the model that a host's recent flows were an attack, or benign.

    No sanction changes. With an operator's --keys, the fleet learns it too.

    Example: fogward label 192.168.1.66 attack --since 10m --port 6667

    Example: fogward label --quiet 2h

    Example: fogward label --share --keys keys/operator
    """
    from fogward_cli.control import calls, teaching_views
    from fogward_proto.v1 import control_pb2 as wire

    selects = any(each is not None for each in (host, since, until, to, port))
    if selects + (quiet is not None) + share != 1 or (selects and not verdict):
        raise InputError("give one of HOST attack|benign, --quiet DURATION and --share")
    if quiet is not None:
        seconds = 0 if quiet == "0" else parse_duration(quiet)
        sentence = "There is no quiet period now."
        if seconds:
            sentence = (
                f"For {span(seconds)}, what local devices do is learned as benign, "
                "apart from scans and floods."
            )
        order = wire.QuietRequest(seconds=seconds)
        calls.command(context.params, "Quiet", lambda _: say(sentence), order)
    elif share:
        if not (keys or node or fleet):
            raise InputError("--share needs --keys, an operator's folder from `fogward init`")
        calls.command(context.params, "Corrections", teaching_views.shared, signs=True)
    else:
        request = wire.LabelRequest(
            host=str(host),
            attack=verdict == "attack",
            since=None if since is None else wire.Moment(**parse_moment(since)),
            until=None if until is None else wire.Moment(**parse_moment(until)),
            to=to,
            port=port,
            fleet=fleet,
        )
        show = partial(teaching_views.labelled, verdict=str(verdict))
        calls.command(context.params, "Label", show, question=request, signs=True)
