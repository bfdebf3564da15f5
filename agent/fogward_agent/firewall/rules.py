"""Writes the nft scripts that make and change the table. docs/guard.md explains them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from socket import IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP, IPPROTO_UDP
from typing import get_args

from fogward_agent.firewall.elements import SetElement, address_text, over_rate, timeout
from fogward_agent.firewall.matches import FAMILIES, HOSTS, Role, match_sets
from fogward_agent.netlink.links import Network, merge_networks
from fogward_agent.site.servers import Lifeline
from fogward_core.base.addresses import parse_network
from fogward_core.base.ports import MQTT
from fogward_core.errors import InputError

NAME = "fogward"
TABLE = f"inet {NAME}"
LIST_NAME = "fogward_listed"  # the table of `list_rules`
COUNTERS = "rate_limit", "block", "lock"
LIFELINE_LIMIT = "limit rate 100/second burst 200 packets"

# After conntrack and DNAT, but before routing and before a new connection's entry is confirmed.
HOOK = "type filter hook prerouting priority -90; policy accept;"
# Not `ct state new`, which holds for every packet of a flow that is never answered.
FIRST_PACKET = "ct status & confirmed == 0"
_OUTPUT_HOOK = "type filter hook output priority -90; policy accept;"
_FIRST_64 = "& ffff:ffff:ffff:ffff::"
SOURCES = {
    "mac": "ether saddr",
    "ip": "ip saddr",
    "ip6": "ip6 saddr",
    "prefix": f"ip6 saddr != @local_ip6 ip6 saddr {_FIRST_64}",
}
_ADDRESSES = "ip", "ip6", "prefix"
_DESTINATIONS = {kind: SOURCES[kind].replace("saddr", "daddr") for kind in _ADDRESSES}
_DISCOVERY = (
    "nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert, "
    "mld-listener-report, mld2-listener-report"
)
_TO_BROKER = f"tcp dport {{ {', '.join(map(str, MQTT))} }}"
_PROTOCOLS = {"tcp": IPPROTO_TCP, "udp": IPPROTO_UDP}

TO_LIFELINE = (
    *(f"{ip} daddr . meta l4proto . th dport @lifelines_{ip}" for ip in FAMILIES),
    *(
        f"meta l4proto {protocol} ct original {ip} daddr . meta l4proto . "
        f"ct original proto-dst @lifelines_{ip}"
        for ip in FAMILIES
        for protocol in _PROTOCOLS
    ),
)
LINK_UPKEEP = (
    "meta nfproto ipv4 udp dport 67",
    "meta nfproto ipv6 udp dport 547",
    f"icmpv6 type {{ {_DISCOVERY} }}",
)
ON_SITE = (
    "ip daddr 255.255.255.255",
    "ip6 daddr { fe80::/10, ff02::/16 }",
    *(f"{ip} daddr @{role}_{ip}" for role in ("local", "exempt") for ip in FAMILIES),
)

SiteSets = Mapping[str, Sequence[str]]
"""The keys of the sets that describe the site, by the set's name."""


def removal(table: str = TABLE) -> str:
    """Returns the script that deletes a table. It adds it first, as there may be none."""
    return f"add table {table}\ndelete table {table}\n"


def new_table(enforce: bool) -> str:
    """Returns the script that atomically replaces any earlier table by one with empty sets."""
    # The kernel tracks connections only while some rule asks about them.
    chains = _chains() if enforce else {"prerouting": [HOOK, "ct state new accept"]}
    lines = [
        *(_declarations() if enforce else ()),
        *(line for name, rules in chains.items() for line in (f"chain {name} {{", *rules, "}")),
    ]
    return "\n".join((f"{removal()}table {TABLE} {{", *lines, "}\n"))


def in_table(*declarations: str, chain: str, rules: Iterable[str], table: str = TABLE) -> str:
    """Returns the script that adds a chain, after the sets and counters that it uses."""
    return "\n".join((f"table {table} {{", *declarations, f"chain {chain} {{", *rules, "}", "}\n"))


def site_sets(
    exempt: Iterable[str], local: Iterable[str], lifelines: Iterable[Lifeline]
) -> SiteSets:
    """Returns the keys of the sets of exempt networks, local networks and lifelines."""
    services: dict[str, set[str]] = {family: set() for family in FAMILIES}
    for each in lifelines:
        address = parse_network(each.address).network_address
        if each.protocol not in _PROTOCOLS or each.port not in range(65_536):
            raise InputError(f"the lifeline to {address} is not a TCP or UDP port")
        key = f"{address_text(address)} . {_PROTOCOLS[each.protocol]} . {each.port:d}"
        services["ip" if address.version == 4 else "ip6"].add(key)
    return {
        **ranges("exempt", exempt),
        **ranges("local", local),
        **{f"lifelines_{family}": sorted(keys) for family, keys in services.items()},
    }


