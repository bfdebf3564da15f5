import numpy as np
import pytest

from fogward_core.base.verdicts import Verdicts
from fogward_generator.scoring import Scoreboard, curve_areas
from fogward_generator.script import TrafficScript
from fogward_generator.traffic.attacks import FIRST_QUIET
from tests.flows import flows


def test_curve_areas_on_a_case_worked_out_on_paper():
    auroc, aupr = curve_areas(np.array([0.1, 0.4, 0.35, 0.8]), np.array([0, 0, 1, 1], bool))
    assert (auroc, aupr) == pytest.approx((0.75, 0.5 * 1 + 0.5 * 2 / 3))
    assert curve_areas(np.ones(4), np.array([1, 0, 0, 0], bool)) == (0.5, 0.25)
    assert curve_areas(np.ones(4), np.zeros(4, bool)) == (None, None)


def test_auroc_is_the_chance_that_an_attack_outranks_a_benign_flow():
    random = np.random.default_rng(0)
    attack = random.random(500) < 0.3
    scores = (attack + random.normal(size=500)).round(1)
    gaps = scores[attack][:, None] - scores[~attack]
    assert curve_areas(scores, attack)[0] == pytest.approx(((gaps > 0) + (gaps == 0) / 2).mean())


def test_the_scoreboard_counts_flows_by_their_last_report_and_averages_unseen_by_type():
    rows = [  # host, kind, last, unseen, action
        (1, 0, False, False, 2),
        (1, 0, True, False, 0),
        (2, 0, True, False, 1),
        (3, 1, True, True, 2),
        (3, 1, True, True, 2),
        (3, 1, True, True, 2),
        (3, 0, True, False, 0),
        (4, 2, True, True, 0),
    ]
    host, kind, last, unseen, action = map(np.array, zip(*rows, strict=True))
    records = flows(len(rows), src=[f"10.0.0.{each}" for each in host])
    script = TrafficScript(records, records.start, kind, last, unseen, records.start)
    board = Scoreboard(["a", "b"])
    board.sent("a", script)
    board.sent("b", script[:2])
    board.judged("a", script, Verdicts(action, action / 2, action * 1.0))
    board.nodes["a"].sanctioned |= {"10.0.0.2", "10.0.0.3"}
    expected = {
        "flows_sent": 8,
        "flows_judged": 7,
        "recall": 3 / 4,
        "false_positive_rate": 1 / 3,
        "unseen_recall": 1 / 2,
        "attackers": 2,
        "attackers_sanctioned": 1,
        "clean_hosts": 3,
        "clean_hosts_sanctioned": 1,
    }
    assert {key: board.summary()[key] for key in expected} == expected


def test_quiet_infections_count_neither_as_attacks_nor_as_benign():
    kind, score = np.array([0, 1, FIRST_QUIET, FIRST_QUIET]), np.array([0.2, 0.8, 0.0, 1.0])
    records, every = flows(4, src=[f"10.0.0.{each}" for each in range(4)]), np.ones(4, bool)
    script = TrafficScript(records, records.start, kind, every, ~every, records.start)
    board = Scoreboard(["a"])
    board.sent("a", script)
    board.judged("a", script, Verdicts((score > 0.5).astype(np.uint8), score, score))
    board.nodes["a"].alerted |= {"10.0.0.0", "10.0.0.1", "10.0.0.2", "10.0.0.3"}
    board.nodes["a"].sanctioned |= {"10.0.0.3"}
    expected = {
        "flows_judged": 4,
        "auroc": 1,
        "recall": 1,
        "false_positive_rate": 0,
        "recall_by_attack": {"port_scan": 1},
        "attackers": 1,
        "clean_hosts": 1,
        "clean_hosts_alerted": 1,
        "clean_hosts_sanctioned": 0,
        "quiet_hosts": 2,
        "quiet_hosts_alerted": 2,
        "quiet_hosts_sanctioned": 1,
    }
    assert {key: board.summary()[key] for key in expected} == expected
