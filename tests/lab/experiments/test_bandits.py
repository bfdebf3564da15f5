from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fogward_lab.experiments.bandits.baselines import run_boosting, run_ceiling
from fogward_lab.experiments.bandits.experiment import POLICIES, score_run
from fogward_lab.experiments.bandits.policies import run_policy
from fogward_lab.experiments.bandits.stream import SIGNATURES, StreamConfig, simulate
from tests.lab.experiments.running import experiment


def test_the_command_writes_the_papers_table_and_figures(tmp_path):
    findings, page = experiment("bandits", tmp_path / "bandits.html")
    runs = {name: run for name, [run] in findings["policies"].items()}
    auroc = {name: run["figures"]["auroc"] for name, run in runs.items()}
    papers = ["threshold", "linucb", "hats", "fhats"]
    assert list(auroc) == [*papers, "pooled", "pooled, alone", "boosting", "ceiling"]
    calibration = findings["calibration"]
    assert (findings["world"]["distance"], calibration["world"]["distance"]) == (1.75, 3.2)
    calibrated = {name: run["figures"]["auroc"] for name, [run] in calibration["policies"].items()}
    assert list(calibrated) == list(auroc) and "with the scores in view" in page
    assert all(f"{each:.3f}" in page for each in calibrated.values())
    assert calibrated["pooled"] > max(calibrated[name] for name in papers)
    assert all(each["pooled"] > each["pooled, alone"] - 0.005 for each in (auroc, calibrated))
    assert auroc["ceiling"] == max(auroc.values()) > auroc["pooled"] > auroc["threshold"] + 0.1
    assert all(f"{each:.3f}" in page for each in auroc.values())
    assert auroc["fhats"] != auroc["hats"]  # only gossip parts them
    assert list(runs["pooled"]["by_attack"]) == list(SIGNATURES)
    assert sum(runs["pooled"]["over_time"]["flows"]) == np.sum(runs["hats"]["figures"]["confusion"])
    calm, rough = findings["sweeps"]["drift"].values()
    assert calm["fhats"][0]["reward"] != rough["fhats"][0]["reward"]
    assert calm["ceiling"][0]["reward"] == pytest.approx(rough["ceiling"][0]["reward"])
    near, far = findings["sweeps"]["distance"].values()
    assert near["fhats"][0]["reward"] < far["fhats"][0]["reward"]
    assert (
        findings["ablations"]["pooled, with 4% of labels"][0]["reward"] < runs["pooled"]["reward"]
    )
    assert "small form" in page and "Energy is an estimate" in page


def test_the_difficulty_stays_where_threshold_has_the_papers_figures():
    streams = simulate(StreamConfig(), 1000)
    figures = score_run(run_policy(POLICIES["threshold"], streams, 0), streams).figures
    assert (figures.auroc, figures.aupr) == pytest.approx((0.696, 0.356), abs=0.01)


def test_each_node_is_scored_on_its_own_flows():
    streams = simulate(StreamConfig(nodes=3, ticks=120), 0)
    run = run_policy(POLICIES["threshold"], streams, 0)
    run.verdicts.score[:] = np.concatenate([~streams[0].attack, *(e.attack for e in streams[1:])])
    assert score_run(run, streams).auroc_by_node.tolist() == [0, 1, 1]


@pytest.mark.parametrize("name", ["threshold", "linucb", "hats", "fhats", "pooled", "boosting"])
def test_no_verdict_depends_on_its_own_label_or_a_later_one(name):
    def scores(streams):
        run = (
            run_boosting(streams, 0)
            if name == "boosting"
            else run_policy(POLICIES[name], streams, 0)
        )
        return run.verdicts.score

    streams = simulate(StreamConfig(nodes=2, ticks=30), 0)
    flipped = [replace(each, kinds=each.kinds ^ (each.tick >= 24)[:, None]) for each in streams]
    until = np.concatenate([each.tick for each in streams]) <= 24
    true, false = scores(streams), scores(flipped)
    assert_array_equal(true[until], false[until])
    assert np.array_equal(true, false) == (name == "threshold")


def test_the_ceiling_gives_true_probabilities():
    config = StreamConfig(nodes=3)
    streams = simulate(config, 0)
    chance = run_ceiling(streams, config).verdicts.score
    attack, fifth = (
        np.concatenate([each.attack for each in streams]),
        np.digitize(chance, [0.2, 0.4, 0.6, 0.8]),
    )
    sizes = np.bincount(fifth)
    assert_allclose(
        np.bincount(fifth, chance) / sizes, np.bincount(fifth, attack) / sizes, atol=0.03
    )
