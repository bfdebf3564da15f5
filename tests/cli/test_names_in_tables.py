"""A device's name never breaks a table, and an earlier agent's replies have none."""

import pytest

from fogward_agent.control.replies import as_answer
from fogward_cli.commands import allow, explain, sanctions, status
from fogward_cli.control.targets import Targets
from fogward_core.base.text import MAX_NAME_WIDTH, display_width, short_name
from fogward_proto.v1 import control_pb2 as wire

NAMES = "camera", "\u76f8" * 64, "e" + "\u0301" * 63, "\x1b[2J\n\u202e" * 9, "a b " * 16
HOST = {"host": "192.168.100.166", "mac": "02:00:00:00:00:aa"}


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_short_and_printable(name):
    shown = short_name(name)
    assert shown.isprintable() and max(len(shown), display_width(shown)) <= MAX_NAME_WIDTH


@pytest.mark.parametrize("name", [*NAMES, None])
def test_views_fit_80_columns_with_any_name_or_none(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    about = {**HOST, "name": name, "reason": "tried 27 hosts on TCP port 23 in 1 s " * 3}
    sanction = wire.SanctionInForce(**about, action="rate_limit", kind="learned", seconds_left=900)
    alert = wire.Finding(**about, level="alert", kind="long-connection")
    replies = {
        sanctions._show_sanctions: wire.SanctionsReply(sanctions=[sanction]),
        explain._show_explanation: wire.ExplainReply(**HOST, name=name, sanction=sanction),
        status._show_status: wire.StatusReply(alerts=[alert], noted_hosts=["10.0.0.1"]),
        lambda _, answer: status._show_fleet(_, [answer]): wire.StatusReply(
            node="the-long-barn", alerts=[alert]
        ),
    }
    for view, reply in replies.items():
        view(Targets(), as_answer(reply))
        shown = capsys.readouterr().out
        lines = [line for line in shown.splitlines() if not line.startswith("  fogward")]
        assert max(map(display_width, lines)) <= 80
        assert short_name(name)[:3] in shown and HOST["host"] in shown


def test_an_earlier_agents_reply_to_allow_is_told_as_it_was_asked(capsys):
    allow._show_added("10.0.0.0/8", "good", as_answer(wire.OrderReply()))
    assert capsys.readouterr().out == "10.0.0.0/8 is allowed for good.\n"
