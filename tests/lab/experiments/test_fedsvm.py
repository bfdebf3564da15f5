import json
import sys
from dataclasses import replace

import pytest

from fogward_core.errors import InputError
from fogward_lab.datasets.extra import require_lab_extra
from fogward_lab.experiments.fedsvm.experiment import RULES, SETUPS, read_tables, run_fedsvm
from fogward_lab.experiments.fedsvm.tables import table_of
from tests.command import fogward
from tests.lab.datasets.published import CICIDS_HEADER, cicids_row, write


def test_a_small_fleet_learns_nsl_kdd_and_noise_costs_accuracy(shared_data):
    setup = replace(SETUPS[0], meters=4, fog_nodes=2, rounds=2, private_rounds={1e4: 3, 1e-4: 1})
    train, official = read_tables(setup, shared_data)
    findings = run_fedsvm(setup, [train[slice(6000)], official[slice(2000)]], seed_count=2)
    for rule in RULES:
        plain, slight, drowned = (each.figures for each in findings.outcomes if each.rule is rule)
        assert plain["accuracy"].mean > 0.96
        assert plain["accuracy"].mean > slight["accuracy"].mean > 0.88
        assert 0.7 < plain["official_accuracy"].mean < 0.85
        assert drowned["accuracy"].mean < plain["accuracy"].mean
    title, heads, rows, _ = table_of(findings)
    assert title.endswith("4 meters under 2 fog nodes, the test part, seeds 0 to 1")
    assert (heads[-1], rows[0][:3], rows[-1][0]) == ("KDDTest+", ("no noise", 2, "mean"), "0.0001")


def test_the_command_runs_on_what_is_there(tmp_path):
    rows = (cicids_row("DDoS", n) if n % 2 else cicids_row(duration=1e6 + n) for n in range(1200))
    write(tmp_path / "cicids2017/day.csv", CICIDS_HEADER, *rows)
    options = "--seeds", 1, "--no-noise", "--validation", "--json"
    result = fogward("experiment", "fedsvm", "--data", tmp_path, *options)
    assert "left out nsl-kdd" in result.stderr
    [findings] = json.loads(result.stdout).values()
    assert (findings["part"], findings["seeds"]) == ("validation", [1000])
    assert [each["rule"] for each in findings["outcomes"]] == list(RULES)
    assert all(each["figures"]["accuracy"]["mean"] > 0.95 for each in findings["outcomes"])


def test_without_data_the_command_says_what_it_needs(tmp_path):
    result = fogward("experiment", "fedsvm", "--data", tmp_path)
    assert result.returncode != 0
    assert "nsl-kdd/KDDTrain+.txt" in result.stderr


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "imblearn", None)
    with pytest.raises(InputError, match=r"needs imbalanced-learn: .* extra `lab`"):
        require_lab_extra()
