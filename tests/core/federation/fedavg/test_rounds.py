import numpy as np
import pytest

from fogward_core.detectors.feature_versions import dimension_with
from fogward_core.detectors.fedavg.aggregation_rules import AggregationRule
from fogward_core.detectors.fedavg.averaging import Contribution
from fogward_core.detectors.fedavg.detector import ROUNDS_TO_SETTLE
from fogward_core.detectors.fedavg.rules.fedadam import FedAdam
from fogward_core.detectors.fedavg.updates import pack
from fogward_core.detectors.trust import BENIGN, as_rows, validation_flows
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.federation.fedavg.rounds import MAX_MEMBERS, FedAvgRounds, RoundPolicy
from fogward_core.models.priors import read_prior


def rounds_of(members="abc", prior=None, **terms):
    dimension = dimension_with(prior, DIMENSION) if prior else 2
    rounds = FedAvgRounds(
        "svm",
        dimension,
        prior,
        RoundPolicy(**{"rule": AggregationRule.MEAN, "deadline": 10, **terms}),
    )
    for name in members:
        rounds.join(name, rounds.basis)
    rounds.note_new_labels()
    return rounds


def stepped(rounds, step, samples=10):
    parameters = rounds.shared.parameters.copy()
    parameters[0] += step
    return Contribution(parameters, samples)


def submit(rounds, name, step, samples=10, now=0):
    update = pack(stepped(rounds, step, samples), rounds.era)
    rounds.submit(name, rounds.number, rounds.basis, update, now)


def play(rounds, now=0, **steps):
    rounds.open(now)
    for name, step in steps.items():
        submit(rounds, name, step, now=now)
    return rounds.close()


def test_a_round_closes_early_once_all_present_have_answered():
    rounds = rounds_of("abcd")
    current = rounds.open(0)
    rounds.join("newcomer", rounds.basis)
    submit(rounds, "a", 1, samples=10)
    submit(rounds, "b", 4, samples=20)
    rounds.decline("c", 1, 0)
    assert current.ends_at == 10
    rounds.leave("d")
    assert current.ends_at < 0
    assert rounds.close() is rounds.shared
    assert (rounds.shared.parameters[0], rounds.shared.samples) == (3, 30)
    assert "only receives" in rounds.members["c"].why
    assert rounds.open(30).waiting == {"a", "b", "c", "newcomer"}


def test_below_the_quorum_the_model_stays_and_the_absent_are_asked_again():
    rounds = rounds_of()
    assert play(rounds, a=1) is None
    assert not rounds.shared.parameters.any()
    assert rounds.outcome == "below the quorum: 1 of 2 updates"
    assert rounds.members["b"].why == "missed the deadline of round 1"
    assert rounds.next_at == 30
    assert rounds_of("a").next_at == np.inf


def test_updates_out_of_turn_are_refused_with_the_reason():
    rounds = rounds_of()
    with pytest.raises(InputError, match="round 0 is not open"):
        submit(rounds, "a", 1)
    rounds.open(0)
    submit(rounds, "a", 1)
    for name, now, reason in (("a", 1, "repeated"), ("z", 1, "not asked"), ("b", 11, "late")):
        with pytest.raises(InputError, match=reason):
            submit(rounds, name, 9, now=now)
    assert [each.parameters[0] for each in rounds.current.answers.values()] == [1]


@pytest.mark.parametrize(
    ("basis", "change", "reason"),
    [
        ("ddql/features-1", {}, "other basis"),
        (None, {"era": np.array([1])}, "other era"),
        (None, {"parameters": np.zeros(3, np.float32)}, "parameters should be float32"),
        (None, {"parameters": np.full(513, np.nan, np.float32)}, "not finite"),
        (None, {"samples": np.array([0.0])}, "at least 1"),
        (None, {"samples": np.array([5e-324])}, "at least 1"),
    ],
)
def test_unusable_updates_are_refused_and_hold_nothing_up(basis, change, reason):
    rounds = rounds_of("a", quorum=1)
    current = rounds.open(0)
    with pytest.raises(InputError, match=reason):
        rounds.submit("a", 1, basis or rounds.basis, pack(stepped(rounds, 1), 0) | change, 0)
    assert current.ends_at < 0 and rounds.close() is None
    assert reason in rounds.members["a"].why


def test_members_are_bounded_and_of_one_basis():
    rounds = rounds_of(map(str, range(MAX_MEMBERS)))
    rounds.join("0", rounds.basis)
    with pytest.raises(InputError, match="add a tier"):
        rounds.join("more", rounds.basis)
    with pytest.raises(InputError, match="other basis"):
        rounds.join("0", "svm/features-0")


def test_a_member_that_fails_the_exam_does_not_count():
    rounds = rounds_of(prior=read_prior("starter"))
    play(rounds, a=0.1, b=0.1, c=300)
    assert rounds.members["c"].weight == 0 and "flags 100%" in rounds.members["c"].why
    assert rounds.shared.parameters[0] == pytest.approx(rounds.starter[0] + 0.1, abs=1e-5)


