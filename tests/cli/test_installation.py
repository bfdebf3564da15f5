"""The package as others get it, run far from the checkout."""

import json
import os
import subprocess
import sys
from zipfile import ZipFile

import pytest

from tests.conftest import ROOT


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_demo_runs_from_an_installed_copy(wheel, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    tools = tmp_path / "venv" / "bin"
    install = "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt"
    pip = sys.executable, "-m", "pip", "--python", tools / "python"
    run(*pip, *install, f"fogward[demo] @ {wheel.as_uri()}")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    arguments = "demo", "--nodes", "2", "--duration", "3", "--json"
    summary = json.loads(run(tools / "fogward", *arguments, cwd=tmp_path, env=environment))
    assert summary["flows_judged"] == summary["flows_sent"] > 0


def test_an_installation_from_git_gets_the_same_files(wheel, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    url = f"git+file://localhost{ROOT}"
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--wheel-dir", tmp_path, url)
    with ZipFile(next(tmp_path.glob("*.whl"))) as from_git, ZipFile(wheel) as built:
        assert sorted(from_git.namelist()) == sorted(built.namelist()), "is every file committed?"
