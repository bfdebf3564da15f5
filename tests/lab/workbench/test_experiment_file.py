from pathlib import Path
from types import SimpleNamespace

import pytest

from fogward_core.errors import InputError
from fogward_lab.workbench.experiment import Experiment
from fogward_lab.workbench.experiment_file import parse_value, read_experiment, to_toml
from fogward_lab.workbench.report.tables import swept_labels
from tests.conftest import ROOT

WITH_PATHS = """
detector = "mine.py:Net"
dataset = "csv"
train = ["data/a.csv", "/srv/b.csv"]
label = "kind.py:x"

[sweep]
rule = ["mean", "rules.py:midrange"]
test = ["c.csv", ["d.csv"]]
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "study").mkdir()
    (file := tmp_path / "study/one.toml").write_text(WITH_PATHS)
    return file


def test_paths_are_relative_to_the_file(file):
    experiment, here = read_experiment(file), file.parent
    assert (experiment.detector, experiment.label) == (f"{here}/mine.py:Net", "kind.py:x")
    assert experiment.train == (here / "data/a.csv", Path("/srv/b.csv"))
    last = experiment.points()[-1][1]
    assert (last.rule, last.test) == (f"{here}/rules.py:midrange", (here / "d.csv",))
    file.write_text('[captures]\nhome = "a.log"')
    assert read_experiment(file).captures == {"home": (here / "a.log",)}


def test_a_label_may_be_a_number(file):
    file.write_text('dataset = "csv"\nbenign = [0, "ok"]')
    assert read_experiment(file).benign == ("0", "ok")


def test_a_change_overrides_the_file_and_its_sweep(file):
    experiment = read_experiment(file, rule="krum", train="e.csv", **{"sweep.nodes": [2, 3]})
    assert (experiment.rule, experiment.train) == ("krum", (Path("e.csv"),))
    assert list(experiment.sweep) == ["test", "nodes"]


def test_the_written_file_gives_the_same_experiment(file, tmp_path):
    experiment = read_experiment(file, train=file.with_name("a.csv"), benign='say "hi"\n')
    (again := tmp_path / "again.toml").write_text(to_toml(experiment, tmp_path))
    assert read_experiment(again) == experiment and str(tmp_path) not in again.read_text()


def test_a_sweep_from_python_over_the_default_is_written_with_a_remark():
    text = to_toml(Experiment(dataset="generator", sweep={"rule": [None, "mean"]}), Path())
    assert "also ran with rule unset" in text


def test_a_sweeps_labels_lose_their_folders_unless_those_differ():
    swept = {"rule": "/a/b/mine.py:f", "train": ["x/1.csv"]}, {"rule": "mean", "train": ["y/1.csv"]}
    assert swept_labels([SimpleNamespace(swept=each) for each in swept]) == [
        {"rule": "mine.py:f", "train": "x/1.csv"},
        {"rule": "mean", "train": "y/1.csv"},
    ]


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("nodes", "4", 4),
        ("loss", ".5", 0.5),
        ("label", "1", "1"),
        ("benign", "0, ok", ["0", "ok"]),
        ("baselines", "", []),
        ("drop", '["a,b"]', ["a,b"]),
        ("sweep.partition", "even,dirichlet:0.1", ["even", "dirichlet:0.1"]),
        ("captures.home", "a.log,b.log", ["a.log", "b.log"]),
    ],
)
def test_a_value_on_the_command_line_takes_its_keys_type(key, text, value):
    assert parse_value(key, text) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node = 4", "did you mean nodes"),
        ("train = 0.7", "train: "),
        ('local = "10.0.0.0/8"', "only for the dataset flows"),
        ("[sweep]\nnodes = [2]\nrounds = 5", "move it above"),
        ("[fleet]\nnodes = 2", "move it above"),
        ("[sweep]\nloss = [0, 2]", "loss: should be less than or equal to 1"),
        ("rule = mean", "line 2"),
    ],
)
def test_a_mistake_is_named_with_its_file(file, text, message):
    file.write_text(f'dataset = "csv"\n{text}')
    with pytest.raises(InputError, match=f"one.toml.*{message}"):
        read_experiment(file)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.toml")), ids=lambda it: it.name)
def test_an_example_is_valid_and_needs_no_data(example):
    assert {point.dataset for _, point in read_experiment(example).points()} == {"generator"}
