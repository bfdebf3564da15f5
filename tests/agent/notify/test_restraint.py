"""What keeps a phone from buzzing without end. None of it needs a clock."""

from fogward_agent.notify.news import Priority
from fogward_agent.notify.outages import Fault, OutageTracker
from fogward_agent.notify.outbox import MAX_WAITING, Backlog, NotifyOutbox
from fogward_agent.notify.rate_limit import MessageRateLimit
from fogward_agent.notify.repeats import RepeatFilter
from tests.agent.notify.made_up_events import MAC, NOON, news, notice, sanction

HOUR, DAY = 3600, 86_400


def test_a_device_that_stays_infected_is_told_of_ever_more_rarely():
    repeats = RepeatFilter({})
    admitted = {h: repeats.admit(sanction(time=NOON + h * HOUR), True) for h in range(30 * 24)}
    told = {hour: untold for hour, untold in admitted.items() if untold is not None}
    assert told == {0: 0, 1: 0, 5: 3, 21: 15, 85: 63, 253: 167, 421: 167, 589: 167}


def test_a_harsher_sanction_a_release_and_a_step_of_the_clock_make_news_again():
    repeats = RepeatFilter({})
    events = sanction(mode="observe"), sanction(), sanction(), sanction(stops=()), sanction()
    assert [repeats.admit(each, True) for each in events] == [0, 0, None, 1, None]
    assert repeats.forget(MAC)
    assert repeats.admit(sanction(), True) == 0
    assert repeats.admit(sanction(time=NOON - 365 * DAY), True) == 0


def test_outside_hosts_count_as_one():
    repeats = RepeatFilter({})
    hosts = (sanction(f"203.0.113.{n}", None, time=NOON + n * HOUR) for n in range(25))
    assert [repeats.admit(each, False) for each in hosts] == [0, *[None] * 23, 23]


def test_a_lasting_storm_settles_at_a_few_digests_an_hour_and_delays_nothing_worse():
    limit, sent = MessageRateLimit(), []
    for now in range(0, DAY, 5):
        if not limit.seconds_to_wait(Priority.ALERT, now):
            limit.record(Priority.ALERT, True, now)
            sent.append(now)
        assert limit.seconds_to_wait(Priority.SANCTION, now) == 0
    assert sent[:3] == [0, 20, 100]
    assert sum(each < HOUR for each in sent) <= 9
    assert 4 * 24 <= len(sent) <= 6 * 24


def test_a_brief_fault_is_not_told_and_one_that_flaps_becomes_one_outage():
    def run(is_failing, seconds):
        for now in seconds:
            faults = {"broker": Fault("it is lost", 60)} if is_failing(now) else {}
            yield from ((now, each.kind) for each in tracker.observe(faults, now, NOON + now))

    tracker = OutageTracker({})
    assert list(run(lambda now: now % 100 < 50, range(1000))) == []
    assert list(run(lambda now: now % 200 < 100, range(1000, 20_000))) == [
        *((1060, "outage"), (1115, "recovery"), (1260, "outage"), (1360, "recovery")),
        (1460, "outage"),
    ]
    assert list(run(lambda now: False, range(20_000, 30_000))) == [(20_140, "recovery")]


def test_a_restart_loop_is_told_twice_and_then_its_end():
    outages = {}
    starts = [OutageTracker(outages).restarted(NOON + 5 * n) for n in range(100)]
    assert [each.kind for told in starts for each in told] == ["restart", "outage"]
    tracker = OutageTracker(outages)
    assert [n for n in range(600) if tracker.observe({}, n, NOON + 500 + n)] == [60]
    assert [each.kind for each in tracker.restarted(NOON + 2 * DAY)] == ["restart"]


def test_a_full_backlog_keeps_the_worst_and_counts_the_rest():
    backlog = Backlog()
    backlog.add(blocked := news(sanction()))
    for number in range(MAX_WAITING + 9):
        backlog.add(news(notice(to=f"{number}.example")))
    assert (len(backlog.waiting), backlog.omitted) == (MAX_WAITING, 10)
    assert blocked in backlog.waiting.values()
    under_way = backlog.copied()
    backlog.add(harsher := news(sanction(stops=())))
    backlog.remove(under_way)
    assert (list(backlog.waiting.values()), backlog.omitted) == ([harsher], 0)


def test_a_corrected_url_gets_what_waited_for_the_wrong_one():
    outbox = NotifyOutbox()
    outbox.assign(["good", "typo"])
    outbox.backlogs["typo"].add(news(sanction()))
    outbox.assign(["mended", "good"])
    assert [len(each.waiting) for each in outbox.backlogs.values()] == [1, 0]
