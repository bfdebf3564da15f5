import pytest

from fogward_core.federation.gossip.release_limit import (
    BURST,
    MIN_ROUNDS,
    SUMMARIES_A_ROUND,
    ReleaseRateLimit,
)

ROUNDS = 10_000


def paced(round_seconds=1.0):
    pace = ReleaseRateLimit()
    pace.round_seconds = round_seconds
    return pace


def releases(pace, origins, pressing):
    return sum(pace.take(now * pace.round_seconds, origins, pressing) for now in range(ROUNDS))


def test_without_a_gossip_interval_there_is_no_limit():
    pace = ReleaseRateLimit()
    assert all(pace.take(0.0, 500, pressing=False) for _ in range(100))


@pytest.mark.parametrize("pressing", [False, True])
@pytest.mark.parametrize("origins", [64, 256, 512])
def test_a_whole_fleet_releases_as_much_a_round_whatever_its_size(origins, pressing):
    each = releases(paced(5.0), origins, pressing)
    assert each * origins / ROUNDS >= 0.8 * SUMMARIES_A_ROUND
    assert (each - BURST) * origins / ROUNDS <= SUMMARIES_A_ROUND


def test_a_lone_node_still_waits_between_releases():
    assert releases(paced(), 0, True) == pytest.approx(ROUNDS / MIN_ROUNDS, abs=BURST)


def test_routine_releases_leave_a_reserve_for_pressing_ones():
    pace = paced()
    releases(pace, 256, pressing=False)
    assert sum(pace.take(ROUNDS, 256, pressing=True) for _ in range(100)) >= BURST - 1 > 0


def test_a_long_silence_saves_up_one_burst_at_most():
    pace = paced()
    assert pace.take(0.0, 8, pressing=False)
    assert sum(pace.take(1e9, 8, pressing=True) for _ in range(100)) == int(BURST)
