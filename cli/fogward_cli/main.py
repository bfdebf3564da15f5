"""The entry point, with the list of commands."""

import logging
import os
import sys
import traceback
from importlib import import_module
from typing import Annotated

import typer

from fogward_agent.runtime.logs import HarmlessFormatter
from fogward_cli.learning.options import MultiFileCommand
from fogward_cli.output.exit_codes import BAD_INPUT
from fogward_cli.output.help_text import hide_python_types
from fogward_core.base.text import harmless_lines
from fogward_core.errors import InputError

# Each command, in the order of the help, with the module in commands/ that has a function or a
# group of that name.
_GENERAL = {
    "demo": "demo",
    "init": "init",
    "renew": "renew",
    "revoke": "revoke",
    "agent": "agent",
    "generator": "generator",
    "flows": "flows",
    "replay": "replay",
    "prior": "prior",
    "train": "train",
    "evaluate": "evaluate",
    "aggregator": "aggregator",
    "experiment": "experiment",
}
_OPERATOR = {
    "status": "status",
    "sanctions": "sanctions",
    "explain": "explain",
    "peers": "peers",
    "block": "sanctions",
    "release": "sanctions",
    "allow": "allow",
    "mode": "mode",
    "label": "label",
    "panic": "panic",
    "doctor": "doctor",
    "rollback": "rollback",
    "model": "model",
}


def build_app(wanted: str = "") -> typer.Typer:
    """Builds the command line, with only the `wanted` command if that names one.

    The other commands would cost start-up time, and memory that the agent holds for good.
    """
    hide_python_types()
    app = typer.Typer(
        help="Intrusion prevention for fog and IoT gateways that learn together.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    modules = _GENERAL | _OPERATOR
    for name in [wanted] if wanted in modules else modules:
        command = getattr(import_module(f"fogward_cli.commands.{modules[name]}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            parser = MultiFileCommand if name in ("train", "evaluate") else None
            panel = "Operating a gateway" if name in _OPERATOR else None
            app.command(cls=parser, rich_help_panel=panel)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("fogward"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if logging.lastResort:  # the log of a command that sets up none
        logging.lastResort.setFormatter(HarmlessFormatter())
    # The matrices are small: more threads only spin, and take cores from the gateway's other work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # or a sparse table is resident in full
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # or it repeats each failure in its own words
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports to its maker
    try:
        build_app(*sys.argv[1:2])(prog_name="fogward")
    except InputError as error:
        print("fogward:", harmless_lines(str(error)), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception:  # noqa: BLE001 (a traceback may quote outside text too)
        sys.exit(harmless_lines(traceback.format_exc()))
