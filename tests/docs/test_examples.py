"""Every Python example of the README and the manual runs, unchanged."""

import random
import runpy
import sys
from pathlib import Path

import pytest

from fogward_lab.workbench.engine import federate
from fogward_lab.workbench.experiment import Experiment
from tests.docs.pages import PAGES, tokens
from tests.lab.datasets.published import kdd_row, write

# The examples of CONTRIBUTING.md are pieces of Fogward's own modules, and no programs.
EXAMPLES = [
    token.content
    for page in PAGES
    if page.name != "CONTRIBUTING.md"
    for token in tokens(page)
    if token.type == "fence" and token.info == "python"
]


def example_with(text):
    (found,) = [example for example in EXAMPLES if text in example]
    return found


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Has the files that the examples name: the reader's detector, and NSL-KDD, here made up."""
    draw = random.Random(0)
    normal = [kdd_row(size=draw.randint(100, 900), rate=draw.random()) for _ in range(60)]
    attacks = [
        kdd_row("neptune", service="private", size=draw.randint(0, 9), rate=draw.random())
        for _ in range(60)
    ]
    write(tmp_path / "KDDTrain+.txt", *normal, *attacks)
    write(tmp_path / "mine.py", example_with("# mine.py"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("mine", None)


def run(example):
    if "fogward_lab.deep" in example or "TorchDetector" in example:
        pytest.importorskip("torch", reason="needs the extra `deep`")
    return runpy.run_path(str(write(Path("example.py"), example)), run_name="__main__")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.splitlines()[-1].strip())
def test_the_example_runs(example):
    run(example)


def test_ones_own_detector_learns(capsys):
    run(example_with("from mine import Ada"))
    own, rival = capsys.readouterr().out.split()[:2]
    assert float(own) > 0.9 and float(rival) > 0.9


def test_the_simulated_fleet_comes_to_agree():
    assert run(example_with("fleet.heal()"))["fleet"].agrees()


def test_the_changed_transformer_can_be_made():
    learner = run(example_with("class Deeper"))["Deeper"]()
    assert (learner.name, learner.shape.layers, learner.schedule.epochs) == ("deeper", 4, 30)


def test_ones_own_detector_and_rule_are_federated():
    for file in ("logistic.py", "rules.py"):
        write(Path(file), example_with(f"# {file}"))
    experiment = Experiment(
        detector="logistic.py:Logistic",
        rule="rules.py:majority_sign",
        dataset="nsl-kdd",
        train="KDDTrain+.txt",
        nodes=3,
        rounds=4,
        baselines=(),
        sweep={"topology": ["gossip", "server", "tiers"]},
    )
    points = federate(experiment, workers=1).points
    assert [point.federated.mean("accuracy") for point in points] == [1, 1, 1]
