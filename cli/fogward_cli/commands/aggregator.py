"""`fogward aggregator`: the FedAvg server, and what an operator asks of it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fogward_cli.options import AsJson, StopWithStdin, finite
from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule

aggregator = typer.Typer()

Which = Annotated[str, typer.Argument(metavar="NAME@HOST:PORT", help="The aggregator.")]
OperatorKeys = Annotated[
    Path, typer.Option(metavar="DIR", help="An operator's keys, or the aggregator's own.")
]


@aggregator.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    keys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="From fogward init --aggregator NAME.")
    ] = None,
    detector: Annotated[Literal["svm", "ddql"], typer.Option(help="The members' own.")] = "svm",
    prior: Annotated[str, typer.Option(metavar="NAME", help="The members' own.")] = "starter",
    state_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="By default the agent's, with -aggregator added."),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where members and operators call.")
    ] = "0.0.0.0:7480",
    http_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Health and metrics.")
    ] = "127.0.0.1:9480",
    parent: Annotated[
        str | None, typer.Option(metavar="NAME@HOST:PORT", help="The aggregator one tier up.")
    ] = None,
    rule: Annotated[
        AggregationRule | None,
        typer.Option(help="By default trimmed, or mean with --secure."),
    ] = None,
    quorum: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="Updates that a round needs: 2, or 3 with --secure."),
    ] = None,
    deadline: Annotated[
        float, typer.Option(min=0.1, max=3600, callback=finite, help="Seconds a round may take.")
    ] = 60,
    interval: Annotated[
        float, typer.Option(min=0.05, callback=finite, help="The fewest seconds between rounds.")
    ] = 30,
    secure: Annotated[
        bool, typer.Option("--secure", help="See only sums, and so test no single member.")
    ] = False,
    stop_with_stdin: StopWithStdin = False,
) -> None:
    """Average the models of svm or ddql agents in rounds, until stopped.

    Example: fogward aggregator --keys keys/hub --detector svm

    Example: fogward aggregator --keys keys/fog-1 --parent hub@10.0.0.1:7480 --secure
    """
    if context.invoked_subcommand:
        return
    if keys is None:
        raise typer.BadParameter("an aggregator needs its own key", param_hint="--keys")

    from fogward_agent.runtime.stopping import StopRequest

    stop = StopRequest(with_stdin=stop_with_stdin)

    import asyncio

    from fogward_agent.config.lookup import default_state_dir
    from fogward_agent.config.peers import Peer
    from fogward_aggregator.daemon import AggregatorOptions, run_aggregator
    from fogward_proto.runtime.names import Endpoint

    options = AggregatorOptions(
        keys=keys,
        state_dir=state_dir or Path(f"{default_state_dir()}-aggregator"),
        detector=detector,
        prior=prior,
        http_listen=Endpoint.parse(http_listen),
        listen=Endpoint.parse(listen),
        parent=None if parent is None else Peer.parse(parent),
        secure=secure,
        rule=rule,
        quorum=quorum,
        deadline=deadline,
        interval=interval,
    )

    asyncio.run(run_aggregator(options, stop.wait))


@aggregator.command()
def status(which: Which, keys: OperatorKeys, as_json: AsJson = False) -> None:
    """Show the round, each member's trust and why, and the models that are kept.

    Example: fogward aggregator status hub@10.0.0.1:7480 --keys keys/operator
    """
    from fogward_cli.control.aggregator_view import ask_and_show

    ask_and_show(which, keys, None, as_json)


@aggregator.command()
def rollback(
    which: Which,
    model: Annotated[
        int, typer.Argument(metavar="MODEL", min=0, max=2**63, help="One that `status` lists.")
    ],
    keys: OperatorKeys,
    as_json: AsJson = False,
) -> None:
    """Return to an earlier model, and hand it to every member.

    Example: fogward aggregator rollback hub@10.0.0.1:7480 12 --keys keys/operator
    """
    from fogward_cli.control.aggregator_view import ask_and_show

    ask_and_show(which, keys, model, as_json)
