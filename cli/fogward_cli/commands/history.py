"""`fogward history`: what has happened at a node."""

import heapq
import shlex
import time
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import HOST_HELP, parse_moment, require_utf8
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import print_table, say, warn
from fogward_core.base.text import duration, short_name

TABLE_LIMIT, JSON_LIMIT = 100, 1000


@operator_command
def history(
    targets: Targets,
    device: Annotated[
        str | None,
        typer.Argument(metavar="DEVICE", callback=require_utf8, help=HOST_HELP),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="An age such as 2h, today, yesterday, or a local time such as 14:30 or "
            "2025-03-01T14:30.",
        ),
    ] = None,
    level: Annotated[
        Literal["note", "alert", "sanction"] | None,
        typer.Option(help="Only findings of this level or a graver one."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=10**6,
            help=f"Only the newest N of each node. By default {TABLE_LIMIT}, "
            f"or {JSON_LIMIT:,} with --json.",
        ),
    ] = None,
) -> None:
    """List notes, alerts, sanctions, releases, orders and problems, the newest last.

    Example: fogward history camera --since 7d

    Example: fogward history --level alert --json
    """
    from fogward_proto.v1 import control_pb2 as wire

    request = wire.HistoryRequest(
        device=device,
        since=None if since is None else wire.Moment(**parse_moment(since)),
        level=level,
        limit=limit or (JSON_LIMIT if targets.as_json else TABLE_LIMIT),
    )
    targets.call(
        "History",
        lambda answer: _show([answer], targets),
        request,
        fleet_view=lambda answers: _show(answers, targets),
        json_rows=_entries,
    )


def _entries(answers: Sequence[Answer]) -> list[Answer]:
    """All nodes' entries, the oldest first. A node's keep their order, whatever its clock did."""
    if any(each["more"] for each in answers):
        warn("older entries are left out; --limit shows more")
    of_nodes = (
        [entry | {"node": each["node"]} for entry in reversed(each["entries"])] for each in answers
    )
    return list(heapq.merge(*of_nodes, key=lambda entry: entry["time"]))


def _show(answers: Sequence[Answer], targets: Targets) -> None:
    options = targets.same_agent if targets.node or targets.fleet else []
    rows = [
        (
            time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each["time"])),
            each["node"] if targets.fleet else "",
            each["event"],
            each["host"] or "",
            short_name(each["name"]),
            each["kind"] or "",
            _what(each, options),
        )
        for each in _entries(answers)
    ]
    print_table(("When", "Node", "Event", "Host", "Name", "Kind", "What"), rows, has_names=True)
    if answers and not rows:
        say("The history has no such entry.")


def _what(entry: Answer, options: list[str]) -> str:
    text: str = entry["reason"]
    if entry["event"] == "order":
        command = shlex.join(["fogward", "undo", str(entry["order"]), *options])
        undoing = f" To take it back: {command}" if entry["order"] else ""
        return f"{text} By {entry['by']}.{undoing}"
    if entry["event"] == "sanction":
        unenforced = " (observed only)" if entry["mode"] == "observe" else ""
        text = f"{entry['effect']} for {duration(entry['seconds'] or 0)}{unenforced}; {text}"
    return f"{text}; by {entry['by']}" if entry["by"] else text