def spared_sets(spared: Mapping[str, Iterable[str]]) -> SiteSets:
    """Returns the keys of the hosts and networks that are spared behind each sanctioned MAC."""
    sets: dict[str, list[str]] = {f"behind_{family}": [] for family in FAMILIES}
    for mac, networks in sorted(spared.items()):
        for name, keys in ranges("behind", networks).items():
            sets[name] += (f"{mac} . {key}" for key in keys)
    return sets


def refill(sets: SiteSets, table: str = TABLE) -> str:
    """Returns the script that replaces all that these sets hold."""
    return "".join(
        f"flush set {table} {name}\n" + _command("add", ((name, key) for key in keys), table)
        for name, keys in sets.items()
    )


def add(timed: Iterable[tuple[SetElement, float]]) -> str:
    """Returns the script that adds elements, each with the seconds that it has left."""
    texts = ((e.set_name, f"{e.key} {e.statements} {timeout(left)}") for e, left in timed)
    return _command("add", texts)


def add_untimed(elements: Iterable[SetElement]) -> str:
    return _command("add", ((each.set_name, each.key) for each in elements))


def delete(elements: Sequence[SetElement]) -> str:
    """Returns the script that deletes elements. It adds them first, as they may have expired."""
    keys = [(each.set_name, each.key) for each in elements]
    return _command("add", keys) + _command("delete", keys)


def _command(verb: str, elements: Iterable[tuple[str, str]], table: str = TABLE) -> str:
    by_set = defaultdict(list)
    for name, text in elements:
        by_set[name].append(text)
    return "".join(
        f"{verb} element {table} {name} {{\n" + ",\n".join(texts) + "\n}\n"
        for name, texts in by_set.items()
    )


def ranges(role: str, cidrs: Iterable[str]) -> SiteSets:
    """Returns the keys of a pair of sets, merged because nftables refuses overlapping ranges."""
    ipv4, ipv6 = merge_networks(map(parse_network, cidrs))
    return {f"{role}_ip": [*map(_range, ipv4)], f"{role}_ip6": [*map(_range, ipv6)]}


def _range(network: Network) -> str:
    first = address_text(network.network_address)
    return first if network.num_addresses == 1 else f"{first}/{network.prefixlen}"


def site_declarations(family: str) -> Iterator[str]:
    """Yields the declarations of the sets that `site_sets` fills."""
    address = FAMILIES[family]
    yield f"set exempt_{family} {{ type {address}; flags interval; }}"
    yield f"set local_{family} {{ type {address}; flags interval; }}"
    yield f"set lifelines_{family} {{ type {address} . inet_proto . inet_service; }}"


def _declarations() -> Iterator[str]:
    for name in COUNTERS:
        yield f"counter {name} {{ }}"
    for family, address in FAMILIES.items():
        yield from site_declarations(family)
        yield f"set behind_{family} {{ type ether_addr . {address}; flags interval; }}"
    for kind, key in {**HOSTS, "prefix": "ipv6_addr"}.items():
        yield f"set blocked_{kind} {{ type {key}; flags timeout; counter; }}"
        yield f"set isolated_{kind} {{ type {key}; flags timeout; }}"
        # Each element replaces this rate with its tier's.
        for role in ("connections", "packets"):
            yield f"set {role}_{kind} {{ type {key}; flags timeout; {over_rate(1, 1)}; }}"
    for kind, key in HOSTS.items():
        yield f"set spared_{kind} {{ type {key} . inet_proto; flags timeout; {LIFELINE_LIMIT}; }}"
        # Those with stops or keeps, so that the packets of other hosts skip those lookups.
        yield f"set selective_{kind} {{ type {key}; flags timeout; }}"
        for role in get_args(Role):
            yield from (each.declaration for each in match_sets(role, kind))


