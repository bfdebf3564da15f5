import json
import logging
from dataclasses import replace

from fogward_agent.notify.events import EventLog
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_core.base.kinds import Kind
from fogward_core.base.notices import Notice
from fogward_core.base.verdicts import Action
from fogward_core.response.sanctions import Sanction, SanctionEvent

HOSTILE = "a\x1b[2J\nERROR.example"
ALERT = Notice("alert", "192.168.1.9", 1.0, f"called {HOSTILE}", None, Kind.BEACON, (HOSTILE,))
SCAN = Sanction("192.168.1.9", Action.BLOCK, 1.0, 1.0, 60.0, "why", kind=Kind.SCAN, peers=("::1",))


def recorded(caplog, *events):
    metrics, published = AgentMetrics("a", "pooled"), []
    event_log = EventLog("a", metrics, published.append)
    with caplog.at_level(logging.INFO):
        for event in events:
            event_log.record(event, "observe")
    assert caplog.messages == published
    samples = (sample for family in metrics.registry.collect() for sample in family.samples)
    counts = {
        (each.name.removeprefix("fogward_"), *each.labels.values()): each.value
        for each in samples
        if each.value and each.name.startswith("fogward_") and each.name.endswith("_total")
    }
    return event_log, published, counts


def test_a_note_is_counted_and_never_logged_or_published(caplog):
    event_log, published, counts = recorded(caplog, replace(ALERT, event="note"))
    assert (published, list(event_log.notices)) == ([], [])
    assert counts == {("findings_total", "beacon", "note"): 1}


def test_alerts_and_sanctions_carry_their_kind_and_peers_as_plain_text(caplog):
    _, published, counts = recorded(caplog, ALERT, SanctionEvent("sanction", SCAN))
    assert all(text.isprintable() for text in published)
    told = [(each["kind"], each["peers"]) for each in map(json.loads, published)]
    assert told == [("beacon", [HOSTILE]), ("scan", ["::1"])]
    assert counts == {
        ("findings_total", "beacon", "alert"): 1,
        ("findings_total", "scan", "sanction"): 1,
        ("alerts_total",): 1,
        ("sanctions_total", "block"): 1,
    }


def test_a_drift_a_release_and_an_operators_block_are_no_findings(caplog):
    by_hand = SanctionEvent("sanction", replace(SCAN, kind=None, by_operator=True))
    drift, release = Notice("drift", None, 1.0, "why"), SanctionEvent("release", SCAN, "time")
    _, published, counts = recorded(caplog, drift, release, by_hand)
    assert len(published) == 3
    assert counts == {("drift_notices_total",): 1, ("sanctions_total", "block"): 1}


def test_a_listener_that_crashes_is_a_problem_and_costs_the_others_nothing():
    metrics, published, heard = AgentMetrics("a", "pooled"), [], []
    event_log = EventLog("a", metrics, published.append)
    event_log.listeners += [lambda event: event["no such key"], heard.append]
    event_log.record(SanctionEvent("sanction", SCAN), "enforce")
    assert len(published) == len(heard) == 1
    (problem,) = metrics.problems.listed()
    assert problem.part == "events" and "no such key" in problem.text
