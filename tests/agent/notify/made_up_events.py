"""Entries of the event log, made by the real classes."""

from fogward_agent.notify.news import News, Priority
from fogward_core.base.kinds import Kind
from fogward_core.base.notices import Notice
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.response.sanctions import Sanction, SanctionEvent

NOON = 1_800_014_400.0  # Friday 15 January 2027, UTC
CAMERA, MAC = "192.168.1.66", "02:00:00:00:00:66"
TELNET = (TrafficMatch(None, 6, 23),)
SCAN = "tried 412 hosts on TCP port 23 in 60 s"


def sanction(host=CAMERA, mac=MAC, stops=TELNET, kind=Kind.SCAN, released=None, **fields):
    made = Sanction(host, Action.BLOCK, 1.0, NOON, 900, SCAN, mac, kind=kind, stops=stops)
    return _entry(SanctionEvent("release" if released else "sanction", made, released), fields)


def notice(event="alert", host=CAMERA, mac=MAC, kind=Kind.BEACON, to="evil.example", **fields):
    made = Notice(event, host, NOON, f"called {to} every 60 s", mac, kind, (to,), to)
    return _entry(made, fields)


def news(entry, priority=None):
    usual = Priority.SANCTION if entry["event"] == "sanction" else Priority.ALERT
    return News.of_event(entry, usual if priority is None else priority)


def _entry(event, fields):
    return event.as_json() | {"time": NOON, "node": "barn", "mode": "enforce"} | fields
