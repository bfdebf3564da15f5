"""What holds for every detector in the registry."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal, assert_equal

from benchmarks.gaussian_stream import Stream, gaussian_stream
from fogward_core.base.verdicts import Action
from fogward_core.detectors.onnx.detector import OnnxDetector
from fogward_core.detectors.protocols import ReportsTaught, SharesSummaries, TracksOrigins
from fogward_core.detectors.registry import (
    DEEP_NAMES,
    DETECTOR_NAMES,
    NAMES_WITH_PRIOR,
    STREAMING_NAMES,
    make_detector,
)
from fogward_core.detectors.rewards import rewards
from fogward_core.detectors.taught import taught, taught_verdicts
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.jobs import catch_up
from fogward_core.models.model_file import shipped_model
from fogward_core.models.preprocessing import Select
from fogward_core.models.priors import read_prior
from fogward_core.models.schema import Schema
from tests.models import label, prior_flows, variants

pytestmark = pytest.mark.filterwarnings("error")

D = 8
LEARNERS = [name for name in STREAMING_NAMES if name != "threshold"]
SHARERS = [name for name in STREAMING_NAMES if isinstance(make_detector(name, D), SharesSummaries)]

every_detector = pytest.mark.parametrize("name", DETECTOR_NAMES)
every_learner = pytest.mark.parametrize("name", LEARNERS)
every_sharer = pytest.mark.parametrize("name", SHARERS)


def new(name, dimension, seed=0):
    """A shipped network takes a gateway's features alone, so the columns are repeated for it."""
    if name not in DEEP_NAMES:
        return make_detector(name, dimension, seed)
    model, schema = shipped_model(name), Schema(tuple(map(str, range(dimension))))
    steps = Select(np.arange(len(model.schema.columns)) % dimension), *model.steps
    return OnnxDetector(name, replace(model, schema=schema, steps=steps))


def scaled_stream(flows, seed, dimension=D):
    """In the range of the agent's features."""
    stream = gaussian_stream(flows, seed, dimension)
    return Stream((0.5 + stream.features / 6).clip(0, 1.5), stream.attack)


def run(detector, stream, batch=250):
    """Decide and learn, and return a row each of actions, strengths and scores."""
    decided = []
    for features, attack in stream.batches(batch):
        catch_up(detector)
        verdicts = detector.decide(features)
        detector.learn(features, verdicts, attack)
        decided.append([verdicts.action, verdicts.strength, verdicts.score])
    catch_up(detector)
    return np.hstack(decided)


def history_for(name):
    """How many flows make a past. A network is slow, and has little that they could change."""
    return 50 if name in DEEP_NAMES else 1000


def trained(name, seed=0, dimension=D):
    detector = new(name, dimension, seed)
    run(detector, scaled_stream(history_for(name), seed, dimension))
    return detector


def through_bytes(tensors):
    return safetensors.numpy.load(safetensors.numpy.save(tensors))


def assert_same_future(one, other):
    assert_equal(one.save(), other.save())
    flows = history_for(one.name)
    assert_array_equal(run(one, scaled_stream(flows, 99)), run(other, scaled_stream(flows, 99)))
    assert one.drift_alarms == other.drift_alarms


def assert_well_formed(verdicts, rows):
    action, strength, score = verdicts.action, verdicts.strength, verdicts.score
    assert action.shape == strength.shape == score.shape == (rows,)
    assert (action.dtype, strength.dtype, score.dtype) == (np.uint8, np.float64, np.float64)
    assert np.isin(action, list(Action)).all()
    assert np.isfinite(score).all()
    assert ((strength >= 0) & (strength <= 1)).all()
    assert (strength[action == Action.ALLOW] == 0).all()
    assert (strength[action == Action.BLOCK] == 1).all()


def auroc(score, attack):
    gaps = score[attack][:, None] - score[~attack]
    return (gaps > 0).mean() + (gaps == 0).mean() / 2


def spoiled(tensors):
    """Copies with one fault each."""
    yield {}
    yield {**tensors, "stranger": np.zeros(3)}
    for key, array in tensors.items():
        yield {other: tensors[other] for other in tensors if other != key}
        yield {**tensors, key: np.stack([array, array])}
        yield {**tensors, key: np.zeros(array.shape, np.int16)}
        if array.dtype.kind == "f" and array.size:
            for value in (np.nan, np.inf):
                broken = array.copy()
                broken.flat[-1] = value
                yield {**tensors, key: broken}


@every_detector
def test_it_bears_its_registered_name(name):
    assert make_detector(name, DIMENSION).name == name


@every_detector
def test_equal_seeds_agree(name):
    assert_same_future(trained(name), trained(name))