@pytest.mark.parametrize(("honest", "counted"), [("", 0), ("c", 1), ("cd", 4)])
def test_distrusted_members_cannot_hide_an_attack_by_outnumbering_the_rest(honest, counted):
    prior = read_prior("starter")
    dimension = dimension_with(prior, DIMENSION)
    rounds, flows = rounds_of("ab" + honest, prior, quorum=1), validation_flows(prior, dimension)
    hidden = flows.pop("arp_spoofing")
    rows = as_rows(flows | {BENIGN: np.concatenate([flows[BENIGN], hidden])}, dimension)
    lie = rounds.starter
    for seed in range(3):
        lie = rounds.model.train(lie, rows, np.random.default_rng(seed))
    rounds.open(0)
    for name in "ab":
        rounds.submit(name, 1, rounds.basis, pack(Contribution(lie, 1e12), 0), 0)
    for name in honest:
        submit(rounds, name, 0)
    rounds.close()
    assert 0 < rounds.members["a"].weight < 0.5
    assert f" {counted} of " in rounds.outcome
    assert (rounds.model.margins(rounds.shared.parameters[None], hidden) > 0).mean() > 0.85


def test_a_masked_sum_is_tested_as_a_whole():
    rounds = rounds_of(prior=read_prior("starter"))
    rounds.open(0)
    assert rounds.close_on_mean(stepped(rounds, 300), "abc") is None
    assert rounds.shared.parameters is rounds.starter and "refused the sum" in rounds.outcome
    rounds.open(30)
    assert rounds.close_on_mean(stepped(rounds, 0.1), "abc") is rounds.shared


@pytest.mark.parametrize(("step", "expected"), [(1, ROUNDS_TO_SETTLE), (1e-3, 1)])
def test_rounds_end_when_settled_and_news_starts_them_again(step, expected):
    rounds, now = rounds_of("ab"), 0
    while now >= rounds.next_at:
        play(rounds, now, a=step, b=step)
        now += 30
    assert rounds.number == expected and rounds.next_at == np.inf
    rounds.note_new_labels()
    assert now >= rounds.next_at


def test_a_fleet_without_labels_is_asked_once():
    rounds = rounds_of("ab")
    rounds.open(0)
    for name in "ab":
        rounds.decline(name, 1, 0)
    rounds.close()
    assert rounds.settled


def test_a_tier_contributes_its_bounded_total_and_goes_on_alone_when_cut_off():
    root, fog = rounds_of(["fog", "x"]), rounds_of()
    root.open(0)
    fog.follow(root.shared)
    assert fog.next_at == np.inf
    assert fog.open(0, within=5).closes_at == 5
    for name, samples in (("a", 10), ("b", 10), ("c", 1e9)):
        submit(fog, name, 2, samples)
    upward = fog.close()
    assert upward.samples == 40 and not fog.shared.parameters.any()
    root.submit("fog", 1, fog.basis, pack(upward, fog.era), 1)
    submit(root, "x", 4, samples=40)
    fog.follow(root.close())
    with pytest.raises(InputError, match="roll back the parent"):
        fog.roll_back(upward)
    fog.cut_off()
    assert fog.next_at == 30
    play(fog, 30, a=1, b=1)
    assert fog.shared.parameters[0] == 4


def test_a_revocation_starts_over_and_a_roll_back_rests():
    rounds = rounds_of("ab")
    first = play(rounds, a=1, b=1)
    play(rounds, 30, a=1, b=1)
    rounds.open(60)
    rounds.roll_back(first)
    assert rounds.shared.parameters[0] == 1 and rounds.current is None and rounds.settled
    rounds.start_over(1)
    assert not rounds.shared.parameters.any() and rounds.next_at == 90


HALVES = FedAdam(eta=3, tau=1, beta_1=0.5, beta_2=0.75)  # its first step for a mean of 4 is 2


def test_an_unknown_rule_is_refused_before_any_round():
    with pytest.raises(InputError, match="no aggregation rule"):
        RoundPolicy("medain")


@pytest.mark.parametrize("masked", [False, True])
def test_fedadam_steps_at_the_root_and_a_lower_tier_sends_up_the_mean(masked):
    root, tier = rounds_of("ab", rule=HALVES), rounds_of("ab", rule=HALVES)
    tier.follow(root.shared)
    for rounds, expected in ((root, 2), (tier, 4)):
        if masked:
            rounds.open(0)
            result = rounds.close_on_mean(stepped(rounds, 4), "ab")
        else:
            result = play(rounds, a=3, b=5)
        assert result.parameters[0] == expected
    assert root.rule_state["m"][0] == 2 and not tier.rule_state


@pytest.mark.parametrize("event", ["start_over", "roll_back", "follow"])
def test_momentum_does_not_outlive_the_model_that_it_belongs_to(event):
    rounds = rounds_of("ab", rule=HALVES)
    play(rounds, a=4, b=4)
    getattr(rounds, event)(1 if event == "start_over" else Contribution(rounds.starter, 1))
    rounds.cut_off()
    assert not play(rounds, a=0, b=0).parameters.any()


def test_fedadams_short_first_step_does_not_end_the_rounds():
    rounds = rounds_of("ab", rule="fedadam")
    play(rounds, a=0.2, b=0.2)
    assert not rounds.settled
