import html
import json
import re
from base64 import b64decode

import numpy as np
import pytest
from typer.testing import CliRunner

from fogward_cli.main import build_app
from fogward_core.errors import InputError
from fogward_lab.workbench.experiment import Experiment
from fogward_lab.workbench.experiment_file import read_experiment

HOSTILE = "<script>$x^$"
DATA = "--dataset", "csv", "--train", "a.csv", "b.csv", "--label", "kind", "--benign", "fine,ok"
SMALL = "--nodes", "3", "--rounds", "2", "--workers", "1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    centres = {"fine": (0, 0), "ok": (1, 1), "flood": (9, 0), HOSTILE: (0, 9)}
    for name in ("a.csv", "b.csv"):
        rows = ["{},{},{}".format(*random.normal(centres[it]), it) for it in [*centres] * 30]
        (tmp_path / name).write_text("\n".join(["size,rate,kind", *rows]))
    monkeypatch.chdir(tmp_path)


def federate(*arguments):
    result = CliRunner().invoke(
        build_app("federate"), ["federate", *arguments], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def plots(page):
    found = re.findall(r'<img alt="(.*?)" src=".*?base64,(.*?)"', page)
    return {title: b64decode(svg).decode() for title, svg in found}


def test_the_report_has_every_part_and_can_be_run_again(tmp_path):
    (out := tmp_path / "out").mkdir()
    options = "--partition", "family", "--seeds", "2", "--report", "out/r.html", "--json"
    found = json.loads(federate("pooled", *DATA, *SMALL, *options))
    assert found == json.loads((out / "r.json").read_text())
    for arm in ("federated", "alone", "central", "best_central"):
        assert {"accuracy", "mcc", "deviation", "confusion", "runs"} <= found[arm].keys()
    assert found["federated"]["accuracy"] > max(0.9, found["alone"]["accuracy"])

    page = (out / "r.html").read_text()
    assert f"<td>{100 * found['alone']['accuracy']:.2f} ± " in page
    drawn = plots(page)
    assert {"Accuracy by round", "Recall over the stream", "Bytes sent"} <= drawn.keys()
    assert html.escape(HOSTILE) in drawn["Each node&#39;s classes"] and "<script" not in page
    (out / "again.toml").write_text(html.unescape(re.search("<pre>(.*)</pre>", page, re.S)[1]))
    again = read_experiment(out / "again.toml")
    assert [path.resolve() for path in again.train] == [tmp_path / "a.csv", tmp_path / "b.csv"]
    same = Experiment.of(found["experiment"] | {"train": again.train})
    assert again.model_dump() == same.model_dump()


def test_a_files_sweep_is_tabled_and_plotted_against_its_key(tmp_path):
    (tmp_path / "e.toml").write_text(
        'nodes = 50\nbaselines = []\n[sweep]\npartition = ["even", "dirichlet:0.5"]'
    )
    printed = federate("e.toml", *DATA, *SMALL, "--set", "loss=0.1", "--report", "r.html")
    found = json.loads((tmp_path / "r.json").read_text())
    assert (found["experiment"]["nodes"], found["experiment"]["loss"]) == (3, 0.1)
    for point in found["points"]:
        accuracy = f"{100 * point['federated']['accuracy']:.2f}"
        assert re.search(f"{point['swept']['partition']} +{accuracy}", printed)
    assert "dirichlet:0.5" in plots((tmp_path / "r.html").read_text())["MCC against partition"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pooled"], "--dataset"),
        (["absent.toml"], "cannot read absent.toml"),
        (["pooled", *DATA, "--set", "liar=1"], "did you mean liars"),
        (["pooled", *DATA, "--partition", "dirichlet"], "dirichlet:0.5"),
        (["pooled", *DATA, "--report", "a.csv"], "must end in .html"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        federate(*arguments)