@every_detector
@pytest.mark.parametrize("dimension", [1, 8, 40])
def test_verdicts_are_well_formed(name, dimension):
    detector = new(name, dimension)
    for batch in (1, 7, 1500):
        for features, attack in scaled_stream(3 * batch, 1, dimension).batches(batch):
            verdicts = detector.decide(features)
            assert_well_formed(verdicts, batch)
            detector.learn(features, verdicts, attack)


@every_detector
def test_save_and_load_change_nothing(name):
    saved, restored = trained(name), new(name, D, seed=5)
    restored.decide(np.ones((3, D)))  # whatever it worked out from its old state must go
    restored.load(through_bytes(saved.save()))
    assert_same_future(saved, restored)
    untouched, saved = trained(name), trained(name)
    saved.save()
    assert_same_future(saved, untouched)


@every_detector
def test_a_label_may_arrive_after_a_restart(name):
    stream, saved, restored = scaled_stream(600, 2), trained(name), new(name, D)
    verdicts = saved.decide(stream.features)
    restored.load(through_bytes(saved.save()))
    for detector in (saved, restored):
        detector.learn(stream.features, verdicts, stream.attack)
    assert_same_future(saved, restored)


@every_detector
def test_it_neither_keeps_nor_alters_the_callers_arrays(name):
    detector, twin, stream = trained(name), trained(name), scaled_stream(100, 3)
    state = detector.save()
    detector.load(state)
    stream.features.flags.writeable = stream.attack.flags.writeable = False
    run(detector, stream)
    run(twin, scaled_stream(100, 3))
    assert_equal(state, trained(name).save())
    detector.load(state := detector.save())
    stream.features.flags.writeable = True
    for array in (stream.features, *state.values(), *detector.save().values()):
        array[...] = 7
    assert_same_future(detector, twin)


@every_detector
def test_an_empty_batch_changes_nothing(name):
    detector, nothing = trained(name), np.empty((0, D))
    verdicts = detector.decide(nothing)
    assert_well_formed(verdicts, 0)
    detector.learn(nothing, verdicts, np.empty(0, bool))
    assert_same_future(detector, trained(name))


@every_detector
@pytest.mark.parametrize("value", [0.0, 5e-324, 1e3, -1e9, 1e30, np.finfo(float).max])
def test_extreme_values_give_no_nan(name, value):
    detector, peer = trained(name), trained(name, seed=1)
    same, mixed = np.full((300, D), value), value * np.random.default_rng(0).uniform(-1, 1, (9, D))
    for features in [same] * 5 + [mixed, scaled_stream(50, 4).features]:
        verdicts = detector.decide(features)
        assert_well_formed(verdicts, len(features))
        detector.learn(features, verdicts, np.arange(len(features)) % 2 == 0)
        peer.load(through_bytes(detector.save()))
        if isinstance(detector, SharesSummaries):
            peer.merge("extreme", through_bytes(detector.export()))
        catch_up(detector), catch_up(peer)
        assert_well_formed(peer.decide(features), len(features))
        assert taught(peer, features).shape == (len(features),)


@every_detector
def test_memory_levels_off(name):
    detector, stream, held = new(name, D), scaled_stream(5000, 5), []
    tracemalloc.start()
    try:
        for _ in range(6):
            run(detector, stream, batch=1000)
            held.append((tracemalloc.get_traced_memory()[0], detector_bytes(detector)))
    finally:
        tracemalloc.stop()
    (early_heap, early_state), (late_heap, late_state) = held[1], held[-1]
    assert late_state == early_state
    assert late_heap - early_heap < 4 * 5000 * 2  # under two bytes a flow


def detector_bytes(detector):
    return sum(array.nbytes for array in detector.save().values())


@every_detector
def test_a_bad_state_is_refused_and_changes_nothing(name):
    detector = trained(name)
    others = [new(other, D).save() for other in DETECTOR_NAMES if other != name]
    for state in [*spoiled(trained(name, 1).save()), new(name, D + 1).save(), *others]:
        with pytest.raises(InputError):
            detector.load(state)
    assert_same_future(detector, trained(name))


@every_learner
@pytest.mark.parametrize("dimension", [8, 40])
def test_learners_improve_on_few_and_late_labels(name, dimension):
    stream = scaled_stream(18_000, 6, dimension)
    *lessons, (features, attack) = stream.batches(200)[:-2]
    learner, waiting = new(name, dimension), []
    for number, (lesson, truth) in enumerate(lessons):
        waiting.append((lesson[::4], learner.decide(lesson)[::4], truth[::4]))
        if len(waiting) > 2:
            learner.learn(*waiting.pop(0))
        if number % 4 == 0:
            catch_up(learner)
    before, after = new(name, dimension).decide(features), learner.decide(features)
    assert auroc(after.score, attack) > 0.85
    assert rewards(after, attack).mean() > rewards(before, attack).mean() + 0.1


