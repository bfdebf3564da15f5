"""The entry point, with the list of commands."""

import atexit
import gc
import logging
import os
import sys
import traceback
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from fogward_cli.learning.options import MultiFileCommand
from fogward_cli.options import SettingsCommand
from fogward_cli.output.exit_codes import BAD_INPUT
from fogward_cli.plain_values import convert_plain_values
from fogward_core.base.text import escape_lines
from fogward_core.errors import InputError
from fogward_proto.runtime.logs import EscapingFormatter

# The commands, in the order of the help. Each is a function or a group in the module of its name
# in commands/, unless _MODULES names another.
_GENERAL = (
    "demo init renew revoke agent generator flows replay prior train evaluate federate "
    "aggregator experiment"
)
_OPERATOR = (
    "status devices name history sanctions explain peers block release expect confirm allow mode "
    "profile lock unlock label blocklists indicators undo panic doctor notify "
    "rollback model console"
)
_MODULES = {"block": "sanctions", "release": "sanctions", "unlock": "lock"}
_PARSERS: dict[str, type[TyperCommand]] = {
    **dict.fromkeys(("train", "evaluate", "federate"), MultiFileCommand),
    **dict.fromkeys(("agent", "demo", "doctor", "init"), SettingsCommand),
}


def build_app(wanted: str = "") -> typer.Typer:
    """Builds the command line, with only the `wanted` command if that names one.

    The other commands would cost start-up time, and memory that the agent holds for good.
    """
    # Typer has no setting for this, and makes `--help` and the arguments' rows by itself.
    for kind in (TyperArgument, TyperOption):
        kind.display_type_rich = _placeholder  # type: ignore[method-assign]
    convert_plain_values()
    app = typer.Typer(
        help="Intrusion prevention for fog and IoT gateways that learn together.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    names = [*_GENERAL.split(), *_OPERATOR.split()]
    for name in [wanted] if wanted in names else names:
        command = getattr(import_module(f"fogward_cli.commands.{_MODULES.get(name, name)}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            panel = "Operating a gateway" if name in _OPERATOR.split() else None
            app.command(cls=_PARSERS.get(name), rich_help_panel=panel)(command)
    return app


def _placeholder(self: Any, ctx: Any) -> str | None:
    """Returns what `--help` shows beside a name, in place of the parameter's Python type."""
    if isinstance(self, TyperArgument) or self.is_flag:
        return None
    if self.metavar:
        return str(self.metavar)
    if choices := self.type_descriptor.choices:
        return "|".join(choices)
    return "N" if self.bare_type() == "int" else "NUMBER"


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
        logging.lastResort.setFormatter(EscapingFormatter())
    # The matrices are small: more threads only spin, and take cores from the gateway's other work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # or a sparse table is resident in full
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports to its maker
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads every package's metadata
    if set(sys.argv[1:2]) & set(_OPERATOR.split()) - {"console"}:
        gc.set_threshold(200_000)  # it ends soon, and makes little garbage
    elif sys.argv[1:2] in (["agent"], ["replay"], ["federate"]):
        gc.set_threshold(20_000)  # imports make little garbage; `tune_collector` takes over
    atexit.register(gc.freeze)  # or leaving searches every module for garbage, several times
    try:
        build_app(*sys.argv[1:2])(prog_name="fogward")
    except InputError as error:
        print("fogward:", escape_lines(str(error)), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception:  # noqa: BLE001 (a traceback may quote outside text too)
        sys.exit(escape_lines(traceback.format_exc()))
