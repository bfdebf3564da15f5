import pytest

from fogward_aggregator.store import MAX_KEPT_MODELS, AggregatorStore
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import FedAvgRounds, RoundPolicy


def opened(folder, detector="svm", fleet="ours", rule="trimmed"):
    rounds = FedAvgRounds(detector, 2, None, RoundPolicy(rule))
    store = AggregatorStore(folder, fleet, rounds)
    store.resume()
    store.save()
    return rounds, store


def test_few_models_are_kept_and_they_reach_far_back(tmp_path):
    rounds, store = opened(tmp_path)
    for number in range(1, 101):
        rounds.number, rounds.shared = number, Contribution(rounds.starter + number, number)
        store.save()
    opened(tmp_path, "ddql")
    rounds, store = opened(tmp_path)
    models = [each.model for each in store.kept]
    assert len(models) == MAX_KEPT_MODELS == len(list(tmp_path.glob("svm*/model-*")))
    assert models[0] == 0 and models[1] < 50 and models[-3:] == [98, 99, 100]
    assert (rounds.number, rounds.shared.parameters[0]) == (100, 100)
    assert store.read(99).samples == 99


def test_another_fleet_gets_neither_the_model_nor_the_era(tmp_path):
    rounds, store = opened(tmp_path)
    rounds.start_over(1)
    rounds.shared = Contribution(rounds.starter + 1, 5)
    store.save()
    theirs, ours = opened(tmp_path, fleet="theirs")[0], opened(tmp_path)[0]
    assert (theirs.era, theirs.shared.samples) == (0, 0)
    assert (ours.era, ours.shared.samples) == (1, 5)


def test_no_roll_back_crosses_a_revocation_that_is_not_saved_yet(tmp_path):
    rounds, store = opened(tmp_path)
    rounds.shared = Contribution(rounds.starter + 1, 5)
    store.save()
    rounds.start_over(1)
    with pytest.raises(InputError, match="what a revoked key may have taught"):
        store.read(1)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("index.json", b'{"format_version": 2}', "has format 2"),
        ("index.json", b'{"round": ', "cannot be used: Invalid JSON"),
        ("model-0.safetensors", b"", "checksum does not match"),
    ],
)
def test_unusable_state_is_refused_and_left_alone(tmp_path, file, content, cause):
    opened(tmp_path)
    (path,) = tmp_path.glob(f"*/{file}")
    path.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)
    assert path.read_bytes() == content


def test_a_rules_state_is_resumed_only_if_it_is_whole_and_that_rules(tmp_path, caplog):
    rounds, store = opened(tmp_path, rule="fedadam")
    for number in (1, 2):
        rounds.shared = Contribution(rounds.starter + number, 5)
        rounds.rule_state = {"m": rounds.starter + number}
        store.save()
    (saved,) = tmp_path.glob("*/*.rule.*")
    assert opened(tmp_path, rule="fedadam")[0].rule_state["m"][0] == 2
    assert opened(tmp_path, rule="mean")[0].rule_state == {}
    saved.write_bytes(saved.read_bytes()[:-1])
    rounds, _ = opened(tmp_path, rule="fedadam")
    assert (rounds.rule_state, rounds.shared.parameters[0]) == ({}, 2)
    assert "fedadam starts afresh" in caplog.text
