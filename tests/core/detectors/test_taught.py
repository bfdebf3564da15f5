"""Which verdicts may lead to a sanction. test_laws.py has what holds for every detector."""

from dataclasses import replace

import numpy as np
import pytest

from fogward_core.base.teachers import Teacher
from fogward_core.base.verdicts import graded_verdicts
from fogward_core.detectors.registry import STREAMING_NAMES, make_detector
from fogward_core.detectors.taught import taught, taught_verdicts
from fogward_core.detectors.trained import trained_detector
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.model_file import ModelFile
from fogward_core.models.priors import read_prior
from fogward_core.models.schema import GATEWAY
from tests.models import label, opinionated, prior_flows, variants

SCANS, UPLOADS = variants("port_scan", 40), variants("exfiltration", 40)
SIMULATED, REAL = {"dataset": "generator"}, {"dataset": "flows"}


def on_a_node(name="pooled"):
    return make_detector(name, DIMENSION, prior=read_prior("starter"))


def test_a_detector_that_cannot_say_is_taken_at_its_word():
    class Plain:
        def decide(self, features):
            return graded_verdicts(features[:, 0], 0.0, 1.0, features[:, 0])

    assert taught_verdicts(Plain(), np.array([[0.0], [0.5]])).taught.tolist() == [False, True]


@pytest.mark.parametrize("name", STREAMING_NAMES)
def test_a_model_file_is_taught_only_if_its_labels_were_real(name):
    detector = on_a_node(name)
    label(detector, prior_flows("benign")[:100], attack=False)
    label(detector, SCANS, attack=True)
    file = ModelFile(name, GATEWAY, ("benign", "attack"), ("benign",))
    file = replace(file, state=detector.save(), prior=read_prior("starter"))
    assert not taught(trained_detector(replace(file, notes=SIMULATED)), SCANS).any()
    assert taught(trained_detector(replace(file, notes=REAL)), SCANS).all()


@pytest.mark.parametrize(("notes", "counts"), [(SIMULATED, False), (REAL, True), ({}, True)])
def test_a_graph_is_taught_unless_it_comes_from_the_generator(notes, counts):
    pytest.importorskip("onnxruntime")
    graph = trained_detector(opinionated(True, notes=notes))
    verdicts, is_taught = taught_verdicts(on_a_node(), SCANS, graph)
    assert verdicts.action.all()
    assert (is_taught == counts).all()


@pytest.mark.parametrize("flags_all", [False, True])
def test_labels_count_beside_a_graph_whatever_it_says(flags_all):
    pytest.importorskip("onnxruntime")
    graph, detector = trained_detector(opinionated(flags_all, notes=SIMULATED)), on_a_node()
    label(detector, SCANS[:20], attack=True)
    verdicts, is_taught = taught_verdicts(detector, np.vstack([SCANS[20:], UPLOADS]), graph)
    assert is_taught.tolist() == [True] * 20 + [False] * 40
    assert (verdicts.action > 0).tolist() == [True] * 20 + [flags_all] * 40


def test_a_peers_labels_count_even_where_the_prior_flagged_already():
    teacher, pupil = on_a_node(), on_a_node()
    label(teacher, SCANS[:10], attack=True)
    pupil.merge("teacher", teacher.export())
    assert not taught(pupil, SCANS).any()  # until it has passed the test
    label(pupil, prior_flows("benign")[:10], attack=False)
    assert taught(pupil, SCANS).all()


@pytest.mark.parametrize("teacher", [Teacher.DECOY, Teacher.OPERATOR])
def test_labels_of_unlike_attacks_do_not_vouch_for_all_that_lies_around_them(teacher):
    detector, labelled = on_a_node(), np.vstack([SCANS, UPLOADS])
    everything = np.ones(len(labelled))
    detector.teach(labelled, detector.decide(labelled), everything > 0, teacher, everything)
    step = np.random.default_rng(0).normal(size=labelled.shape)
    around = labelled + 1.75 * step / np.linalg.norm(step, axis=1, keepdims=True)
    assert taught(detector, labelled).all()
    assert not taught(detector, around).any()


def test_labels_of_many_attacks_speak_for_other_attackers_of_those_kinds():
    detector, kinds = on_a_node(), ("exfiltration", "rogue_fog_node", "slow_http", "host_sweep")
    for kind in kinds:
        label(detector, prior_flows(kind)[:20], attack=True)
    shares = [taught(detector, prior_flows(kind)[20:].astype(float)).mean() for kind in kinds]
    assert np.mean(shares) > 0.5 and min(shares) > 0.25, shares
    assert taught_verdicts(detector, prior_flows("benign").astype(float)).taught.mean() < 0.02
