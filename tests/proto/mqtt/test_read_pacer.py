import pytest

from fogward_proto.mqtt.read_pacer import PAUSE_SECONDS, ReadPacer

TICK = 0.0002  # a round trip to the broker


def simulate(rate, window, seconds=2):
    """The number of reads, and the longest backlog at a broker that sends `window` at a time."""
    pacer, taken, reads, backlog, paused_until = ReadPacer(), 0, 0, 0, 0
    for tick in range(round(seconds / TICK)):
        waiting = int(tick * TICK * rate) - taken
        backlog = max(backlog, waiting)
        if waiting and (now := tick * TICK) >= paused_until:
            taken, reads = taken + min(waiting, window), reads + 1
            paused_until = now + pacer.pause_after(min(waiting, window), now)
    return reads, backlog


def test_a_stream_is_read_in_few_pieces_and_a_trickle_at_once():
    assert simulate(1000, window=20)[0] < 400
    assert simulate(100, window=20) == (199, 1)


@pytest.mark.parametrize(("rate", "window"), [(1000, 1), (3000, 1), (1000, 10), (20_000, 20)])
def test_no_backlog_grows_at_a_broker_with_a_small_window(rate, window):
    assert simulate(rate, window)[1] < 2 * rate * PAUSE_SECONDS
