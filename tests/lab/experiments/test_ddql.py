import numpy as np
import pandas as pd
import pytest

from fogward_core.errors import InputError
from fogward_lab.datasets.table import Table
from fogward_lab.experiments.ddql.agent import PaperAgent
from fogward_lab.experiments.ddql.splits import distinct, random_parts
from fogward_lab.preprocessing import Recipe
from tests.lab.datasets.published import CICIDS_HEADER, cicids_row, write
from tests.lab.experiments.running import experiment
from tests.lab.report.logs import lookups, probes, write_log


def numbered(rows=600):
    """The top third are attacks."""
    attack = np.arange(rows) >= 2 * rows / 3
    classes = np.where(attack, "attack", "benign")
    return Table(pd.DataFrame({"number": np.arange(rows, dtype=float)}), classes, attack, classes)


def write_cicids(data, attacks=150):
    rows = [cicids_row(duration=1e6 + n) for n in range(300)]
    rows += [cicids_row("DDoS", n, rate=1e4) for n in range(attacks)]
    write(data / "cicids2017/day.csv", CICIDS_HEADER, *rows)


def write_captures(data, count=2):
    for n in range(count):
        outside = probes(100, src="203.0.113.9", at=1.7e9 + 100)
        rows = [*probes(70 + n), *outside, *lookups(80, at=1.7e9 + 200)]
        write_log(
            data / f"iot23/{n}.log.labeled",
            [row.replace(" C", f" C{at}-") for at, row in enumerate(rows)],
        )


def test_the_parts_share_no_row_and_the_scored_ones_are_balanced():
    training, validation, test = random_parts(distinct(Table.joined([numbered()] * 2)), 0)
    assert Table.joined([training, validation, test]).features["number"].is_unique
    assert validation.attack.mean() == test.attack.mean() == 0.5
    assert (len(training), len(test)) == (420, 80)


def test_the_agent_learns_from_rewards_and_values_the_future():
    training, validation, _ = random_parts(numbered(), 0)
    far, near = (
        PaperAgent(Recipe("standard"), 8, discount).fit(training, validation).history
        for discount in (0.99, 0)
    )
    assert near.reward[0] < 150 < near.reward[-1]
    assert min(far.validation_accuracy[-1], near.validation_accuracy[-1]) > 0.85
    assert 0.5 < near.value[-1] < 1.2  # one reward at most
    assert far.value[-1] > 3


def test_an_optimistic_agent_starts_at_the_worth_of_the_future():
    training, validation, _ = random_parts(numbered(), 0)
    agent = PaperAgent(Recipe("standard"), 1, optimistic=True).fit(training, validation)
    assert agent.history.value == pytest.approx([99], abs=2)


def test_the_command_writes_the_papers_table_and_tests_social_context(tmp_path):
    pytest.importorskip("torch", reason="needs the extra `deep`")
    write_cicids(tmp_path)
    write_captures(tmp_path)
    findings, page = experiment("ddql", tmp_path / "ddql.html", "--data", tmp_path)
    learners = findings["tasks"]["original"]["learners"]
    assert {"plain DQN", "kernel-svm", "decision-tree", "random-forest", "cnn", "lstm"} < {
        *learners
    }
    for name in "ddql", "boosting", "gateway":
        [figures] = learners[name]["figures"]
        assert figures["accuracy"] > 0.9
        assert f"{100 * figures['accuracy']:.2f}" in page
    tuned = findings["tuned"]["original"]["learners"]["tuned ddql"]["figures"]
    right, rows = np.sum(list(findings["tuned_by_class"].values()), axis=0)
    assert np.mean([each["accuracy"] for each in tuned]) == pytest.approx(right / rows)
    assert right / rows > 0.9 and "over 2 seeds" in page
    assert len(findings["episodes"]["original"]["ddql"]["loss"]) == 2
    assert next(iter(findings["shap"])) in ("Flow Duration", "Flow Bytes/s")
    assert list(findings["social"]) == ["simulated", "held_out", "random"]
    held_out = findings["social"]["held_out"]
    assert held_out["rows"][-1] == 2 * 71  # one capture's local probes, and as many lookups
    assert [len(each["figures"]) for each in held_out["learners"].values()] == [2] * 4
    assert "small form" in page and "Energy is an estimate" in page


def test_missing_or_too_little_data_is_named_and_nothing_is_written(tmp_path):
    pytest.importorskip("torch", reason="needs the extra `deep`")
    with pytest.raises(InputError, match="cicids2017"):
        experiment("ddql", tmp_path / "ddql.html", "--data", tmp_path)
    write_cicids(tmp_path, attacks=7)
    with pytest.raises(InputError, match=r"7 attacks in .*cicids2017; the experiment needs 50"):
        experiment("ddql", tmp_path / "ddql.html", "--data", tmp_path)
    assert [each.name for each in tmp_path.iterdir()] == ["cicids2017"]
