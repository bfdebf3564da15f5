import json

import pytest

from fogward_core.base.flows import ICMP, TCP, UDP
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.response.sanctions import Sanction, SanctionEvent

TELNET = TrafficMatch(None, TCP, 23)


def published(action, *stops):
    sanction = Sanction("192.168.1.9", action, 1.0, 0.0, 60.0, "why", stops=stops)
    return json.loads(json.dumps(SanctionEvent("sanction", sanction).as_json()))


@pytest.mark.parametrize(
    ("action", "stops", "effect"),
    [
        (Action.BLOCK, [], "blocked whole"),
        (Action.BLOCK, [TELNET], "blocked: TCP port 23"),
        (Action.BLOCK, [TrafficMatch("::1"), TrafficMatch(None, ICMP)], "blocked: ::1, ICMP"),
        (Action.BLOCK, [TrafficMatch("192.0.2.1", UDP, 0)], "blocked: 192.0.2.1 on UDP port 0"),
        (Action.BLOCK, [TrafficMatch(None, 47)], "blocked: protocol 47"),
        (Action.RATE_LIMIT, [], "rate-limited"),
        (Action.RATE_LIMIT, [TELNET], "rate-limited, and blocked: TCP port 23"),
    ],
)
def test_an_event_says_in_words_what_a_sanction_stops(action, stops, effect):
    assert published(action, *stops)["effect"] == effect


def test_an_event_gives_what_is_stopped_to_programs_too():
    assert published(Action.BLOCK, TELNET)["stops"] == [
        {"address": None, "protocol": 6, "port": 23}
    ]
