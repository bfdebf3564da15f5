import re

import pytest
import typer
from typer.testing import CliRunner

from fogward_cli.main import build_app


def commands(command, *path):
    yield path
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, *path, name)


def help_of(*path):
    result = CliRunner().invoke(build_app(*path[:1]), [*path, "--help"], env={"COLUMNS": "200"})
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize("path", list(commands(typer.main.get_command(build_app()))), ids=" ".join)
def test_help_shows_no_python_type_and_no_doubled_bracket(path):
    text = help_of(*path)
    assert "Usage:" in text
    assert not re.findall(r"<[a-z][^>]*>|\[\[|\]\]|\.\.\.[]}]\.\.\.", text)


def test_an_option_shows_what_it_takes():
    text = help_of("aggregator")
    for row in (r"--keys +DIR ", r"--quorum +N ", r"--deadline +NUMBER ", r"--detector +svm\|ddql"):
        assert re.search(row, text), row
    assert re.search("--secure +See only sums", text)
