"""Rules that copy the packets with names in them to the agent. They drop and delay nothing.

A packet is copied once, as it comes in or as the gateway's own resolver sends it. At those hooks it
has the addresses that conntrack's flows have: the device's before any masquerade, and the real
server's after DNAT.
"""

from collections.abc import Iterator
from enum import StrEnum

from fogward_agent.firewall import nft
from fogward_agent.firewall.conntrack_labels import GatewayLinks, from_lan
from fogward_agent.firewall.rules import in_table
from fogward_agent.firewall.source_rules import HOOK, RATE_SET_PREFIX, rate_set
from fogward_core.errors import InputError

NAME_GROUP = 47472
UNCOPIED_COUNTER = "names_uncopied"
MISROUTED_COUNTER = "names_misrouted"

# Packets a second from one address. A browser asks a few hundred questions at once, and then rests.
MAX_QUESTIONS, MAX_STATEMENTS = 40, 10
BURST_SECONDS = 8
# In multiples of one address's rate. A MAC may be a router's, with many devices behind it.
_MAC_SHARES, _ALL_SHARES = 2, 6
_MAX_ANSWERS = 2 * MAX_QUESTIONS  # a question that was copied must not lose its answer

_ANSWER_SECONDS = 10
_MAX_AWAITED = MAX_QUESTIONS * _ALL_SHARES * (BURST_SECONDS + _ANSWER_SECONDS)

_OUTPUT_HOOK = "type filter hook output priority -89; policy accept;"
_FAMILIES = {"ip": "ipv4_addr", "ip6": "ipv6_addr"}
_DNS_ID, _IS_ANSWER = "@th,64,16", "@th,80,1"  # over UDP
_HAS_DATA = "tcp flags & psh == psh"
# A handshake record that holds a client hello, after a TCP header without or with timestamps.
# `@ih` would find any header's end, but needs Linux 5.16.
_HELLOS = tuple(f"tcp doff {n} @th,{32 * n},16 0x1603 @th,{32 * n + 40},8 1" for n in (5, 8))


class Copy(StrEnum):
    """The prefix by which a rule tells the agent why it copied a packet."""

    QUESTION = "question"
    ANSWER = "answer"
    LAN_ANSWER = "LAN answer"  # in a frame that a device could have sent
    STATEMENT = "statement"  # DHCP, mDNS or a TLS client hello


def name_chains(present: GatewayLinks) -> str:
    """Returns the chains, or an empty script if the kernel lacks something that they need."""
    return "" if probe() else _chains(present)


def probe() -> str | None:
    """Returns why the kernel would refuse the chains, or None. It changes no rule."""
    try:
        with nft.plain_errors():
            nft.apply(_chains(GatewayLinks()), "--check")
    except InputError as error:
        return f"names cannot be read (the kernel needs nft_log and nft_fib_inet): {error}"
    return None


def _chains(present: GatewayLinks) -> str:
    uplinks = f"{{ {', '.join(map(str, present.sides.uplinks))} }}" if present.sides else None
    not_uplink = f"iif != {uplinks}" if uplinks else ""
    declarations = [f"counter {name} {{ }}" for name in (UNCOPIED_COUNTER, MISROUTED_COUNTER)]
    declarations += (
        f"set {_awaited(ip)} {{ typeof {_question(ip)}; size {_MAX_AWAITED}; "
        f"flags dynamic, timeout; timeout {_ANSWER_SECONDS}s; }}"
        for ip in _FAMILIES
    )
    script = _limited("questions", MAX_QUESTIONS, "saddr", _copy_question(), declarations)
    script += _limited("statements", MAX_STATEMENTS, "saddr", [_copy(Copy.STATEMENT)])
    lan_answers = (f"{lan} {_copy(Copy.LAN_ANSWER)}" for lan in from_lan(present))
    script += _limited("answers", _MAX_ANSWERS, "daddr", [*lan_answers, _copy(Copy.ANSWER)])
    chains = {
        # The gateway has no route to this source through that link, so a device has forged it.
        "received_answers": [
            f"{not_uplink} fib saddr . iif oif missing counter name {MISROUTED_COUNTER} accept",
            "goto copy_answers",
        ],
        "names": [
            HOOK,
            "iif lo accept",
            *_answers("received_answers"),
            *([f"iif {uplinks} accept"] if uplinks else []),
            *(f"{each} {_IS_ANSWER} 0 goto copy_questions" for each in _dns("udp", "original")),
            *(f"{each} {_HAS_DATA} goto copy_questions" for each in _dns("tcp", "original")),
            "meta nfproto ipv4 udp dport 67 goto copy_statements",
            f"udp dport 5353 {_IS_ANSWER} 1 goto copy_statements",
            *(f"{hello} goto copy_statements" for hello in _HELLOS),
        ],
        "own_names": [_OUTPUT_HOOK, "oif lo accept", *_answers("copy_answers")],
    }
    return script + "".join(in_table(chain=name, rules=rules) for name, rules in chains.items())


