"""`fogward status`: the state of a node or a fleet."""

import time
from collections.abc import Iterator, Sequence

from fogward_agent.control import Answer
from fogward_cli.commands.label import HOW_TO_SHARE
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import ago, print_table, say, span

_NODE_HEADS = "Mode", "Detector", "Model", "Blocked", "Rate-limited", "Quiet", "Corrections"
_SOURCE_HEADS = "Read", "Skipped", "Lost", "Last record", "Note"
_NOTICE_HEADS = "When", "Notice", "Host", "Reason"


@operator_command
def status(targets: Targets) -> None:
    """Show the mode, the firewall's health, each source's counts, and the latest alerts.

    Example: fogward status --fleet --keys keys/operator
    """
    targets.call("Status", _show_status, fleet_view=_show_fleet)


def _show_status(answer: Answer) -> None:
    effect = ": nothing is dropped" if answer["mode"] == "observe" else ""
    say(f"Node       {answer['node']}")
    say(f"Mode       {answer['mode']}{effect}")
    say(f"Firewall   {answer['firewall_problem'] or 'no problem'}")
    say(f"Detector   {answer['detector']}")
    if answer["model"]:
        learner = answer["learner"]
        behind = f", with {learner} learning behind it" if learner != answer["detector"] else ""
        say(f"Model      {answer['model']}{behind if learner else ''}")
    for problem in _problems(answer):
        say(f"Problem    {problem}")
    if rounds := answer["privacy_rounds_left"]:
        say(f"Privacy    contributions that the budget still pays for: {rounds:,}")
    say(f"Sanctions  {answer['blocked']:,} blocked, {answer['rate_limited']:,} rate-limited")
    if left := answer["quiet_seconds_left"]:
        say(f"Quiet      for another {span(left)}: what local devices do is learned as benign")
    if names := answer["not_sharing"]:
        say(f"Gossip     shares nothing with {', '.join(names)}; `fogward peers` says why")
    if answer["corrections"] == "unshared":
        say(f"This node has corrections that its peers lack. {HOW_TO_SHARE}")
    print()
    if not answer["sources"]:
        say("No source of flows is set.")
    print_table(("Source", *_SOURCE_HEADS), [_source(each) for each in answer["sources"]])
    if notices := answer["notices"]:
        print()
        print_table(_NOTICE_HEADS, [_notice(each) for each in notices])


def _show_fleet(answers: Sequence[Answer]) -> None:
    nodes = [(each["node"], *_node(each), each["firewall_problem"] or "") for each in answers]
    print_table(("Node", *_NODE_HEADS, "Firewall problem"), nodes)
    for each in answers:
        for problem in _problems(each):
            say(f"{each['node']}: {problem}")
    if rows := [(each["node"], *_source(source)) for each in answers for source in each["sources"]]:
        print()
        print_table(("Node", "Source", *_SOURCE_HEADS), rows)
    if rows := [(each["node"], *_notice(notice)) for each in answers for notice in each["notices"]]:
        print()
        print_table(("Node", *_NOTICE_HEADS), rows)


def _problems(answer: Answer) -> Iterator[str]:
    yield from (each["text"] for each in answer["problems"])
    if answer["model_problem"] and not answer["problems"]:  # an earlier version lists none
        yield answer["model_problem"]
    if answer["key_revoked"]:
        yield "its key is revoked, so the fleet refuses it until it has one from `fogward renew`"
    if answer["privacy_rounds_left"] == 0:
        yield "its privacy budget is spent, so it learns on and contributes no more"


def _node(answer: Answer) -> tuple[str | int, ...]:
    model = "failed" if answer["model_problem"] else answer["model"] or ""
    counts = answer["blocked"], answer["rate_limited"]
    quiet = span(left) if (left := answer["quiet_seconds_left"]) else ""
    return answer["mode"], answer["detector"], model, *counts, quiet, answer["corrections"] or ""


def _notice(notice: Answer) -> tuple[str, ...]:
    when = time.strftime("%b %d %H:%M", time.localtime(notice["time"]))
    return when, notice["event"], notice["host"] or "", notice["reason"]


def _source(source: Answer) -> tuple[str | int, ...]:
    counts = source["read"], source["skipped"], source["lost"]
    return source["name"], *counts, ago(source["last_record_age"]), source["note"]
