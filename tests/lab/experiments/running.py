"""The small form of an experiment, through the command and in this process."""

import json

from typer.testing import CliRunner

from fogward_cli.main import build_app


def experiment(name, out, *options):
    """The findings and the page."""
    words = "experiment", name, "--small", "--json", "--out", out, *options
    result = CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    findings = json.loads(result.stdout)
    assert findings == json.loads(out.with_suffix(".json").read_text())
    return findings, out.read_text()