def _dns(protocol: str, direction: str) -> list[str]:
    """Matches for DNS on its port, which may be untracked, and for DNS that DNAT took off it."""
    port = "dport" if direction == "original" else "sport"
    # nft can read its own listing back only if the protocol's header is named first.
    redirected = f"{protocol} {port} != 53 ct direction {direction} ct original proto-dst 53"
    return [f"{protocol} {port} 53", redirected]


def _answers(chain: str) -> Iterator[str]:
    """Over UDP, only the answers to copied questions, so that no pair is split under a limit."""
    for each in _dns("udp", "reply"):
        for ip in _FAMILIES:
            awaited = f"{ip} daddr . udp dport . {_DNS_ID} @{_awaited(ip)}"
            yield f"{each} {_IS_ANSWER} 1 {awaited} goto {chain}"
    for each in _dns("tcp", "reply"):
        yield f"{each} ct direction reply {_HAS_DATA} goto {chain}"


def _copy_question() -> list[str]:
    copy = _copy(Copy.QUESTION)
    return [
        *(f"update @{_awaited(ip)} {{ {_question(ip)} }} {copy}" for ip in _FAMILIES),
        f"meta l4proto tcp {copy}",
        f"counter name {UNCOPIED_COUNTER}",  # the set is full
    ]


def _limited(
    subject: str, rate: int, end: str, then: list[str], declarations: list[str] | None = None
) -> str:
    """Returns a chain that counts what is over the rate of its address, its MAC or all senders."""

    def over(shares: int) -> str:
        return (
            f"limit rate over {shares * rate}/second burst {shares * rate * BURST_SECONDS} packets"
        )

    keys = {ip: (f"{ip} {end}", kind, 1) for ip, kind in _FAMILIES.items()}
    if end == "saddr":
        keys["mac"] = "ether saddr", "ether_addr", _MAC_SHARES
    uncopied = f"counter name {UNCOPIED_COUNTER} accept"
    sets, rules = [], []
    for suffix, (key, kind, shares) in keys.items():
        name, declaration = rate_set(f"{subject}_{suffix}", kind, BURST_SECONDS)
        sets.append(declaration)
        rules.append(f"update @{name} {{ {key} {over(shares)} }} {uncopied}")
    rules.append(f"{over(_ALL_SHARES)} {uncopied}")
    return in_table(*(declarations or ()), *sets, chain=f"copy_{subject}", rules=[*rules, *then])


def _copy(reason: Copy) -> str:
    return f'log prefix "{reason}" group {NAME_GROUP} queue-threshold 1 accept'


def _question(ip: str) -> str:
    return f"{ip} saddr . udp sport . {_DNS_ID}"


def _awaited(ip: str) -> str:
    """The set of the questions that were copied. The prefix says that packets fill it."""
    return f"{RATE_SET_PREFIX}awaited_answers_{ip}"
