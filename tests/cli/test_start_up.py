"""What keeps an operator's command quick."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import pytest
import typer
from typer._coercion import build_runtime_param
from typer.testing import CliRunner

from fogward_cli.plain_values import convert_plain_values

HEAVY = {"apprise", "cryptography", "jinja2", "numpy", "pydantic", "rich"}


@pytest.mark.parametrize(
    "command",
    ["devices", "history --level alert", "block 10.0.0.7 --for 1h", "explain 10.0.0.7 --json"],
)
def test_a_local_command_loads_no_heavy_library(command, tmp_path):
    python = sys.executable, "-X", "importtime", "-m", "fogward_cli"
    arguments = *command.split(), "--state-dir", tmp_path
    result = subprocess.run([*python, *arguments], capture_output=True, text=True)
    assert "no agent is running" in result.stdout + result.stderr
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "h2" in loaded and not loaded & HEAVY


def outcome(arguments):
    app = typer.Typer()

    @app.command()
    def show(
        text: str = "usual",
        folder: Annotated[Path | None, typer.Option(file_okay=False)] = None,
        count: Annotated[int, typer.Option(min=1, max=9)] = 3,
        share: float = 0.5,
        side: Literal["left", "right"] = "left",
        names: list[str] | None = None,
    ):
        print(repr((text, folder, count, share, side, names)))

    result = CliRunner().invoke(app, arguments)
    return result.exit_code, result.output


@pytest.mark.parametrize("option", ["text", "folder", "count", "share", "side", "names"])
def test_values_are_converted_and_refused_as_typer_would(option, monkeypatch):
    values = "", "0", "7", "10", "-1", "007", "²", "9" * 5000, "right", "RIGHT", "a\udcff", __file__
    monkeypatch.setattr(typer.core, "build_runtime_param", build_runtime_param)
    expected = [outcome([f"--{option}={value}"]) for value in values]
    convert_plain_values()
    assert [outcome([f"--{option}={value}"]) for value in values] == expected
    assert any(code == 0 for code, _ in expected)
