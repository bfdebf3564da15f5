"""Laws that hold for every deep learner, and its model file in ONNX Runtime."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from fogward_core.detectors.onnx.runner import OnnxRunner
from fogward_core.errors import InputError
from fogward_core.models.model_file import model_bytes, parse_model
from fogward_lab.datasets import extra
from fogward_lab.deep.registry import BASELINES
from fogward_lab.learning.classes import targets
from fogward_lab.learning.fgsm import fgsm_accuracies
from fogward_lab.learning.registry import make_learner
from fogward_lab.preprocessing import Recipe
from tests.conftest import ROOT
from tests.lab.deep.puzzle import TEST, TRAINING, VALIDATION, brief

torch = pytest.importorskip("torch")

FORMS = "transformer-small", "transformer-decoder-small", "transformer-encoder-decoder-small"
OURS = FORMS[0], "hybrid-small"


@cache
def trained(name):
    epochs = 25 if name in ("dnn", "rnn") else 5  # one has no bins, and the other a low rate
    return brief(name, epochs).fit(TRAINING, VALIDATION, multiclass=True)


@pytest.mark.parametrize("name", [*FORMS, "hybrid-small", *BASELINES])
def test_it_learns_three_classes(name):
    learner = trained(name)
    probabilities = learner.predict(TEST)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.argmax(axis=1) == targets(TEST, learner.classes)) > 0.9


@pytest.mark.parametrize("name", OURS)
def test_a_seed_decides_all_and_disturbs_nobody(name):
    before, heard = torch.get_rng_state(), []
    first, again, other = (
        brief(name, 1).fit(TRAINING, VALIDATION, seed=seed, progress=tell).predict(TEST)
        for seed, tell in ((1, heard.append), (1, float), (2, float))
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)
    assert heard == sorted(heard) and 0 < heard[0] < heard[-1] == 1


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize("columns", [["protocol"], ["size"], ["constant"]])
def test_it_trains_on_one_column_with_no_validation_rows(name, columns):
    table = replace(TRAINING, features=TRAINING.features[columns])
    learner = brief(name, 1).fit(table, table[np.arange(0)])
    assert np.isfinite(learner.predict(table)).all()
    assert learner.predict(table[np.arange(0)]).shape == (0, 2)


@pytest.mark.parametrize(
    ("recipe", "features"),
    [(Recipe(), ["noise", "size", "constant", "protocol"]), (Recipe(pca=2), ["pca0", "pca1"])],
)
def test_a_feature_is_one_token(recipe, features):
    learner = brief(FORMS[0], 1)
    learner.recipe = recipe
    assert learner.fit(TRAINING, VALIDATION).layout.features == features


@pytest.mark.parametrize("name", [FORMS[2], "hybrid-small"])
def test_onnx_runtime_gives_the_same_scores_at_any_batch_size(name):
    learner = trained(name)
    content = model_bytes(learner.export())
    assert bytes(ROOT) not in content
    model = parse_model(content)
    run = OnnxRunner(model)
    odd = TEST.features.copy()
    odd.loc[:3, "size"], odd.loc[4, "protocol"] = [np.nan, np.inf, -1e30, 0], "sctp"
    wanted = learner.predict(replace(TEST, features=odd))
    rows = model.preprocess(model.schema.encode(odd.__getitem__))
    for count in 1, 2, 3, 7, 64, 300:
        assert np.abs(run(rows[:count]) - wanted[:count]).max() < 1e-5


@pytest.mark.parametrize("name", FORMS)
def test_attention_is_shared_out_among_the_features(name):
    learner = trained(name)
    shares = learner.attention(learner.preprocessing(TEST))
    assert shares.shape == (len(TEST), 4) and (shares >= 0).all()
    assert np.allclose(shares.sum(axis=1), 1)
    assert learner.layout.features[shares.mean(axis=0).argmax()] in ("size", "protocol")


@pytest.mark.parametrize(("name", "looks_ahead"), [(FORMS[0], True), (FORMS[1], False)])
def test_only_the_decoder_hides_later_features(name, looks_ahead):
    learner, maps = trained(name), []
    learner.network.states(torch.tensor(learner.preprocessing(TEST)), maps)
    assert bool(maps[0].triu(1).any()) == looks_ahead


def test_fgsm_moves_only_numbers_and_hurts_more_as_it_grows():
    learner = trained("dnn")
    rows, wanted = learner.preprocessing(TEST), targets(TEST, learner.classes)
    signs = learner.gradient_signs(rows, wanted)
    assert not signs[:, learner.layout.categories["protocol"]].any()
    found = fgsm_accuracies(learner, TEST)
    assert list(found) == [0.01, 0.05, 0.1]
    clean = np.mean(learner.predict(TEST).argmax(axis=1) == wanted)
    # A fifth of the rows lie within 0.05 of the flood's band, and two fifths within 0.1.
    assert clean > found[0.01] > found[0.05] > found[0.1] > 0.5
    assert fgsm_accuracies(learner, TEST, (0.1,), np.full(rows.shape[1], 0.5))[0.1] == found[0.05]


def test_more_features_than_attention_can_bear_are_refused():
    wide = replace(TRAINING, features=pd.DataFrame(np.eye(len(TRAINING), 257)).add_prefix("x"))
    with pytest.raises(InputError, match="at most 256 features, and there are 257"):
        make_learner("transformer").fit(wide, wide)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda package: package != "torch")
    with pytest.raises(InputError, match=r"needs torch: .* extra `deep`"):
        make_learner("transformer")
