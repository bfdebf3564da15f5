"""`fogward train` and `fogward evaluate`, in this process, as the libraries are slow to load."""

import json
import os
import re
import runpy
import sys
from unittest.mock import Mock

import pandas as pd
import pytest
from sklearn.neural_network import MLPClassifier
from typer.testing import CliRunner

from fogward_cli.learning import evaluation, inputs, saving
from fogward_cli.main import build_app, main
from fogward_core.detectors.trained import trained_detector
from fogward_core.errors import InputError
from fogward_core.models.model_file import read_model
from fogward_lab.datasets.loading import load
from fogward_lab.learning.classical import ClassicalLearner
from tests.conftest import ROOT
from tests.lab.datasets.published import kdd_row, write
from tests.lab.learning.blobs import write_blobs
from tests.lab.report.logs import lookups, probes, write_log

EXAMPLE = ROOT / "examples" / "own_detector.py"
FIXED_KEYS = "accuracy", "precision", "recall", "f1", "false_positive_rate", "auroc"
CSV = "--dataset csv --train a.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    for seed, name in enumerate("abc"):
        write_blobs(tmp_path / f"{name}.csv", 200, seed)
    return tmp_path


def run(line, *more):
    result = CliRunner().invoke(build_app(), [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def findings(line, *more):
    return json.loads(run(line, *more, "--json").stdout)


def test_several_files_give_the_fixed_keys_and_the_bars_stay_off_standard_output():
    result = run(f"evaluate pooled {CSV} b.csv --test c.csv --json")
    found = json.loads(result.stdout)
    assert [found[key] for key in FIXED_KEYS] == pytest.approx([1, 1, 1, 1, 0, 1], abs=0.05)
    assert found["split"] == "400 rows split 90/10 and 200 test rows, seed 0"
    assert re.search(r"pooled .* 100%", result.stderr)


def test_seeds_and_folds_each_give_a_run():
    found = findings(f"evaluate decision-tree {CSV} --seeds 2 --folds 3 --multiclass")
    assert len(found["runs"]) == 6
    rows = {name: each["rows"] for name, each in found["per_class"].items()}
    assert rows == {"benign": 200, "flood": 100, "scan": 100}


def test_a_comparison_draws_its_plots_and_saves_the_winner(folder):
    result = run(f"evaluate threshold knn decision-tree {CSV} --report r.html --out best")
    assert "passes over knn" in result.stderr
    assert "The winner is decision-tree" in result.stdout
    assert (folder / "r.html").read_text().count("<img") == 9
    compared = json.loads((folder / "r.json").read_text())
    assert "The saved model is decision-tree" in (folder / "r.html").read_text()
    assert compared["winner"] == read_model(folder / "best").detector == "decision-tree"

    again = run(f"evaluate best {CSV} --json")
    assert json.loads(again.stdout)["confusion"] == compared["detectors"][2]["confusion"]
    assert "may have learned" not in again.stderr
    assert "may have learned from these rows" in run(f"evaluate best {CSV} --seed 1").stderr


def test_a_closed_pipe_does_not_cost_the_model(folder, monkeypatch):
    monkeypatch.setattr(evaluation, "print_results", Mock(side_effect=BrokenPipeError))
    CliRunner().invoke(build_app(), f"evaluate naive-bayes {CSV} --out best".split())
    assert read_model(folder / "best").detector == "naive-bayes"


def test_a_fault_in_drawing_costs_neither_the_figures_nor_the_model(folder, monkeypatch):
    monkeypatch.setattr("fogward_lab.report.charts.bars", Mock(side_effect=ValueError))
    for _ in range(2):  # a report's own JSON may be replaced
        with pytest.raises(ValueError):
            run(f"evaluate naive-bayes {CSV} --report r.html --out best")
    assert json.loads((folder / "r.json").read_text())["accuracy"] > 0.9
    assert read_model(folder / "best").detector == "naive-bayes"
    with pytest.raises(InputError, match="a worse one could replace it"):
        run(f"evaluate best threshold {CSV} --out ./best")


def test_a_model_that_cannot_be_saved_is_not_called_saved(folder, monkeypatch):
    monkeypatch.setattr("fogward_lab.learning.comparison.sections", lambda each: [])
    monkeypatch.setattr(saving, "write_atomically", Mock(side_effect=OSError(28, "No space")))
    with pytest.raises(InputError, match="cannot write the model best: No space"):
        run(f"evaluate naive-bayes {CSV} --report r.html --out best")
    page = (folder / "r.html").read_text()
    assert "naive-bayes has an MCC" in page and "saved" not in page
    assert "winner" not in json.loads((folder / "r.json").read_text())


def test_columns_are_ranked_by_their_names_in_the_file():
    titles = {"size": "Size (kB/s)", "ports": "dst.ports"}
    pd.read_csv("a.csv").rename(columns=titles).to_csv("a.csv", index=False)
    found = findings(f"evaluate decision-tree {CSV} --shap --drop noise,")
    assert set(found["shap"]) == {*titles.values(), "service"}


def test_the_test_files_may_lack_one_of_the_chosen_classes():
    pd.read_csv("b.csv").query("label != 'scan'").to_csv("b.csv", index=False)
    for classes, attacks in ("scan,flood", 50), ("scan", 0):
        found = findings(f"evaluate naive-bayes {CSV} --test b.csv --classes {classes}")
        assert found["per_class"]["attack"]["rows"] == attacks


@pytest.mark.parametrize("detector", ["mlp", "pooled"])
@pytest.mark.filterwarnings("ignore:Training interrupted")
def test_ctrl_c_in_a_networks_training_saves_nothing(folder, monkeypatch, detector):
    monkeypatch.setattr(MLPClassifier, "_backprop", Mock(side_effect=KeyboardInterrupt))
    result = CliRunner().invoke(build_app(), f"train {detector} {CSV} --out model".split())
    assert result.exit_code == 130 and not (folder / "model").exists()


def test_all_leaves_out_what_cannot_take_part_and_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(inputs, "COMPARED", ["hats", "svm", "knn", "naive-bayes", "lstm"])
    result = run(f"evaluate all {CSV} --multiclass --json")
    compared = [each["detector"] for each in json.loads(result.stdout)["detectors"]]
    assert compared == ["knn", "naive-bayes"]
    assert "left out hats, svm: it only tells benign from attack" in result.stderr
    assert re.search("left out lstm: this needs torch.* extra `deep`", result.stderr)
    with pytest.raises(InputError, match="extra `deep`"):
        run(f"evaluate transformer {CSV}")


def test_one_of_all_that_fails_does_not_cost_the_others(monkeypatch):
    monkeypatch.setattr(inputs, "COMPARED", ["threshold", "naive-bayes"])
    monkeypatch.setattr(ClassicalLearner, "learn", Mock(side_effect=InputError("it diverged")))
    result = run(f"evaluate all {CSV} --out best --json")
    assert json.loads(result.stdout)["winner"] == "threshold"
    assert "left out naive-bayes: it diverged" in result.stderr
    with pytest.raises(InputError, match="it diverged"):
        run(f"evaluate threshold naive-bayes {CSV}")


def test_test_rows_without_an_attack_are_pointed_out(folder):
    pd.read_csv("b.csv")[~load("csv", folder / "b.csv").attack].to_csv("c.csv", index=False)
    assert "hold no attack" in run(f"evaluate naive-bayes {CSV} --test c.csv").stderr
    assert "hold no" not in run(f"evaluate naive-bayes {CSV} --test b.csv").stderr


@pytest.mark.parametrize("detector", ["pooled", f"{EXAMPLE}:RandomRidge"], ids=["ours", "own"])
def test_a_gateway_can_run_what_was_trained_on_flows(folder, detector):
    log = write_log(folder / "conn.log", [*lookups(60), *probes(60)])
    found = findings("train --dataset flows --out model", detector, "--train", str(log))
    assert found["deployable"] and found["accuracy"] > 0.9
    table = load("flows", log)
    verdicts = trained_detector(read_model(folder / "model")).decide(table.features.to_numpy())
    assert ((verdicts.action > 0) == table.attack).mean() > 0.9


def test_a_model_is_refused_for_other_features(folder):
    assert not findings(f"train naive-bayes {CSV} --out model")["deployable"]
    assert findings("evaluate model --dataset csv --test b.csv")["accuracy"] > 0.95
    write(folder / "kdd", kdd_row())
    with pytest.raises(InputError, match=r"trained on other features \(csv\) .* lack 'size'"):
        run("evaluate model --dataset nsl-kdd --test kdd")


def test_ones_own_detector_may_import_the_files_beside_it(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (own := folder / "own").mkdir()
    write(own / "ridge_parts.py", EXAMPLE.read_text())
    write(own / "mine.py", "from ridge_parts import RandomRidge")
    assert findings(f"evaluate own/mine.py:RandomRidge {CSV}")["accuracy"] > 0.9


def test_a_refusal_cannot_carry_a_files_escape_codes_to_the_terminal(folder, monkeypatch, capsys):
    write(folder / "a.csv", "size,label", "1,\x1b[2J")
    monkeypatch.setattr(sys, "argv", f"fogward evaluate knn {CSV} --classes scan".split())
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(SystemExit):
        main()
    assert r"choose from \x1b[2J" in capsys.readouterr().err


def test_the_example_runs_by_itself(capsys):
    runpy.run_path(EXAMPLE, run_name="__main__")
    assert float(re.fullmatch(r"accuracy (\S+), MCC \S+\n", capsys.readouterr().out)[1]) > 0.9


def test_a_transformer_is_explained_and_attacked():
    pytest.importorskip("torch", reason="needs the extra `deep`")
    found = findings(f"evaluate transformer-small {CSV} --shap --lime --attention --fgsm")
    assert set(list(found["shap"])[:2]) == set(list(found["lime"])[:2]) == {"size", "ports"}
    assert sum(found["attention"].values()) == pytest.approx(1, abs=1e-3)
    assert list(found["fgsm"]) == ["0.01", "0.05", "0.1"]
    with pytest.raises(InputError, match="--attention needs a transformer"):
        run(f"evaluate lstm {CSV} --attention")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"evaluate poled {CSV}", "no detector is called 'poled'; choose from threshold"),
        (f"evaluate pooled {CSV} --multiclass", "only tells benign from attack"),
        (f"evaluate pooled {CSV} --test .", r"a\.csv is in both --train and --test"),
        (f"evaluate pooled {CSV} --test b.csv --folds 2", "leave out --test"),
        (f"evaluate pooled {CSV} --report a.csv", r"must end in \.html"),
        (f"evaluate pooled {CSV} --report r.html --out r.json", "the report would overwrite"),
        (f"evaluate pooled {CSV} --report conn.html", r"conn\.json: it holds something else"),
        (f"evaluate pooled {CSV} --scaling robust", "no scaling is called 'robust'"),
        (f"evaluate pooled {CSV} --local 10.0.0.0/8", "only for --dataset flows"),
        (f"evaluate knn {CSV} --out model", "nothing to save"),
        (f"evaluate a.csv {CSV}", "is no model file"),
        (f"evaluate own.py {CSV}", "name the detector's class too"),
        (f"evaluate own.py:Other {CSV}", "defines no subclass of Learner called 'Other'"),
        (f"evaluate own.py:Learner {CSV}", "should define learn and probabilities"),
        (f"evaluate own.py:Flat {CSV}", r"Flat gave probabilities of the shape \(40,\)"),
        ("evaluate pooled --dataset nsl-kdd", "--train should name nsl-kdd files"),
        (f"train own.py:Flat {CSV} --out model", "gives no ONNX graph"),
        (f"train pooled {CSV} --out a.csv", "exists and is no model file"),
        (f"train pooled {CSV} --out absent/model", "No such file"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_no_file(folder, line, cause):
    write(
        folder / "own.py",
        "from fogward_lab.learning.protocol import Learner",
        "class Flat(Learner):",
        "    def learn(self, lesson): pass",
        "    def probabilities(self, features): return features[:, 0]",
    )
    write(folder / "conn.json", '{"ts": 1}')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match=cause):
        run(line)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
