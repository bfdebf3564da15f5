"""`fogward status`: the state of a node or a fleet."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap, zip_longest

from fogward_agent.control import Answer
from fogward_cli.commands.label import HOW_TO_SHARE
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import first_few, level_in_words, local_time, print_excuses
from fogward_cli.output.text import ago, print_table, say
from fogward_core.base.text import counted, duration, short_name, with_name

MAX_ALERTS_SHOWN = 10

_NODE_HEADS = "Mode", "Detector", "Model", "Blocked", "Rate-limited", "Quiet", "Corrections"
_SOURCE_HEADS = "Read", "Skipped", "Lost", "Last record", "Note"
_NOTICE_HEADS = "When", "Notice", "Host", "Name", "Kind", "Reason"


@operator_command
def status(targets: Targets) -> None:
    """Show the mode, the firewall's health, each source's counts, and the open alerts.

    Example: fogward status --fleet --keys keys/operator
    """
    targets.call("Status", partial(_show_status, targets), fleet_view=partial(_show_fleet, targets))


def _show_status(targets: Targets, answer: Answer) -> None:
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
    if locks := _locks(answer):
        say(f"Locks      {locks}")
    say(f"Findings   {_findings(answer)}")
    if lists := answer["blocklists"]:
        say(f"Blocklists {_blocklists(lists)}")
    if left := answer["quiet_seconds_left"]:
        say(f"Quiet      for another {duration(left)}: what local devices do is learned as benign")
    if names := answer["not_sharing"]:
        say(f"Gossip     shares nothing with {', '.join(names)}; `fogward peers` says why")
    if answer["corrections"] == "unshared":
        say(f"This node has corrections that its peers lack. {HOW_TO_SHARE}")
    print()
    if not answer["sources"]:
        say("No source of flows is set.")
    print_table(("Source", *_SOURCE_HEADS), [_source(each) for each in answer["sources"]])
    if rows := _notices(answer):
        print()
        print_table(_NOTICE_HEADS, rows, has_names=True)
    _show_further_steps(targets, [answer])


def _show_fleet(targets: Targets, answers: Sequence[Answer]) -> None:
    nodes = [(each["node"], *_node(each), each["firewall_problem"] or "") for each in answers]
    print_table(("Node", *_NODE_HEADS, "Firewall problem"), nodes)
    for each in answers:
        for problem in _problems(each):
            say(f"{each['node']}: {problem}")
        if locks := _locks(each):
            say(f"{each['node']}: {locks}")
        if each["open_alerts"] or each["open_notes"]:
            say(f"{each['node']}: {_findings(each)}")
    if rows := [(each["node"], *_source(source)) for each in answers for source in each["sources"]]:
        print()
        print_table(("Node", "Source", *_SOURCE_HEADS), rows)
    if rows := [(each["node"], *row) for each in answers for row in _notices(each)]:
        print()
        print_table(("Node", *_NOTICE_HEADS), rows, has_names=True)
    _show_further_steps(targets, answers)


def _show_further_steps(targets: Targets, answers: Sequence[Answer]) -> None:
    if any(each["open_alerts"] > MAX_ALERTS_SHOWN for each in answers):
        say("Older alerts are not shown. `fogward explain HOST` lists all of a host's.")
    shown = [alert for each in answers for alert in each["alerts"][:MAX_ALERTS_SHOWN]]
    print_excuses(shown, targets.same_agent)


def _findings(answer: Answer) -> str:
    counts = f"{counted(answer['open_alerts'], 'alert')}; {counted(answer['open_notes'], 'note')}"
    named = zip_longest(answer["noted_hosts"], answer["noted_names"])  # an earlier version has none
    if hosts := list(starmap(with_name, named)):
        return f"{counts} about {first_few(hosts)}, which `fogward explain HOST` lists"
    return counts


def _blocklists(lists: Sequence[Answer]) -> str:
    networks, domains, calls = (
        sum(e[key] for e in lists) for key in ("networks", "domains", "calls")
    )
    entries = f"{counted(networks, 'network')} and {counted(domains, 'domain')}"
    return f"{counted(len(lists), 'list')} with {entries}; {counted(calls, 'call')} to them"


def _locks(answer: Answer) -> str:
    locked, suggested = answer["locked"], answer["locks_suggested"]
    if not (locked or suggested):
        return ""
    text = f"{counted(locked, 'device')} locked"
    text += ", which only reports" * bool(locked and answer["mode"] == "observe")
    text += f"; a lock is suggested for {suggested:,}" * bool(suggested)
    return f"{text}. `fogward lock` lists them"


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
    quiet = duration(left) if (left := answer["quiet_seconds_left"]) else ""
    return answer["mode"], answer["detector"], model, *counts, quiet, answer["corrections"] or ""


def _notices(answer: Answer) -> list[tuple[str, ...]]:
    """The open alerts, and then what has no kind: drifts, and an earlier version's alerts."""
    rows: list[tuple[str, ...]] = [
        (local_time(each["at"]), level_in_words(each), *_host(each), each["kind"], each["reason"])
        for each in answer["alerts"][:MAX_ALERTS_SHOWN]
    ]
    return rows + [
        (local_time(each["time"]), each["event"], *_host(each), "", each["reason"])
        for each in answer["notices"]
        if not each["kind"]
    ]


def _host(notice: Answer) -> tuple[str, str]:
    return notice["host"] or "", short_name(notice["name"])


def _source(source: Answer) -> tuple[str | int, ...]:
    counts = source["read"], source["skipped"], source["lost"]
    return source["name"], *counts, ago(source["last_record_age"]), source["note"]
