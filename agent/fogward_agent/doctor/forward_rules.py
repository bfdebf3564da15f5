"""The host's own rules for forwarded packets, and whether they let a packet through.

Only interfaces, addresses, the connection's state and marks are understood. Any other condition
may or may not hold, so a packet counts as dropped only where it is dropped either way.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from ipaddress import ip_network
from pathlib import Path
from typing import NamedTuple

from fogward_agent.firewall.nft import output_of, run_program
from fogward_agent.netlink.links import Network
from fogward_core.base.addresses import covers
from fogward_core.errors import InputError

_NFT_FAMILIES = {"ip": (4,), "ip6": (6,), "inet": (4, 6)}
_NFT_BLOCK = r"^{0}{1} ([^\n]+) \{{[^\n]*\n(.*?)^{0}\}}"
_NFT_CONDITION = re.compile(
    r"(?P<key>[io]if(?:name)?|ip6? [sd]addr|ct state) (?P<not>!= )?(?P<value>\{[^}]*\}|\S+)"
)
_NFT_VERDICT = re.compile(r"(?:^| )(accept|drop|reject|return|jump|goto)\b ?(.*)$")
_LEGACY_CONDITION = re.compile(r"(?P<not>! )?(?P<key>-[iosd]|--(?:ct)?state) (?P<value>\S+)")
_LEGACY_VERDICT = re.compile(r"(?:^| )-([jg]) (\S+).*$")
_LEGACY_KEYS = {"-i": "iif", "-o": "oif", "-s": "saddr", "-d": "daddr"}
_NO_CONDITION = re.compile(
    r'(?:-m comment --)?comment (?:"(?:[^"\\]|\\.)*"|\S+)|counter packets \d+ bytes \d+'
    r"|-m (?:conntrack|state)"
)
_SETS_MARK = re.compile(r'mark set |-j (?:CONN)?MARK|xt target "?(?:CONN)?MARK')
_NEEDS_MARK = re.compile(r"meta mark (?:& \S+ == )?0x0*[1-9a-f]|-m mark --mark 0x0*[1-9a-f]")


class ForwardedPacket(NamedTuple):
    """A packet between a LAN and somewhere outside."""

    lan_interface: str
    uplink_interface: str
    lan: Network
    inside: tuple[Network, ...]  # where the outside host is not
    is_reply: bool


class RuleCondition(NamedTuple):
    """One condition of a rule, such as its input interface or its source address."""

    key: str  # iif, oif, saddr, daddr or state
    values: list[str]
    negated: bool


class ForwardRule(NamedTuple):
    """One rule of the host's own firewall, as far as it is understood."""

    conditions: list[RuleCondition]
    rest: str  # what is not understood
    verdict: str  # accept, drop, return, jump, goto, mark, or empty
    target: str = ""


@dataclass(slots=True)
class ForwardTable:
    """One table of the host's own firewall, from nftables or from iptables-legacy."""

    name: str
    versions: tuple[int, ...]  # of IP
    program: str | None  # the iptables that manages it
    chains: dict[str, list[ForwardRule]] = field(default_factory=dict)
    policies: dict[str, str] = field(default_factory=dict)  # of the chains on the forward hook


def read_tables() -> list[ForwardTable]:
    """Reads the tables of nftables, which include iptables-nft's, and those of iptables-legacy."""
    tables = list(_nft_tables(_output("nft", "--terse", "list", "ruleset")))
    for version, prefix in ((4, "ip"), (6, "ip6")):
        # Running the program where no table is in use would load its kernel modules.
        with suppress(FileNotFoundError, PermissionError):
            if Path(f"/proc/net/{prefix}_tables_names").read_text():
                program = f"{prefix}tables-legacy"
                tables += _legacy_tables(_output(f"{program}-save"), version, program)
    return tables


def dropping_chain(
    tables: list[ForwardTable], packet: ForwardedPacket
) -> tuple[ForwardTable, str] | None:
    """The first chain on the forward hook that is certain to drop the packet."""
    tables = [table for table in tables if packet.lan.version in table.versions]
    rules = (rule for table in tables for chain in table.chains.values() for rule in chain)
    marked = any(rule.verdict == "mark" and _matches(rule, packet) is not False for rule in rules)
    for table in tables:
        for chain, policy in table.policies.items():
            verdicts = _verdicts(table, chain, packet, marked)
            if {policy if each == "return" else each for each in verdicts} == {"drop"}:
                return table, chain
    return None


def _verdicts(table: ForwardTable, chain: str, packet: ForwardedPacket, marked: bool) -> set[str]:
    """Which of accept, drop and return the chain may end in. The kernel allows no loop."""
    possible = set()
    for rule in table.chains[chain]:
        matches = _matches(rule, packet) if marked or not _NEEDS_MARK.search(rule.rest) else False
        if matches is False or rule.verdict in ("", "mark"):
            continue
        is_call = rule.verdict in ("jump", "goto")
        verdicts = _verdicts(table, rule.target, packet, marked) if is_call else {rule.verdict}
        goes_on = {"return"} & verdicts if rule.verdict == "jump" else set()
        possible |= verdicts - goes_on
        if matches and not goes_on:
            return possible
    return possible | {"return"}


