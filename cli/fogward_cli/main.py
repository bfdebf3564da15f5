"""The entry point."""

import logging
import os
import sys
import traceback
from importlib import import_module
from typing import Annotated

import typer

from fogward_agent.runtime.logs import HarmlessFormatter
from fogward_cli.help_text import hide_python_types
from fogward_cli.learning.options import MultiFileCommand
from fogward_core.base.text import harmless_lines
from fogward_core.errors import InputError

BAD_INPUT = 2

# The commands of each module, under their heading in the help.
_PANELS = {
    None: {
        "demo": "demo",
        "init": "init",
        "keys": "renew revoke",
        "agent": "agent",
        "generator": "generator",
        "flows": "flows",
        "replay": "replay",
        "prior": "prior",
        "evaluate": "train evaluate",
        "aggregator": "aggregator",
        "experiment": "experiment",
    },
    "Operating a gateway": {
        "status": "status sanctions explain peers",
        "sanctions": "block release allow mode",
        "label": "label",
        "panic": "panic",
        "doctor": "doctor",
        "rollback": "rollback",
        "model": "model",
    },
}
_COMMANDS = {
    name: (module, panel)
    for panel, modules in _PANELS.items()
    for module, names in modules.items()
    for name in names.split()
}


def build_app(wanted: str = "") -> typer.Typer:
    """With only the `wanted` command, if it is one: the others would cost time and memory."""
    hide_python_types()
    app = typer.Typer(
        help="Intrusion prevention for fog and IoT gateways that learn together.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        module, panel = _COMMANDS[name]
        command = getattr(import_module(f"fogward_cli.commands.{module}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            parser = MultiFileCommand if module == "evaluate" else None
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
