"""Talks to the kernel's nftables. Every call blocks.

Changes and listings go through the nft program, and fail with InputError. Questions that are asked
too often to start nft for go over netlink, and fail with OSError, which `plain_errors` translates.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from fogward_agent.firewall import rules
from fogward_agent.netlink import messages
from fogward_core.errors import InputError

NFT_TIMEOUT_SECONDS = 30
NOT_INSTALLED = "the nft program is not on the PATH. Install the nftables package, and use sudo"
NOT_PERMITTED = (
    "not permitted to use nftables. Run as root, or with CAP_NET_ADMIN as an ambient capability"
)

# From nf_tables.h.
_GET_TABLE, _GET_GENERATION, _GET_OBJECT = 0xA01, 0xA10, 0xA13
_TABLE_NAME, _GENERATION_ID = 1, 1
_OBJECT_NAME, _OBJECT_TYPE, _OBJECT_DATA = 2, 3, 4
_COUNTER, _COUNTER_PACKETS = 1, 2
_NEW_RULE, _CREATE_AT_END = 0xA06, 0xC00
_RULE_CHAIN, _RULE_EXPRESSIONS, _LIST_ITEM, _EXPRESSION_NAME, _EXPRESSION_DATA = 2, 4, 1, 1, 2

_INET = bytes([1, 0, 0, 0])  # a struct nfgenmsg with the table's family

_SET = re.compile(r"^\tset (\w+) \{\n(?:\t\t.*\n)*?\t\telements = \{([^}]*)\}", re.MULTILINE)
_KEY = re.compile(r"\S+(?: \. \S+)*")
_PACKETS = re.compile(r"counter packets (\d+)")
_CHANGING = re.compile(r"elements = \{[^}]*\}|packets \d+ bytes \d+|#.*")


def apply(script: str, *options: str) -> None:
    """Runs a script as one transaction."""
    # Through a pipe, an agent killed halfway would leave nft to carry out half a script.
    with os.fdopen(os.memfd_create("fogward-rules"), "w+") as whole:
        whole.write(script)
        whole.seek(0)
        _nft(*options, "--file", "-", stdin=whole)


def add_rule(chain: str, expression: str, attributes: bytes) -> None:
    """Adds a rule of one expression for which nft has no words. Fails with OSError."""
    item = messages.attribute(_EXPRESSION_NAME, expression.encode() + b"\0")
    item += messages.attribute(_EXPRESSION_DATA, attributes)
    rule = _INET + _table(rules.NAME) + messages.attribute(_RULE_CHAIN, chain.encode() + b"\0")
    rule += messages.attribute(_RULE_EXPRESSIONS, messages.attribute(_LIST_ITEM, item))
    with messages.connect(messages.NETFILTER) as link:
        link.send(messages.nftables_batch(messages.request(_NEW_RULE, rule, _CREATE_AT_END)))
        messages.raise_if_refused(link)


def list_table(*options: str) -> str:
    return _nft("--numeric", *options, "list", "table", *rules.TABLE.split())


def remove_table(*names: str) -> bool:
    """Removes these tables, or else both of the agent's, and returns whether there was one."""
    with plain_errors():
        found = list(filter(table_exists, names or (rules.NAME, rules.LIST_NAME)))
        if found:
            apply("".join(rules.removal(f"inet {name}") for name in found))
    return bool(found)


def probe() -> str | None:
    """Returns why sanctions cannot be enforced, or None. It changes no rule."""
    try:
        with plain_errors():
            generation()
            apply(rules.new_table(enforce=True), "--check")
    except InputError as error:
        return str(error)
    return None


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns an OSError into an InputError that an operator can act on."""
    try:
        yield
    except PermissionError:
        raise InputError(NOT_PERMITTED) from None
    except OSError as error:
        raise InputError(f"cannot use the kernel's nftables: {error.strerror or error}") from None


def run_program(
    program: str, *arguments: str, stdin: IO[str] | int = subprocess.DEVNULL
) -> subprocess.CompletedProcess[str]:
    """Runs nft or iptables. Raises InputError if it takes too long."""
    try:
        return subprocess.run(
            [program, *arguments],
            stdin=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=NFT_TIMEOUT_SECONDS,
            env=os.environ | {"LC_ALL": "C"},
            start_new_session=True,  # Ctrl-C is for the agent, which then needs nft to clean up
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{program} did not finish in {NFT_TIMEOUT_SECONDS} s") from None


def output_of(result: subprocess.CompletedProcess[str]) -> str:
    """Returns what a program printed. Raises InputError if it failed."""
    if result.returncode:
        program, problem = result.args[0], result.stderr.strip().partition("\n")[0][:200]
        raise InputError(f"{program} failed: {problem or f'exit status {result.returncode}'}")
    return result.stdout


def _nft(*arguments: str, stdin: IO[str] | int = subprocess.DEVNULL) -> str:
    try:
        result = run_program("nft", *arguments, stdin=stdin)
    except FileNotFoundError:
        raise InputError(NOT_INSTALLED) from None
    if "Operation not permitted" in result.stderr:
        raise InputError(NOT_PERMITTED)
    return output_of(result)


def generation() -> int:
    """Returns the ruleset's version. Each transaction on any table adds one; an expiry does not."""
    return int.from_bytes(_ask(_GET_GENERATION)[_GENERATION_ID])


def table_exists(name: str = rules.NAME) -> bool:
    try:
        _ask(_GET_TABLE, _table(name))
    except FileNotFoundError:
        return False
    return True


def packets_counted(counter: str, table: str = rules.NAME) -> int:
    """Returns the value of a named counter, or 0 if the counter is gone."""
    name = messages.attribute(_OBJECT_NAME, counter.encode() + b"\0")
    kind = messages.attribute(_OBJECT_TYPE, _COUNTER.to_bytes(4))
    try:
        answer = _ask(_GET_OBJECT, _table(table) + name + kind)
    except FileNotFoundError:
        return 0
    return int.from_bytes(messages.attributes(answer[_OBJECT_DATA], 0)[_COUNTER_PACKETS])


class CounterReader:
    """Follows a named counter, which starts from zero whenever the table is built."""

    def __init__(self, counter: str, table: str = rules.NAME) -> None:
        self._counter = counter, table
        self._total = 0

    def increase(self) -> int:
        """Returns the packets counted since the last call."""
        before, self._total = self._total, packets_counted(*self._counter)
        return self._total - before if self._total >= before else self._total


def _table(name: str) -> bytes:
    return messages.attribute(_TABLE_NAME, name.encode() + b"\0")


def _ask(question: int, attributes: bytes = b"") -> dict[int, bytes]:
    ((_, _, answer),) = messages.ask(messages.NETFILTER, question, _INET + attributes, dump=False)
    return messages.attributes(answer, len(_INET))


class TableListing(NamedTuple):
    """What nft lists of the table: its fixed outline, and the packets counted by each element."""

    outline: list[str]  # the words of all that neither traffic nor a sanction changes
    packets: dict[tuple[str, str], int]  # counted by each element, under its set and key


def read_listing(text: str) -> TableListing:
    """Parses `nft -n list table`, whose JSON form leaves out a counter that follows a limit."""
    packets = {}
    for name, elements in _SET.findall(text):
        for element in elements.split(","):
            if key := _KEY.search(element):
                counted = _PACKETS.search(element)
                packets[name, key[0]] = int(counted[1]) if counted else 0
    return TableListing(_CHANGING.sub("", text).split(), packets)
