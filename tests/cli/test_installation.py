"""The package as others get it, run far from the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+file://localhost{ROOT}"  # older pips take no URL without a host after an extra


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_from_an_installed_copy(source, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    tools = tmp_path / "venv" / "bin"
    install = "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt"
    pip = sys.executable, "-m", "pip", "--python", tools / "python"
    run(*pip, *install, f"fogward[demo] @ {source(tmp_path)}")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    arguments = "demo", "--nodes", "2", "--duration", "3", "--json"
    summary = json.loads(run(tools / "fogward", *arguments, cwd=tmp_path, env=environment))
    assert summary["flows_judged"] == summary["flows_sent"] > 0
