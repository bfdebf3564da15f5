"""`fogward block`, `release`, `allow` and `mode`: telling an agent what to do."""

from functools import partial
from typing import Annotated, Literal

import typer

from fogward_cli.control.options import (
    Config,
    Fleet,
    Keys,
    Node,
    Peers,
    SigningKeys,
    StateDir,
    parse_duration,
    require_utf8,
)
from fogward_cli.options import AsJson
from fogward_cli.output.text import span
from fogward_core.errors import InputError


def block(
    context: typer.Context,
    host: Annotated[
        str, typer.Argument(metavar="HOST", callback=require_utf8, help="An address or a MAC.")
    ],
    length: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="Such as 90s, 15m or 7d; 30d at most.")
    ] = "1h",
    reason: Annotated[
        str, typer.Option(metavar="TEXT", callback=require_utf8, help="Kept with the sanction.")
    ] = "",
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Block a host for a while, in both directions. Protected and allowed hosts are refused.

    Example: fogward block 192.168.1.66 --for 12h --reason "awaiting new firmware"
    """
    from fogward_cli.control import calls, views
    from fogward_proto.v1 import control_pb2 as wire

    order = wire.BlockRequest(host=host, seconds=parse_duration(length), reason=reason, fleet=fleet)
    calls.command(context.params, "Block", views.blocked, order)


def release(
    context: typer.Context,
    host: Annotated[
        str, typer.Argument(metavar="HOST", callback=require_utf8, help="An address or a MAC.")
    ],
    false_positive: Annotated[
        bool, typer.Option("--false-positive", help="Also learn its flagged flows as benign.")
    ] = False,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: SigningKeys = None,
) -> None:
    """Lift a host's sanction, and forget the evidence against it.

    New evidence can sanction it again; fogward allow prevents that.

    With --false-positive and an operator's --keys, the whole fleet learns from it.

    Example: fogward release 192.168.1.66

    Example: fogward release 192.168.1.66 --false-positive --keys keys/operator
    """
    from fogward_cli.control import calls, teaching_views, views
    from fogward_proto.v1 import control_pb2 as wire

    if false_positive:
        order, show = (
            wire.FalsePositiveRequest(host=host, fleet=fleet),
            teaching_views.false_positive,
        )
        calls.command(context.params, "ReleaseFalsePositive", show, order, signs=True)
    else:
        calls.command(context.params, "Release", views.released, wire.HostRequest(host=host))


def allow(
    context: typer.Context,
    network: Annotated[
        str | None,
        typer.Argument(metavar="CIDR", callback=require_utf8, help="A network or an address."),
    ] = None,
    length: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="Such as 15m or 7d. By default for good."),
    ] = None,
    note: Annotated[
        str, typer.Option(metavar="TEXT", callback=require_utf8, help="Kept with the entry.")
    ] = "",
    remove: Annotated[bool, typer.Option("--remove", help="Take CIDR off the list.")] = False,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Exempt a network from sanctions, at once. Alone, show the allowlist.

    Example: fogward allow 192.168.1.32/28 --for 2h --note "security audit"

    Example: fogward allow --remove 192.168.1.32/28
    """
    from fogward_cli.control import calls, views
    from fogward_proto.v1 import control_pb2 as wire

    has_terms = length is not None or note
    if network is None:
        if has_terms or remove:
            raise InputError("name a network, as in `fogward allow 192.168.1.0/24`")
        calls.command(context.params, "Allowlist", views.allowlist)
    elif remove:
        if has_terms:
            raise InputError("--remove takes neither --for nor --note")
        show = partial(views.allowed, sentence=f"{network} is off the allowlist.")
        calls.command(context.params, "Disallow", show, wire.DisallowRequest(network=network))
    else:
        seconds = None if length is None else parse_duration(length)
        sentence = f"{network} is allowed for {span(seconds) if seconds else 'good'}."
        order = wire.AllowRequest(network=network, seconds=seconds, note=note)
        calls.command(context.params, "Allow", partial(views.allowed, sentence=sentence), order)


def mode(
    context: typer.Context,
    new: Annotated[
        Literal["observe", "enforce"] | None,
        typer.Argument(metavar="MODE", help="observe or enforce."),
    ] = None,
    as_json: AsJson = False,
    state_dir: StateDir = None,
    config: Config = None,
    node: Node = None,
    fleet: Fleet = False,
    peers: Peers = None,
    keys: Keys = None,
) -> None:
    """Show or set whether sanctions drop packets.

    The choice outlasts restarts, until the agent's setting mode next changes.

    Example: fogward mode enforce
    """
    from fogward_cli.control import calls, views
    from fogward_proto.v1 import control_pb2 as wire

    if new:
        calls.command(context.params, "SetMode", views.mode, wire.ModeRequest(mode=new))
    else:
        calls.command(context.params, "Status", views.mode)
