import math
from collections import Counter

import numpy as np
import pytest

from fogward_core.detectors.pooled.detector import Pooled
from fogward_core.federation.gossip.exchange import MAX_SWAPS, Exchange, Gossiper, Offer
from fogward_core.federation.gossip.ledger import SummaryLedger
from fogward_core.federation.gossip.membership import (
    FORGET_SECONDS,
    MAX_MEMBERS,
    GossipTarget,
    Liveness,
    Membership,
)
from fogward_core.federation.gossip.schedule import RETRY_SECONDS, CallSchedule
from fogward_core.federation.gossip.summary import Summary, Version

ROUND = 30.0
INVENTED = [(f"fake-{number}", f"victim:{number}", 0.0) for number in range(MAX_MEMBERS)]


@pytest.fixture
def table():
    return Membership("me", ROUND)


def state(table, name, now):
    return table.state(table.members[name], now)


def dial(table, answering, rounds, meanwhile=lambda now: None):
    """Each call and its time. `answering` gives the name at each address that answers."""
    turns, calls = CallSchedule(table, np.random.default_rng(0), 0), []
    while (now := turns.wake_at) < rounds * ROUND:
        meanwhile(now)
        for call in turns.due(now):
            calls.append((now, call))
            if (name := answering.get(call.address)) and call.name in (None, name):
                table.reached(name, call.address, None, now)
                if name != table.name:
                    turns.served()
            else:
                table.failed(call.name, "no answer", now)
            turns.ended(call)
    return calls


@pytest.mark.parametrize(
    ("silent_rounds", "expected"),
    [(0, "alive"), (12, "alive"), (12.1, "suspect"), (24, "suspect"), (24.1, "dead")],
)
def test_silence_makes_a_member_suspect_and_then_dead(table, silent_rounds, expected):
    table.called_by("a", "a:1", None, 0)
    assert state(table, "a", silent_rounds * ROUND) == expected
    assert bool(table.rumours(silent_rounds * ROUND)) == (expected == "alive")


def test_a_failed_call_raises_suspicion_until_a_later_sign_of_life(table):
    table.reached("a", "a:1", None, 0)
    table.failed("a", "no answer", 100)
    table.hear([("a", "a:1", 20)], 110)
    assert state(table, "a", 110) is Liveness.SUSPECT
    table.hear([("a", "a:1", 5)], 110)
    assert state(table, "a", 110) is Liveness.ALIVE


def test_the_dead_are_forgotten_but_never_a_seed(table):
    table.seed([GossipTarget("seed", "seed:1"), GossipTarget("me", "me:1")], 0)
    table.reached("a", "a:1", None, 0)
    table.forget_silent_members(FORGET_SECONDS - 1)
    assert set(table.members) == {"a", "seed"}
    table.forget_silent_members(FORGET_SECONDS + 1)
    assert set(table.members) == {"seed"}


@pytest.mark.parametrize("age", [1e9, -1e9, math.nan, math.inf])
def test_no_rumour_kills_a_member_or_keeps_it_alive_for_good(table, age):
    table.reached("a", "a:1", None, 0)
    table.hear([("a", "a:1", age), ("b", "b:1", age), ("me", "me:1", 0)], 1)
    assert set(table.members) == {"a"}
    assert [state(table, "a", now) for now in (1, 25 * ROUND)] == [Liveness.ALIVE, Liveness.DEAD]


def test_a_liar_cannot_misdirect_calls_even_after_an_outage(table):
    table.reached("a", "a:1", None, 0)
    answering = {}

    def lie(now):
        table.hear([("a", "elsewhere:1", 0)], now)
        if now > 10 * ROUND:
            answering["a:1"] = "a"

    calls = dial(table, answering, 30, lie)
    assert {call.address for now, call in calls if now < 10 * ROUND} == {"a:1", "elsewhere:1"}
    assert {call.address for now, call in calls if now > 13 * ROUND} == {"a:1"}


def test_invented_members_get_two_calls_a_round_and_starve_nobody(table):
    answering = {f"{name}:1": name for name in "abc"}
    table.hear(INVENTED, 0)
    for address, name in answering.items():
        table.called_by(name, address, None, 0)
    assert len(table.members) == MAX_MEMBERS

    calls = dial(table, answering, 200, lambda now: table.hear(INVENTED, now))
    real = [now for now, call in calls if call.address in answering]
    assert len(calls) - len(real) <= 2 * 200
    assert np.diff(real).max() <= 1.25 * ROUND + RETRY_SECONDS
    assert min(Counter(call.name for _, call in calls)[name] for name in "abc") > 40
    assert len(table.members) == MAX_MEMBERS


def test_a_revoked_member_is_only_probed_until_it_shows_a_new_key(table):
    table.reached("a", "a:1", None, 0)
    table.revoke("a", "key 1 of a is revoked")
    table.hear([("a", "a:1", 0)], 1)
    assert table.split_by_health(1) == ([], [table.members["a"]])
    table.called_by("a", "a:1", None, 2)
    assert table.split_by_health(2) == ([table.members["a"]], [])
    assert not table.members["a"].revoked


def test_a_healthy_fleet_costs_one_call_a_round_and_each_member_has_its_turn(table):
    answering = {f"{name}:1": name for name in "abcde"}
    table.hear([(name, address, 0) for address, name in answering.items()], 0)
    calls = dial(table, answering, 50)
    assert np.diff([now for now, _ in calls]).min() >= 0.75 * ROUND
    assert np.ptp(list(Counter(call.name for _, call in calls).values())) <= 1


def test_a_node_calls_its_own_address_among_the_seeds_only_once(table):
    seeds = [GossipTarget(None, "me:1"), GossipTarget(None, "late:1")]
    calls = dial(table, {"me:1": "me"}, 5, lambda now: table.seed(seeds, now))
    tried = Counter(call.address for _, call in calls)
    assert tried["me:1"] == 1 and tried["late:1"] > 4 * ROUND / RETRY_SECONDS
    assert not table.members


def test_saved_members_are_called_within_seconds_when_the_seed_is_gone(table):
    table.reached("a", "a:1", None, 0)
    table.hear([("b", "b:1", 0)], 0)
    restarted = Membership("me", ROUND)
    restarted.seed([GossipTarget("seed", "seed:1")], 0)
    restarted.load(table.save(), 0)
    assert restarted.save() == table.save() and not restarted.rumours(0)
    assert dial(restarted, {"a:1": "a"}, 1)[0][0] < 1
    assert state(restarted, "a", 1) is Liveness.ALIVE


@pytest.mark.parametrize(("takes", "swaps"), [(False, 2), (True, MAX_SWAPS)])
def test_an_exchange_ends_although_the_peer_always_lacks_and_promises_more(table, takes, swaps):
    detector = Pooled(4)
    ledger = SummaryLedger("me", "basis", detector)
    for origin in "abc":
        ledger.receive(Summary(origin, Version(0, 1), "basis", detector.export(), bytes(2**19)), 0)
    exchange = Exchange(Gossiper("basis", ledger, table, np.random.default_rng(0), 0), "x:1")
    done = 0
    while exchange.request(0):
        done += 1
        pushed = exchange.hear("x", Offer("basis", {"x": Version(0, done * takes)}, []), True, 0)
        assert len(pushed) == 2
    assert done == swaps
