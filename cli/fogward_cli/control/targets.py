"""The options that every operator command takes, and the way from them to an agent.

Every command's `--help` imports this module, so it loads gRPC only when a call is made.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fogward_agent.control import Answer
from fogward_cli.options import AsJson
from fogward_core.errors import InputError

if TYPE_CHECKING:
    from fogward_agent.control.client import Request

View = Callable[[Answer], None]
FleetView = Callable[[Sequence[Answer]], None]
JsonRows = Callable[[Sequence[Answer]], list[Answer]]


def _option(*flag: str, **options: Any) -> Any:
    return typer.Option(*flag, rich_help_panel="Which agent", **options)


StateDir = Annotated[Path | None, _option(metavar="DIR", help="The local agent's state folder.")]
Config = Annotated[Path | None, _option(metavar="FILE", help="The local agent's settings.")]
OneNode = Annotated[str | None, _option(metavar="NAME@HOST:PORT", help="A node elsewhere.")]
Fleet = Annotated[bool, _option("--fleet", help="That node and all its peers.")]
Peers = Annotated[str | None, _option(metavar="PEER,...", help="The nodes that --fleet means.")]
Keys = Annotated[Path | None, _option(metavar="DIR", help="An operator's keys, for other nodes.")]
SigningKeys = Annotated[
    Path | None, _option(metavar="DIR", help="An operator's keys, for other nodes and for sharing.")
]


@dataclass(frozen=True)
class Targets:
    """The agents that a command is meant for: the local one, one elsewhere, or a whole fleet.

    Each field is an option of the command. `call` sends a request to those agents, prints their
    replies as text or as JSON, and sets the exit code. A command gives only a request and a view.
    """

    as_json: AsJson = False
    state_dir: StateDir = None
    config: Config = None
    node: OneNode = None
    fleet: Fleet = False
    peers: Peers = None
    keys: Keys = None

    @property
    def same_agent(self) -> list[str]:
        """The options with which a further command reaches the agent that has replied."""
        node = "NAME@HOST:PORT" if self.fleet else self.node
        given = {"state-dir": self.state_dir, "config": self.config, "node": node}
        given["keys"] = self.keys if node else None
        return [
            word for name, value in given.items() if value for word in (f"--{name}", str(value))
        ]

    def call(
        self,
        method: str,
        view: View,
        request: "Request" = None,
        *,
        fleet_view: FleetView | None = None,
        json_rows: JsonRows | None = None,
        needs_firewall: bool = False,
        signs: bool = False,
        with_detector: bool = False,
        timeout_seconds: float | None = None,
        lifetime: float | None = None,
        one_device: bool = False,
    ) -> None:
        """Calls an rpc of control.proto on each agent, and shows each reply with `view`.

        `fleet_view` shows the replies to `--fleet` together instead. With `needs_firewall`, the
        command fails if the firewall has a problem. With `signs` and an operator's key, each node's
        corrections are then signed. `with_detector` adds `detector` and `learner` to each reply.
        With `json_rows`, the JSON is the one list that it makes of all the replies. `lifetime` is
        that of the indicators that are signed.
        With `one_device`, `--fleet` means only the nodes that know the request's device.
        """
        from fogward_cli.control.calls import RpcCall, call_all, load_signer

        self.check(signs)
        signer = load_signer(self) if signs else None
        call = RpcCall(
            method,
            request,
            needs_firewall,
            signer,
            with_detector,
            timeout_seconds,
            lifetime,
            one_device,
        )
        call_all(self, call, view, fleet_view, json_rows)

    def check(self, signs: bool = False) -> None:
        """Refuses options with which a command meant for another node would run on this one."""
        if "" in (self.node, self.peers):
            raise InputError("--node and --peers cannot be empty")
        if self.peers and not self.fleet:
            raise InputError("--peers needs --fleet; for one node, use --node")
        if self.keys and not (self.node or self.fleet or signs):
            raise InputError("--keys is for other nodes: add --node or --fleet")


@dataclass(frozen=True)
class SigningTargets(Targets):
    """The targets of a command that can sign corrections. Only the help of `--keys` differs."""

    keys: SigningKeys = None


def operator_command(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's first parameter, a `Targets`, into options that follow its own."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        targets = first.annotation(**{name: given.pop(name) for name in shared})
        command(targets, **given)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return run
