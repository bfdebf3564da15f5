"""Prints what `replay --lock-after` found."""

from fogward_agent.replay.locking import ReplayLocking
from fogward_cli.output.findings import first_few
from fogward_cli.output.text import print_table, say
from fogward_core.base.host_text import looks_like_address
from fogward_core.base.text import counted, duration, short_name

MAX_ROWS = 100  # of the devices that were not locked


def print_locks(locking: ReplayLocking) -> None:
    locks, others = locking.results(), locking.not_locked()
    print()
    say(f"Locked after {duration(locking.after)}: {counted(len(locks), 'device')}.")
    if locks:
        rows = [
            [
                *(each["host"], short_name(each["name"]), each["passed"], each["refused"]),
                first_few(sorted(each["peers"], key=looks_like_address)),
            ]
            for each in locks
        ]
        print_table(("Host", "Name", "Passed", "Refused", "To"), rows, has_names=True)
    if others:
        print()
        say(f"Not locked: {counted(len(others), 'device')}.")
        rows = [[e["host"], short_name(e["name"]), e["reason"]] for e in others[:MAX_ROWS]]
        print_table(("Host", "Name", "Why"), rows, has_names=True)
        if len(others) > MAX_ROWS:
            say("--json lists them all.")