def _matches(rule: ForwardRule, packet: ForwardedPacket) -> bool | None:
    """Whether the rule matches the packet, or None if that cannot be told."""
    results: set[bool | None] = {None} if rule.rest else set()
    for key, values, negated in rule.conditions:
        each = {_holds(key, value, packet) for value in values}
        results.add(not negated if True in each else None if None in each else negated)
    return False if False in results else None if None in results else True


def _holds(key: str, value: str, packet: ForwardedPacket) -> bool | None:
    if value.startswith("@"):  # a named set
        return None
    if key == "state":
        return value.lower() == ("established" if packet.is_reply else "new")
    is_lan_end = (key in ("iif", "saddr")) != packet.is_reply
    if key in ("iif", "oif"):
        interface = packet.lan_interface if is_lan_end else packet.uplink_interface
        return fnmatchcase(interface, re.sub(r"\+$", "*", value))
    try:
        network = ip_network(value)
    except ValueError:  # a range or a mask
        return None
    if not is_lan_end:
        is_inside = any(covers(str(each), network) for each in packet.inside)
        return False if is_inside or network.version != packet.lan.version else None
    if covers(value, packet.lan):
        return True
    return None if covers(str(packet.lan), network) else False


def _nft_tables(listing: str) -> Iterator[ForwardTable]:
    def blocks(indent: str, kind: str, text: str) -> list[tuple[str, str]]:
        return re.findall(_NFT_BLOCK.format(indent, kind), text, re.MULTILINE | re.DOTALL)

    programs = {"ip filter": "iptables", "ip6 filter": "ip6tables"}
    for name, body in blocks("", "table", listing):
        if "\tflags dormant" in body:
            continue
        table = ForwardTable(name, _NFT_FAMILIES.get(name.split()[0], ()), None)
        for chain, lines in blocks("\t", "chain", body):
            if hook := re.search(r"hook forward .*policy (\w+);", lines):
                table.policies[chain] = hook[1]
            table.chains[chain] = [_nft_rule(line) for line in lines.splitlines()]
        table.program = programs.get(name) if "FORWARD" in table.policies else None
        yield table


def _nft_rule(line: str) -> ForwardRule:
    line = _NO_CONDITION.sub("", re.sub(r'prefix "[^"]*"', "", line)).strip()
    if re.search(r"\b(vmap|queue)\b|NFQUEUE", line):
        return ForwardRule([], line, "accept")
    verdict, target = "mark" if _SETS_MARK.search(line) else "", ""
    if found := _NFT_VERDICT.search(line):
        line, verdict, target = line[: found.start()], found[1].replace("reject", "drop"), found[2]
    if " . " in line:  # a concatenation
        return ForwardRule([], line, verdict, target)
    conditions = [
        _condition(found["key"].split()[-1].removesuffix("name"), found)
        for found in _NFT_CONDITION.finditer(line)
    ]
    return ForwardRule(conditions, _NFT_CONDITION.sub("", line).strip(), verdict, target)


def _legacy_tables(listing: str, version: int, program: str) -> Iterator[ForwardTable]:
    for name, body in re.findall(r"^\*(\w+)\n(.*?)^COMMIT", listing, re.MULTILINE | re.DOTALL):
        table = ForwardTable(name, (version,), program if name == "filter" else None)
        for chain, policy in re.findall(r"^:(\S+) (\S+)", body, re.MULTILINE):
            table.chains[chain] = []
            if chain == "FORWARD":
                table.policies[chain] = policy.lower()
        for chain, line in re.findall(r"^-A (\S+)(.*)", body, re.MULTILINE):
            table.chains[chain].append(_legacy_rule(line, table))
        yield table


def _legacy_rule(line: str, table: ForwardTable) -> ForwardRule:
    line = _NO_CONDITION.sub("", line).strip()
    verdict, target = "mark" if _SETS_MARK.search(line) else "", ""
    if found := _LEGACY_VERDICT.search(line):
        line, target = line[: found.start()], found[2]
        if target in table.chains:
            verdict = "jump" if found[1] == "j" else "goto"
        elif target in ("ACCEPT", "DROP", "RETURN", "REJECT", "NFQUEUE"):
            verdict = {"REJECT": "drop", "NFQUEUE": "accept"}.get(target, target.lower())
    conditions = [
        _condition(_LEGACY_KEYS.get(found["key"], "state"), found)
        for found in _LEGACY_CONDITION.finditer(line)
    ]
    return ForwardRule(conditions, _LEGACY_CONDITION.sub("", line).strip(), verdict, target)


def _condition(key: str, found: re.Match[str]) -> RuleCondition:
    return RuleCondition(key, re.findall(r'[^\s{},"]+', found["value"]), bool(found["not"]))


def _output(program: str, *arguments: str) -> str:
    if not shutil.which(program):
        raise InputError(f"{program} is not on the PATH")
    return output_of(run_program(program, *arguments))
