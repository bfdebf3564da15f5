"""The rules that let a locked device open only its openings and its lifelines.

The rules are the same for any number of locks, which are elements of sets (see `lock_sets`). A
connection that passes gets a conntrack label, by which its later packets pass without a look-up,
also after its name has moved to another address.
"""

from collections.abc import Iterator

from fogward_agent.firewall import name_rules, nft, refusal_rules, rules
from fogward_agent.firewall.conntrack_labels import ALLOWED_BIT
from fogward_agent.firewall.matches import FAMILIES, HOSTS, MatchSet, match_sets
from fogward_core.base.addresses import GROUP_RANGES
from fogward_core.errors import InputError

LAPSE_SECONDS = 180  # after which a lock that has not been renewed is gone
SET_PREFIXES = "locked_", "opens_", "ranges_"


def range_set(host: str, family: str) -> MatchSet:
    """The set for openings with a network or a range of ports, which no hash set can hold."""
    return MatchSet("ranges", host, (family, "protocol", "port"))


def probe(labelled: bool) -> str | None:
    """Returns why the kernel cannot enforce locks, or None. It changes no rule."""
    script = rules.new_table(enforce=True) + chains(labelled)
    try:
        nft.apply(script, "--check")
    except InputError as error:
        return f"the kernel refuses their rules: {error}"
    return name_rules.probe()


def chains(labelled: bool) -> str:
    """Returns the sets and the chains."""
    declarations: list[str] = []
    by_name = {}
    by_name["lock_passes"] = [f"ct label set {ALLOWED_BIT}"] * labelled + ["accept"]
    # DHCP and neighbour discovery must not be a way to the internet.
    by_name["lock_upkeep"] = [f"{each} accept" for each in rules.ON_SITE]
    by_name["lock_lifelines"] = [
        *(f"{each} goto lock_passes" for each in rules.TO_LIFELINE),
        *(f"{each} jump lock_upkeep" for each in rules.LINK_UPKEEP),
        *(f"{'ip6' if ':' in each else 'ip'} daddr {each} accept" for each in GROUP_RANGES),
        "fib daddr type broadcast accept",
    ]
    for kind, key in HOSTS.items():
        sets = list(_sets_of(kind))
        declarations += (each.declaration for each in sets)
        lifetime = f"flags timeout; timeout {LAPSE_SECONDS}s"
        declarations.append(f"set locked_{kind} {{ type {key}; {lifetime}; }}")
        tests = (test for each in sets for test in each.in_request(rules.SOURCES[kind]))
        by_name[f"lock_{kind}"] = [
            "jump lock_lifelines",
            *(f"{test} goto lock_passes" for test in tests),
            f"counter name lock goto {refusal_rules.CHAIN}",
        ]
    by_name["locks"] = [
        refusal_rules.HOOK,
        "ct direction reply accept",
        *[f"ct label {ALLOWED_BIT} accept"] * labelled,
        "iif lo accept",
        *(f"{rules.SOURCES[kind]} @locked_{kind} goto lock_{kind}" for kind in HOSTS),
    ]
    script = refusal_rules.refusal_chain()
    script += rules.in_table(*declarations, chain="lock_passes", rules=by_name.pop("lock_passes"))
    return script + "".join(rules.in_table(chain=name, rules=by_name[name]) for name in by_name)


def _sets_of(host: str) -> Iterator[MatchSet]:
    yield from reversed(match_sets("opens", host))  # most openings give a port
    yield from (range_set(host, each) for each in FAMILIES if host in ("mac", each))
