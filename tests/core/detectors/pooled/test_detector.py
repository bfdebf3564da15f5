from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fogward_core.detectors.feature_map import FeatureMap
from fogward_core.detectors.pooled.detector import RIDGE, Pooled
from fogward_core.detectors.pooled.peer_sums import MAX_ORIGIN_WEIGHT
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.jobs import catch_up
from fogward_core.models.priors import prior_bytes, read_prior

D = 4
PROBES = np.random.default_rng(0).random((50, D))


def taught(seed, size=40):
    detector, features = Pooled(D), np.random.default_rng(seed).random((size, D))
    detector.learn(features, detector.decide(features), features[:, seed % D] > 0.6)
    return detector


def test_it_equals_a_plain_transcription_of_its_equations():
    detector, phi = Pooled(D), FeatureMap.random(D)
    precision, b = RIDGE * np.eye(phi.width), np.zeros(phi.width)
    for x in np.random.default_rng(1).random((60, 1, D)):
        attack, mapped = x[0, 0] > 0.6, phi(x)[0]
        belief = mapped @ np.linalg.solve(precision, b)
        verdicts = detector.decide(x)
        assert verdicts.score[0] == pytest.approx(8 * belief - 1.5, abs=1e-5)
        assert verdicts.action[0] == int(belief > 0.35) + int(belief >= 0.55)
        belief = np.clip(belief, 0, 1)
        weight = 0.1 + (18 * (1 - belief) if attack else 3 * belief**2)
        alarms = detector.drift_alarms
        detector.learn(x, verdicts, np.array([attack]))
        if detector.drift_alarms > alarms:
            precision, b = 0.98 * precision + 0.02 * RIDGE * np.eye(phi.width), 0.98 * b
        precision += weight * np.outer(mapped, mapped)
        b += weight * attack * mapped


def test_order_and_repetition_of_summaries_make_no_difference():
    summaries, scores = {f"n{seed}": taught(seed).export() for seed in range(3)}, []
    for order in permutations(summaries):
        detector = Pooled(D)
        for origin in (*order, order[0]):
            detector.merge(origin, summaries[origin])
        catch_up(detector)
        scores.append(detector.decide(PROBES).score)
    assert (np.ptp(scores, axis=0) == 0).all()


def test_an_origin_can_be_taken_out_again():
    detector = taught(0)
    before = detector.decide(PROBES).score
    detector.merge("peer", taught(4).export())
    catch_up(detector)
    assert not np.allclose(detector.decide(PROBES).score, before)
    detector.forget("peer")
    assert_array_equal(detector.decide(PROBES).score, before)


def test_a_summary_holds_neither_the_prior_nor_a_peer():
    assert not Pooled(DIMENSION, read_prior("starter")).export()["sums"].any()
    detector = Pooled(D)
    detector.merge("peer", taught(1).export())
    assert not detector.export()["sums"].any()


def test_a_claim_of_more_labels_buys_no_more_weight():
    sums, scores = taught(1).export()["sums"], []
    for factor in (1e3, 1e9):
        detector = Pooled(D)
        detector.merge("loud", {"sums": sums * np.float32(factor)})
        catch_up(detector)
        scores.append(detector.decide(PROBES).score)
    assert_allclose(*scores, atol=1e-2)


def test_benign_labels_without_end_do_not_erase_an_attack():
    detector, random = Pooled(D), np.random.default_rng(0)
    attacks = random.uniform(0.8, 1, (10, D))
    detector.learn(attacks, detector.decide(attacks), np.ones(10, bool))
    for _ in range(30):
        benign = random.uniform(0, 0.6, (1000, D))
        detector.learn(benign, detector.decide(benign), np.zeros(1000, bool))
    assert detector.export()["sums"][0, 0] <= MAX_ORIGIN_WEIGHT[0] + 0.01
    assert detector.decide(attacks).action.all()


def test_the_two_shipped_priors_cannot_be_mixed():
    starter, demo = (Pooled(DIMENSION, read_prior(name)) for name in ("starter", "demo"))
    assert starter.space != demo.space


def test_a_file_that_is_no_prior_is_refused_by_name(tmp_path):
    (tmp_path / "text").write_text("hello")
    (tmp_path / "odd").write_bytes(prior_bytes({"sums": np.zeros(3)}))
    header = b'{"weights": {"dtype": "BF16", "shape": [0], "data_offsets": [0, 0]}}'
    (tmp_path / "foreign").write_bytes(len(header).to_bytes(8, "little") + header)
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)
    causes = {"text": "text is not a prior", "foreign": "BF16", "huge": "over 64 MiB"}
    for name, cause in (causes | {"absent": "absent: No such file"}).items():
        with pytest.raises(InputError, match=cause):
            read_prior(str(tmp_path / name))
    with pytest.raises(InputError, match="expected the arrays"):
        Pooled(DIMENSION, read_prior(str(tmp_path / "odd")))
