import json

import numpy as np

from fogward_lab.datasets.nsl_kdd import read_nsl_kdd
from fogward_lab.experiments.fleet.nsl_kdd import partition_nsl_kdd
from fogward_lab.experiments.fleet.trials import GeneratorTraffic
from fogward_lab.experiments.liars import experiment
from fogward_lab.experiments.liars.experiment import NO_LIARS, run_liars
from fogward_lab.experiments.liars.lies import Lie
from fogward_lab.experiments.liars.tables import liars_table
from tests.command import fogward


def test_sharing_beats_nodes_alone_and_is_held_against_central_models(shared_data):
    flags = "--seeds", "1", "--detector", "pooled", "--no-scale", "--json"
    result = fogward("experiment", "fleet", "--data", shared_data, *flags, timeout=600)
    found = json.loads(result.stdout)
    assert list(found) == ["generator-demo", "nsl-kdd"]
    for (trial,) in found.values():
        accuracy = {name: scores["accuracy"] for name, scores in trial.items()}
        assert accuracy["pooled"] > max(accuracy["central"] - 0.02, accuracy["alone"] + 0.05)
    assert accuracy["central boosting"] > 0.995 > accuracy["central ridge"] > 0.97  # on NSL-KDD


def test_no_lie_costs_the_honest_nodes_two_points(monkeypatch):
    monkeypatch.setattr(experiment, "for_each_seed", lambda trial, seeds: [*map(trial, seeds)])
    lies = *(lie for lie in Lie if not lie.adaptive), Lie.DISGUISED, Lie.LITTLE
    trials = run_liars(GeneratorTraffic("starter"), ["pooled"], [7], lies=lies)
    found = trials[0].scores["pooled"]
    assert list(found) == [NO_LIARS, *lies[:-1]]
    for lie, scores in found.items():
        assert scores.accuracy > found[NO_LIARS].accuracy - 0.02, lie
        assert scores.trust_in_unusual > 0.7, lie
    assert found[Lie.FLIPPED].trust_in_liars == 0
    table = liars_table("Generator traffic", trials)
    assert table.title == "Generator traffic"
    assert (table.rows[0][1], table.rows[-1][1]) == (NO_LIARS, "adaptive: disguised")
    assert len(liars_table("", trials, every_lie=True).rows) == len(found)


def test_each_attack_of_nsl_kdd_goes_to_one_node(shared_data):
    table = read_nsl_kdd(shared_data / "nsl-kdd" / "KDDTest-21.txt.gz")
    met = [
        kind
        for node in partition_nsl_kdd(table, 0, 8).nodes
        for kind in np.unique(node.kind)
        if kind
    ]
    assert len(met) == len(set(met)) > 30


def test_an_unknown_detector_is_refused_before_any_work():
    result = fogward("experiment", "liars", "--detector", "hats")
    assert result.returncode == 2 and "takes pooled, svm, ddql" in result.stderr
