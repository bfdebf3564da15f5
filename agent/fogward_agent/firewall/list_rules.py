"""Writes the nft scripts for the table of listed destinations. docs/blocklists.md explains them.

Networks go into one hash set for each length of prefix. A set of ranges would be simpler, but nft
reads all of those, in every table, before it adds any element: 20,000 delay a sanction by 130 ms.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from ipaddress import IPv4Network, IPv6Network
from typing import Literal, NamedTuple

from fogward_agent.firewall import refusal_rules, rules
from fogward_agent.firewall.matches import FAMILIES, HOSTS
from fogward_core.listed.destinations import DeviceDestination

TABLE = f"inet {rules.LIST_NAME}"
COUNTER = "dropped"

_DROP = f"counter name {COUNTER}"


class KeySet(NamedTuple):
    """A hash set, which the agent fills over netlink.

    The networks of blocklists are `listed`, those of indicators `marked`, and an operator's
    `blocked`. `given` holds a device with an address that it got for a listed name. The `lease`
    holds an element while the agent lives, and only `blocked` counts without it.
    """

    role: Literal["listed", "marked", "blocked", "given", "lease"]
    family: str = "ip"
    prefix: int = 0
    device: str = ""  # mac, ip or ip6

    @property
    def name(self) -> str:
        if self.role == "lease":
            return self.role
        return f"{self.role}_{self.family}_{self.device or self.prefix}"

    @property
    def declaration(self) -> str:
        key = " . ".join(HOSTS[each] for each in (self.device, self.family) if each)
        if self.role == "lease":
            key = "nf_proto"
        flags = "" if self.role == "listed" else " flags timeout;"
        return f"set {self.name} {{ type {key};{flags} }}"

    def holds(self, address: str, device: str = "saddr") -> str:
        """Returns the test for an address, such as "{ip} daddr"."""
        key = address.format(ip=self.family)
        if self.device:
            key = f"{'ether' if self.device == 'mac' else self.family} {device} . {key}"
        else:
            network = (IPv4Network if self.family == "ip" else IPv6Network)((0, self.prefix))
            key += f" & {network.netmask}" * (network.num_addresses > 1)
        return f"{key} @{self.name}"


LEASE = KeySet("lease")
LEASE_KEYS = bytes([2]), bytes([10])  # NFPROTO_IPV4 and NFPROTO_IPV6


def new_table() -> str:
    """Returns the script that replaces any earlier table by one that drops nothing yet."""
    declarations = [f"counter {COUNTER} {{ }}", LEASE.declaration]
    for family, address in FAMILIES.items():
        declarations += rules.site_declarations(family)
        declarations += (
            f"set excused_{family}_{kind} {{ type {HOSTS[kind]} . {address}; flags interval; }}"
            for kind in ("mac", family)
        )
    outward = [
        *_each_family("{ip} daddr @local_{ip} return", "{ip} daddr @exempt_{ip} return"),
        *_each_family("{ip} saddr @exempt_{ip} return"),
        *(f"{each} return" for each in rules.TO_LIFELINE),
        *_each_family(*_if_excused("{ip} daddr"), *_if_excused("ct original {ip} daddr")),
        f"{_DROP} goto {refusal_rules.CHAIN}",
    ]
    inward = _each_family(
        "{ip} saddr @local_{ip} return",
        "{ip} saddr @exempt_{ip} return",
        "ct direction reply ct original {ip} saddr @exempt_{ip} return",
        "ct direction reply {ip} saddr . meta l4proto . th sport @lifelines_{ip} return",
        "{ip} daddr . {ip} saddr @excused_{ip}_{ip} return",
    )
    return (
        rules.removal(TABLE)
        + refusal_rules.refusal_chain(TABLE)
        + rules.in_table(*declarations, chain="to_listed", rules=outward, table=TABLE)
        + _chain("from_listed", [*inward, f"{_DROP} drop"])
        + _chain("redirected", [])
        + _chain("prerouting", [refusal_rules.HOOK])
    )


def lookups(sets: Collection[KeySet]) -> str:
    """Returns the script that declares these sets, and makes the rules look into just them."""

    def tests(address: str, *roles: str) -> Iterator[str]:
        return (f"{e.holds(address)} jump to_listed" for e in sorted(sets) if e.role in roles)

    def inward(role: str) -> Iterator[str]:
        found = (each for each in sorted(sets) if each.role == role and each.device != "mac")
        return (f"{each.holds('{ip} saddr', 'daddr')} jump from_listed" for each in found)

    lapsed = f"meta nfproto != @{LEASE.name} accept"
    prerouting = [
        "iif lo accept",
        *inward("blocked"),
        *tests("{ip} daddr", "blocked"),
        "ct direction original ct status dnat jump redirected",
        lapsed,
        *inward("given"),
        *tests("{ip} daddr", "given"),
        "ct direction reply accept",
        *_each_family("{ip} daddr @local_{ip} accept"),
        *tests("{ip} daddr", "marked", "listed"),
    ]
    # Under DNAT, what the device asked for counts as well as where the connection ends up.
    asked = "ct original {ip} daddr"
    redirected = [
        *_each_family(f"{asked} @local_{{ip}} return", f"{asked} @exempt_{{ip}} return"),
        *tests(asked, "blocked"),
        lapsed,
        *tests(asked, "given", "marked", "listed"),
    ]
    declarations = (each.declaration for each in sets)
    return (
        f"flush chain {TABLE} prerouting\nflush chain {TABLE} redirected\n"
        + rules.in_table(*declarations, chain="redirected", rules=redirected, table=TABLE)
        + _chain("prerouting", prerouting)
    )


def excused_sets(excused: Iterable[DeviceDestination]) -> rules.SiteSets:
    """Returns the keys of the networks that each MAC and address may call all the same."""
    networks = defaultdict(list)
    for each in excused:
        for device in filter(None, (each.mac, *each.addresses)):
            kind = "mac" if device == each.mac else "ip6" if ":" in device else "ip"
            networks[kind, device].append(each.network)
    sets: dict[str, list[str]] = {f"excused_{ip}_{k}": [] for ip in FAMILIES for k in ("mac", ip)}
    for (kind, device), allowed in networks.items():
        for name, keys in rules.ranges("excused", allowed).items():
            sets.get(f"{name}_{kind}", []).extend(f"{device} . {key}" for key in keys)
    return sets


def _if_excused(destination: str) -> list[str]:
    return [
        f"ether saddr . {destination} @excused_{{ip}}_mac return",
        f"{{ip}} saddr . {destination} @excused_{{ip}}_{{ip}} return",
    ]


def _each_family(*templates: str) -> list[str]:
    return [each.format(ip=family) for each in templates for family in FAMILIES]


def _chain(name: str, lines: Iterable[str]) -> str:
    return rules.in_table(chain=name, rules=lines, table=TABLE)