@every_sharer
def test_sharers_teach_a_peer(name):
    teacher, pupil = new(name, D), new(name, D, seed=1)
    stream = scaled_stream(3000, 7)
    lessons, (features, attack) = Stream(*stream.batches(2000)[0]), stream.batches(2000)[1]
    run(teacher, lessons, batch=50)
    benign = ~lessons.attack
    run(pupil, Stream(lessons.features[benign], lessons.attack[benign]))
    alone = pupil.decide(features)
    for _ in range(5):
        pupil.merge("teacher", through_bytes(teacher.export()))
    catch_up(pupil)
    told = pupil.decide(features)
    assert auroc(told.score, attack) > 0.9
    assert rewards(told, attack).mean() > rewards(alone, attack).mean() + 0.1


@every_sharer
def test_what_a_peer_taught_survives_a_restart(name):
    saved, restored = trained(name), new(name, D)
    summary = trained(name, seed=1).export()
    saved.merge("peer", summary)
    restored.load(through_bytes(saved.save()))
    if isinstance(restored, TracksOrigins):  # it saves only its own labels; origins are merged anew
        restored.merge("peer", summary)
    assert_same_future(saved, restored)


@every_sharer
def test_a_summary_does_not_grow_with_the_flows(name):
    early, late = new(name, D).export(), trained(name).export()
    assert {k: a.shape for k, a in early.items()} == {k: a.shape for k, a in late.items()}


@every_sharer
def test_a_bad_summary_is_refused_and_changes_nothing(name):
    detector, honest = trained(name), trained(name, seed=1).export()
    negated = {key: -array for key, array in honest.items()}
    bad, wider = [*spoiled(honest), negated], new(name, D + 1)
    if isinstance(
        wider, TracksOrigins
    ):  # its summaries have one shape, and their space tells them apart
        assert wider.space != detector.space
    else:
        bad.append(wider.export())
    for summary in bad:
        with pytest.raises(InputError):
            detector.merge("peer", summary)
    assert_same_future(detector, trained(name))


def on_a_node(name, prior="starter"):
    return make_detector(name, DIMENSION, prior=read_prior(prior))


def share_taught(detector, features):
    return taught_verdicts(detector, features).taught.mean()


@pytest.mark.parametrize(
    "name", [name for name in DETECTOR_NAMES if isinstance(new(name, D), ReportsTaught)]
)
def test_nothing_is_taught_before_an_attack_label(name):
    detector, noise = on_a_node(name), np.random.default_rng(0).uniform(0, 1, (50, DIMENSION))
    assert not taught(detector, np.vstack([noise, prior_flows("port_scan")])).any()
    label(detector, prior_flows("benign")[:300], attack=False)
    assert not taught(detector, prior_flows("port_scan")).any()


@every_learner
@pytest.mark.parametrize("prior", ["starter", "demo"])
def test_a_handful_of_labels_teach_an_attack_whether_or_not_the_prior_knew_it(name, prior):
    detector, flows = on_a_node(name, prior), variants("slow_http", 60)
    label(detector, prior_flows("benign")[:100], attack=False)
    label(detector, flows[:10], attack=True)
    assert share_taught(detector, flows[10:]) > 0.9


@every_sharer
def test_a_peers_labels_count_as_taught_until_they_are_taken_out(name):
    teacher, pupil = on_a_node(name, "demo"), on_a_node(name, "demo")
    flows = variants("slow_http", 60)
    label(teacher, prior_flows("benign")[:100], attack=False)
    label(teacher, flows[:20], attack=True)
    pupil.merge("teacher", through_bytes(teacher.export()))
    catch_up(pupil)
    assert share_taught(pupil, flows[20:]) > 0.9
    if isinstance(pupil, TracksOrigins):
        pupil.forget("teacher")
        assert not taught(pupil, flows).any()


@pytest.mark.parametrize("name", NAMES_WITH_PRIOR)
@pytest.mark.parametrize("labels", [10, 2000])
def test_labels_of_one_attack_do_not_vouch_for_what_else_the_prior_flags(name, labels):
    detector, unrelated = on_a_node(name), prior_flows("port_scan")
    label(detector, variants("exfiltration", labels), attack=True)
    verdicts, is_taught = taught_verdicts(detector, unrelated)
    assert (verdicts.action > 0).mean() > 0.5
    assert not is_taught.any()


@every_detector
def test_asking_what_is_taught_changes_nothing(name):
    asked = trained(name)
    assert taught(asked, scaled_stream(50, 8).features).dtype == bool
    assert_same_future(asked, trained(name))
