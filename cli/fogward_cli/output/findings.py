"""How findings, sanctions and exceptions are put into words, wherever a command shows them."""

import time
from collections.abc import Iterable, Sequence

from fogward_agent.control import Answer
from fogward_agent.notify.expect_command import expect_commands
from fogward_cli.output.text import print_table, say, span
from fogward_core.base.text import escape_unprintable

FEW = 3
MAX_COMMANDS = 10


def effect_and_reason(sanction: Answer) -> str:
    """As in "blocked: TCP port 23; tried 412 hosts". An earlier version's agent gives no effect."""
    return "; ".join(filter(None, (sanction["effect"], sanction["reason"])))


def sanction_cells(sanction: Answer) -> tuple[str, str, str]:
    return sanction["host"], sanction["mac"] or "", sanction["action"].replace("_", " ")


def print_released(answer: Answer) -> None:
    """Prints the sanctions that an order has lifted."""
    rows = [
        (*sanction_cells(each), each["kind"] or "", each["reason"]) for each in answer["events"]
    ]
    print_table(("Host", "MAC", "Lifted", "Kind", "Reason"), rows)


def print_exceptions(exceptions: Iterable[Answer]) -> None:
    rows = [
        (
            each["host"],
            each["mac"] or "",
            each["kind"],
            time_left(each),
            each["destination"] or "any",
        )
        for each in exceptions
    ]
    print_table(("Host", "MAC", "Kind", "Left", "Destination"), rows)


def print_excuses(
    findings: Iterable[Answer],
    options: Sequence[str] = (),
    heading: str = "If that is normal for a host, excuse it:",
) -> None:
    """Prints the commands that would excuse some alerts or sanctions, unwrapped for pasting."""
    commands: dict[str, None] = {}
    for finding in findings:
        commands |= dict.fromkeys(expect_commands(finding, options))
        if len(commands) > MAX_COMMANDS:
            break
    if commands:
        print()
        say(heading)
        for command in list(commands)[:MAX_COMMANDS]:
            print(f"  {escape_unprintable(command)}")
        if len(commands) > MAX_COMMANDS:
            say("The others are excused in the same way.")


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:FEW]) + " and more" * (len(names) > FEW)


def local_time(at: float) -> str:
    return time.strftime("%b %d %H:%M", time.localtime(at))


def time_left(entry: Answer) -> str:
    return "for good" if entry["seconds_left"] is None else span(max(entry["seconds_left"], 0))
