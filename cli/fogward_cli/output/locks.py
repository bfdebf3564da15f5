"""How locks are put into words, wherever a command shows them."""

import shlex

from fogward_agent.control import Answer
from fogward_cli.output.findings import local_time
from fogward_cli.output.text import say
from fogward_core.base.text import escape_unprintable

ONLY_REPORTS = (
    "The mode is observe, so a lock only reports, and nothing is dropped. "
    "`fogward mode enforce` changes that."
)
_HOW = {"automatic": "by the setting lock_settled", "mud": "to a MUD file"}


def how_locked(lock: Answer) -> str:
    return _HOW.get(lock["source"], "by an operator") + ", with --force" * bool(lock["forced"])


def lock_in_words(lock: Answer, mode: str) -> str:
    """Some sentences about a device's lock."""
    text = (
        f"It was locked on {local_time(lock['at'])} {how_locked(lock)}. Of its connections "
        f"since then, {lock['passed']:,} kept to the lock and {lock['refused']:,} did not."
    )
    if lock["why_suspended"]:
        return f"{text} The lock is suspended, as {lock['why_suspended']}."
    return f"{text} {ONLY_REPORTS}" if mode == "observe" else text


def print_order(answer: Answer) -> None:
    """Prints what an order about a lock or a profile has done, and what to know about it."""
    for sentence in (answer["summary"], *answer["remarks"]):
        say(sentence)


def print_command(*words: str) -> None:
    """Prints a command unwrapped, for pasting."""
    print(f"  {escape_unprintable(shlex.join(['fogward', *words]))}")
