import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from fogward_core.errors import InputError
from fogward_lab.datasets.extra import require_lab_extra
from fogward_lab.experiments.fedsvm import shared_noise
from fogward_lab.experiments.fedsvm.experiment import RULES, SETUPS, read_tables, run_fedsvm
from fogward_lab.experiments.fedsvm.report import report_of, table_of
from fogward_lab.experiments.fedsvm.secure_sum import MaskingMeters
from fogward_lab.report.document import render
from tests.command import fogward
from tests.lab.datasets.published import CICIDS_HEADER, cicids_row, write


def test_a_small_fleet_learns_nsl_kdd_and_noise_costs_accuracy(shared_data):
    setup = replace(SETUPS[0], meters=6, fog_nodes=2, rounds=2, private_rounds={1e4: 3, 1e-4: 1})
    train, official = read_tables(setup, shared_data)
    findings = run_fedsvm(setup, [train[slice(6000)], official[slice(2000)]], seed_count=2)
    by = {(each.protection, each.epsilon, each.rule): each for each in findings.outcomes}
    for rule in RULES:
        variants = ("none", None), ("own noise", 1e4), ("own noise", 1e-4)
        plain, slight, drowned = (by[*each, rule].figures for each in variants)
        assert plain["accuracy"].mean > 0.96
        assert plain["accuracy"].mean > slight["accuracy"].mean > 0.88
        assert 0.7 < plain["official_accuracy"].mean < 0.85
        assert drowned["accuracy"].mean < plain["accuracy"].mean
    masked, unmasked = (by[each, None, "mean"].accuracy_by_round for each in ("masks", "none"))
    assert len(masked) == 2 and masked == pytest.approx(unmasked, abs=0.005)
    assert by["shared noise", 1e4, "mean"].figures["accuracy"].mean > 0.95
    assert "Accuracy by budget" in render(report_of([findings], "fogward experiment fedsvm"))
    title, heads, rows, _ = table_of(findings)
    assert title.endswith("6 meters under 2 fog nodes, the test part, seeds 0 to 1")
    assert (heads[-1], rows[0][:3], rows[-1][0]) == ("KDDTest+", ("no noise", 2, "mean"), "0.0001")


def test_the_command_runs_on_what_is_there(tmp_path):
    rows = (cicids_row("DDoS", n) if n % 2 else cicids_row(duration=1e6 + n) for n in range(1200))
    write(tmp_path / "cicids2017/day.csv", CICIDS_HEADER, *rows)
    options = "--seeds", 1, "--no-noise", "--validation", "--json", "--out", tmp_path / "svm.html"
    result = fogward("experiment", "fedsvm", "--data", tmp_path, *options)
    assert "left out nsl-kdd" in result.stderr
    [findings] = json.loads(result.stdout).values()
    assert (findings["part"], findings["seeds"]) == ("validation", [1000])
    assert [each["rule"] for each in findings["outcomes"]] == [*RULES, "mean"]
    assert "Accuracy by round" in (tmp_path / "svm.html").read_text()
    assert all(each["figures"]["accuracy"]["mean"] > 0.95 for each in findings["outcomes"])


def test_the_honest_meters_shares_add_up_to_the_noise_that_the_budget_needs():
    noise = shared_noise.SharedNoise(1.0, size=2000, meters=10)
    # A Gaussian sum of 20 rounds is (1, 1e-6)-private from a scale of 4.22·√20 (Balle and Wang).
    assert 4.22 < noise.total_scale / shared_noise.ROUNDS**0.5 < 4.6
    total = sum(noise(np.zeros(2000)) for _ in range(8))
    assert total.std() == pytest.approx(noise.total_scale, rel=0.1)


def test_one_row_moves_a_sum_by_one_at_most_and_masks_change_no_sum(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(90, 5))
    projected = shared_noise.PublicProjection(rows)(np.vstack([rows, 1e6 * rows, 0 * rows]))
    assert np.linalg.norm(projected, axis=1).max() <= 1 + 1e-6
    monkeypatch.setattr(shared_noise.SharedNoise, "__call__", lambda self, values: values)
    meters = [(projected[n:90:3], rows[n::3, 0] > 0) for n in range(3)]
    *_, plain = shared_noise.train_with_shared_noise(meters, 1.0, 0.01)
    *_, masked = shared_noise.train_with_shared_noise(meters, 1.0, 0.01, MaskingMeters(3))
    assert plain.any() and masked == pytest.approx(plain, abs=1e-4)


def test_without_data_the_command_says_what_it_needs(tmp_path):
    result = fogward("experiment", "fedsvm", "--data", tmp_path)
    assert result.returncode != 0
    assert "nsl-kdd/KDDTrain+.txt" in result.stderr


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "imblearn", None)
    with pytest.raises(InputError, match=r"needs imbalanced-learn: .* extra `lab`"):
        require_lab_extra()
