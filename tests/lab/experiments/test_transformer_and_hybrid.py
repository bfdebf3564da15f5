"""The small forms of the two deep experiments, through the command and in this process."""

import pytest

from fogward_core.errors import InputError
from tests.lab.experiments.running import experiment

pytest.importorskip("torch")


def accuracies(findings, task):
    learners = findings["tasks"][task]["learners"]
    return {name: entry["figures"][0]["accuracy"] for name, entry in learners.items()}


def test_the_transformer_experiment(shared_data, tmp_path):
    findings, page = experiment("transformer", tmp_path / "out.html", "--data", shared_data)
    random, official = accuracies(findings, "binary"), accuracies(findings, "binary_official")
    for name in "transformer", "transformer-decoder", "transformer-encoder-decoder", "boosting":
        assert random[name] > 0.75 and random[name] > official[name]
        assert f"{100 * random[name]:.2f}" in page
    assert {"linear embedding", "one layer"} < set(random)
    attacked = findings["fgsm"]["range"]["transformer"][0]
    assert attacked["0.0"] == random["transformer"] > attacked["0.1"]
    assert "lstm" in findings["fgsm"]["standard deviation"]
    assert set(findings["shap"]) == set(findings["lime"]) == set(findings["attention"]["attack"])
    assert findings["onnx"]["largest_difference"] < 1e-5
    assert findings["stated_parameters"] > 12 * 4 * 128**2  # the attention's weights alone
    for task in findings["stated_shape"].values():
        assert {"transformer-paper", "transformer", "boosting"} < set(task["learners"])
    assert f"about {findings['stated_full_hours']:.0f} hours" in page
    assert "small form" in page and "Energy is an estimate" in page


def test_the_hybrid_experiment(shared_data, tmp_path):
    findings, page = experiment("hybrid", tmp_path / "out.html", "--data", shared_data)
    assert accuracies(findings, "ddos_binary")["hybrid"] > 0.85
    five = accuracies(findings, "ddos_five")
    assert {"Maxout alone", "DBN alone", "without BMUJFO", "raw features only", "cnn"} < set(five)
    assert f"{100 * five['hybrid']:.2f}" in page and "93.1" in page
    [first] = findings["tasks"]["ddos_five"]["learners"]["hybrid"]["figures"]
    assert len(first["per_class"]) == 5
    for searches in *findings["refinement"].values(), *findings["functions"].values():
        assert list(searches)[3:] == ["slime mould", "dragonfly", "sine cosine"]
    refined = findings["refinement"]["ddos_five"]
    assert refined["BMUJFO"]["accuracies"] == [five["hybrid"]]
    assert len({runs["losses"][0][0] for runs in refined.values()}) == 1  # all start alike
    sphere = findings["functions"]["sphere"]
    assert all(losses[-1] <= losses[0] for losses in sphere.values())
    assert sphere["BMUJFO"][-1] < sphere["BMUJFO"][0]
    assert findings["onnx"]["largest_difference"] < 1e-5


@pytest.mark.parametrize(("name", "missed"), [("transformer", "nsl-kdd"), ("hybrid", "unsw-nb15")])
def test_missing_data_is_named_and_nothing_is_written(name, missed, tmp_path):
    with pytest.raises(InputError, match=missed):
        experiment(name, tmp_path / "out.html", "--data", tmp_path)
    assert not list(tmp_path.iterdir())
