"""How findings, sanctions and exceptions are put into words, wherever a command shows them."""

import time
from collections.abc import Iterable, Sequence

from fogward_agent.control import Answer
from fogward_agent.notify.expect_command import expect_commands
from fogward_cli.output.text import print_table, say
from fogward_core.base.text import duration, escape_unprintable, short_name, with_name

FEW = 3
MAX_COMMANDS = 10
HOST_HEADS = "Host", "Name", "MAC"


def effect_and_reason(sanction: Answer) -> str:
    """As in "blocked: TCP port 23; tried 412 hosts". An earlier version's agent gives no effect."""
    return "; ".join(filter(None, (sanction["effect"], sanction["reason"])))


def host_cells(entry: Answer) -> tuple[str, str, str]:
    """The cells under HOST_HEADS."""
    host, mac = entry["host"], entry["mac"]
    return host, short_name(entry["name"]), mac if mac not in (None, host) else ""


def host_in_words(entry: Answer) -> str:
    """As in "192.168.1.5 (camera) with the MAC 02:00:00:00:00:05"."""
    host, mac = with_name(entry["host"], entry["name"]), entry["mac"]
    return f"{host} with the MAC {mac}" if mac not in (None, entry["host"]) else host


def destination_in_words(exception: Answer, otherwise: str) -> str:
    return with_name(exception["destination"] or otherwise, exception["destination_name"])


def level_in_words(finding: Answer) -> str:
    return "confirmed" if finding["confirmed"] else str(finding["level"])


def sanction_cells(sanction: Answer) -> tuple[str, ...]:
    return *host_cells(sanction), sanction["action"].replace("_", " ")


def print_released(answer: Answer) -> None:
    """Prints the sanctions that an order has lifted."""
    rows = [
        (*sanction_cells(each), each["kind"] or "", each["reason"]) for each in answer["events"]
    ]
    print_table((*HOST_HEADS, "Lifted", "Kind", "Reason"), rows, has_names=True)


def print_exceptions(exceptions: Iterable[Answer]) -> None:
    rows = [
        (*host_cells(each), each["kind"], time_left(each), destination_in_words(each, "any"))
        for each in exceptions
    ]
    print_table((*HOST_HEADS, "Kind", "Left", "Destination"), rows, has_names=True)


def print_excuses(
    findings: Iterable[Answer],
    options: Sequence[str] = (),
    heading: str = "If that is normal for a host, excuse it:",
) -> None:
    """Prints the commands that would excuse some alerts or sanctions, unwrapped for pasting."""
    commands: dict[str, None] = {}
    for finding in (each for each in findings if not each.get("confirmed")):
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
    return "for good" if entry["seconds_left"] is None else duration(max(entry["seconds_left"], 0))