def _chains() -> dict[str, list[str]]:
    def each_family(rule: str) -> list[str]:
        return [rule.format(ip=family) for family in FAMILIES]

    def drop(role: str, counter: str, kinds: Iterable[str], end: Mapping[str, str]) -> list[str]:
        return [f"{end[kind]} @{role}_{kind} counter name {counter} drop" for kind in kinds]

    def if_isolated(kinds: Iterable[str], end: Mapping[str, str], chain: str) -> list[str]:
        return [f"{end[kind]} @isolated_{kind} jump {chain}" for kind in kinds]

    def if_listed(role: Role, kinds: Iterable[str], verdict: str) -> list[str]:
        sets = (each for kind in kinds for each in match_sets(role, kind))
        return [f"{test} {verdict}" for e in sets for test in e.in_request(SOURCES[e.host])]

    def sanctions_on(name: str, kinds: Sequence[str], unless: str) -> dict[str, list[str]]:
        local_kinds = [kind for kind in kinds if kind in HOSTS]
        return {
            name: [
                *each_family(unless + " return"),
                *(f"{SOURCES[k]} @selective_{k} goto {name}_matches" for k in local_kinds),
                f"goto {name}_rest",
            ],
            # Before the limiters, so that what is stopped or kept uses up no rate.
            f"{name}_matches": [
                f"ct direction reply goto {name}_rest",
                *(
                    f"{_TO_BROKER} {SOURCES[k]} @blocked_{k} jump {name}_broker"
                    for k in local_kinds
                ),
                *if_listed("keeps", local_kinds, "return"),
                *if_listed("stops", local_kinds, "counter name block drop"),
                f"goto {name}_rest",
            ],
            # A wholly blocked device gets no more of its broker than of a lifeline.
            f"{name}_broker": [
                *(f"{SOURCES[k]} . meta l4proto @spared_{k} return" for k in local_kinds),
                f"goto {name}_rest",
            ],
            f"{name}_rest": [
                *drop("blocked", "block", kinds, SOURCES),
                f"{FIRST_PACKET} goto {name}_openings",
                f"ct state invalid goto {name}_openings",
                *drop("packets", "rate_limit", kinds, SOURCES),
            ],
            f"{name}_openings": drop("connections", "rate_limit", kinds, SOURCES),
        }

    return {
        "prerouting": [
            HOOK,
            "iif lo accept",
            *if_isolated(_ADDRESSES, SOURCES, "from_isolated"),
            *if_isolated(_ADDRESSES, _DESTINATIONS, "to_isolated"),
            "ct direction reply goto replies",
            *(f"{each} goto lifeline" for each in TO_LIFELINE),
            *(f"{each} goto link_upkeep" for each in LINK_UPKEEP),
            "goto sanctions",
        ],
        "output": [_OUTPUT_HOOK, *if_isolated(_ADDRESSES, _DESTINATIONS, "to_isolated")],
        # Nothing comes from an isolated outside host, not even an answer.
        "from_isolated": [
            *each_family("{ip} saddr @exempt_{ip} return"),
            *each_family("{ip} saddr @local_{ip} return"),
            *drop("blocked", "block", _ADDRESSES, SOURCES),
        ],
        # Nothing goes to one either. An isolated device still hears its site and what it keeps.
        "to_isolated": [
            *each_family("{ip} daddr @exempt_{ip} return"),
            *each_family("{ip} daddr @local_{ip} {ip} saddr @local_{ip} return"),
            *each_family("{ip} daddr @local_{ip} {ip} saddr @exempt_{ip} return"),
            *each_family(
                "{ip} daddr @local_{ip} {ip} saddr . meta l4proto . th sport @lifelines_{ip} return"
            ),
            *(
                f"ct direction reply {test} return"
                for family in FAMILIES
                for each in match_sets("keeps", family)
                for test in each.in_reply(_DESTINATIONS[family])
            ),
            # A kept connection stalls without the errors that tell it the path's MTU.
            *(
                f"{_DESTINATIONS[family]} @selective_{family} meta l4proto {icmp:d} "
                "ct direction reply ct state related return"
                for family, icmp in (("ip", IPPROTO_ICMP), ("ip6", IPPROTO_ICMPV6))
            ),
            *drop("blocked", "block", _ADDRESSES, _DESTINATIONS),
        ],
        # Anyone may answer a caller from this site. An isolated device answers no other.
        "replies": [
            *each_family("ct original {ip} saddr @exempt_{ip} accept"),
            *each_family("ct original {ip} saddr @local_{ip} accept"),
            *if_isolated(HOSTS, SOURCES, "sanctions"),
            *each_family("{ip} saddr @exempt_{ip} accept"),
            *each_family("ct original {ip} saddr @blocked_{ip} counter name block drop"),
            f"ct original ip6 saddr {_FIRST_64} @blocked_prefix counter name block drop",
        ],
        # DHCP and neighbour discovery must not be a way to the internet.
        "link_upkeep": [*(f"{each} goto lifeline" for each in ON_SITE), "goto sanctions"],
        "lifeline": [
            *if_listed("barred", HOSTS, "goto sanctions"),
            *(f"{SOURCES[kind]} . meta l4proto @spared_{kind} accept" for kind in HOSTS),
            "goto sanctions",
        ],
        # A sanctioned MAC gains nothing by writing an exempt source address.
        "sanctions": ["jump by_mac", "goto by_address"],
        **sanctions_on("by_mac", ["mac"], unless="ether saddr . {ip} saddr @behind_{ip}"),
        **sanctions_on("by_address", _ADDRESSES, unless="{ip} saddr @exempt_{ip}"),
    }
